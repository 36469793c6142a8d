"""A reference posterior, as users see it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayesmodels._backend.types import Stacks
from bayesmodels._core.fitting import split
from bayesmodels._core.posterior import Answer, Posterior
from bayesmodels._core.reference.joint import Joint, scalar_count
from bayesmodels._core.reference.weighing import Weighing
from bayesmodels._input.types import Coords
from bayesmodels.exact.importance.weighted import Cloud, Weighted
from bayesmodels.exact.integrate.multimodal import Quadrature
from bayesmodels.exact.marginals import Marginal, Stacked, covariance

IMPORTANCE = "importance sampling"
_MOST_SHOWN = 20


class Solution(NamedTuple):
    """What a method has worked out. Scalars are in the order of the joint's `axes`."""

    method: str
    marginals: Sequence[Marginal]
    points: Cloud | Quadrature  # to draw from
    log_evidence: float
    error: float
    evidence_error: float
    covariance: np.ndarray | None = None  # if it is known better than `points` show it
    standard_errors: np.ndarray | None = None  # of the means, if those are estimates

    @classmethod
    def of(cls, found: Weighing, joint: Joint) -> Self:
        cloud, estimates, log_evidence, _ = found
        marginals = [
            Weighted(cloud, i, estimates.means[i], estimates.sds[i], name in joint.whole_numbers)
            for i, name in enumerate(scalar_owners(joint.axes))
        ]
        errors = found.error, estimates.evidence_error
        return cls(IMPORTANCE, marginals, cloud, log_evidence, *errors, None, estimates.errors)


class Reference(Posterior):
    """An answer key, exact or estimated, as `bm.reference` and `spec.reference` return it.

    It has the methods of an exact posterior. If it is not exact, `summary` also gives the standard
    error of each mean, and a mean or sd is NaN if the tails are too heavy to estimate it.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> answer = bm.Mixture(2).reference([0.8, 1.1, 1.0, 1.3, 4.7, 5.2, 5.0, 4.9], random_seed=1)
    >>> answer.method, answer.is_exact, answer.error < 0.01
    ('importance sampling', False, True)
    """

    def __init__(
        self,
        solution: Solution,
        axes: Mapping[str, Coords],
        improper: str | None = None,
        derived: Sequence[str] = (),
        whole_numbers: frozenset[str] = frozenset(),
    ) -> None:
        shapes = {name: tuple(map(len, labels.values())) for name, labels in axes.items()}
        owners, marginals = scalar_owners(axes), dict[str, Marginal]()
        for name, shape in shapes.items():
            entries = [x for x, of in zip(solution.marginals, owners, strict=True) if of == name]
            marginals[name] = Stacked(entries, shape) if shape else entries[0]
        draw = partial(draw_from_points, solution.points, shapes, whole_numbers)
        answer = Answer(solution.method, marginals, draw, solution.log_evidence, solution.error)
        super().__init__(answer, axes, improper)
        self._points, self._evidence_error = solution.points, solution.evidence_error
        self._known_covariance, self._standard_errors = (
            solution.covariance,
            solution.standard_errors,
        )
        self._derived = tuple(derived)  # the Deterministics

    @property
    def is_exact(self) -> bool:
        """False for importance sampling."""
        return self.method in ("enumeration", "quadrature")

    @property
    def log_evidence_error(self) -> float:
        """The standard error of `log_evidence` or, if that is exact, a cautious bound."""
        return self._evidence_error

    def summary(self, prob: float = 0.89) -> pd.DataFrame:
        """The mean, sd and equal-tailed interval of each scalar.

        Parameters
        ----------
        prob : float
            The interval's probability.

        Returns
        -------
        pd.DataFrame
            Laid out like `az.summary`. Importance sampling adds `mcse_mean`.
        """
        table = super().summary(prob)
        return table if self.is_exact else table.assign(mcse_mean=self._standard_errors)

    def _covariance(self) -> np.ndarray:
        if self._known_covariance is not None:
            return self._known_covariance
        points = self._points
        values = points.values.T if isinstance(points, Cloud) else points.nodes
        return covariance(values, points.weights)

    def _long(self) -> list[str]:
        """The Deterministics that would crowd the unknowns out of a printed table."""
        return [name for name in self._derived if scalar_count(self._axes[name]) > _MOST_SHOWN]

    def _shown(self) -> pd.DataFrame:
        return self.summary()[~np.isin(scalar_owners(self._axes), self._long())]

    def _heading(self) -> str:
        more = f"; summary() also has {len(self._long())} long Deterministic(s)" * bool(
            self._long()
        )
        if self.is_exact:
            return super()._heading() + more
        evidence = f"; log evidence {self._answer.log_evidence:.4f} ± {self._evidence_error:.2g}"
        return (
            f"Reference posterior ({self.method}, not exact; standard errors up to "
            f"{self.error:.2g} sd){'' if self._improper else evidence}{more}"
        )


def scalar_owners(axes: Mapping[str, Mapping[str, pd.Index]]) -> list[str]:
    """For each scalar, the name of its variable."""
    return [name for name, labels in axes.items() for _ in range(scalar_count(labels))]


def draw_from_points(
    points: Cloud | Quadrature,
    shapes: Mapping[str, tuple[int, ...]],
    whole: frozenset[str],
    count: int,
    rng: np.random.Generator,
) -> Stacks:
    stacks = split(points.sample(count, rng), shapes)
    return {name: x.astype(np.int64) if name in whole else x for name, x in stacks.items()}
