"""The accuracy of PPCA's estimates. Its loadings count only up to a rotation."""

from functools import cached_property

import numpy as np

from bayesmodels._backend.types import Values
from bayesmodels._core.information.charts import Triangular
from bayesmodels._core.information.errors import ON_BOUND, UNIDENTIFIED, StandardErrors
from bayesmodels.exact.ppca.principal_axes import canonical

_TIED = 1e-8  # variances that differ by less than this share are equal


class Loadings(Triangular):
    """Orthogonal columns. Moves within a triangle leave out those that only rotate them."""

    def __init__(self, value: np.ndarray) -> None:
        self.value, self.scale = value, np.abs(value).max() or 1.0
        top = np.linalg.qr(value / self.scale, mode="r")
        super().__init__(np.eye(*value.shape) * np.diag(top))

    @cached_property
    def frame(self) -> np.ndarray:
        """(column, column), so it is made only if differences are taken."""
        return self.scale * np.linalg.qr(self.value / self.scale, mode="complete")[0]

    def values(self, moves: np.ndarray) -> np.ndarray:
        return self.frame @ super().values(moves)

    def reported(self, moves: np.ndarray) -> np.ndarray:
        return canonical(self.values(moves), self.value)

    def on_bound(self, held: np.ndarray) -> np.ndarray:
        """The columns of length 0."""
        return held[self.logs]


def closed_form_errors(y: np.ndarray, values: Values, known: Values) -> StandardErrors:
    """For a table with no gaps, and unknown loadings.

    The information is diagonal in the model's eigenvalues c and the angles between its axes. With
    the data's eigenvalues s, it is n / 2c² for each of the first, and n (sᵢ − sⱼ) (1/cⱼ − 1/cᵢ) for
    the angle from axis i towards axis j.
    """
    (n, width), k, both = y.shape, values["loadings"].shape[1], {**known, **values}
    rows = np.pad((y - both["mu"]) / both["noise_sd"] / np.sqrt(n), ((0, max(k - n, 0)), (0, 0)))
    _, singular, axes = np.linalg.svd(rows, full_matrices=False)
    # In units of the noise. One more row of `squares` sums over the axes that the SVD leaves out.
    s, squares = np.append(singular**2, 0), np.vstack([axes**2, 1 - np.sum(axes**2, axis=0)])
    s, squares = (s, squares) if len(axes) < width else (s[:-1], squares[:-1])
    c = np.where(np.arange(len(s)) < k, np.maximum(s, 1), 1)
    of_noise = 2 / (n * (width - k)) if "noise_sd" in values else 0  # the variance of noise_sd²

    variances, reasons = np.full((width, k), np.nan), set()
    for i in range(k):
        others = np.arange(len(s)) != i
        if c[i] < 1 + _TIED:
            reasons.add(ON_BOUND)
        elif np.abs(s[i] - s[others]).min() < _TIED * s[i]:
            reasons.add(UNIDENTIFIED)
        else:
            of_length = (2 * c[i] ** 2 / n + of_noise) / (4 * (c[i] - 1))
            of_angles = 1 / (n * (s[i] - s[others]) * (1 / c[others] - 1 / c[i]))
            variances[:, i] = of_length * squares[i] + (c[i] - 1) * of_angles @ squares[others]
    found = {"loadings": variances, "mu": (1 + (c - 1) @ squares) / n, "noise_sd": of_noise / 4}
    errors = {name: both["noise_sd"] * np.sqrt(found[name]) for name in values}
    why = {"loadings": ". For other entries, ".join(sorted(reasons))} if reasons else {}
    return StandardErrors(errors, why)
