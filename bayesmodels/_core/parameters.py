"""The four ways to give a parameter: a number, a prior, a variable of a PyMC model, or None."""

from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayesmodels._backend.priors import Prior, brief
from bayesmodels._backend.symbolic import is_symbolic
from bayesmodels._backend.types import Operand, Parameter, Tensor
from bayesmodels._input.arrays import as_floats, place
from bayesmodels.exact.domains import REAL, Domain, Interval


class Slot(NamedTuple):
    """What a model needs of one parameter, given the data."""

    shape: tuple[int, ...] = ()
    dims: tuple[str, ...] = ()
    default: Callable[[], Prior] | None = None  # called only if needed: it may refuse the data
    domain: Domain | None = None  # where `mle` searches; None leaves that to the prior's support
    guess: Callable[[], ArrayLike] | None = None  # where searches start, if not at the prior's bulk


class Kind(Enum):
    """How a parameter was given, in the words that a spec shows."""

    KNOWN = "known"
    DEFAULT = "default prior"
    PRIOR = "prior"
    BORROWED = "from the enclosing model"


def kind_of(value: object) -> Kind:
    if value is None:
        return Kind.DEFAULT
    if isinstance(value, Prior):
        return Kind.PRIOR
    if not is_symbolic(value):
        return Kind.KNOWN
    from bayesmodels._backend.user_priors import is_prior

    return Kind.PRIOR if is_prior(value) else Kind.BORROWED


def check_parameter(
    value: Any,
    name: str,
    within: Interval = REAL,
    ndim: int | None = 0,
    *,
    open_ends: bool = False,
    infinite: bool = False,
) -> Any:
    """A parameter as a spec holds it: numbers as a float or a read-only array, the rest as given.

    It must lie `within` an interval, strictly if `open_ends`, and have at most `ndim` axes.
    """
    if value is None or isinstance(value, Prior):
        return value
    if is_symbolic(value):
        from bayesmodels._backend import user_priors

        value = user_priors.interpret(value, name)
    elif type(value).__module__.startswith("scipy.stats") or isinstance(value, type):
        raise TypeError(
            f"{name} must be a number or an unnamed PyMC distribution, such as "
            f"pm.HalfNormal.dist(1); got {type(value).__name__}"
        )
    else:
        value = as_floats(value, name, infinite=infinite)
    if ndim is not None and value.ndim > ndim:
        needs = "one number" if ndim == 0 else f"an array of at most {ndim} axes"
        raise ValueError(f"{name} must be {needs}, or a prior for that; got {_shape(value)}")

    if kind_of(value) is Kind.PRIOR:
        ends = user_priors.bounds(value)
        if ends is not None and (np.any(ends[0] < within.lower) or np.any(ends[1] > within.upper)):
            raise ValueError(
                f"{name} needs a prior that keeps it {_range(within, False)}; got "
                f"{user_priors.describe(value)}, which does not. If you truncate the prior, give "
                "both lower and upper"
            )
    if is_symbolic(value):
        return value
    outside = (value < within.lower) | (value > within.upper)
    if open_ends:
        outside |= np.isfinite(value) & ((value == within.lower) | (value == within.upper))
    if outside.any():
        raise ValueError(
            f"{name} must be {_range(within, open_ends)}; "
            f"got {value[outside].flat[0]:g}{place(outside)}"
        )
    return frozen(value)


def frozen(value: ArrayLike) -> Any:
    """A float, or a copy of an array that cannot be written to."""
    array = np.array(value, dtype=float)
    array.flags.writeable = False
    return array if array.ndim else float(array)


def shape_of(value: Parameter | Prior) -> tuple[int, ...]:
    """The shape of a parameter as it was given: an array, a prior or a variable."""
    if is_symbolic(value):
        from bayesmodels._backend import user_priors

        return user_priors.shape_of(value)
    return value.shape if isinstance(value, Prior) else np.shape(np.asarray(value))


def as_prior(value: object, name: str, slot: Slot | None) -> Prior:
    """The prior of an unknown parameter. Without a `slot`, its shape is the prior's own."""
    if value is None:
        if slot is None or slot.default is None:
            raise ValueError(f"{name} has no default prior; give it a number or a prior")
        return slot.default()
    if isinstance(value, Prior):
        return value
    from bayesmodels._backend.user_priors import user_prior

    return user_prior(value, name, None if slot is None else slot.shape)


def describe(value: object) -> str:
    """A parameter or setting, as a spec shows it."""
    if isinstance(value, np.ndarray | float):
        return brief(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {describe(v)}" for key, v in value.items()) + "}"
    if is_symbolic(value):
        from bayesmodels._backend import user_priors

        return user_priors.describe(value)
    return getattr(value, "__name__", None) or repr(value)


def data_scale(spread: float, name: str, needs: str = "vary") -> float:
    """The `spread` of the data, which a default prior is scaled to, if there is one."""
    if not 0 < spread < np.inf:
        raise ValueError(
            f"{name}'s default prior is scaled to the data, as is its starting value in mle and "
            f"map, so it needs observed values of y that {needs}; give {name} a number or a prior, "
            "or pass data (like= in simulate)"
        )
    return float(spread)


def _shape(value: Operand) -> str:
    return f"{value.ndim} axes" if is_symbolic(value) else f"shape {value.shape}"


def _range(within: Interval, open_ends: bool) -> str:
    if np.isfinite(within.upper):
        return f"between {within.lower:g} and {within.upper:g}"
    if within.lower == 0:
        return "positive" if open_ends else "zero or positive"
    return f"at least {within.lower:g}"


class Priors(dict[str, Tensor]):
    """Unnamed PyMC distributions by parameter name, which print as what they are."""

    def __init__(self, priors: dict[str, Prior]) -> None:
        super().__init__({name: prior.distribution() for name, prior in priors.items()})
        self._lines = [f"{name} ~ {prior!r}" for name, prior in priors.items()]

    def __repr__(self) -> str:
        return "\n".join(self._lines) or "no priors: every parameter is known"
