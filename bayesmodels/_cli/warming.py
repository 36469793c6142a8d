"""Compiling a model's code ahead of time, by calling each of its verbs once."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from bayesmodels import _progress
from bayesmodels._cli.catalogue import Entry

if TYPE_CHECKING:
    from bayesmodels._core.spec import Spec

_OF_A_FIT = ("sample_predictive", "sample_states", "sample_components")
_OF_KNOWN_VALUES = ("log_likelihood", "filter", "smooth", "residuals", "decompose", "decode")


def _regimes(model: str, emission: str, states: int, **data: object) -> Entry:
    size = "n_states" if model == "HMM" else "n_components"
    arguments = {size: states, "emission": {"call": f"bm.emissions.{emission}"}}
    return Entry(f"{model}-{emission}-{states}".lower(), model, arguments, data, "", "", "")


def variants() -> list[Entry]:
    """Common models whose code no entry of the catalogue shares."""
    flow, counts = {"dataset": "nile"}, {"dataset": "earthquakes"}
    trend = {
        "transition": [[1, 1], [0, 1]],
        "observation": [[1, 0]],
        "transition_cov": [1000, 1],
        "observation_cov": None,
        "initial_cov": "diffuse",
    }
    positive = ("Exponential", "Gamma", "LogNormal", "StudentT")
    return [
        Entry("two-states", "LinearGaussianSSM", trend, flow, "", "", ""),
        *(_regimes("HMM", "Normal", states, **flow) for states in (2, 3, 4)),
        *(_regimes("Mixture", "Normal", states, **flow) for states in (2, 3)),
        *(_regimes("HMM", emission, 2, **flow) for emission in positive),
        _regimes("HMM", "Poisson", 3, **counts),
        _regimes("HMM", "NegativeBinomial", 2, **counts),
        _regimes("HMM", "Categorical", 2, y=list("aabbbcccaabacccbbbab")),
        _regimes("HMM", "MvNormal", 2, dataset="election", rows=60, y=["age", "income"]),
    ]


def warm(entry: Entry) -> None:
    """Compile all that the entry's verbs need, and print one line."""
    began = time.perf_counter()
    # The results are thrown away, so what the warnings say of such short chains does not matter.
    with _progress.hidden(True), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        spec, (y, data) = entry.spec(), entry.load()
        if entry.exact:
            spec.reference(y, **data, tolerance=0.05, random_seed=0)
        idata = spec.sample(y, **data, draws=10, tune=20, chains=1, random_seed=0, quiet=True)
        for call in _calls(spec, y, data, idata):
            with suppress(TypeError, ValueError):  # a verb that this model refuses needs no code
                call()
    print(f"{entry.name}: ready in {time.perf_counter() - began:.1f} s", flush=True)


def _calls(
    spec: "Spec", y: Any, data: dict[str, Any], idata: Any
) -> Iterator[Callable[[], object]]:
    yield from (partial(getattr(spec, verb), idata) for verb in _OF_A_FIT if hasattr(spec, verb))
    yield partial(spec.mle, y, **data)
    draw = idata["posterior"].to_dataset().isel(chain=0, draw=-1)
    known = spec.given(**{name: draw[name].values for name in spec.parameters if name in draw})
    for verb in (verb for verb in _OF_KNOWN_VALUES if hasattr(known, verb)):
        yield partial(getattr(known, verb), y, **data)
    yield partial(known.simulate, like=y, **data)
    if hasattr(spec, "sample_forecast") and hasattr(known, "forecast"):
        yield partial(spec.sample_forecast, idata, 2)
        yield partial(known.forecast, y, 2, **data)
