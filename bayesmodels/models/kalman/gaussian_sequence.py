"""Fitting any linear Gaussian state-space model."""

from typing import ClassVar, Self

import numpy as np

from bayesmodels._core import inference
from bayesmodels._core.description import names_of
from bayesmodels._core.fitting import snap_to_bounds
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.parameters import Kind
from bayesmodels._core.series.data import SeriesData
from bayesmodels._core.series.spec import SequenceSpec
from bayesmodels._core.series.target import SeriesTarget
from bayesmodels._core.spec import bind
from bayesmodels._input.types import DataLike
from bayesmodels.models.kalman.gaussian_em import run_em
from bayesmodels.models.kalman.likelihood import KalmanLikelihood, require_digits


class KalmanTarget[L: KalmanLikelihood](SeriesTarget[SeriesData, L]):
    def check_proper(self) -> None:
        """Refuse a start so wide that the fast filter, which fitting uses, loses its digits."""
        if not self.unknown or names_of(self.spec, Kind.BORROWED):
            return
        values = {**self.known, **self.guesses()}
        for name in (name for name in self.unknown if name not in values):
            prior = self.prior(name)
            values[name] = prior.typical() if prior.stands_alone else np.ones(prior.shape)
        require_digits(self.likelihood.one_system(values), self.likelihood.rows, "the fit")

    def why_no_evidence(self) -> str | None:
        typical = {name: prior.typical() for name, prior in self.priors.items()}
        if np.isinf(self.likelihood.one_system({**self.known, **typical}).initial_cov).any():
            return "a diffuse start is an improper prior, so give the first state a finite variance"
        return super().why_no_evidence()


class GaussianSequence(SequenceSpec[KalmanTarget]):
    """A model whose states the Kalman filter integrates out."""

    _TARGET: ClassVar[type[KalmanTarget]] = KalmanTarget

    def mle(
        self,
        y: DataLike | None = None,
        *,
        method: str = "gradient",
        max_iterations: int = 500,
        **data: object,
    ) -> Self:
        """The maximum likelihood estimate: the θ that maximises p(y | θ).

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.
        method : {"gradient", "em"}
            The optimiser BFGS, with exact gradients and several starting points, or
            expectation-maximisation.
        max_iterations : int
            A search that has not converged by then gives a warning.

        Returns
        -------
        spec
            This spec with every parameter a number. Its `convergence` holds the search's trace.
            It also has `standard_errors`, `aic` and `bic`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> round(bm.LocalLevel().mle(bm.datasets.nile(), method="em").noise_sd)
        123
        """
        if method not in ("gradient", "em"):
            raise ValueError(f'method must be "gradient" or "em"; got {method!r}')
        return self._estimate(bind(self, y, data), Search("mle", max_iterations, method))

    def _maximize(self, target: KalmanTarget, search: Search) -> Estimate:
        target.check_proper()
        if search.method != "em":
            return inference.by_gradient(target, search)
        coordinates = target.coordinates({})
        found = run_em(
            lambda stacks: target.likelihood.system({**target.known, **stacks}),
            lambda point: target.value_and_gradient(coordinates.around(point)),
            target.likelihood.rows,
            coordinates,
            search.max_iterations,
        )
        return snap_to_bounds(found, target.log_likelihood, coordinates, search.verb, "em")
