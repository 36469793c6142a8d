"""Which columns of `x=` an emission or a transition takes."""

from collections.abc import Iterable

import numpy as np

from bayesmodels._core.description import Description
from bayesmodels._input.predictors import Columns

type Chosen = tuple[str, ...] | None
"""Their names, or None for all."""


def check_names(value: object, name: str) -> Chosen:
    """A name or several, as a tuple."""
    if value is None:
        return None
    given = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    names = tuple(map(str, given))
    if not all(isinstance(x, str | int | np.integer) for x in given) or len({*names}) < len(names):
        raise TypeError(f"{name} must be a name, or a list of distinct names; got {value!r}")
    return names


def places_of(chosen: Chosen, names: tuple[str, ...]) -> list[int]:
    """Where the chosen columns are among x's."""
    if absent := [name for name in chosen or () if name not in names]:
        raise ValueError(f"x lacks the column(s) {absent}; got {list(names)}")
    return [names.index(name) for name in (names if chosen is None else chosen)]


def together(choices: Iterable[Chosen]) -> Chosen:
    """The columns that any of the choices takes."""
    choices = list(choices)
    if None in choices:
        return None
    return tuple(dict.fromkeys(name for chosen in choices for name in chosen or ()))


def naming[P: Description](part: P, x: Columns) -> P:
    """A part that takes all of x, as one that takes these columns by name in any other spec too."""
    return (
        part._with({"columns": x.names}) if part.columns is None and x.named and x.names else part
    )


def terms_of(chosen: Chosen, names: tuple[str, ...]) -> list[str]:
    """The labels of the weights: the intercept, and then the chosen columns."""
    terms = [names[j] for j in places_of(chosen, names)]
    if "intercept" in terms:
        raise ValueError("x must have no column 'intercept', since one is added for you; drop it")
    return ["intercept", *terms]


def require_independent(x: np.ndarray, terms: list[str], whose: str) -> None:
    """Refuse covariates, (column, step), if one repeats the intercept or those before it."""
    if x.shape[1] <= len(x) or not len(x):
        return
    centered = x - x.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(centered, axis=1)
    new = np.abs(np.diag(np.linalg.qr(centered.T, mode="r")))
    for name, column, length, own in zip(terms[1:], x, lengths, new, strict=True):
        if (constant := not np.ptp(column)) or own < 1e-8 * length:
            how = "is constant" if constant else "is a combination of the columns before it"
            raise ValueError(
                f"x's column {name!r} {how}, so its weight in {whose} cannot be told from the "
                "others. Drop it, or leave it out with columns="
            )
