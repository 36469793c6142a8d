"""The likelihood of logistic regression, its maximum, and whether it has one.

Weights are (term, contrast): the log odds of each class against the first. Searches run in
coordinates where the design's columns are orthonormal, so their scales do not matter.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse

from bayesmodels.exact.optimize import newton
from bayesmodels.exact.regression.least_squares import Factor

_BLOCK = 2**17  # numbers handled at once
_LEVEL = 1e-6  # below this curvature a peak may be a plateau; 1 is that of even odds


def log_probabilities(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """log P(class), as (..., row, class), for weights (..., term, contrast)."""
    odds = design @ weights
    if odds.shape[-1] == 1:
        soft = np.log1p(np.exp(-np.abs(odds)))
        return np.concatenate([np.minimum(-odds, 0) - soft, np.minimum(odds, 0) - soft], axis=-1)
    logits = np.concatenate([np.zeros((*odds.shape[:-1], 1)), odds], axis=-1)
    logits -= logits.max(axis=-1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True))


class Table(NamedTuple):
    """Rows of a design, with how often each class was seen at each."""

    design: np.ndarray  # (row, term)
    counts: np.ndarray  # (row, class); fractions, if the labels are smoothed
    entropy_weight: float = 0.0

    @classmethod
    def of(cls, design: np.ndarray, codes: np.ndarray, n_classes: int) -> "Table":
        """Equal rows are merged, which makes designed experiments and surveys cheap."""
        rows, owner = np.unique(design, axis=0, return_inverse=True)
        counts = np.zeros((len(rows), n_classes))
        np.add.at(counts, (owner.ravel(), codes), 1)
        return cls(rows, counts)

    def penalised(self, label_smoothing: float, entropy_weight: float) -> "Table":
        even = self.counts.mean(axis=1, keepdims=True)
        counts = (1 - label_smoothing) * self.counts + label_smoothing * even
        return Table(self.design, counts, entropy_weight)

    def values(self, weights: np.ndarray) -> np.ndarray:
        """The log-likelihood, plus the weighted entropy, at each of a stack of weights."""
        out, totals = np.empty(len(weights)), self.counts.sum(axis=1)
        step = max(1, _BLOCK // max(1, self.counts.size))
        for start in range(0, len(weights), step):
            part = weights[start : start + step]
            if part.shape[-1] == 1 and not self.entropy_weight:  # the fast case, for quadrature
                odds = part[..., 0] @ self.design.T
                above = np.maximum(odds, 0)
                odds -= above
                value = odds @ self.counts[:, 1] - above @ self.counts[:, 0]
                value -= np.log1p(np.exp(odds - above)) @ totals
            else:
                logs = log_probabilities(self.design, part)
                value = np.tensordot(logs, self.counts, 2)
                value -= self.entropy_weight * (np.exp(logs) * logs).sum(axis=-1) @ totals
            out[start : start + step] = value
        return out

    def derivatives(self, weights: np.ndarray) -> newton.Derivatives:
        """Those of `values`, in the flattened weights. The docs derive these lines."""
        (terms, contrasts), weight = weights.shape, self.entropy_weight
        logs = log_probabilities(self.design, weights)
        p, totals = np.exp(logs), self.counts.sum(axis=1, keepdims=True)
        excess = logs - (p * logs).sum(axis=1, keepdims=True)
        slopes = (self.counts - totals * p * (1 + weight * excess))[:, 1:]
        own = (totals * p * (1 + weight + weight * excess))[:, 1:]
        half = (totals * p * ((1 + weight) / 2 + weight * excess))[:, 1:]

        curvature = np.zeros((weights.size, weights.size))
        step = max(256, _BLOCK // weights.size)
        for start in range(0, len(p), step):
            rows = slice(start, start + step)
            left, right = (
                (self.design[rows, :, None] * side[rows, None]).reshape(-1, weights.size)
                for side in (p[:, 1:], half)
            )
            curvature -= left.T @ right
        blocks = (curvature + curvature.T).reshape(terms, contrasts, terms, contrasts)
        for k in range(contrasts):
            blocks[:, k, :, k] += self.design.T @ (own[:, k, None] * self.design)
        return (self.design.T @ slopes).ravel(), blocks.reshape(curvature.shape)


class Fit:
    """The mode under the prior `rows @ (weights.ravel() − mean) ~ Normal(0, I)`."""

    def __init__(
        self, table: Table, mean: np.ndarray, rows: np.ndarray, max_iterations: int = 200
    ) -> None:
        terms, contrasts = table.design.shape[1], table.counts.shape[1] - 1
        weighted = table.design * np.sqrt(table.counts.sum(axis=1, keepdims=True)) / 2
        self._triangle = np.linalg.qr(np.vstack([weighted, rows[::contrasts, ::contrasts]]), "r")
        inverse = linalg.solve_triangular(self._triangle, np.eye(terms))
        self._table = table._replace(design=table.design @ inverse)
        self.peak = newton.ascend(
            lambda u: self._table.values(u.reshape(1, terms, -1))[0],
            lambda u: self._table.derivatives(u.reshape(terms, -1)),
            rows @ np.kron(inverse, np.eye(contrasts)),
            rows @ mean,
            max_iterations,
        )
        self._point = self.peak.point.reshape(terms, -1)
        self.weights = inverse @ self._point

    @property
    def level(self) -> bool:
        """Whether the search ended anywhere but on a clear peak."""
        return not self.peak.converged or self.peak.least_curvature < _LEVEL

    def separable(self) -> bool:
        """Whether some weights favour no wrong class in any row, and the right one in some.

        The likelihood then rises for ever along them. A linear program decides doubtful cases.
        """
        if not self.level:
            return False
        design, counts, _ = self._table
        n_classes = counts.shape[1]
        row, right = np.nonzero(counts)
        logs = log_probabilities(design, self._point)
        if np.all(logs[row, right] > np.log(0.6)):
            return True
        unit = design / np.maximum(np.linalg.norm(design, axis=1, keepdims=True), 1e-300)
        eye, parts = np.eye(n_classes)[:, 1:], []
        for k in range(n_classes):
            against = sparse.csr_array(eye[k] - np.delete(eye, k, axis=0))
            parts.append(sparse.kron(sparse.csr_array(unit[row[right == k]]), against))
        margins = sparse.vstack(parts).tocsr()
        best = optimize.linprog(
            -margins.sum(axis=0), -margins, np.zeros(margins.shape[0]), bounds=(-1, 1)
        )
        return bool(best.success and -best.fun > 1e-6)

    def as_gaussian(self) -> Factor:
        """Least-squares data whose likelihood, at unit noise, matches this one near the mode."""
        gradient, curvature = self._table.derivatives(self._point)
        curvatures, axes = np.linalg.eigh(curvature)
        sizes = np.sqrt(np.maximum(curvatures, 1e-12))
        root = sizes[:, None] * axes.T
        design = root @ np.kron(self._triangle, np.eye(self._point.shape[1]))
        response = root @ self._point.ravel() + gradient @ axes / sizes
        return Factor.empty(len(design)).with_rows(design, response)
