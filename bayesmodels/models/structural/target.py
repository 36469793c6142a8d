"""A model of blocks bound to its data, with the coordinates in which NUTS finds it easy."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.sampler.arrays import Scale, Scales, half_normal_sigmas
from bayesmodels._backend.types import Stacks, Tensor, Values
from bayesmodels._core import fitting
from bayesmodels._core.contract import Model
from bayesmodels._core.description import names_of
from bayesmodels._core.parameters import Kind
from bayesmodels._core.series.covariates import CovariateData
from bayesmodels._core.series.target import SeriesTarget
from bayesmodels.exact.domains import Interval
from bayesmodels.exact.kalman.augmented import posterior
from bayesmodels.exact.kalman.augmented.likelihood import density
from bayesmodels.exact.optimize.maximize import Objective, maximize, neighbours, slopes
from bayesmodels.exact.scales import softplus_numbers
from bayesmodels.models.structural.likelihood import BlockLikelihood

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


class Peak(NamedTuple):
    """The mode of the posterior of the unconstrained coordinates, by parameter."""

    values: Stacks
    spread: Stacks  # the sds there or, for a polynomial, a factor of its coordinates' covariance


class BlockTarget[L: BlockLikelihood](SeriesTarget[CovariateData, L]):
    def remembering_data(self) -> Model[CovariateData, L]:
        spec, columns = super().remembering_data(), self.data.predictors
        return spec._with({}, _predictors=columns) if columns.names else spec

    def why_no_evidence(self) -> str | None:
        if self.likelihood.blocks.diffuse.any():
            return "a diffuse start is an improper prior. Compare such models by bm.backtest"
        return super().why_no_evidence()

    def can_reweight(self, earlier: Self) -> bool:
        """Not if a prior's range has grown, as a cycle's does: no draw reaches the new part."""
        pairs = ((prior.domain, earlier.prior(name).domain) for name, prior in self.priors.items())
        return all(
            np.all(new.upper <= old.upper)
            for new, old in pairs
            if isinstance(new, Interval) and isinstance(old, Interval)
        )

    @cached_property
    def peak(self) -> Peak | None:
        """None if the posterior depends on an enclosing model, or has no mode to be found."""
        priors = self.priors
        if names_of(self.spec, Kind.BORROWED) or not all(x.stands_alone for x in priors.values()):
            return None
        coordinates = self.coordinates(priors)

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            stacks = coordinates.stacks(points := neighbours(point))
            value, gradient = self.value_and_gradient(stacks)
            rest = fitting.log_prior(priors, stacks) + coordinates.log_jacobian(points)
            return value + rest[0], gradient + slopes(rest)

        found = maximize(objective, [coordinates.start], 100, coordinates.logs)
        if not np.isfinite(found.value):
            return None
        steps = 1e-4 * np.eye(len(found.point))
        with np.errstate(all="ignore"):
            gradients = np.array([objective(u)[1] for u in (found.point, *(found.point + steps))])
        curvature = (gradients[0] - gradients[1:]) / 1e-4
        sizes, axes = np.linalg.eigh(np.nan_to_num(curvature + curvature.T) / 2)
        factor = axes / np.sqrt(np.maximum(sizes, 0.25))
        spread, owners = np.linalg.norm(factor, axis=1), np.array(coordinates.names())
        values = {name: x[0] for name, x in coordinates.stacks(found.point[None]).items()}
        centers, spreads = coordinates.entries(found.point), coordinates.entries(spread)
        for name, domain in coordinates.domains.items():
            if isinstance(domain, Interval):
                spreads[name] = spreads[name] * np.exp(domain.log_slope(centers[name]))
            else:
                spreads[name] = factor[owners == name]
        return Peak(values, spreads)

    def register(self, scope: "Scope", name: str, prior: Prior, variables: Values) -> Tensor:
        from bayesmodels.models.structural._pymc.transforms import started

        if self.peak is None:
            return super().register(scope, name, prior, variables)
        variable = started(prior, self.peak.values[name], self.peak.spread[name])
        return scope.variable(name, variable, self.slots[name].dims)


class SumTarget[L: BlockLikelihood](BlockTarget[L]):
    """A sum of components, whose scales are often among its coefficients just as they are."""

    @cached_property
    def _coefficients(self) -> list[float | str] | None:
        """Each coefficient as a number or an unknown's name. None unless all unknowns are so."""
        if not all(name.endswith("_sd") and not self.slots[name].shape for name in self.unknown):
            return None
        if self.likelihood.constant or self.likelihood.design(self.data.x).size:
            return None
        ones = self.known | dict.fromkeys(self.unknown, np.ones(()))
        plain = self.likelihood.coefficients(ones)
        found = plain.astype(object)
        for name in self.unknown:
            moved = self.likelihood.coefficients(ones | {name: np.array(np.pi)})
            if np.any(moved[moved != plain] != np.pi):
                return None
            found[moved != plain] = name
        return list(found)

    def likelihood_of_scales(self) -> Objective | None:
        if (listed := self._coefficients) is None:
            return None
        known = np.array([0.0 if isinstance(x, str) else x for x in listed])
        places = np.array([[x == name for x in listed] for name in self.unknown], float)
        y, layout = self.likelihood.y, self.likelihood.layout

        def objective(sds: np.ndarray) -> tuple[float, np.ndarray]:
            value, _, gradient = density(y, known + sds @ places, *layout, 1)
            return value, places @ gradient

        return objective

    def without_pymc(self) -> Scales | None:
        if self._coefficients is None or not (sigmas := half_normal_sigmas(self.priors)):
            return None
        if (peak := self.peak) is None:
            return None
        coordinates = {
            name: Scale(sigma, *map(float, softplus_numbers(peak.values[name], peak.spread[name])))
            for name, sigma in sigmas.items()
        }
        data = posterior.arguments(self.likelihood.y, self.likelihood.layout)
        return Scales(posterior.density, coordinates, self._coefficients, data)
