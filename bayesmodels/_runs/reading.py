"""Reading draws, observed values and predictions from a DataTree, whichever sampler made it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._core.series import laws
from bayesmodels._input.arrays import as_floats, require_same_index, row_labels
from bayesmodels._input.classes import read_classes
from bayesmodels._input.label_order import axis_labels, require_label_order
from bayesmodels._input.labels import decode
from bayesmodels._input.precision import arithmetic_error, float_type
from bayesmodels._input.times.clock import read_index
from bayesmodels._input.trees import read_draws, read_group
from bayesmodels._input.types import Classes, DataLike

_PYMC_CALLS = {
    "log_likelihood": "pm.compute_log_likelihood(idata, model=model)",
    "posterior_predictive": (
        "pm.sample_posterior_predictive(idata, model=model, extend_inferencedata=True)"
    ),
}


class Predicted(NamedTuple):
    """Observed values beside their predictive draws, flattened, with the gaps left out."""

    name: str
    group: str  # where the draws are from
    observed: np.ndarray  # (entry,)
    draws: np.ndarray  # (sample, entry), chains end to end
    layout: xr.DataArray  # y as it was laid out, with its labels and gaps
    earlier_gaps: int = 0  # those that the tree had left out already

    @property
    def kept(self) -> np.ndarray:
        """Which entries of the flattened `layout` were observed."""
        return ~np.isnan(self.layout.values.ravel())

    @property
    def gaps(self) -> int:
        return self.layout.size - len(self.observed) + self.earlier_gaps


def draws(
    idata: xr.DataTree, variable: str, group: str = "posterior", name: str | None = None
) -> xr.DataArray:
    """The draws of one variable, as (chain, draw, ...)."""
    return read_draws(read_group(idata, group, name), variable)


def by_chain_and_draw(array: xr.DataArray) -> xr.DataArray | None:
    """Draws as (chain, draw, ...), if a dimension is named `draw` or, as ArviZ has it, `sample`."""
    if "draw" not in array.dims:
        if "sample" not in array.dims or "chain" in array.dims:
            return None
        along = [key for key, coord in array.coords.items() if "sample" in coord.dims]
        array = array.drop_vars(along).rename(sample="draw")
    if "chain" not in array.dims:
        array = array.expand_dims("chain")
    return array.transpose("chain", "draw", ...)


def how_to_add(idata: xr.DataTree, group: str) -> str:
    """Advice on getting a pointwise `log_likelihood` or `posterior_predictive` for this tree.

    PyMC's functions treat a series as one value: they give it one term, and replicate it whole.
    """
    if "bayesmodels_format" in idata.attrs:
        return (
            "spec.sample(y) makes that group, unless it would be too large: use the whole tree "
            "that it returns, or sample again with fewer draws= or chains="
        )
    observed = idata["observed_data"].dims if has(idata, "observed_data") else ()
    if any(str(dim).rpartition("::")[2] == "time" for dim in observed):
        return (
            "If the model is spec.model(y), fit it with spec.sample(y), which makes that group "
            "entry by entry; PyMC treats such a y as one value. If your own model gives each entry "
            f"its own distribution, call {_PYMC_CALLS[group]}"
        )
    return f"Add it with {_PYMC_CALLS[group]}"


def divergences(idata: xr.DataTree) -> int | None:
    """How many transitions diverged, or None if the sampler did not say."""
    if not has(idata, "sample_stats", "diverging"):
        return None
    return int(idata["sample_stats"].dataset["diverging"].sum())


def predictive_draws(
    idata: xr.DataTree, var_name: str | None, held_out: bool
) -> tuple[str, xr.DataArray]:
    """The group and the draws of the observed variable: for new rows if `held_out`."""
    if not isinstance(idata, xr.DataTree):
        raise TypeError(
            f"idata must be a DataTree, as sample returns; got a {type(idata).__name__}"
        )
    group = "predictions" if held_out and has(idata, "predictions") else "posterior_predictive"
    if group not in idata.children:
        hint = how_to_add(idata, group)
        if "predictions" in idata.children:
            hint = f"To score its predictions, pass the held-out y. Otherwise: {hint}"
        raise ValueError(
            f"idata must have a group {group!r}; it has {list(idata.children)}. {hint}"
        )
    dataset = read_group(idata, group)
    if var_name is None:
        found = [str(key) for key in dataset.data_vars]
        seen = idata["observed_data"].data_vars if "observed_data" in idata.children else ()
        series = [key for key in found if is_series(dataset[key])]
        candidates = [key for key in found if key in seen] or series or found
        if len(candidates) != 1:
            raise ValueError(f"pass var_name=, to say which of {candidates} in {group!r} is meant")
        var_name = candidates[0]
    return group, read_draws(dataset, var_name if held_out else _observed_part(idata, var_name))


def is_series(variable: xr.DataArray) -> bool:
    """Whether it is named as a sequence model's `y` is, with or without a prefix."""
    prefix, _, name = str(variable.name).rpartition("::")
    return name == "y" and (f"{prefix}::time" if prefix else "time") in variable.dims


