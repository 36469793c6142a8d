"""Successes out of a known number of trials."""

from collections.abc import Collection
from functools import partial

import numpy as np
from numpy import ndarray

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Operand, Parameter, Values
from bayesmodels._core.description import declare, setting
from bayesmodels._core.parameters import Slot
from bayesmodels._input.arrays import as_count
from bayesmodels.exact import observations
from bayesmodels.exact.domains import UNIT
from bayesmodels.models.hmm.covariates import Chosen
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.common.base import (
    Emission,
    MStep,
    ratio,
    refuse,
    require_counts,
    where_is,
)
from bayesmodels.models.hmm.emissions.common.per_state import SHARED
from bayesmodels.models.hmm.emissions.common.slots import per_state


def _check_trials(value: object, name: str) -> int | str:
    if np.ndim(value):  # type: ignore[arg-type]
        raise TypeError(
            "trials must be one whole number, or the name of a column of x= that has one for each "
            "row; got an array. Pass x={'trials': ...} with the data, and Binomial('trials')"
        )
    return value if isinstance(value, str) else as_count(value, name, least=1)


class Binomial(Emission):
    """The number of successes in some trials.

    In state k, each trial succeeds with the probability `p[k]`.

    Parameters
    ----------
    trials : int or str
        Their number, or the name of the column of `x=` that has it for each row.
    p : optional
        (state,), or (state, series). By default uniform.
    shared : list of str
        The parameters that are the same in every state.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.Mixture(2, bm.emissions.Binomial(20)).mle([1, 3, 17, 19]).p.round(2)
    array([0.1, 0.9])
    """

    _ARGUMENTS = declare(
        trials=setting(_check_trials, recorded=False), p=per_state(UNIT), shared=SHARED
    )
    _DISTRIBUTION = observations.Binomial

    def __init__(
        self, trials: int | str, p: Parameter = None, *, shared: Collection[str] = ()
    ) -> None:
        super().__init__(trials=trials, p=p, shared=shared)

    @property
    def _covariates(self) -> Chosen:
        return (self.trials,) if isinstance(self.trials, str) else ()

    def _given_x(self, values: Values, x: Operand) -> observations.Binomial:
        trials = x[..., None] if self._covariates else np.array(float(self.trials))
        return observations.Binomial(trials, values["p"])

    def _distribution(self, values: Values) -> observations.Binomial:
        return observations.Binomial(np.full(values["p"].shape, float(self.trials)), values["p"])

    def _trials(self, data: Observations) -> ndarray:
        """For each step."""
        if self._covariates:
            return data.covariates(self._covariates)[0]
        return np.full(len(data), self.trials)

    def _record(self, data: Observations) -> str:
        return f"{self.trials} trials"

    def _check_data(self, data: Observations) -> None:
        require_counts(data)
        remedy = "Check trials, and that y counts successes"
        over = data.values > data.by_row(self._trials(data))[:, None]
        refuse(data, over, f"counts of at most trials={self.trials!r}", remedy)

    def _check_rows(self, data: Observations) -> None:
        trials = data.by_row(self._trials(data))
        if (wrong := np.flatnonzero((trials < 0) | (trials % 1 > 0))).size:
            raise ValueError(
                f"x's column {self.trials!r} must hold the numbers of trials, whole numbers from 0 "
                f"up; got {trials[wrong[0]]:g} {where_is(data, wrong[0])}"
            )

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        shape, dims = self._layout(data, states)
        return {"p": Slot(shape, dims, partial(Standard, "Beta", shape, alpha=1, beta=1), UNIT)}

    def _has_closed_step(self, free: Collection[str]) -> bool:
        return not self._shared

    def _m_step(self, step: MStep) -> Point:
        y, extra = step.data.y.T, step.regularize / 2
        tried = step.weights @ (self._trials(step.data)[:, None] * ~np.isnan(y))
        p = ratio(step.weights @ np.nan_to_num(y) + extra, tried + 2 * extra, step.point["p"])
        return {"p": np.minimum(p, 1)}  # two sums of the same numbers may round differently

    def _start_values(self, data: Observations) -> Point:
        return {"p": np.full(len(data.y), 0.5)}

    def _features(self, data: Observations) -> ndarray:
        return (data.y + 0.5) / (self._trials(data) + 1)

    def _position(self, points: Point, reference: Point) -> ndarray:
        return np.arcsin(np.sqrt(points["p"]))
