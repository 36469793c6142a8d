"""A Gaussian prior on loadings, with their rotation removed. This module does not load PyMC."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels._backend.priors import Prior, brief
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.domains import Interval
from bayesmodels.exact.ppca.principal_axes import Frame, canonical

if TYPE_CHECKING:
    from pymc.logprob.transforms import Transform


@dataclass(eq=False)
class PrincipalLoadings(Prior):
    """Independent Normal(0, sd) entries, rotated to their principal axes.

    Neither this prior nor the likelihood tells rotations apart, so choosing one changes no
    prediction. Each column points along that of `reference`.
    """

    sd: np.ndarray  # (column,)
    reference: np.ndarray  # (column, k)
    shape: tuple[int, ...] = field(init=False)

    def __post_init__(self) -> None:
        self.shape = self.reference.shape

    @classmethod
    def of(cls, prior: Prior, reference: np.ndarray) -> Prior:
        """`prior` in this form if it treats all rotations alike, and otherwise as it is."""
        if (normal := prior.named_as("Normal")) is None:
            return prior
        mean, sd = (np.broadcast_to(x, reference.shape) for x in normal)
        return prior if mean.any() or np.ptp(sd, axis=1).any() else cls(sd[:, 0], reference)

    @property
    def domain(self) -> Interval:
        return Interval(scale=self.sd[:, None])

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        """For one component, the normal folded onto a half-space; for more, any rotation's."""
        sd = self.sd[:, None]
        height = -np.sum(0.5 * (x / sd) ** 2 + np.log(sd * np.sqrt(2 * np.pi)), axis=(1, 2))
        if self.shape[1] > 1:
            return height
        return np.where(np.sum(x * self.reference, axis=(1, 2)) >= 0, height + np.log(2), -np.inf)

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        return canonical(rng.normal(0, self.sd[:, None], (count, *self.shape)), self.reference)

    def typical(self) -> np.ndarray:
        lengths = np.linalg.norm(self.sd) / np.sqrt(np.arange(1, self.shape[1] + 1))
        return self.reference * lengths

    def distribution(self) -> Tensor:
        from bayesmodels.models.ppca._pymc.loadings_rv import LoadingsRV

        identity = Frame(np.zeros(self.shape), np.zeros(self.shape), self.sd)
        return LoadingsRV.dist([self.typical(), self.sd, self.reference, *identity])

    def textbook(self, others: Values) -> Tensor:
        """With the columns of y as its basis, `transform` is the usual lower triangular form."""
        from bayesmodels.models.ppca._pymc.loadings_rv import LoadingsRV

        columns, k = self.shape
        start = np.eye(columns, k) * self.sd.mean() / np.arange(1, k + 1)
        identity = Frame(np.zeros(self.shape), np.zeros(self.shape), np.ones(columns))
        return LoadingsRV.dist([start, self.sd, self.reference, *identity])

    def transform(self, textbook: Tensor) -> "Transform | None":
        """It removes the rotation, as an order removes the switching of labels."""
        from bayesmodels.models.ppca._pymc.loadings_rv import Triangular

        return Triangular() if self.shape[1] < self.shape[0] else None

    def __repr__(self) -> str:
        return f"Normal(mu=0, sigma={brief(self.sd)}) by row, rotated to its principal axes"
