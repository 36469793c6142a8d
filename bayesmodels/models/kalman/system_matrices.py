"""The pieces of a linear Gaussian model, from the forms that users write to the kernels' layout.

The same code serves PyTensor variables, arrays, and stacks of arrays: it works on the last axes,
and is told each piece's own shape. It does not load PyMC.
"""

from collections.abc import Mapping

import numpy as np

from bayesmodels._backend.symbolic import is_symbolic
from bayesmodels._backend.types import Operand
from bayesmodels._input.arrays import as_floats
from bayesmodels._input.precision import EIGENVALUE_TOLERANCE, restore_covariances, rounding_error
from bayesmodels._warnings import warn
from bayesmodels.exact.kalman.stationary import stationary
from bayesmodels.exact.kalman.system import NDIMS, System

type Shape = tuple[int, ...]

_STARTS = ("diffuse", "stationary")


def read_piece(name: str, value: object) -> np.ndarray:
    """A piece given as numbers. A covariance must be symmetric and positive semi-definite."""
    piece = as_floats(value, name, infinite=name == "initial_cov")
    if not name.endswith("_cov") or not piece.size:
        return piece
    square = piece.ndim > 1 and piece.shape[-1] == piece.shape[-2]
    variances = np.diagonal(piece, axis1=-2, axis2=-1) if square else piece
    if (variances < 0).any():
        raise ValueError(f"{name} must have no negative variance; got {variances.min():g}")
    if not square:
        return piece
    piece = restore_covariances(piece, rounding_error(value, piece))
    variances = np.diagonal(piece, axis1=-2, axis2=-1)
    off_diagonal = np.where(np.eye(piece.shape[-1], dtype=bool), 0, piece)
    sds = np.sqrt(np.where(np.isinf(variances), 0, variances))
    scale = sds[..., None] * sds[..., None, :]
    if (off_diagonal[scale == 0] != 0).any() or np.isinf(off_diagonal).any():
        raise ValueError(
            f"{name} must be positive semi-definite; it has an infinite covariance, or a nonzero "
            "one for a variable whose variance is zero or infinite"
        )
    correlation = off_diagonal / np.where(scale == 0, 1, scale)
    if np.abs(correlation - correlation.mT).max() > 1e-7:
        raise ValueError(f"{name} must be symmetric; got one that differs from its transpose")
    if (lowest := 1 + np.linalg.eigvalsh(correlation).min()) < -EIGENVALUE_TOLERANCE:
        raise ValueError(
            f"{name} must be positive semi-definite; its correlations have the eigenvalue "
            f"{lowest:.3g}"
        )
    return piece


def read_start(value: object) -> tuple[str, ...] | None:
    """The words of `initial_cov="diffuse"` or `["diffuse", "stationary"]`; None for other forms."""
    words = (value,) if isinstance(value, str) else value
    if not (isinstance(words, list | tuple) and any(isinstance(word, str) for word in words)):
        return None
    if not all(isinstance(word, str) and word in _STARTS for word in words):
        raise ValueError(
            'initial_cov must be a covariance, "diffuse", "stationary", or one of those words '
            f"for each state; got {value!r}"
        )
    return tuple(words)


def check_start(
    start: tuple[str, ...] | None, fixed: Mapping[str, np.ndarray], m: int, stable: bool = True
) -> None:
    """Refuse a stationary start that the `fixed` pieces, in the kernels' layout, rule out."""
    if start is None:
        return
    if len(start) not in (1, m):
        raise ValueError(
            f'initial_cov must have one word ("diffuse" or "stationary") for each of {m} states; '
            f"got {len(start)}"
        )
    is_stationary = np.broadcast_to([word == "stationary" for word in start], m)
    if np.any(fixed.get("initial_mean", 0) * is_stationary):
        raise ValueError(
            'initial_mean must be left at 0 for a "stationary" state, whose mean follows from '
            "transition_offset"
        )
    if "transition" in fixed and is_stationary.any():
        rows = fixed["transition"][0][is_stationary]
        if np.any(rows[:, ~is_stationary]):
            raise ValueError('transition must not let a diffuse state drive a "stationary" one')
        own = rows[:, is_stationary]
        if stable and not (radius := np.abs(np.linalg.eigvals(own)).max()) < 1 - 1e-12:
            raise ValueError(
                'transition must have its eigenvalues inside the unit circle for a "stationary" '
                f"start; got one of size {radius:.6g}"
            )


def require_one_stationary_law(
    start: tuple[str, ...] | None, shapes: Mapping[str, Shape], grouped: bool
) -> None:
    """Refuse sequences that would each need a stationary start of their own."""
    if not (grouped and start and "stationary" in start):
        return
    for name, shape in shapes.items():
        if name.startswith("transition") and time_steps(name, shape, *sizes(shapes)):
            raise ValueError(
                f'{name} must be constant in time for groups to share a "stationary" start; give '
                "each group a model of its own, or initial_cov a value"
            )


def sizes(shapes: Mapping[str, Shape]) -> tuple[int, int]:
    """The numbers of states and of series, from the first pieces whose shapes tell."""
    of_states = ("transition", "observation", "transition_cov", "initial_cov")
    matrices = {name: shape for name, shape in shapes.items() if len(shape) > 1}
    m = [matrices[name][-1] for name in of_states if name in matrices]
    p = [matrices[name][-2] for name in ("observation", "observation_cov") if name in matrices]
    return [*m, 1][0], [*p, 1][0]


