"""The distribution of a series under a hidden Markov model, with any emission."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.util import check_dist_not_registered
from pytensor.graph.utils import MissingInputError

from bayesmodels._backend.graphs import as_tensor, is_random
from bayesmodels._backend.series_rv import SeriesDistribution
from bayesmodels._backend.symbolic import has_tensor, is_symbolic
from bayesmodels._backend.types import Parameter, Tensor
from bayesmodels._backend.user_priors import is_prior, shape_of
from bayesmodels._input.arrays import as_array, as_count, as_floats, place
from bayesmodels._input.axes import axes_of, coords_of, require_aligned
from bayesmodels._input.precision import SUM_TOLERANCE, restore_sums, rounding_error
from bayesmodels._input.series import read_series
from bayesmodels._input.types import DataLike
from bayesmodels.exact.hmm.density import NO_ORDER
from bayesmodels.models.hmm._pymc.any_emission import HiddenMarkovRV, composed_series
from bayesmodels.models.hmm._pymc.hidden_markov_op import compiled_series
from bayesmodels.models.hmm._pymc.listed import check_list
from bayesmodels.models.hmm._pymc.observed import Form, series
from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.emissions.common.base import Emission
from bayesmodels.models.hmm.emissions.common.by_column import ByColumn
from bayesmodels.models.hmm.emissions.common.compiled import CompiledEmission
from bayesmodels.models.hmm.spec import check_parts

type _AnyEmission = Emission | Mapping[str, Emission] | Tensor | Sequence[Tensor]
type _Shape = tuple[int | None, ...]

_COMPILED = "Categorical, Exponential, MvNormal, Normal and Poisson"


class HiddenMarkov(SeriesDistribution):
    """The PyMC distribution of a series from a hidden Markov model.

    One value is a whole series, (time,) or (time, series). The states are summed out.

    p(y) = Σ over paths z of initial[z₀] · Πₜ transition[zₜ₋₁, zₜ] · Πₜ emission(yₜ | zₜ)

    NaN in `observed` is a gap, and is summed out too rather than imputed.

    Parameters
    ----------
    emission : unnamed PyMC distribution, list of them, one of `bm.emissions`, or a dict of those
        A distribution has a row for each state: its shape is (state,), or (state, series) for
        several columns, with an axis for time in front if it depends on predictors. A list holds
        one distribution for each state, without that axis. One of `bm.emissions`, given numbers or
        variables, is the fastest, and its `MvNormal` allows gaps in part of a row. A dict has one
        of those for each column of `observed`.
    transition : array or tensor
        (state, state), or (time, state, state), where `transition[t]` leads from row t to the next.
    initial : array, tensor, "uniform" or "stationary"
        The first state's distribution.
    n_states : int, optional
        Checked against `transition`, if given.
    steps : int, optional
        The number of rows, if neither `observed`, `shape`, `dims` nor a time-varying argument gives
        it.
    groups : array, optional
        One label for each row: independent sequences that share the parameters.

    References
    ----------
    Rabiner (1989), A tutorial on hidden Markov models and selected applications in speech
    recognition. Proceedings of the IEEE 77(2).

    Examples
    --------
    >>> import pymc as pm, numpy as np, bayesmodels as bm
    >>> with pm.Model() as model:
    ...     scale = pm.LogNormal("scale", [-1, 1], 0.5)
    ...     y = bm.distributions.HiddenMarkov(
    ...         "y", emission=pm.StudentT.dist(nu=4, sigma=scale),
    ...         transition=pm.Dirichlet("transition", [[9, 1], [1, 9]]),
    ...         initial="stationary", observed=[0.3, np.nan, -4.1, 2.7],
    ...     )
    """

    rv_type = HiddenMarkovRV

    def __new__(
        cls, name: str, *args: object, observed: Parameter = None, **kwargs: object
    ) -> Tensor:
        emission = args[0] if args else kwargs.get("emission")
        if isinstance(emission, Mapping) and observed is not None and not is_symbolic(observed):
            parts = check_parts(emission)
            observed = ByColumn(parts)._matched(observed)[list(parts)]
        return super().__new__(cls, name, *args, observed=observed, **kwargs)

    @staticmethod
    def _require_aligned(given: Mapping[str, object], observed: Parameter) -> None:
        axes = {name: axes_of(given.get(name)) for name in ("transition", "initial", "groups")}
        coords = coords_of(observed)
        each = ("series",) if "series" in coords else ()
        dims = {
            "transition": ("time", "component", "component_2"),
            "initial": ("component",),
            "groups": ("time",),
        }
        if isinstance(emission := given.get("emission"), Emission):
            axes |= emission._labels
            dims |= {
                name: ("component", *emission._DIMS.get(name, each)) for name in emission._labels
            }
        require_aligned(axes, dims, coords)

    @classmethod
    def dist(
        cls,
        emission: _AnyEmission,
        transition: Parameter,
        initial: Parameter | str = "uniform",
        *,
        n_states: int | None = None,
        steps: int | None = None,
        groups: DataLike | None = None,
        _like: Tensor | None = None,
        shape: int | Sequence[int] | Tensor | None = None,
        size: int | Sequence[int] | None = None,
    ) -> Tensor:
        """The unnamed distribution, for `pm.logp` and `pm.draw`.

        The arguments are the class's. `shape` is that of one series, and `size` asks for several,
        which needs one of `bm.emissions`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> emission, transition = bm.emissions.Poisson([1, 9]), [[0.9, 0.1], [0.2, 0.8]]
        >>> bm.distributions.HiddenMarkov.dist(emission, transition, steps=5).type.shape
        (5,)
        """
        moves, start, length = _chain(transition, initial, n_states)
        lengths, rows = {"transition": length}, (NO_ORDER, NO_ORDER)
        if groups is not None:
            blank = read_series(np.zeros(len(as_array(groups, "groups"))), groups=groups)
            rows, lengths["groups"] = (blank.order, blank.bounds), len(blank)
        if steps is not None:
            lengths["steps"] = as_count(steps, "steps", least=1)
        like = _like
        if like is None and shape is not None:
            like = pt.full(tuple(shape) if np.iterable(shape) else (shape,), np.nan)
        if like is not None:
            if (like := pt.as_tensor(like).astype("float64")).ndim not in (1, 2):
                raise ValueError(
                    f"observed must be (time,) or (time, series); got {like.ndim} axes"
                )
            lengths["observed"] = _shape(like)[0]

        chain = (moves, start, *rows)
        if isinstance(emission, Mapping):
            emission = ByColumn(check_parts(emission))
        if size is not None and not isinstance(emission, CompiledEmission):
            raise TypeError(
                f"size= needs one of the emissions {_COMPILED} from bm.emissions; otherwise draw "
                "with pm.draw(draws=)"
            )
        if not isinstance(emission, Emission):
            return composed_series(*_sized(emission, moves, like, lengths), chain)
        values, columns = _by_state(emission, K := moves.type.shape[-1], like)
        T = _length(lengths)
        like = pt.full((T, *columns), np.nan, "float64") if like is None else like
        if isinstance(emission, CompiledEmission):
            return compiled_series(emission._KERNELS, like, list(values.values()), chain, size=size)
        return series(Form(emission, K), values, like, chain)


def _shape(x: Tensor) -> _Shape:
    """A tensor's shape, with None where only the inputs of a function will tell."""
    try:
        return shape_of(x)
    except MissingInputError:
        return x.type.shape