def predicted(
    idata: xr.DataTree, var_name: str | None = None, y: DataLike | None = None
) -> Predicted:
    """The observed variable beside its `posterior_predictive` draws.

    Values passed as `y` take the place of `observed_data`, and go with the draws in `predictions`
    if the tree has that group.
    """
    group, drawn = predictive_draws(idata, var_name, held_out=y is not None)
    name, first = str(drawn.name), drawn.isel(chain=0, draw=0, drop=True)
    values = _observed_like(idata, first) if y is None else given_like(y, first, f"idata's {group}")
    layout = first.copy(data=values)
    kept = ~np.isnan(values.ravel())
    if not kept.any():
        raise ValueError(f"{name} must have an observed value; got none")
    stack = drawn.values.reshape(-1, kept.size)
    stack = stack if kept.all() else stack[:, kept]
    if not np.isfinite(stack).all():
        raise ValueError(f"idata's {group} draws of {name!r} must be finite; got NaN or infinity")
    earlier = earlier_gaps(idata, name) if y is None else 0
    return Predicted(name, group, values.ravel()[kept], stack, layout, earlier)


def observed(idata: xr.DataTree, var_name: str | None = None) -> xr.DataArray:
    """The observed variable as floats, NaN at its gaps."""
    dataset = read_group(idata, "observed_data")
    found = [str(key) for key in dataset.data_vars]
    if var_name is None and len(found) != 1:
        raise ValueError(f"pass var_name=, to say which of {found} in 'observed_data' is meant")
    if (name := _observed_part(idata, var_name or found[0])) not in found:
        raise ValueError(f"idata's observed_data must hold {name!r}; it has {found}")
    return dataset[name].copy(data=as_floats(dataset[name].values, name, gaps=True))


def earlier_gaps(idata: xr.DataTree, var_name: str) -> int:
    """How many gaps `observed_data` lacks, because `sample` left them out or PyMC imputed them."""
    if "bayesmodels_format" in idata.attrs and has(idata, "constant_data", var_name):
        return int(idata["constant_data"].dataset[var_name].isnull().sum())
    imputed = var_name.removesuffix("_observed") + "_unobserved"
    if var_name.endswith("_observed") and has(idata, "posterior", imputed):
        return draws(idata, imputed)[0, 0].size
    return 0


def _observed_part(idata: xr.DataTree, var_name: str) -> str:
    """PyMC splits a variable with gaps in two, and names the observed part so."""
    part = f"{var_name}_observed"
    split = has(idata, "observed_data", part) and not has(idata, "observed_data", var_name)
    return part if split else var_name


def has(idata: xr.DataTree, group: str, variable: str | None = None) -> bool:
    """Whether the tree has this group and, if one is named, this variable in it."""
    return group in idata.children and (variable is None or variable in idata[group].data_vars)


def pointwise_log_likelihood(idata: xr.DataTree, y: xr.DataArray) -> np.ndarray | None:
    """log p(entry | draw) as (sample, entry), without y's gaps; None if there are no such terms."""
    if not has(idata, "log_likelihood", str(y.name)):
        return None
    terms = _aligned(draws(idata, str(y.name), "log_likelihood"), y)
    if terms is None or terms.ndim != 2:
        return None
    terms = terms[:, ~np.isnan(y.values.ravel())]
    if np.isnan(terms).any():
        raise ValueError(f"idata's log_likelihood of {y.name!r} must be numbers; got NaN")
    return terms