def full_shape(name: str, m: int, p: int) -> Shape:
    """A piece's shape when it is constant in time and written out in full."""
    n = p if name.startswith("observation") else m
    if name in ("transition", "observation"):
        return n, m
    return (n, n) if name.endswith("_cov") else (n,)


def time_steps(name: str, shape: Shape, m: int, p: int) -> int | None:
    """The length of a piece's time axis, or None if it has none. Refuses a shape that is no form.

    Besides the full shape, a number fills an offset or mean, and a number or vector is the
    diagonal of a covariance. Where the full shape holds one number, a vector runs over time.
    """
    full = full_shape(name, m, p)
    single = np.prod(full) == 1
    short = [(), full[:1]] if name.endswith("_cov") or len(full) == 1 or single else []
    if shape == full or shape in short or (name == "observation" and p == 1 and shape == (m,)):
        return None
    if not name.startswith("initial"):
        if shape[1:] == full or (single and len(shape) == 1):
            return shape[0] if shape[0] != 1 else None
        full_text = f"{full}, or {('T', *full)} to vary in time".replace("'", "")
    else:
        full_text = str(full)
    raise ValueError(
        f"{name} must have shape {full_text}, for {m} state(s) and {p} series; got {shape}"
    )


def has_one_step(name: str, shape: Shape, m: int, p: int) -> bool:
    """Whether a piece has an axis for time, of length 1: it may be constant, or be for one row."""
    return shape == (1, *full_shape(name, m, p))


def may_be_one_step(name: str, shape: Shape, m: int, p: int) -> bool:
    """Whether a piece has the shape that it would have if it varied in time over one row."""
    single = shape == (1,) and np.prod(full_shape(name, m, p)) == 1
    return not name.startswith("initial") and (single or has_one_step(name, shape, m, p))


def piece_dims(name: str, shape: Shape, m: int, p: int) -> tuple[str, ...]:
    """The dimensions that a piece of this shape runs along."""
    rows = "series" if name.startswith("observation") else "component"
    columns = "component" if name == "observation" else f"{rows}_2"
    varies = time_steps(name, shape, m, p) is not None
    core = shape[1:] if varies or has_one_step(name, shape, m, p) else shape
    dims = (columns,) if name == "observation" and len(core) == 1 else (rows, columns)[: len(core)]
    return ("time" if varies else "constant",) * (len(shape) - len(core)) + dims


def require_lengths(shapes: Mapping[str, Shape], length: int) -> None:
    """Refuse a time-varying piece that does not have one entry for each row."""
    for name, shape in shapes.items():
        if length > 1 and has_one_step(name, shape, *sizes(shapes)):
            warn(
                f"{name} has an axis for time of length 1, but y has {length} rows, so it is held "
                f"constant. To confirm that, drop the axis: pass {name}[0]"
            )
        if (steps := time_steps(name, shape, *sizes(shapes))) not in (None, length):
            raise ValueError(
                f"{name} varies in time, so it must have one entry for each of y's {length} rows; "
                f"got {steps}"
            )


def expand(name: str, piece: Operand, shape: Shape, m: int, p: int) -> Operand:
    """One piece with the axes that `System` describes."""
    full, ndim = full_shape(name, m, p), getattr(NDIMS, name)
    if len(shape) == ndim:
        return piece
    if len(shape) == 1 and np.prod(full) == 1:
        return piece[(..., *[None] * (ndim - 1))]
    if name.endswith("_cov") and len(shape) < 2:
        piece = _diagonal(piece if shape else piece[..., None], full[0])
    elif not shape:
        piece = piece[(..., *[None] * len(full))] * np.ones(full)
    elif len(shape) < len(full):
        piece = piece[..., None, :]
    return piece[(..., None, *[slice(None)] * len(full))]


def assemble(
    pieces: Mapping[str, Operand], shapes: Mapping[str, Shape], start: tuple[str, ...] | None
) -> System:
    """The system of these pieces. `start`, if given, stands in place of `initial_cov`."""
    m, p = sizes(shapes)
    out = {name: expand(name, pieces[name], shape, m, p) for name, shape in shapes.items()}
    if start is None:
        return System(**out)
    is_stationary = np.broadcast_to([word == "stationary" for word in start], m)
    out["initial_cov"] = np.diag(np.where(is_stationary, 0, np.inf))[None]
    if is_stationary.any():
        both = np.outer(is_stationary, is_stationary).astype(float)
        mean, cov = _stationary(
            out["transition"][..., 0, :, :] * both,
            out["transition_offset"][..., 0, :] * is_stationary,
            out["transition_cov"][..., 0, :, :] * both,
        )
        out["initial_mean"] = mean[..., None, :] + out["initial_mean"] * ~is_stationary
        out["initial_cov"] = cov[..., None, :, :] + out["initial_cov"]
    return System(**out)


def _diagonal(variances: Operand, n: int) -> Operand:
    eye = np.eye(n, dtype=bool)
    if is_symbolic(variances):
        import pytensor.tensor as pt

        return pt.switch(eye, variances[..., None], 0.0)
    return np.where(eye, variances[..., None], 0.0)


def _stationary(A: Operand, c: Operand, Q: Operand) -> tuple[Operand, Operand]:
    if is_symbolic(A, c, Q):
        from bayesmodels.models.kalman._pymc.stationary_op import Stationary

        return Stationary()(A, c, Q)
    return _stacked_stationary(A, c, Q)


_stacked_stationary = np.vectorize(
    lambda *arrays: stationary(*(np.array(x, order="C") for x in arrays)),
    signature="(m,m),(m),(m,m)->(m),(m,m)",
    otypes=[float, float],
)
