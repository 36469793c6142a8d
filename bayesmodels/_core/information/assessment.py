"""What a fit from `mle` knows of its own accuracy, worked out when it is first asked for."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from bayesmodels._backend.types import Values
from bayesmodels._core.contract import Likelihood
from bayesmodels._core.information.errors import UNCONVERGED, StandardErrors
from bayesmodels._core.information.surface import Surface


class Bound(Protocol):
    """What is needed of a `SpecTarget`."""

    @property
    def known(self) -> Values: ...

    @property
    def likelihood(self) -> Likelihood: ...

    def surface(self, values: Values) -> Surface: ...

    def log_likelihood_at(self, values: Values, surface: Surface) -> float: ...

    def standard_errors(self, values: Values, surface: Surface) -> StandardErrors: ...


@runtime_checkable
class _Scored(Protocol):
    def scored(self, values: Values) -> np.ndarray:
        """Which entries of y, (row, column), have a term in the likelihood."""


class Criteria(NamedTuple):
    aic: float
    bic: float


class Assessment:
    """The criteria and the standard errors. It holds the data until it has both, or is pickled."""

    failure: str | None = None  # why they could not be worked out for a pickle

    def __init__(
        self, criteria: Callable[[], Criteria], errors: Callable[[], StandardErrors]
    ) -> None:
        self._criteria: Criteria | Callable[[], Criteria] = criteria
        self._errors: StandardErrors | Callable[[], StandardErrors] = errors

    @classmethod
    def of(cls, target: Bound, values: Values, converged: bool) -> "Assessment":
        """For the estimated `values`."""
        maximum = _Maximum(target, {k: np.asarray(x) for k, x in values.items()}, converged)
        return cls(maximum.criteria, maximum.errors)

    def criteria(self) -> Criteria:
        if callable(found := self._criteria):
            with np.errstate(all="ignore"):
                self._criteria = found = found()
        return found

    def errors(self) -> StandardErrors:
        """A new dict, which its reader may change."""
        if callable(found := self._errors):
            with np.errstate(all="ignore"):  # a trial point may overflow; it is judged by its value
                self._errors = found = found()
        return StandardErrors(found, found.reasons)

    def rearranged(self, change: Callable[[Values], Values]) -> "Assessment":
        """For the same fit after `change`, which permutes entries or flips their signs."""
        return self if self.failure else Assessment(self.criteria, partial(self._changed, change))

    def _changed(self, change: Callable[[Values], Values]) -> StandardErrors:
        errors = self.errors()
        changed = {name: np.abs(x) for name, x in change(errors).items()}
        return StandardErrors({**errors, **changed}, errors.reasons)

    def __getstate__(self) -> dict[str, object]:
        """Plain numbers and text. A fit is saved even if its likelihood raises an error."""
        if self.failure:
            return {"failure": self.failure}
        try:
            criteria, errors = self.criteria(), self.errors()
        except Exception as error:
            return {"failure": f"{type(error).__name__}: {error}"}
        return {"criteria": tuple(criteria), "errors": dict(errors), "reasons": errors.reasons}

    def __setstate__(self, state: dict) -> None:
        if "failure" in state:
            self.failure = state["failure"]
        else:
            self._criteria = Criteria(*state["criteria"])
            self._errors = StandardErrors(state["errors"], state["reasons"])


class _Maximum:
    """A target, with the values that `mle` found for it."""

    def __init__(self, target: Bound, values: Values, converged: bool) -> None:
        self.target, self.values, self.converged = target, values, converged

    @cached_property
    def surface(self) -> Surface:
        return self.target.surface(self.values)

    def criteria(self) -> Criteria:
        target = self.target
        if not self.values:
            return Criteria(*[-2 * float(target.likelihood.log_density(target.known, 1)[0])] * 2)
        deviance = -2 * target.log_likelihood_at(self.values, self.surface)
        free, rows = self.surface.size, target.likelihood.data.n_observed
        if isinstance(likelihood := target.likelihood, _Scored):
            scored = likelihood.scored({**target.known, **self.values})
            rows = int(np.count_nonzero(scored.any(axis=1)))
        penalties = 2 * free, free * np.log(rows) if rows else np.nan
        return Criteria(*(self.surface.label(deviance + penalty) for penalty in penalties))

    def errors(self) -> StandardErrors:
        if not (self.converged and self.values):
            return StandardErrors.missing(self.values, UNCONVERGED)
        return self.target.standard_errors(self.values, self.surface)
