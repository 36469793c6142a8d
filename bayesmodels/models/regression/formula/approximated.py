"""What the targets share whose weights are only nearly Gaussian: a stand-in for their posterior."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Tensor, Values
from bayesmodels._core import fitting
from bayesmodels._core.target import Simulated
from bayesmodels.exact.regression import least_squares
from bayesmodels.models.regression.base import RegressionTarget
from bayesmodels.models.regression.contrast_weights import gaussian_approximation
from bayesmodels.models.regression.formula import separation
from bayesmodels.models.regression.formula.data import FormulaData
from bayesmodels.models.regression.formula.likelihood import FormulaLikelihood
from bayesmodels.models.regression.gaussian_weights import GaussianWeights
from bayesmodels.models.regression.whitened_weights import with_whitened_weights

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

DISPERSIONS = (0.05, 100.0)  # the range that a starting value is kept to


class ApproximatedTarget[L: FormulaLikelihood](RegressionTarget[FormulaData, L]):
    """A regression that knows a Gaussian near its weights' posterior, as `near`."""

    near: least_squares.Weights
    _may_warn = True  # False once it has, and for data that nobody sees

    @cached_property
    def gaussian(self) -> GaussianWeights:
        """The weights' prior, or one that resembles it. Weights that have none get a wide one."""
        if prior := self.priors.get("weights"):
            return GaussianWeights.of(prior) or gaussian_approximation(prior)
        return self.wide_prior()

    def wide_prior(self) -> GaussianWeights:
        size = len(self.data.design.terms)
        lengths = np.linalg.norm(self.data.factor.triangle[:, :-1], axis=0)
        rows = np.diag(np.where(lengths > 0, lengths, 1)) * 1e-4 / np.sqrt(len(self.data.y))
        return GaussianWeights(self.known.get("weights", 0) * np.ones(size), rows)

    def with_data(self, data: Simulated) -> Self:
        target = super().with_data(data)
        target._may_warn = False
        return target

    def check_proper(self) -> None:
        if prior := self.priors.get("weights"):
            separation.require_determined(self.likelihood, prior, "the posterior is improper")
            if self._may_warn:
                self._may_warn = False
                separation.warn_of_separation(self.likelihood)

    def coordinates(self, priors: Mapping[str, Prior]) -> fitting.Coordinates:
        plain = super().coordinates(priors)
        unbounded = "weights" not in priors or GaussianWeights.of(priors["weights"])
        if "weights" in self.unknown and unbounded:
            return with_whitened_weights(plain, self.near)
        return plain

    def register(self, scope: "Scope", name: str, prior: Prior, variables: Values) -> Tensor:
        if name != "weights":
            return super().register(scope, name, prior, variables)
        from bayesmodels.models.regression._pymc.whitening import add_weights

        rows = least_squares.implied_data(self.near, self.gaussian.mean, self.gaussian.rows)
        others = {key: x for key, x in variables.items() if key != "noise_sd"}
        return add_weights(scope, prior, self.gaussian, rows, 1.0, others)
