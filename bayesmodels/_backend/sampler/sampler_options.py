"""The options of `pm.sample`, each of which is honoured, or refused with the reason."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bayesmodels._backend.sampler.types import Options
from bayesmodels._backend.types import PyMCModel
from bayesmodels._input.arrays import as_count, as_floats, as_number
from bayesmodels._input.label_order import axis_labels, require_label_order
from bayesmodels._input.room import require_room
from bayesmodels._warnings import warn

TUNE = 400
_DEFAULTS = {"draws": 1000, "chains": 4}
_OF_NUTS = ("target_accept", "max_treedepth")  # these may stand in `nuts`, or beside it
USUAL = {"draws", "chains", "tune", "cores", "nuts", "initvals", "nuts_sampler", *_OF_NUTS}
USUAL |= {"progressbar", "quiet", "compute_convergence_checks"}  # these need no `pm.sample`
_STATISTICS = 20  # about how many numbers nutpie records of each transition

_OWN_MODEL = "Build the model with spec.model(y), and call pm.sample on that"
_REFUSED = {
    "model": f"it builds its own model. {_OWN_MODEL}",
    "step": f"a step method belongs to the model that it was made for. {_OWN_MODEL}",
    "return_inferencedata": f"it always returns a DataTree. {_OWN_MODEL}",
    "var_names": "the result needs the draws of every unknown",
}


def check_options(options: Options, data_keywords: tuple[str, ...]) -> dict[str, Any]:
    """Fill in defaults, and refuse what `pm.sample` would refuse only after compiling.

    The result has all the settings of NUTS itself under `nuts`.
    """
    if unknown := [key for key in options if key not in USUAL and key not in _of_pm_sample()]:
        data = "".join(f"{key}=, " for key in data_keywords)
        raise TypeError(
            f"sample takes y, {data}and the named arguments of pm.sample, with the settings of "
            f"NUTS in nuts={{...}}; got {unknown[0]}="
        )
    checked = _DEFAULTS | {key: value for key, value in options.items() if value is not None}
    if checked.get("return_inferencedata") is True:
        del checked["return_inferencedata"]
    if refused := [key for key in checked if key in _REFUSED]:
        raise TypeError(f"sample cannot take {refused[0]}=, since {_REFUSED[refused[0]]}")
    for key, least in (("draws", 1), ("chains", 1), ("cores", 1), ("tune", 0)):
        if key in checked:
            checked[key] = as_count(checked[key], key, least=least)
    require_room_for_draws(checked, 1)
    nuts = _nuts_settings(checked)
    moved = (*_OF_NUTS, "nuts_sampler_kwargs")
    return {key: value for key, value in checked.items() if key not in moved} | {"nuts": nuts}


def _of_pm_sample() -> set[str]:
    import pymc as pm

    return set(inspect.signature(pm.sample).parameters) - {"kwargs"}


def _nuts_settings(options: Options) -> dict[str, object]:
    """The settings of NUTS, from the three places where they can be given."""
    if "nuts_sampler_kwargs" in options:
        warn("nuts_sampler_kwargs is deprecated in PyMC; pass nuts={...}", FutureWarning)
    places = {place: options.get(place, {}) for place in ("nuts", "nuts_sampler_kwargs")}
    places["the keywords"] = {key: options[key] for key in _OF_NUTS if key in options}
    settings: dict[str, object] = {}
    for place, given in places.items():
        if not isinstance(given, Mapping):
            raise TypeError(f"{place} must be a dict of the sampler's settings; got {given!r}")
        for spelling, value in given.items():
            key = "max_treedepth" if spelling == "maxdepth" else spelling
            if settings.setdefault(key, value) != value:
                raise ValueError(f"{key} is given twice, as {settings[key]} and {value}; keep one")
    if "target_accept" in settings:
        accept = settings["target_accept"]
        settings["target_accept"] = as_number(accept, "target_accept", above=0, below=1)
    if "max_treedepth" in settings:
        settings["max_treedepth"] = as_count(settings["max_treedepth"], "max_treedepth", least=1)
    return settings


def require_room_for_draws(options: Options, size: int) -> None:
    """Refuse more draws of `size` numbers than may be held. Those of warm-up are held too."""
    chains = options["chains"]
    for key, count in (("draws", options["draws"]), ("tune", options.get("tune", TUNE))):
        require_room(
            chains * count * (size + _STATISTICS),
            f"{key}={count:,} in each of {chains:,} chains",
            f"lower {key} or chains",
        )


def shows_progress(options: Options) -> bool | str:
    """False, or the kind of progress bar that these options ask for."""
    return not options.get("quiet") and options.get("progressbar", True)


def check_var_names(var_names: str | Iterable[str] | None, sampled: list[str]) -> list[str] | None:
    """The variables to keep in the posterior group, or None for all."""
    if var_names is None:
        return None
    names = [var_names] if isinstance(var_names, str) else list(var_names)
    if not names or any(name not in sampled for name in names):
        raise ValueError(f"var_names must list some of {sampled}; got {names}")
    return names


def check_initvals(
    initvals: object, model: PyMCModel, chains: int
) -> dict[str, object] | list[object]:
    """`initvals`, for all chains or for each, by name and with each variable's own shape."""
    if isinstance(initvals, Mapping):
        by_name = {str(getattr(key, "name", key)): value for key, value in initvals.items()}
        return {name: _initial_value(name, value, model) for name, value in by_name.items()}
    if not (
        isinstance(initvals, Sequence)
        and len(initvals) == chains
        and all(entry is None or isinstance(entry, Mapping) for entry in initvals)
    ):
        raise TypeError(
            f"initvals must be a dict, or a list with one for each of the {chains} chains; "
            f"got {initvals!r}"
        )
    return [entry and check_initvals(entry, model, chains) for entry in initvals]


def _initial_value(name: str, value: object, model: PyMCModel) -> object:
    from bayesmodels._backend.user_priors import shape_of

    free = [rv.name for rv in model.free_RVs]
    if name not in free:
        if name in [variable.name for variable in model.value_vars]:
            return value  # on the unconstrained scale, which pm.sample takes
        raise ValueError(f"initvals must name some of {free}; got {name!r}")
    if isinstance(value, str):
        return value
    array, shape = as_floats(value, f"initvals[{name!r}]"), shape_of(model[name])
    dims = model.named_vars_to_dims.get(name) or ()
    for labels, dim in zip(axis_labels(value)[::-1], dims[::-1], strict=False):
        require_label_order(labels, model.coords.get(dim), f"initvals[{name!r}]", f"{name}'s {dim}")
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(
            f"initvals[{name!r}] must have the shape of {name}, {shape}; got {array.shape}"
        ) from None
