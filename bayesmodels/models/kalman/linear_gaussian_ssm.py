"""Any linear Gaussian state-space model.

state[t + 1] = transition[t] @ state[t] + transition_offset[t] + noise, of transition_cov[t]
y[t]         = observation[t] @ state[t] + observation_offset[t] + noise, of observation_cov[t]
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from bayesmodels._backend.priors import brief
from bayesmodels._backend.symbolic import as_input_if_symbolic, has_tensor, is_symbolic
from bayesmodels._backend.types import Values
from bayesmodels._core import provenance
from bayesmodels._core.fitting import Coordinates
from bayesmodels._core.parameters import Kind, Slot, check_parameter, frozen, kind_of
from bayesmodels._core.unknowns import WithUnknowns, shape_of
from bayesmodels._input.series import Series, read_series
from bayesmodels._warnings import warn
from bayesmodels.exact.domains import POSITIVE, REAL, Interval
from bayesmodels.exact.kalman.system import NDIMS, System
from bayesmodels.models.kalman import piece_functions
from bayesmodels.models.kalman import system_matrices as layout
from bayesmodels.models.kalman.diffuse_identifiability import require_visible
from bayesmodels.models.kalman.gaussian_sequence import GaussianSequence
from bayesmodels.models.kalman.piece_functions import Shapes
from bayesmodels.models.kalman.piece_priors import Scales, piece_slot, unknown_shape

# Functions are traced once for each call of a verb, so a change to what they read is never missed.
_TRACED: WeakKeyDictionary[Series, dict[Any, Any]] = WeakKeyDictionary()


class LinearGaussianSSM(WithUnknowns, GaussianSequence):
    """A state that moves linearly, observed linearly, with Gaussian noise on both.

    Each piece is numbers, a prior, a variable of an enclosing model, None for a default prior, or
    a function of your own unknowns. With one more axis in front, of y's length, it varies in time:
    `transition[t]` takes step t to t + 1. A number or vector given as a covariance is its diagonal.
    The data are `y`, (time,) or (time, series), with NaN for gaps, and optionally `groups=`.

    Parameters
    ----------
    transition, transition_offset, transition_cov
        The state's equation: (states, states), (states,) and (states, states).
    observation, observation_offset, observation_cov
        The observations' equation: (series, states), (series,) and (series, series).
    initial_mean, initial_cov
        The first state, before it is observed. `initial_cov` may be `"diffuse"`, `"stationary"`,
        or a list of those words, one for each state. `np.inf` on its diagonal is diffuse too.
    parameters : dict, optional
        Your own unknowns, each a prior or a value. Functions take them by argument name.

    Examples
    --------
    >>> import pymc as pm, bayesmodels as bm
    >>> ar1 = bm.LinearGaussianSSM(
    ...     transition=lambda phi: [[phi]], observation=[[1]], transition_cov=[[1]],
    ...     observation_cov=[[0.1]], initial_cov="stationary",
    ...     parameters={"phi": pm.Uniform.dist(-1, 1)},
    ... )
    >>> y = ar1.given(phi=0.8).simulate(2000, random_seed=1)["y"]
    >>> round(ar1.mle(y).phi, 1)
    0.8
    """

    _shapes: Shapes  # of each piece as given; for one series, where y is to tell how many
    _future: Mapping[str, tuple[Any, tuple[int, ...], np.ndarray]] = MappingProxyType({})

    def __init__(
        self,
        transition: Any,
        observation: Any,
        transition_cov: Any,
        observation_cov: Any,
        initial_mean: Any = 0,
        initial_cov: Any = "diffuse",
        transition_offset: Any = 0,
        observation_offset: Any = 0,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(
            parameters=parameters, transition=transition, observation=observation,
            transition_cov=transition_cov, observation_cov=observation_cov,
            initial_mean=initial_mean, initial_cov=initial_cov,
            transition_offset=transition_offset, observation_offset=observation_offset,
        )  # fmt: skip

    @property
    def parameters(self) -> Mapping[str, Any]:
        """Your own unknowns, then each piece that is not a function, with what it was given."""
        pieces = {name: self._arguments[name] for name in self._piece_names}
        return MappingProxyType(
            {**self._own, **{k: v for k, v in pieces.items() if not _is_function(v)}}
        )

    @property
    def _start(self) -> tuple[str, ...] | None:
        return layout.read_start(self._arguments["initial_cov"])

    @property
    def _piece_names(self) -> list[str]:
        return [name for name in System._fields if name != "initial_cov" or self._start is None]

    def _check(self, name: str, value: Any) -> Any:
        if name not in System._fields:
            return super()._check(name, value)
        if name == "initial_cov" and (start := layout.read_start(value)) is not None:
            return value if isinstance(value, str) else start
        if value is None or _is_function(value):
            return value
        if has_tensor(value):
            from bayesmodels._backend.graphs import as_tensor

            value = value if is_symbolic(value) else as_tensor(value)
            value = check_parameter(
                value, name, POSITIVE if _is_variance(name, value) else REAL, None
            )
        return value if is_symbolic(value) else frozen(layout.read_piece(name, value))

    def _check_together(self) -> None:
        given = {name: self._arguments[name] for name in self._piece_names}
        functions = {name: value for name, value in given.items() if _is_function(value)}
        self._require_used({key for name, f in functions.items() for key in self._wanted(f, name)})
        self.__dict__["_shapes"] = shapes = self._resolve_shapes(None)
        m = layout.sizes(shapes)[0]
        fixed = self._fixed({k: x for k, x in shapes.items() if not k.startswith("observation")}, m)
        try:
            layout.check_start(self._start, fixed, m)
        except ValueError as error:
            where = [f", at {k}={brief(v)}" for k, v in self._known().items() if k in self._own]
            raise ValueError(f"{error}{''.join(where)}") from None
        if (
            "diffuse" in (self._start or ())
            and len(set(self._start or ())) == 1
            and "initial_mean" in self._unknown()
        ):
            raise ValueError(
                "initial_mean cannot be learned under a diffuse start; give initial_cov a value"
            )

    def _resolve_shapes(self, series: int | None) -> Shapes:
        """Each piece's shape. y's number of `series` counts where no piece tells it."""
        given = {name: self._arguments[name] for name in self._piece_names}
        shapes = {
            name: self._shape(name, value) for name, value in given.items() if value is not None
        }
        m, p = layout.sizes(shapes)
        untold = self._takes_size_from_y(shapes)
        p = series if untold and series else p
        for name, value in given.items():
            if not _is_function(value) and kind_of(value) is not Kind.KNOWN:
                shapes[name] = unknown_shape(name, value, m, p)
            if series or not (untold and name.startswith("observation")):
                layout.time_steps(name, shapes[name], m, p)
        return shapes

    def _takes_size_from_y(self, shapes: Shapes) -> bool:
        """Whether `observation` is to be learned, and no matrix says how many rows it has."""
        value = self._arguments["observation"]
        learned = not _is_function(value) and kind_of(value) in (Kind.DEFAULT, Kind.PRIOR)
        return learned and all(
            len(shapes.get(k, ())) < 2 for k in ("observation", "observation_cov")
        )

    def _shapes_for(self, data: Series) -> Shapes:
        if (series := data.values.shape[1]) == layout.sizes(self._shapes)[1]:
            return self._shapes
        memo = _TRACED.setdefault(data, {})
        if (self, "shapes") not in memo:
            memo[self, "shapes"] = self._resolve_shapes(series)
        return memo[self, "shapes"]

    def _shape(self, name: str, value: Any) -> tuple[int, ...]:
        if not _is_function(value):
            return shape_of(value)
        wanted, known = self._wanted(value, name), self._known()
        if set(wanted) <= set(known):
            return piece_functions.at_numbers(
                name, value, {key: known[key] for key in wanted}
            ).shape
        shapes = {key: shape_of(self._own[key]) for key in wanted}
        variables, piece = piece_functions.traced(name, value, shapes)
        from bayesmodels._backend.graphs import numpy_function

        return numpy_function(variables, [piece])(*(np.full(s, 0.5) for s in shapes.values()))[
            0
        ].shape

    def _depends_on(self, name: str) -> list[str]:
        """The unknowns that a piece changes with."""
        value = self._arguments[name]
        return [
            k
            for k in (self._wanted(value, name) if _is_function(value) else [name])
            if k in self._unknown()
        ]

    def _fixed(self, shapes: Shapes, m: int, p: int = 1) -> dict[str, np.ndarray]:
        """Those of these pieces that hold no unknown, in the kernels' layout."""
        return {
            name: layout.expand(
                name, self._piece(name, self._arguments[name], None, self._known()), shape, m, p
            )
            for name, shape in shapes.items()
            if not self._depends_on(name)
        }

    def _read(self, y: Any, groups: Any = None) -> Series:
        series = read_series(y, groups=groups)
        shapes = self._shapes_for(series)
        if series.values.shape[1] != (p := layout.sizes(shapes)[1]):
            raise ValueError(
                f"y must have {p} column(s), one for each row of observation; got "
                f"{series.values.shape[1]}. Time is the first axis"
            )
        layout.require_lengths(shapes, len(series))
        layout.require_one_stationary_law(self._start, shapes, groups is not None)
        return series

    def _record(self, data: Series | None) -> dict[str, Any]:
        assert data is not None
        shapes, record = self._shapes_for(data), super()._record(data)
        trial = {name: provenance.trial_value(name, shape_of(x)) for name, x in self._own.items()}
        for name, shape in shapes.items():
            if name not in self._unknown():
                piece = self._piece(name, self._arguments[name], data, trial | self._known())
                record[name] = layout.expand(name, piece, shape, *layout.sizes(shapes))
        if self._start is not None:
            words = self._start if len(set(self._start)) > 1 else self._start[:1]
            record["initial_cov"] = ", ".join(words)
        return record

    def _n_series(self) -> int | None:
        return None if (p := layout.sizes(self._shapes)[1]) == 1 else p

    def _components(self, data: Series) -> pd.Index:
        return pd.RangeIndex(layout.sizes(self._shapes)[0])

    def _coords(self, data: Series) -> dict[str, pd.Index]:
        series = pd.RangeIndex(1) if data.columns is None else data.columns
        return {
            **super()._coords(data),
            **self._own_coords(),
            "series": series,
            "series_2": series,
            "constant": pd.RangeIndex(1),
        }

    def _slots(self, data: Series) -> dict[str, Slot]:
        m, p = layout.sizes(shapes := self._shapes_for(data))

        def scales(name: str) -> Scales:
            return Scales(data, name, self._fixed(shapes, m, p), m)

        pieces = {name: piece_slot(name, shape, m, p, scales) for name, shape in shapes.items()}
        return {**self._own_slots(), **pieces}

    def _piece(self, name: str, given: Any, data: Series | None, values: Values) -> Any:
        if not _is_function(given):
            return values[name] if name in values else np.asarray(given)
        arguments = {key: values[key] for key in self._wanted(given, name)}
        if is_symbolic(*arguments.values()):
            variables = {
                key: as_input_if_symbolic(value, *arguments.values())
                for key, value in arguments.items()
            }
            return piece_functions.at_tensors(name, given, variables)
        if data is None or set(arguments) <= set(self._known()):
            return piece_functions.at_numbers(name, given, arguments)
        traced = _TRACED.setdefault(data, {})
        if (name, given) not in traced:
            shapes = {key: shape_of(self._own[key]) for key in arguments}
            traced[name, given] = shapes, piece_functions.over_stacks(name, given, shapes)
        shapes, evaluate = traced[name, given]
        lead = np.broadcast_shapes(
            *(x.shape[: x.ndim - len(shapes[k])] for k, x in arguments.items())
        )
        piece = evaluate(
            *(np.broadcast_to(x, (*(lead or (1,)), *shapes[k])) for k, x in arguments.items())
        )
        return piece[0] if not lead and piece.ndim > len(self._shapes[name]) else piece

    def _system(self, data: Series, values: Values) -> System:
        shapes = self._shapes_for(data)
        pieces = {name: self._piece(name, self._arguments[name], data, values) for name in shapes}
        system = layout.assemble(pieces, shapes, self._start)
        for name, (given, shape, rows) in self._future.items():
            piece = self._piece(name, given, data, values) if _is_function(given) else given
            later = layout.expand(name, piece, shape, *layout.sizes(shapes))
            system = system._replace(
                **{name: _appended(getattr(system, name), later, rows, getattr(NDIMS, name))}
            )
        return system

    def _continued(self, data: Series, longer: Series, future: Mapping[str, Any]) -> Self:
        m, p = layout.sizes(shapes := self._shapes_for(data))
        new = len(longer) - len(data)
        steps = new // (len(data.bounds) - 1)
        varying = [name for name, shape in shapes.items() if layout.time_steps(name, shape, m, p)]
        if len(data) == 1:  # with one row, a piece that varies in time looks like a constant one
            either = [k for k, shape in shapes.items() if layout.may_be_one_step(k, shape, m, p)]
            varying = [name for name in either if name in future]
            for name in either:
                timed = layout.has_one_step(name, shapes[name], m, p) or name in self._labels
                if name not in future and timed and (steps > 1 or name.startswith("observation")):
                    warn(
                        f"{name} has one entry for y's one row, and is held constant in the "
                        f"forecast. Pass its coming values as future={{{name!r}: ...}}"
                    )
        if strangers := [name for name in future if name not in varying]:
            raise ValueError(
                f"future is for the pieces that vary in time, {varying}; got {strangers[0]!r}"
            )
        # The last entry of a transition piece already leads to the first step ahead.
        needed = [name for name in varying if steps > 1 or name.startswith("observation")]
        if missing := [name for name in needed if name not in future]:
            wanted = ", ".join(f"{name!r}: ..." for name in missing)
            raise ValueError(
                f"{' and '.join(missing)} must be known for the {steps} step(s) ahead, since it "
                f"varies in time; pass future={{{wanted}}}"
            )
        plan = {}
        for name in varying:
            given = future.get(name, np.zeros(layout.full_shape(name, m, p)))
            given = given if _is_function(given) else layout.read_piece(name, given)
            shape = self._shape(name, given)
            length = layout.time_steps(name, shape, m, p)
            fewest = steps if name.startswith("observation") else steps - 1
            if length not in (None, fewest, steps, new):
                raise ValueError(
                    f"future[{name!r}] must have one entry for each of {steps} steps; got {length}"
                )
            as_series = len(shape) == len(shapes[name]) or layout.has_one_step(name, shape, m, p)
            if name in future and length is None and as_series and fewest > 1:
                warn(
                    f"future[{name!r}] has one entry for {steps} steps, and is held constant. To "
                    "confirm that, drop its axis for time"
                )
            rows = (
                np.arange(new)
                if length == new
                else np.minimum(np.arange(new) % steps, (length or 1) - 1)
            )
            plan[name] = given, shape, rows
        return self._with({}, _future=plan)

    def _require_posterior(self, data: Series) -> None:
        slots, priors = self._slots(data), self._priors(data, self._names(Kind.DEFAULT, Kind.PRIOR))
        own = {name: prior for name, prior in priors.items() if prior.stands_alone}
        typical = {
            name: own[name].typical() if name in own else np.full(slots[name].shape, 0.5)
            for name in self._unknown()
        }
        example = self._one_system(data, {**self._known(), **typical})
        for name, piece in example._asdict().items():
            if name.endswith("_cov") and not np.allclose(
                piece, piece.mT, rtol=1e-7, atol=0, equal_nan=True
            ):
                raise ValueError(
                    f"{name} must be symmetric; got {brief(piece[0])} at typical values"
                )
        layout.check_start(
            self._start,
            {"transition": example.transition},
            example.transition.shape[1],
            stable=False,
        )
        super()._require_posterior(data)
        names = list(
            dict.fromkeys([*self._depends_on("transition"), *self._depends_on("observation")])
        )
        if not names or not np.isinf(example.initial_cov).any():
            return

        def system_at(stacks: Values) -> System:
            return self._one_system(data, {**self._known(), **typical, **stacks})

        domains = {
            name: own[name].domain if name in own else _reach(self.parameters[name])
            for name in names
        }
        involved = {name: own[name] for name in names if name in own}
        require_visible(system_at, data, Coordinates(domains, typical), involved)


def _is_function(value: Any) -> bool:
    return callable(value) and not is_symbolic(value) and not isinstance(value, type)


def _is_variance(name: str, value: Any) -> bool:
    """Whether `value` is a prior for the entries on a covariance's diagonal."""
    return name.endswith("_cov") and kind_of(value) is Kind.PRIOR and value.owner.op.ndim_supp == 0


def _reach(variable: Any) -> Interval:
    """The values that a variable of an enclosing model can take, as far as can be told."""
    from bayesmodels._backend.graphs import is_random
    from bayesmodels._backend.user_priors import bounds

    return Interval(*((is_random(variable) and bounds(variable)) or ()))


def _appended(past: np.ndarray, later: np.ndarray, rows: np.ndarray, ndim: int) -> np.ndarray:
    """A time-varying piece followed by those `rows` of its future. Either may be a stack."""
    later = np.take(later, rows, axis=-ndim)
    lead = np.broadcast_shapes(past.shape[:-ndim], later.shape[:-ndim])
    return np.concatenate(
        [np.broadcast_to(x, (*lead, *x.shape[-ndim:])) for x in (past, later)], axis=-ndim
    )