def _differ(shape: _Shape, wanted: _Shape) -> bool:
    pairs = zip(shape, wanted, strict=False)
    return len(shape) != len(wanted) or any(
        None not in pair and pair[0] != pair[1] for pair in pairs
    )


def _probabilities(value: Parameter, name: str) -> Tensor:
    if not has_tensor(value):
        floats = np.atleast_1d(as_floats(value, name))
        value = restore_sums(floats, rounding_error(value, floats))
        wrong = ~(np.abs(value.sum(axis=-1) - 1) <= SUM_TOLERANCE) | (value < 0).any(axis=-1)
        if wrong.any():
            raise ValueError(
                f"{name} must hold probabilities that sum to 1 along its last axis; got "
                f"{value[wrong][0] if value.ndim > 1 else value}{place(wrong)}"
            )
    elif getattr(value, "dtype", None) == "float32":
        totals = as_tensor(value).sum(axis=-1, keepdims=True)
        return as_tensor(value) / pt.switch(pt.abs(totals - 1) < 1e-6, totals, 1)
    return as_tensor(value)


def _chain(
    transition: Parameter, initial: Parameter | str, n_states: int | None
) -> tuple[Tensor, Tensor, int | None]:
    """The kernels' `transition` and `initial`; and the series' length, if the first says."""
    moves = _probabilities(transition, "transition")
    shape = _shape(moves)
    if len(shape) not in (2, 3) or _differ(shape[-1:], shape[-2:-1]):
        raise ValueError(f"transition must be (state, state) or (time, state, state); got {shape}")
    K, varying = shape[-1] or shape[-2], len(shape) == 3
    if n_states is not None and _differ((K,), (K := as_count(n_states, "n_states", least=1),)):
        raise ValueError(f"transition must be for {K} states, as n_states says; got shape {shape}")
    if isinstance(initial, str):
        if initial not in ("uniform", "stationary"):
            raise ValueError(
                f'initial must be probabilities, "uniform" or "stationary"; got {initial!r}'
            )
        if varying and initial == "stationary":
            raise ValueError('initial="stationary" needs a transition that does not vary in time')
        count = K or moves.shape[-1]
        initial = pt.full((count if initial == "uniform" else 0,), 1 / count, dtype="float64")
    elif _differ(_shape(initial := _probabilities(initial, "initial")), (K,)):
        raise ValueError(f"initial must have shape {(K,)}; got {_shape(initial)}")
    moves = pt.specify_shape(moves if varying else moves[None], (None, K, K))
    return moves, initial, shape[0] if varying else None