def candidate_probabilities(
    idata: xr.DataTree, groups: tuple[str, ...], y: xr.DataArray
) -> dict[str, np.ndarray]:
    """The variables that could be y's probabilities, by `group/name`, without y's gaps.

    Each is (sample, entry) within [0, 1], or (sample, entry, class) with rows that sum to 1.
    """
    found = {}
    for group in (group for group in groups if has(idata, group)):
        for name, variable in idata[group].data_vars.items():
            if name == y.name or variable.dtype.kind != "f" or "draw" not in variable.dims:
                continue
            if is_series(y) and laws.is_law_variable(str(name).rpartition("::")[2]):
                continue
            p = _aligned(variable.transpose("chain", "draw", ...), y)
            if p is None or not (p.min() >= 0 and p.max() <= 1):
                continue
            slack = max(1e-4, arithmetic_error(float_type(p)))
            if p.ndim == 2 or (p.shape[2] > 1 and np.allclose(p.sum(2, float), 1, atol=slack)):
                found[f"{group}/{name}"] = p[:, ~np.isnan(y.values.ravel())]
    return found


def classes(idata: xr.DataTree, var_name: str) -> Classes | None:
    """The labels that the codes 0, 1, ... of a variable stand for, if the model recorded them."""
    prefix = var_name.removesuffix("y")
    if not has(idata, "constant_data", f"{prefix}class_code"):
        return None
    return read_classes(decode(idata["constant_data"].dataset[f"{prefix}label"]))


def _aligned(drawn: xr.DataArray, y: xr.DataArray) -> np.ndarray | None:
    """Draws as (sample, entry), or with one more axis last, if their entries are those of `y`."""
    if set(y.dims) <= set(drawn.dims):
        drawn = drawn.transpose("chain", "draw", *y.dims, ...)
        shared = [dim for dim in y.dims if dim in y.indexes and dim in drawn.indexes]
        if not all(y.indexes[dim].equals(drawn.indexes[dim]) for dim in shared):
            return None
    more = drawn.shape[2 + y.ndim :]
    if drawn.shape[2 : 2 + y.ndim] != y.shape or len(more) > 1:
        return None
    return drawn.values.reshape(-1, y.size, *more)


def _observed_like(idata: xr.DataTree, first: xr.DataArray) -> np.ndarray:
    """The tree's observed values, laid out like the draw `first`."""
    y = observed(idata, str(first.name))
    if y.size == first.size == 1:
        return y.values.reshape(first.shape)
    if set(y.dims) == set(first.dims):
        y = y.transpose(*first.dims)
    if y.ndim != first.ndim or _aligned(first.expand_dims(("chain", "draw")), y) is None:
        raise ValueError(
            f"idata's observed_data and posterior_predictive must hold the same rows of "
            f"{y.name!r}, in one order; got shapes {y.shape} and {first.shape}, or other labels. "
            "Pass the values that the draws predict as the second argument"
        )
    return y.values


def given_like(y: DataLike, first: xr.DataArray, source: str) -> np.ndarray:
    """The user's values, laid out like the draw `first`, whose labels they must agree with."""
    if isinstance(y, xr.DataArray) and set(y.dims) == set(first.dims):
        y = y.transpose(*first.dims)
    values = as_floats(y, "y", gaps=True)
    if values.squeeze().shape != first.values.squeeze().shape:
        raise ValueError(
            f"y must have the shape {first.shape} of each draw in {source}; got {values.shape}"
        )
    ours = row_labels(y)
    if ours is not None and first.ndim and first.dims[0] in first.coords:
        rows = (read_index(ours), read_index(decode(first[first.dims[0]])))
        if not rows[0].map(str).equals(rows[1].map(str)):
            given, drawn = (pd.Series(0, index) for index in rows)
            require_same_index(given, drawn, "y", f"the rows of {source}")
    given_axes, drawn_axes = (
        [labels for labels, n in zip(axis_labels(part), shape, strict=False) if n > 1]
        for part, shape in ((y, values.shape), (first, first.shape))
    )
    for found, expected in zip(given_axes, drawn_axes, strict=False):
        require_label_order(found, expected, "y", source)
    return values.reshape(first.shape)
