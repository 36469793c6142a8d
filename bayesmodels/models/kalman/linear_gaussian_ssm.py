"""Any linear Gaussian state-space model."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from functools import cached_property

import xarray as xr

from bayesmodels._backend.priors import brief
from bayesmodels._backend.types import Parameter
from bayesmodels._core.description import Description, declare, parameter, setting
from bayesmodels._core.parameters import Slot
from bayesmodels._core.series.data import SeriesData
from bayesmodels._core.unknowns import OWN_UNKNOWNS, Unknowns, WithUnknowns
from bayesmodels._input.series import read_series
from bayesmodels._input.types import DataLike
from bayesmodels.exact.kalman.system import System
from bayesmodels.models.kalman import system_matrices as layout
from bayesmodels.models.kalman.gaussian_sequence import GaussianSequence
from bayesmodels.models.kalman.general_system import GeneralSystem, GeneralTarget
from bayesmodels.models.kalman.piece_functions import Shapes
from bayesmodels.models.kalman.piece_priors import Scales, piece_slot
from bayesmodels.models.kalman.pieces import Pieces, check_piece, is_function

type Piece = Parameter | Callable[..., Parameter]


def _is_parameter(spec: Description, name: str) -> bool:
    value = spec._arguments[name]
    return not (is_function(value) or (name == "initial_cov" and layout.read_start(value)))


def _check_names(value: object, name: str) -> tuple[str, ...] | None:
    if value is None:
        return None
    value = value.values.tolist() if isinstance(value, xr.DataArray) else value
    if isinstance(value, str | Set | Mapping) or not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list with a name for each state; got {value!r}")
    given = list(value)
    if others := [entry for entry in given if not isinstance(entry, str)]:
        raise TypeError(f"{name} must hold only text; got {others[0]!r}")
    names = tuple(map(str, given))
    if repeated := [entry for entry, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{name} must all differ; got {repeated[0]!r} more than once")
    return names


class _Series(SeriesData):
    @classmethod
    def blank_columns(cls, spec: Description) -> int | None:
        return None if (p := layout.sizes(spec._shapes)[1]) == 1 else p


class LinearGaussianSSM(WithUnknowns, GaussianSequence):
    """A linear Gaussian state-space model, whose matrices you give.

        state[t + 1] = transition[t] @ state[t] + transition_offset[t] + noise
        y[t]         = observation[t] @ state[t] + observation_offset[t] + noise

    The noises have the covariances `transition_cov[t]` and `observation_cov[t]`.

    Each matrix, offset or initial value is given as numbers, a prior, a variable of an enclosing
    model, None for a default prior, or a function of your own unknowns. With an extra first axis of
    y's length, it varies in time: `transition[t]` takes step t to t + 1. A number or vector given
    as a covariance is its diagonal. The data are `y`, (time,) or (time, series), with NaN for gaps,
    and optionally `groups=`.

    Parameters
    ----------
    transition, transition_offset, transition_cov
        The state's equation, with shapes (states, states), (states,) and (states, states).
    observation, observation_offset, observation_cov
        The equation of y, with shapes (series, states), (series,) and (series, series).
    initial_mean, initial_cov
        The first state, before it is observed. `initial_cov` may be `"diffuse"`, `"stationary"`,
        or a list of those words, one for each state. `np.inf` on its diagonal is diffuse too.
    parameters : dict, optional
        Your own unknowns, each a prior or a value. Functions take them by argument name.
    states : list of str, optional
        A name for each state. They label the dimension `component`, which otherwise counts from 0.

    References
    ----------
    Durbin and Koopman (2012), Time Series Analysis by State Space Methods, second edition.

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
    >>> trend = bm.LinearGaussianSSM([[1, 1], [0, 1]], [1, 0], 0, 1, states=["level", "slope"])
    >>> trend.smooth([1, 3, 5])["state_mean"].sel(component="slope").values.round(6)
    array([2., 2., 2.])
    """

    _ARGUMENTS = declare(
        parameters=OWN_UNKNOWNS,
        **dict.fromkeys(System._fields, parameter(check_piece, when=_is_parameter)),
        states=setting(_check_names, recorded=False),
    )
    _DATA, _TARGET = _Series, GeneralTarget
    _shapes: Shapes  # of each piece as given; for one series, where y is to tell how many

    def __init__(
        self,
        transition: Piece,
        observation: Piece,
        transition_cov: Piece,
        observation_cov: Piece,
        initial_mean: Piece = 0,
        initial_cov: Piece | str = "diffuse",
        transition_offset: Piece = 0,
        observation_offset: Piece = 0,
        parameters: Mapping[str, Parameter] | None = None,
        *,
        states: Sequence[str] | None = None,
    ) -> None:
        super().__init__(
            parameters=Unknowns.of(parameters, type(self)),
            transition=transition,
            observation=observation,
            transition_cov=transition_cov,
            observation_cov=observation_cov,
            initial_mean=initial_mean,
            initial_cov=initial_cov,
            transition_offset=transition_offset,
            observation_offset=observation_offset,
            states=states,
        )

    def __setstate__(self, state: bytes | dict[str, object]) -> None:
        super().__setstate__(state)
        self._arguments.setdefault("states", None)  # which older pickles lack

    def _check_together(self) -> None:
        pieces, own = Pieces(self), self._own
        functions = {name: value for name, value in pieces.given.items() if is_function(value)}
        own._require_used({key for name, f in functions.items() for key in own._taken_by(f, name)})
        self.__dict__["_shapes"] = shapes = pieces.shapes(None)
        m = layout.sizes(shapes)[0]
        if (names := self._arguments["states"]) is not None and len(names) != m:
            raise ValueError(
                f"states must have one name for each of the {m} state(s) that the matrices' "
                f"shapes give; got {len(names)}"
            )
        fixed = pieces.fixed(
            {k: x for k, x in shapes.items() if not k.startswith("observation")}, m
        )
        try:
            layout.check_start(pieces.start, fixed, m)
        except ValueError as error:
            where = [f", at {k}={brief(x)}" for k, x in pieces.known.items() if k in own.parameters]
            raise ValueError(f"{error}{''.join(where)}") from None
        if set(pieces.start or ()) == {"diffuse"} and "initial_mean" in pieces.unknown:
            raise ValueError(
                "initial_mean cannot be learned under a diffuse start; give initial_cov a value"
            )

    @cached_property
    def _shapes_by_series(self) -> dict[int, Shapes]:
        return {layout.sizes(self._shapes)[1]: self._shapes}

    def _shapes_for(self, data: SeriesData) -> Shapes:
        if (series := data.values.shape[1]) not in self._shapes_by_series:
            self._shapes_by_series[series] = Pieces(self).shapes(series)
        return self._shapes_by_series[series]

    def _read(self, y: DataLike | None, groups: DataLike | None = None) -> SeriesData:
        """
        y : array-like or table
            (time,) or (time, series), with NaN for gaps.
        groups : array-like, optional
            One label for each row, for independent sequences that share the parameters.
        """
        series = _Series.of(read_series(y, groups=groups))
        shapes = self._shapes_for(series)
        if series.values.shape[1] != (p := layout.sizes(shapes)[1]):
            raise ValueError(
                f"y must have {p} column(s), one for each row of observation; got "
                f"{series.values.shape[1]}. Time is the first axis"
            )
        layout.require_lengths(shapes, len(series))
        start = layout.read_start(self.initial_cov)
        layout.require_one_stationary_law(start, shapes, groups is not None)
        return series

    def _slots(self, data: SeriesData) -> dict[str, Slot]:
        m, p = layout.sizes(shapes := self._shapes_for(data))

        def scales(name: str) -> Scales:
            return Scales(data, name, Pieces(self).fixed(shapes, m, p), m)

        pieces = {name: piece_slot(name, shape, m, p, scales) for name, shape in shapes.items()}
        return {**self._own._slots(), **pieces}

    def _likelihood(self, data: SeriesData) -> GeneralSystem:
        return GeneralSystem(self, data, self._shapes_for(data))