def _length(lengths: dict[str, int | None]) -> int:
    """The number of rows, on which all the arguments that tell it must agree; 0 if none does."""
    told = {name: n for name, n in lengths.items() if n is not None}
    if len(set(told.values())) > 1:
        raise ValueError(f"{' and '.join(told)} must have the same number of rows; got {told}")
    return next(iter(told.values()), 0)


def _by_state(
    emission: Emission, K: int | None, like: Tensor | None
) -> tuple[dict[str, Tensor], _Shape]:
    """The emission's parameters as (state, entry), and the shape of one row of y."""
    if K is None:
        raise ValueError("n_states is needed, since the shape of transition is not known yet")
    if emission._is_tied_to_rows:
        raise TypeError(
            f"HiddenMarkov takes no emission that needs x= or lags; got {emission!r}. Call "
            "bm.HMM(...).model(y) inside your model"
        )
    emission._check_states(K)
    for name, value in emission.parameters.items():
        if not (isinstance(value, float | np.ndarray) or is_symbolic(value)) or (
            is_symbolic(value) and is_prior(value)
        ):
            raise TypeError(f"the emission's {name} must be numbers or a variable of the model")
    columns: _Shape = () if emission._columns() is None else (emission._columns(),)
    if like is not None:
        given, columns = columns, _shape(like)[1:]
        if given not in ((), (1,), columns):
            raise ValueError(f"observed must have {given[0]} columns; got {_shape(like)}")
        if isinstance(like, pt.TensorConstant):
            names = list(emission.parts) if isinstance(emission, ByColumn) else None
            y = like.data if names is None else pd.DataFrame(like.data, columns=names)
            emission._check_data(Observations.paired(read_series(y), None, None, None))
    P, values = columns[0] if columns and not isinstance(emission, ByColumn) else 1, {}
    assert P is not None
    for name, value in emission.parameters.items():
        value, shape = as_tensor(value), emission._shapes[name]
        value = value[None] if len(shape) > value.ndim else value  # if it is shared
        if len(shape) == 1 and emission._core_ndim(name) == 0:
            if P > 1 and shape[0] > 1:
                raise ValueError(f"{name} must have shape {(K, P)}, like y's columns; got {shape}")
            value = value[:, None]
        dims = emission._DIMS.get(name) or ("series",)
        full = (K, *(P if dim.startswith("series") else shape[-1] for dim in dims))
        value = pt.specify_shape(value, (*shape, 1)[: value.ndim])
        values[name] = pt.broadcast_to(value, full).reshape((K, int(np.prod(full[1:]))))
    return values, columns


