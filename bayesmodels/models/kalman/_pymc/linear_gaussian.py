"""The distribution of a series under a linear Gaussian state-space model."""

from collections.abc import Mapping, Sequence, Sized

import numpy as np
import pytensor.tensor as pt

from bayesmodels._backend.graphs import as_tensor
from bayesmodels._backend.series_rv import ONE_SEQUENCE, SeriesDistribution, is_one_column
from bayesmodels._backend.symbolic import has_tensor, is_symbolic
from bayesmodels._backend.types import Tensor
from bayesmodels._backend.user_priors import shape_of
from bayesmodels._input.arrays import as_count
from bayesmodels._input.axes import axes_of, coords_of, require_aligned
from bayesmodels._input.series import read_series
from bayesmodels._input.types import DataLike
from bayesmodels.exact.kalman.system import System
from bayesmodels.models.kalman import system_matrices as layout
from bayesmodels.models.kalman._pymc.kalman_op import Kalman, LinearGaussianRV

type _Length = int | Tensor

_AXES = "(ta,m,m),(tc,m),(tq,m,m),(tb,p,m),(td,p),(tr,p,p),(k,m),(k,m,m),(o),(g)"  # after y's


class LinearGaussian(SeriesDistribution):
    """The PyMC distribution of a series from a linear Gaussian state-space model.

    One value is a whole series, (time,) or (time, series). The states are integrated out.

    ```text
    state[0]     ~ MvNormal(initial_mean, initial_cov)
    state[t + 1] ~ MvNormal(transition @ state[t] + transition_offset, transition_cov)
    y[t]         ~ MvNormal(observation @ state[t] + observation_offset, observation_cov)
    ```

    The log-density is Σ log p(y[t] | earlier rows), from the Kalman filter. It has first
    derivatives only. Under a diffuse start, draws begin at the smoothed first state of the
    observed series; with none observed there are no draws.

    After `name` come the arguments of `dist`, and PyMC's own, such as `dims`.

    Parameters
    ----------
    name : str
        The variable's name in the enclosing model.
    observed : array_like or tensor, optional
        The series. NaN is a gap, which is integrated out rather than imputed.

    Returns
    -------
    TensorVariable
        The model's new variable.

    References
    ----------
    Durbin and Koopman (2012), Time Series Analysis by State Space Methods, chapters 5 and 7.

    Examples
    --------
    >>> import pymc as pm, numpy as np, bayesmodels as bm
    >>> with pm.Model() as model:
    ...     phi = pm.Uniform("phi", -1, 1)
    ...     y = bm.distributions.LinearGaussian(
    ...         "y", transition=[[phi]], observation=[[1]], transition_cov=[[1]],
    ...         observation_cov=[[0.1]], initial_cov="stationary", observed=[0.3, np.nan, -0.4],
    ...     )
    >>> model.free_RVs
    [phi]
    """

    rv_type = LinearGaussianRV

    @staticmethod
    def _require_aligned(given: Mapping[str, object], observed: object) -> None:
        axes = {name: axes_of(given.get(name)) for name in (*System._fields, "groups")}
        if not any(axes.values()):
            return
        words = {"initial_cov"} if layout.read_start(given.get("initial_cov")) else set()
        pieces = [name for name in System._fields if name in given and name not in words]
        shapes = {name: shape_of(as_piece(name, given[name])) for name in pieces}
        dims = {key: layout.piece_dims(key, x, *layout.sizes(shapes)) for key, x in shapes.items()}
        require_aligned(axes, dims | {"groups": ("time",)}, coords_of(observed))

    @classmethod
    def dist(
        cls,
        transition: DataLike | Tensor,
        observation: DataLike | Tensor,
        transition_cov: DataLike | Tensor,
        observation_cov: DataLike | Tensor,
        initial_mean: DataLike | Tensor = 0,
        initial_cov: DataLike | Tensor | str = "diffuse",
        transition_offset: DataLike | Tensor = 0,
        observation_offset: DataLike | Tensor = 0,
        *,
        steps: int | Tensor | None = None,
        groups: Sized | None = None,
        _like: Tensor | None = None,
        shape: int | Sequence[int] | Tensor | None = None,
        **kwargs: object,
    ) -> Tensor:
        """The distribution without a name, for `pm.logp` and `pm.draw`.

        Each matrix or offset varies in time if it has an extra first axis. A number or
        vector given as a covariance is its diagonal.

        Parameters
        ----------
        transition, transition_offset, transition_cov : array_like or tensor
            The state's equation, with shapes (states, states), (states,) and (states, states).
        observation, observation_offset, observation_cov : array_like or tensor
            The equation of y, with shapes (series, states), (series,) and (series, series).
        initial_mean, initial_cov : array_like or tensor
            The first state. `initial_cov` may be `"diffuse"`, `"stationary"`, or a list of those
            words, one for each state.
        steps : int or tensor, optional
            The number of rows, if no observed series, shape or time-varying argument gives it.
        groups : array_like, optional
            One label for each row: independent sequences that share the parameters.
        shape : int or tuple, optional
            (time,) or (time, series). For several draws at once, pass PyMC's `size=`.

        Returns
        -------
        TensorVariable
            An unnamed random variable.

        Examples
        --------
        >>> import pymc as pm, bayesmodels as bm
        >>> walk = bm.distributions.LinearGaussian.dist(1, 1, 0.5, 1, initial_cov=1, steps=4)
        >>> pm.draw(walk, random_seed=1, mode="FAST_COMPILE").shape
        (4,)
        """
        start, like = layout.read_start(initial_cov), _like
        of_state = (transition, transition_offset, transition_cov)
        of_y = (observation, observation_offset, observation_cov)
        given = System(*of_state, *of_y, initial_mean, initial_cov)._asdict()
        if start is not None:
            del given["initial_cov"]
        pieces = {name: as_piece(name, value) for name, value in given.items()}
        shapes = {name: shape_of(piece) for name, piece in pieces.items()}
        m, p = layout.sizes(shapes)
        lengths = [layout.time_steps(name, shape, m, p) for name, shape in shapes.items()]

        fixed = {
            name: layout.expand(name, piece.data, shapes[name], m, p)
            for name, piece in pieces.items()
            if isinstance(piece, pt.TensorConstant)
        }
        layout.check_start(start, fixed, m)

        layout.require_one_stationary_law(start, shapes, groups is not None)
        rows = ONE_SEQUENCE
        if groups is not None:
            series = read_series(np.zeros(len(groups)), groups=groups)
            rows, lengths = (series.order, series.bounds), [len(series), *lengths]
        if like is None:
            steps = next(filter(None, lengths), None) if steps is None else steps
            like = _blank(shape, steps, p, flat=len(shapes["observation"]) < 2 and p == 1)
        like = pt.as_tensor(like).astype("float64")
        if like.type.shape[0] != 0:
            length, *columns = shape_of(like)
            if (columns or [1]) != [p]:
                raise ValueError(f"observed must have shape (time, {p}); got {(length, *columns)}")
            layout.require_lengths(shapes, length)
            if groups is not None and len(groups) != length:
                raise ValueError(f"groups must label each of the {length} rows; got {len(groups)}")
        return super().dist([like, *layout.assemble(pieces, shapes, start), *rows], **kwargs)

    @classmethod
    def rv_op(
        cls, like: Tensor, *parameters: Tensor, size: Tensor = None, rng: Tensor = None
    ) -> Tensor:
        """For PyMC: the random variable, from what `dist` has assembled."""
        rng = pt.random.shared_rng(seed=None) if rng is None else rng
        y = "(t)" if like.ndim == 1 else "(t,n)"
        op = LinearGaussianRV(signature=f"{y},{_AXES}->{y}")
        return op(like, *parameters, size=size, rng=rng, return_next_rng=True)[1]

    def support_point(rv: Tensor, size: Tensor, *parameters: Tensor) -> Tensor:
        """For PyMC: a value to start sampling from, which is all zeros."""
        return pt.zeros_like(rv)

    def logp(value: Tensor, like: Tensor, *parameters: Tensor) -> Tensor:
        """For PyMC: the log-density of a whole series. Call it through `pm.logp`."""
        batch = parameters[0].ndim - 3
        flat = like.ndim - batch == 1
        if value.ndim == 1 or (flat and not is_one_column(value, like)):
            value = value[..., None]
        series, states = parameters[3].type.shape[-2:]
        op = Kalman((states, series))
        if batch == 0 and value.ndim == 2:
            return op(value, *parameters)[0]
        core = f"(t,n),{_AXES}->()"
        return pt.vectorize(lambda *inputs: op(*inputs)[0], signature=core)(value, *parameters)


def as_piece(name: str, value: object) -> Tensor:
    """A piece as a tensor whose type knows its last axes. Numbers are checked."""
    if not has_tensor(value):
        return pt.as_tensor(layout.read_piece(name, value))
    piece = as_tensor(value)
    if piece.ndim < 2 or None not in piece.type.shape[-2:] or name.endswith("_offset"):
        return piece
    return pt.specify_shape(piece, (None,) * (piece.ndim - 2) + shape_of(piece)[-2:])


def _blank(
    shape: _Length | Sequence[_Length] | None, steps: _Length | None, series: int, flat: bool
) -> Tensor:
    """A series that is all gaps, to carry the shape of a draw."""
    if shape is None:
        columns = () if flat else (series,)
        if steps is None:
            return pt.as_tensor(np.empty((0, *columns)))  # enough for logp; a draw asks for steps
        shape = (steps if is_symbolic(steps) else as_count(steps, "steps", least=1), *columns)
    shape = tuple(shape) if isinstance(shape, list | tuple) else (shape,)
    if len(shape) > 2:
        raise ValueError(
            f"shape must be (time,) or (time, series), with size= for more; got {shape}"
        )
    return pt.full(shape, np.nan, dtype="float64")
