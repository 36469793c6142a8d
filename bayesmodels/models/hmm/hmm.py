"""The hidden Markov model: a chain of discrete states, each seen through its own emission.

state[0]     ~ Categorical(initial)
state[t + 1] ~ Categorical(transition[state[t]])
y[t]         ~ emission(state[t])
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from scipy.sparse import csgraph

from bayesmodels._core import fits
from bayesmodels._core.parameters import Kind, Slot, as_prior, frozen, kind_of
from bayesmodels._input.arrays import as_count
from bayesmodels._input.room import require_room
from bayesmodels._input.series import Series, read_series
from bayesmodels._input.trees import read_draws, read_group
from bayesmodels.models.hmm.array_priors import DirichletRows
from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.emissions.normal import Normal
from bayesmodels.models.hmm.probabilities import as_rows, check_rows, given_shape, rows_slot
from bayesmodels.models.hmm.spec import DiscreteSpec

_NORMAL = Normal()
_MATRIX = ("component", "component_2")


class HMM(DiscreteSpec):
    """A series that switches between a few hidden regimes.

    The data are `y`, with NaN for gaps, and optionally `groups=` for several sequences.

    Parameters
    ----------
    n_states : int
    emission : one of `bm.emissions`
        Its parameters are this spec's too: `given(rate=...)`, `fit.emission.rate`.
    transition : array, prior or variable, optional
        `transition[i, j]` is P(next = j | now = i). The default Dirichlet rows favour staying, two
        times in three. NaN marks entries to learn while the others, such as structural zeros, stay
        as given; a zero in a Dirichlet's `a` is structural too. Known transitions may vary in
        time, as (time, state, state).
    initial : array, prior, variable, "uniform" or "stationary", optional
        The first state's distribution. By default it is learned, under a flat Dirichlet.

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

    _PARAMETERS = ("transition", "initial")
    _SETTINGS = ("initial",)

    def __init__(
        self, n_states: int, emission: Any = _NORMAL, transition: Any = None, initial: Any = None
    ) -> None:
        super().__init__(
            n_states=n_states, emission=emission, transition=transition, initial=initial
        )

    def dwell_times(self, idata: xr.DataTree | None = None, *, name: str | None = None) -> Any:
        """The expected length of a stay in each state, 1 / (1 − transition[k, k]), in steps.

        With `idata`, there is one for each draw. It is infinite for a state that is never left.
        """
        if kind_of(self.transition) is Kind.KNOWN:
            if self.transition.ndim > 2:
                raise ValueError("dwell_times needs a transition that does not vary in time")
            A = xr.DataArray(self.transition, {"component": np.arange(self._size)}, _MATRIX)
        elif idata is None:
            raise ValueError("dwell_times needs a known transition, or idata with draws of it")
        else:
            fits.require_maker(self, idata)
            A = read_draws(read_group(idata, "posterior", name), "transition")
        leaving = A.where(xr.DataArray(~np.eye(self._size, dtype=bool), dims=_MATRIX), 0)
        return (1 / leaving.sum("component_2")).rename("dwell_time")

    @property
    def _size(self) -> int:
        return self.n_states

    def _check(self, name: str, value: Any) -> Any:
        if name == "n_states":
            return as_count(value, name, least=1)
        if name == "emission":
            return self._check_emission(value)
        if name == "transition":
            return check_rows(value, name, 3, _sticky)
        if not isinstance(value, str):
            return check_rows(value, name, 1)
        if value not in ("uniform", "stationary"):
            raise ValueError(
                f'initial must be probabilities, a prior, "uniform" or "stationary"; got {value!r}'
            )
        return value

    def _check_together(self) -> None:
        K = self._size
        require_room(K * K, f"the transitions among {K:,} states", "lower n_states")
        self.emission._check_states(K)
        if K == 1:  # nothing is left to learn
            for name, only in (("transition", [[1]]), ("initial", [1])):
                if kind_of(self._arguments[name]) in (Kind.DEFAULT, Kind.PRIOR):
                    self._arguments[name] = frozen(only)
        if not isinstance(self.initial, str) and given_shape(self.initial) not in (None, (K,)):
            raise ValueError(f"initial must have shape {(K,)}; got {given_shape(self.initial)}")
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
            count, classes = csgraph.connected_components(A > 0, connection="strong")
            left = classes[((A > 0) & (classes[:, None] != classes)).any(axis=1)]
            if (closed := count - len(set(left))) > 1:
                raise ValueError(
                    'initial="stationary" needs a transition with one stationary distribution; '
                    f"got {closed} sets of states that are never left. Give initial a value"
                )

    def _read(self, y: Any, groups: Any = None) -> Observations:
        y, categories = (None, None) if y is None else self.emission._encode(y)
        return self._observations(read_series(y, groups=groups), categories)

    def _blank(self, n: int | None, data: Mapping[str, Any]) -> Any:
        shape = given_shape(self.transition) or ()
        return super()._blank(shape[0] if n is None and len(shape) == 3 else n, data)

    def _chain_slots(self, data: Observations) -> dict[str, Slot]:
        K, shape = self._size, given_shape(self.transition) or ()
        transition = rows_slot((K, K), _MATRIX, _sticky)
        if len(shape) == 3:
            if shape[0] != len(data):
                raise ValueError(
                    f"transition must have one matrix for each of y's {len(data)} rows, since it "
                    f"varies in time; got {shape[0]}"
                )
            transition = Slot(shape, ("time", *_MATRIX))
        return {"transition": transition, "initial": rows_slot((K,), ("component",))}

    def _settled(self) -> dict[str, np.ndarray]:
        uniform = isinstance(self.initial, str) and self.initial == "uniform"
        return {"initial": np.full(self._size, 1 / self._size)} if uniform else {}

    def _continued(self, data: Series, longer: Series, future: Mapping[str, Any]) -> Any:
        if len(given_shape(self.transition) or ()) < 3:
            return super()._continued(data, longer, future)
        if kind_of(self.transition) is not Kind.KNOWN:
            raise ValueError("a forecast needs the values of a transition that varies in time")
        K, sequences = self._size, len(data.bounds) - 1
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
        return self._with({"transition": frozen(np.concatenate([self.transition, ahead]))})


def _sticky(shape: tuple[int, ...]) -> np.ndarray:
    """Dirichlet rows that stay two times in three: 1 for each move, and twice their sum."""
    staying = np.ptp(np.indices(shape)[-2:], axis=0) == 0
    return np.where(staying, max(2 * shape[-1] - 2, 1), 1.0)