def _sized(
    emission: Tensor | Sequence[Tensor],
    transition: Tensor,
    like: Tensor | None,
    lengths: dict[str, int | None],
) -> tuple[list[Tensor], bool]:
    """The emission's distributions, each with an axis for time; and whether its length is known."""
    K, listed = transition.type.shape[-1], isinstance(emission, list | tuple)
    parts: list[Tensor] = list(emission) if listed else [emission]
    states = () if listed else (K,)
    if listed and not len(parts) == (K or len(parts)) > 1:
        raise ValueError(
            "emission must be one distribution, or a list with one for each of several states; "
            f"got a list of {len(parts)}" + (f" for {K} states" if K else "")
        )
    for part in parts:
        if not (is_symbolic(part) and is_random(part)):
            raise TypeError(
                f"emission must be an unnamed PyMC distribution, such as pm.Poisson.dist(rate), a "
                f"list of them, or one of bm.emissions; got {part!r}"
            )
        check_dist_not_registered(part)
    core = parts[0].owner.op.ndim_supp
    if core > 1 or any(part.owner.op.ndim_supp != core for part in parts):
        raise ValueError(
            "emission must be a distribution over numbers or over vectors, and of the same kind in "
            "every state"
        )
    shapes = [_shape(part) for part in parts]
    columns = shapes[0][len(shapes[0]) - core :] if like is None else _shape(like)[1:]
    row = (*states, *columns)
    for i, shape in enumerate(shapes):
        fits = all(
            m is None or n in (1, m, None) for n, m in zip(shape[::-1], row[::-1], strict=False)
        )
        if not fits or len(shape) > len(row) + 1 or core > len(columns):
            raise ValueError(
                f"emission must have shape {row}, with or without a leading axis for time; got "
                f"{shape}"
            )
        if len(shape) > len(row) and shape[0] != 1:
            lengths[f"emission[{i}]" if listed else "emission"] = shape[0]
    if isinstance(like, pt.TensorConstant):
        _check_observed(like.data, parts, core)
        if listed and not core:
            check_list(like.data, parts)
    T = _length(lengths)
    if like is not None:
        T, columns = like.shape[0], tuple(n or like.shape[1] for n in columns)
    elif T == 0 and len(shapes[0]) > len(row):
        T = parts[0].shape[0]
    has_length = is_symbolic(T) or T > 0  # logp needs none; a draw then asks for steps
    size = (T if has_length else 1, *(n or transition.shape[-1] for n in states), *columns)
    return [change_dist_size(part, size[: len(size) - core]) for part in parts], has_length


def _check_observed(y: np.ndarray, parts: list[Tensor], core: int) -> None:
    gaps = np.isnan(y)
    if core and (partial := gaps.any(axis=1) & ~gaps.all(axis=1)).any():
        raise ValueError(
            f"observed has part of a row missing{place(partial)}, which a multivariate PyMC "
            "distribution cannot integrate out. bm.emissions.MvNormal can"
        )
    if all("int" in part.dtype for part in parts) and (broken := y % 1 > 0).any():
        raise ValueError(f"observed must hold whole numbers; got {y[broken][0]:g}{place(broken)}")
