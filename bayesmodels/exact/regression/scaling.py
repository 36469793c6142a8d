"""Rescaling a frozen classifier's logits so as to minimise the negative log-likelihood.

Logits are (row, class), or (row,) for the log odds of the second of two classes. They are read
in blocks that fit the processor's cache, and never copied whole.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesmodels.exact.optimize import newton

_BLOCK = 2**15
_LOWEST = -1e300  # stands for −inf where 0 times it must be 0
_WARM_ROWS = 2000


def gaps(logits: np.ndarray) -> np.ndarray:
    """A new float64 (row, class) array: each logit less its row's largest."""
    z = np.array(logits, dtype=np.float64)
    if z.ndim == 1:
        return np.minimum(np.column_stack([-z, z]), 0)
    z -= z.max(axis=1, keepdims=True)
    return z


def _gap_blocks(logits: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, _BLOCK // logits[:1].size)
    return (gaps(logits[start : start + step]) for start in range(0, len(logits), step))


def label_gaps(logits: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The labelled class's logit less its row's largest."""
    if logits.ndim == 1:
        return gaps(logits)[np.arange(len(codes)), codes]
    return logits[np.arange(len(codes)), codes].astype(float) - logits.max(axis=1)


def log_likelihoods(logits: np.ndarray, codes: np.ndarray, temperatures: np.ndarray) -> np.ndarray:
    """Σ log softmax(logits / T)[label], for each T."""
    if not len(codes):
        return np.zeros(len(temperatures))
    out = label_gaps(logits, codes).sum() / temperatures
    for block in _gap_blocks(logits):
        step = max(1, 4 * _BLOCK // block.size)
        for start in range(0, len(temperatures), step):
            part = slice(start, start + step)
            out[part] -= np.log(np.exp(block / temperatures[part, None, None]).sum(-1)).sum(-1)
    return out


class Temperature(NamedTuple):
    value: float
    trouble: str | None  # why no temperature minimises the loss, if none does


def fit_temperature(logits: np.ndarray, codes: np.ndarray) -> Temperature:
    """The best T or, where there is none, the mode of log T under a standard normal prior.

    The loss is convex in 1/T. Its slope there is the expected logit less the label's, which rises
    from its value under even odds to its value under certainty; a root needs these to straddle 0.
    """
    own = label_gaps(logits, codes).sum()
    even = 0.0
    for block in _gap_blocks(logits):
        if np.isinf(total := block.sum() / block.shape[1]):
            total = block.mean(axis=1, where=np.isfinite(block)).sum()
        even += total
    if even == 0:
        return Temperature(1.0, "every row's logits are equal, so T changes nothing")
    if own == 0:
        trouble = "every row is classified correctly, so the loss keeps falling as T goes to 0"
    elif own <= even * (1 - 1e-12):
        trouble = "the logits do no better than chance, so the loss keeps falling as T grows"
    else:
        trouble = None
    if trouble:
        return Temperature(float(np.exp(-_root(logits, own, 0.0, 1.0))), trouble)
    start = float(np.log(3 * len(codes) / -even))
    if len(codes) > 4 * _WARM_ROWS:
        some = slice(None, None, len(codes) // _WARM_ROWS)
        if not (rough := fit_temperature(logits[some], codes[some])).trouble:
            start = -np.log(rough.value)
    return Temperature(float(np.exp(-_root(logits, own, start, 0.0))), None)


def _root(logits: np.ndarray, own: float, u: float, precision: float) -> float:
    """The u = −log T that minimises the loss plus precision·u²/2, by Newton's method, bracketed."""
    low, high, reach = -np.inf, np.inf, 1.0
    for done in range(300):
        beta, expected, variance = np.exp(u), 0.0, 0.0
        for block in _gap_blocks(logits):
            with np.errstate(over="ignore"):
                block *= beta
            np.maximum(block, _LOWEST, out=block)
            masses = np.exp(block)
            total = masses.sum(axis=1)
            masses *= block
            mean = masses.sum(axis=1) / total
            expected += mean.sum()
            variance += np.sum(np.einsum("ij,ij->i", masses, block) / total - mean**2)
        gradient = expected - beta * own
        slope = gradient + precision * u
        step = -slope / max(variance + precision * (1 + max(gradient, -variance)), 1e-300)
        if abs(step) < 1e-6 and not precision:
            return u + np.log1p(step)  # whose error is of the order of step²
        low, high = (u, high) if slope < 0 else (low, u)
        if abs(step) < 1e-12 or high - low < 1e-12:
            return u
        if np.isinf(high - low) and (abs(step) > reach or done > 8):
            step, reach = np.copysign(reach, step), min(2 * reach, 32)
        elif done > 8:  # Newton's steps can be tiny where the loss is nearly flat, or cycle
            step = (low + high) / 2 - u if done % 2 else step
        u = u + step if low < u + step < high else (low + high) / 2
    raise ArithmeticError("the search for a temperature did not converge")


class Vector(NamedTuple):
    weights: np.ndarray
    biases: np.ndarray
    determined: bool  # False if the loss has no minimum, and a prior chose these


def vector_logits(logits: np.ndarray, weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
    """w·z + b. A class that was impossible stays so, whatever the sign of its weight."""
    infinite = np.isinf(logits)
    return np.where(infinite, logits, np.where(infinite, 0, logits) * weights + biases)


class _VectorLoss:
    """The log-likelihood in (slopes, offsets) of logits that are centred and scaled by class."""

    def __init__(self, z: np.ndarray, codes: np.ndarray) -> None:
        self.codes, self.impossible = codes, np.isinf(z)
        self.center, self.scale = np.zeros(z.shape[1]), np.ones(z.shape[1])
        for k in np.flatnonzero(~self.impossible.all(axis=0)):
            column = z[~self.impossible[:, k], k]
            self.center[k] = np.median(column)
            if len(away := np.abs(column - self.center[k])[column != self.center[k]]):
                self.scale[k] = np.median(away)
        z -= self.center
        z /= self.scale
        z[self.impossible] = 0
        self.z = z

    def _blocks(self, point: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        slopes, offsets = point.reshape(2, -1)
        step = max(512, _BLOCK // len(slopes))
        for start in range(0, len(self.z), step):
            rows = slice(start, start + step)
            scaled = np.where(self.impossible[rows], -np.inf, self.z[rows] * slopes + offsets)
            yield rows, special.log_softmax(scaled, axis=1)

    def value(self, point: np.ndarray) -> float:
        return sum(
            logs[np.arange(len(logs)), self.codes[rows]].sum() for rows, logs in self._blocks(point)
        )

    def derivatives(self, point: np.ndarray, reach: float = np.inf) -> newton.Derivatives:
        """`reach` caps the logits in the derivatives, for a curvature that ignores outliers."""
        k = np.arange(self.z.shape[1])
        gradient, curvature = np.zeros(len(point)), np.zeros((len(point), len(point)))
        for rows, logs in self._blocks(point):
            z, p = np.clip(self.z[rows], -reach, reach), np.exp(logs)
            hit = self.codes[rows, None] == k
            gradient += np.concatenate([((hit - p) * z).sum(axis=0), (hit - p).sum(axis=0)])
            both = np.hstack([p * z, p])
            curvature -= both.T @ both
            for i, j, power in ((0, 0, 2), (0, 1, 1), (1, 0, 1), (1, 1, 0)):
                curvature[i * len(k) + k, j * len(k) + k] += (p * z**power).sum(axis=0)
        return gradient, curvature

    def maximize(self, start: np.ndarray, frame: np.ndarray, inverse_sd: float) -> newton.Peak:
        """Over u in start + frame @ u, under a normal prior about 0."""

        def derivatives(u: np.ndarray) -> newton.Derivatives:
            gradient, curvature = self.derivatives(start + frame @ u)
            return gradient @ frame, frame.T @ curvature @ frame

        prior = inverse_sd * np.eye(frame.shape[1]), np.zeros(frame.shape[1])
        return newton.ascend(lambda u: self.value(start + frame @ u), derivatives, *prior, 200)


def fit_vector(logits: np.ndarray, codes: np.ndarray) -> Vector:
    """The best weights and biases, one of each for log odds. The biases of classes sum to 0.

    Where the loss has no minimum, this is the mode under a normal prior around temperature
    scaling, with an sd of 2.5 for each bias and for each weight times its logit's spread.
    """
    z = np.array(logits, dtype=np.float64)
    if z.ndim == 1:
        z = np.column_stack([np.where(z == np.inf, -z, 0), np.where(z == np.inf, 0, z)])
    loss, beta = _VectorLoss(z, codes), 1 / fit_temperature(logits, codes).value
    start = beta * np.concatenate([loss.scale, loss.center])

    # Search only along directions that change some probability, each scaled to its effect.
    sizes, axes = np.linalg.eigh(loss.derivatives(np.zeros(len(start)), reach=20)[1])
    useful = sizes > 1e-11 * max(sizes[-1], 1)
    point, determined = start, True
    if useful.any():
        frame = axes[:, useful] / np.sqrt(sizes[useful])
        absent = np.any(np.bincount(codes, minlength=z.shape[1])[~loss.impossible.all(axis=0)] == 0)
        peak = None if absent else loss.maximize(start, frame, 0.0)
        determined = peak is not None and peak.converged and peak.least_curvature > 1e-9
        if peak is None or not determined:
            frame = 2.5 * axes[:, useful]
            peak = loss.maximize(start, frame, 1.0)
        point = start + frame @ peak.point
    slopes, offsets = point.reshape(2, -1)
    weights = slopes / loss.scale
    biases = offsets - weights * loss.center
    if logits.ndim == 1:
        return Vector(weights[1], biases[1] - biases[0], determined)
    return Vector(weights, biases - biases.mean(), determined)
