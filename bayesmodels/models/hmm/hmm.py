"""The hidden Markov model: a chain of discrete states, each seen through its own emission."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import xarray as xr

from bayesmodels._backend.types import Parameter
from bayesmodels._core.categories.dirichlet import DirichletRows
from bayesmodels._core.description import declare, optional, parameter
from bayesmodels._core.parameters import Kind, Slot, as_prior, frozen, kind_of
from bayesmodels._core.series.target import Future
from bayesmodels._input.room import require_room
from bayesmodels._input.series import read_series
from bayesmodels._input.types import DataLike
from bayesmodels.models.hmm import long_run
from bayesmodels.models.hmm.covariates import Chosen, together
from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.emissions.common.base import Emission
from bayesmodels.models.hmm.emissions.normal import Normal
from bayesmodels.models.hmm.emissions.regression import RegressionInMixture
from bayesmodels.models.hmm.probabilities import as_rows, check_rows, given_shape, rows_slot
from bayesmodels.models.hmm.spec import EMISSION, SIZE, DiscreteSpec
from bayesmodels.models.hmm.target import DiscreteTarget
from bayesmodels.models.hmm.transitions import WEIGHTS, Logistic

_NORMAL = Normal()
_MATRIX = ("component", "component_2")


def _sticky(shape: tuple[int, ...]) -> np.ndarray:
    """Dirichlet rows that stay two times in three: 1 for each move, and twice their sum."""
    staying = np.ptp(np.indices(shape)[-2:], axis=0) == 0
    return np.where(staying, max(2 * shape[-1] - 2, 1), 1.0)


def _check_transition(value: Parameter | Logistic, name: str) -> object:
    if value is Logistic:
        raise TypeError(
            "transition must be bm.transitions.Logistic(), with brackets; got the class"
        )
    return value if isinstance(value, Logistic) else check_rows(value, name, 3, _sticky)


def _check_initial(value: Parameter, name: str) -> Parameter:
    if not isinstance(value, str):
        return check_rows(value, name, 1)
    if value not in ("uniform", "stationary"):
        raise ValueError(
            f'initial must be probabilities, a prior, "uniform" or "stationary"; got {value!r}'
        )
    return value


class ChainTarget(DiscreteTarget):
    def require_any_length(self, verb: str) -> None:
        if len(given_shape(self.spec.transition) or ()) == 3:
            raise ValueError(
                f"{verb} needs a spec that suits any number of rows; got one with a transition "
                f"for each of {len(self.data)} rows. Build a spec for each length"
            )

    def continued(self, longer: Observations, future: Future) -> Self:
        """A transition that varies in time goes on with its coming values."""
        data, transition = self.data, self.spec.transition
        if len(given_shape(transition) or ()) < 3:
            return super().continued(longer, future)
        if kind_of(transition) is not Kind.KNOWN:
            raise ValueError(
                "a forecast needs the values of a transition that varies in time; give transition "
                "as numbers"
            )
        K, sequences = self.problem.states, len(data.bounds) - 1
        steps = (len(longer) - len(data)) // sequences
        # The last matrix already leads to the first step ahead.
        if set(future) - {"transition"} or (steps > 1 and not future):
            raise ValueError(
                f"transition must be known for the {steps} step(s) ahead, since it varies in time; "
                f"pass future={{'transition': ...}}, and nothing else. Got {list(future)}"
            )
        ahead = check_rows(future.get("transition", np.eye(K)), "future['transition']", 3)
        shapes = [(K, K), (steps - 1, K, K), (steps, K, K)]
        if kind_of(ahead) is not Kind.KNOWN or given_shape(ahead) not in shapes:
            raise ValueError(
                f"future['transition'] must be numbers of shape {shapes[0]} or {shapes[2]}; "
                f"got {given_shape(ahead)}"
            )
        ahead = np.tile(np.resize(np.asarray(ahead), (steps, K, K)), (sequences, 1, 1))
        spec = self.spec._with({"transition": frozen(np.concatenate([transition, ahead]))})
        return type(self)(spec, longer)


class HMM(DiscreteSpec):
    """A hidden Markov model: a series that switches between a few hidden regimes.

        state[0]     ~ Categorical(initial)
        state[t + 1] ~ Categorical(transition[state[t]])
        y[t]         ~ emission(state[t])

    The data are `y`, with NaN for gaps, and optionally `groups=` for several sequences. Some
    emissions and transitions take covariates as `x=`.

    Parameters
    ----------
    n_states : int
    emission : one of `bm.emissions`, or a dict with one for each column of `y`
        By default `Normal()`. Its parameters are this spec's too: `given(rate=...)`,
        `spec.emission.rate`. With a dict, each name is prefixed by its column, as in `step_mean`.
    transition : array, prior, variable or `bm.transitions.Logistic`, optional
        `transition[i, j]` is P(next = j | now = i). By default each row has a Dirichlet prior,
        under which the mean probability of staying is 2/3. In an array, NaN marks the entries to
        learn, and the others stay as given. A zero in the array, or in a Dirichlet's `a`, forbids
        that move. Known transitions may vary in time, as (time, state, state).
    initial : array, prior, variable, "uniform" or "stationary", optional
        The first state's distribution. By default it is learned, under a flat Dirichlet.

    References
    ----------
    Rabiner (1989), A tutorial on hidden Markov models and selected applications in speech
    recognition, Proceedings of the IEEE 77, 257–286.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> counts = [2, 1, 3, 2, 11, 9, 14, 12, 2, 0]
    >>> fit = bm.HMM(2, bm.emissions.Poisson(), initial="uniform").mle(counts)
    >>> fit.emission.rate.round(1)
    array([ 1.7, 11.5])
    >>> fit.decode(counts).values
    array([0, 0, 0, 0, 1, 1, 1, 1, 0, 0])
    """

    _ARGUMENTS = declare(
        n_states=SIZE,
        transition=parameter(_check_transition),
        initial=optional(_check_initial, when=lambda spec, _: not isinstance(spec.initial, str)),
        emission=EMISSION,
    )
    _TARGET = ChainTarget
    _unused: Chosen = ()  # the covariates that the transitions would take, were there two states

    def __init__(
        self,
        n_states: int,
        emission: Emission | Mapping[str, Emission] = _NORMAL,
        transition: Parameter | Logistic = None,
        initial: Parameter | str = None,
    ) -> None:
        if isinstance(emission, RegressionInMixture):
            emission = emission.plain()
        super().__init__(
            n_states=n_states, emission=emission, transition=transition, initial=initial
        )

    def dwell_times(
        self,
        idata: xr.DataTree | None = None,
        *,
        x: DataLike | None = None,
        name: str | None = None,
    ) -> xr.DataArray:
        """The expected length of a stay in each state, 1 / (1 − transition[k, k]), in steps.

        Parameters
        ----------
        idata : xr.DataTree, optional
            A fit, which is needed unless the transitions are known.
        x : table, optional
            For transitions that depend on covariates, some rows of those. The result has a `row`
            for each, and says what would happen if the covariates stayed there.
        name : str, optional
            The `name=` prefix that was passed to the verb `model`, if any.

        Returns
        -------
        xr.DataArray
            One for each state, and with `idata` for each draw. A state that is never left has inf.

        Examples
        --------
        >>> HMM(2, transition=[[0.9, 0.1], [0.5, 0.5]]).dwell_times().values
        array([10.,  2.])
        """
        return long_run.dwell_times(long_run.matrices(self, idata, x, name, "dwell_times"))

    def stationary(
        self,
        idata: xr.DataTree | None = None,
        *,
        x: DataLike | None = None,
        name: str | None = None,
    ) -> xr.DataArray:
        """The share of its time that the chain spends in each state, in the long run.

        Parameters
        ----------
        idata, x, name
            As for `dwell_times`.

        Returns
        -------
        xr.DataArray
            One for each state, for each row of `x`, and with `idata` for each draw.

        Examples
        --------
        >>> HMM(2, transition=[[0.9, 0.1], [0.4, 0.6]]).stationary().values
        array([0.8, 0.2])
        """
        return long_run.stationary(long_run.matrices(self, idata, x, name, "stationary"))

    @property
    def _logistic(self) -> Logistic | None:
        return self.transition if isinstance(self.transition, Logistic) else None

    @property
    def _covariates(self) -> Chosen:
        return together([super()._covariates, self._unused])

    def _check_together(self) -> None:
        K = self._size
        require_room(K * K, f"the transitions among {K:,} states", "lower n_states")
        self._emission._check_states(K)
        if K == 1:  # nothing is left to learn
            if self._logistic is not None:
                self.__dict__["_unused"], self._arguments["transition"] = (
                    self._logistic.columns,
                    None,
                )
            for name, only in (("transition", [[1]]), ("initial", [1])):
                if kind_of(self._arguments[name]) in (Kind.DEFAULT, Kind.PRIOR):
                    self._arguments[name] = frozen(only)
        if not isinstance(self.initial, str) and given_shape(self.initial) not in (None, (K,)):
            raise ValueError(f"initial must have shape {(K,)}; got {given_shape(self.initial)}")
        if self._logistic is not None:
            return
        shape, kind = given_shape(self.transition) or (K, K), kind_of(self.transition)
        broadcast = kind is Kind.PRIOR and not isinstance(self.transition, DirichletRows)
        if shape[-2:] != (K, K) and not (broadcast and shape in ((K,), (1, K))):
            raise ValueError(f"transition must have shape {(K, K)}; got {shape}")
        if len(shape) == 3 and kind is Kind.PRIOR:
            raise ValueError(
                "a transition that varies in time must be known, or a variable of an enclosing "
                "model; got a prior"
            )
        if isinstance(self.initial, str) and self.initial == "stationary":
            self._require_one_stationary(shape)

    def _require_one_stationary(self, shape: tuple[int, ...]) -> None:
        if len(shape) == 3:
            raise ValueError('initial="stationary" needs a transition that does not vary in time')
        A = self.transition
        if kind_of(A) is Kind.PRIOR:
            A = as_rows(as_prior(A, "transition", Slot((self._size,) * 2)), "transition")
            A = A.typical() if isinstance(A, DirichletRows) else None
        if kind_of(A) is Kind.KNOWN:
            long_run.require_one_class(A, 'initial="stationary"', ". Give initial a value")

    def _read(
        self, y: DataLike | None, groups: DataLike | None = None, x: DataLike | None = None
    ) -> Observations:
        """
        y : array-like or table
            (time,) or (time, series), with NaN for gaps. For `Categorical`, a label for each step.
        groups : array-like, optional
            One label for each row, for independent sequences that share the parameters.
        x : array-like or table, optional
            The covariates of the emission or the transitions, with the same rows as `y`.
        """
        values, coded = (None, {}) if y is None else self._emission._encode(y)
        return self._observations(read_series(values, groups=groups), coded, y, x)

    def _slots(self, data: Observations) -> dict[str, Slot]:
        K, shape = self._size, given_shape(self.transition) or ()
        transition = rows_slot((K, K), _MATRIX, _sticky)
        if len(shape) == 3:
            if shape[0] != len(data):
                raise ValueError(
                    f"transition must have one matrix for each of y's {len(data)} rows, since it "
                    f"varies in time; got {shape[0]}"
                )
            transition = Slot(shape, ("time", *_MATRIX))
        slots = {"transition": transition}
        if self._logistic is not None:
            slots = {WEIGHTS: self._logistic._slot(data, K)}
        if "initial" in self.parameters:
            slots["initial"] = rows_slot((K,), ("component",))
        return slots | self._emission._own_slots(data, K)
