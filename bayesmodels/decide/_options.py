"""Reading the options of a choice: one scalar's distribution from each posterior or tree."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._core.posterior import Posterior, scalar_names
from bayesmodels._input.arrays import as_floats
from bayesmodels._input.labels import decode
from bayesmodels._input.trees import read_draws, read_group
from bayesmodels.decide._maximum import Law, Steps
from bayesmodels.exact.importance.weighted import Weighted
from bayesmodels.exact.marginals import Family, Marginal, NormalMixture, Stacked

type Option = Posterior | xr.DataTree
type Options = Mapping[Any, Option] | Sequence[Option]
type Scalars = dict[str, list[str]]  # for each variable, the names of its entries


def read_options(options: Options, var_name: str | None) -> dict[Hashable, Law]:
    """The distribution of `var_name` under each option's name, or its position in a list."""
    if isinstance(options, Posterior | xr.DataTree | xr.Dataset) or not isinstance(
        options, Mapping | list | tuple
    ):
        raise TypeError(
            f"options must be a list or dict of posteriors or trees of draws; got a "
            f"{type(options).__name__}"
        )
    named = dict(options if isinstance(options, Mapping) else enumerate(options))
    if not named:
        raise ValueError("options must hold at least one posterior or tree of draws; got none")
    scalars = {key: _scalars(option, key) for key, option in named.items()}
    if var_name is None:
        found = list({x: None for each in scalars.values() for of in each.values() for x in of})
        if len(found) != 1:
            raise ValueError(f"pass var_name=, to say which of {_some(found)} is compared")
        var_name = found[0]
    laws: dict[Hashable, Law] = {}
    for key, option in named.items():
        variable, entry = _locate(var_name, scalars[key], key)
        if isinstance(option, Posterior):
            laws[key] = _law(_entry(option[variable], entry))
        else:
            drawn = read_draws(read_group(option, "posterior"), variable).values
            column = drawn.reshape(*drawn.shape[:2], len(scalars[key][variable]))[..., entry]
            laws[key] = _empirical(column, f"the draws of {var_name} in options[{key!r}]")
    return laws


def _scalars(option: object, key: Hashable) -> Scalars:
    if isinstance(option, Posterior):
        return {name: scalar_names(name, list(option.coords(name).values())) for name in option}
    if not isinstance(option, xr.DataTree):
        raise TypeError(
            f"options must hold what a spec's posterior, reference or sample returns; got a "
            f"{type(option).__name__} at {key!r}"
        )
    if "posterior" not in option.children:
        raise ValueError(
            f"options[{key!r}] must have a group 'posterior'; it has {list(option.children)}"
        )
    variables = option["posterior"].data_vars
    return {str(name): scalar_names(str(name), _labels(x)) for name, x in variables.items()}


def _labels(drawn: xr.DataArray) -> list[pd.Index]:
    return [decode(drawn[dim]) for dim in drawn.dims if dim not in ("chain", "draw")]


def _locate(var_name: str, scalars: Scalars, key: Hashable) -> tuple[str, int]:
    """The variable that holds this scalar, and its place among the flattened entries."""
    for variable, entries in scalars.items():
        if var_name in entries:
            return variable, entries.index(var_name)
        if var_name == variable:
            if len(entries) != 1:
                raise ValueError(
                    f"var_name must name one number; in options[{key!r}], {var_name!r} has the "
                    f"entries {_some(entries)}"
                )
            return variable, 0
    found = [entry for entries in scalars.values() for entry in entries]
    raise ValueError(
        f"var_name must be an unknown of every option; got {var_name!r}, and options[{key!r}] has "
        f"{_some(found)}"
    )


def _some(names: list[str]) -> str:
    return f"{names[:12]}" + (f" and {len(names) - 12:,} more" if len(names) > 12 else "")


def _entry(marginal: Marginal, entry: int) -> Marginal:
    """One of an array of distributions, so that the others need not be evaluated."""
    if isinstance(marginal, Stacked):
        return marginal._entries[entry]
    if not (shape := np.shape(marginal.mean())):
        return marginal
    place = np.unravel_index(entry, shape)

    def pick(parameter: Any) -> np.ndarray:
        return np.broadcast_to(parameter, shape)[place]

    if isinstance(marginal, NormalMixture):
        means, sds = (x[place] for x in np.broadcast_arrays(marginal._means, marginal._sds))
        return type(marginal)(marginal._weights, means, sds, pick(marginal._unbounded))
    assert isinstance(marginal, Family)
    keywords = {name: pick(x) for name, x in marginal.kwds.items()}
    return Family(marginal.dist(*map(pick, marginal.args), **keywords))


def _law(marginal: Marginal) -> Law:
    if isinstance(marginal, Weighted):
        return Steps(*marginal._sorted(), has_mean=bool(np.isfinite(marginal.mean())))
    return Steps(np.array([marginal.mean()]), np.ones(1)) if marginal.var() == 0 else marginal


def _empirical(drawn: np.ndarray, name: str) -> Steps:
    if not drawn.size:
        raise ValueError(f"{name} must hold at least one value; got none")
    values, counts = np.unique(as_floats(drawn, name), return_counts=True)
    return Steps(values, np.cumsum(counts) / drawn.size)
