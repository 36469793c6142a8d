"""Every use that `direct` sampling makes of the undocumented parts of nutpie.

This module is imported when sampling begins, so that a change in them can only cost speed.
"""

import inspect
import sys
from collections.abc import Callable, Sequence
from importlib import import_module, machinery, util
from types import ModuleType

import numpy as np
import pyarrow as pa

from bayesmodels._backend.sampler import entry_points
from bayesmodels._backend.sampler.bars import Bars
from bayesmodels._backend.sampler.types import ChangedError, MachineCode

_TESTED_SERIES = ("0.16.",)
_TESTED_RELEASES = ("0.16.10", "0.16.11")
_POINT = "point"  # the one variable in nutpie's trace: the flat, unconstrained position
_AXIS = "coordinate"
_REPORT_EVERY = 100  # milliseconds


def _compiled_core() -> ModuleType:
    """nutpie's sampler, without the package around it, which imports ArviZ and Matplotlib."""
    name = "nutpie._lib"
    if name not in sys.modules and (package := util.find_spec("nutpie")):
        spec = machinery.PathFinder.find_spec(name, package.submodule_search_locations)
        if spec and spec.loader:
            spec.loader.exec_module(module := util.module_from_spec(spec))
            sys.modules[name] = module
    return import_module(name)


core = _compiled_core()


def require_known_nutpie() -> None:
    """Refuse a nutpie that may call its C functions differently, which could crash the process."""
    if not core.__version__.startswith(_TESTED_SERIES):
        raise ChangedError(f"nutpie {core.__version__} has not been tested")
    if core.__version__ in _TESTED_RELEASES and "nutpie" not in sys.modules:
        return
    from nutpie import compile_pymc

    # These return nutpie's own functions uncompiled. The names tell like pointers apart.
    made = (
        compile_pymc._make_c_logp_func(1, None, np.zeros(()), [], {}),
        compile_pymc._make_c_expand_func(1, 1, None, np.zeros(()), [], {}),
    )
    if [(" ".join(inspect.signature(f).parameters), signature) for f, signature in made] != [
        ("dim x_ out_ logp_ user_data_", entry_points.DENSITY),
        ("dim expanded x_ out_ user_data_", entry_points.EXPAND),
    ]:
        raise ChangedError("nutpie has another calling convention")


def _model(
    density: MachineCode, data: Sequence[np.ndarray], size: int, start: Callable[[int], np.ndarray]
) -> object:
    logp = entry_points.density_entry(density.result_type, density.argument_types)
    table = entry_points.address_table(density.address, data)
    kept_alive, lengths = (density, data, table), {_AXIS: size}
    return core.PyMcModel(
        core.LogpFunc(logp.address, table.ctypes.data, kept_alive),
        core.ExpandFunc(size, size, entry_points.copy_entry().address, table.ctypes.data, None),
        core.PyVariable.new_variables([_POINT], ["float64"], [(size,)], lengths, {_POINT: [_AXIS]}),
        size,
        lengths,
        {},
        start,
        None,
    )


def run_nutpie(
    density: MachineCode,
    data: Sequence[np.ndarray],
    size: int,
    start: Callable[[int], np.ndarray],
    bars: Bars,
    *,
    chains: int,
    draws: int,
    tune: int,
    cores: int,
    seed: int,
    adaptation: str = "diag",
    **others: object,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The points after warm-up, as (chain, draw, size), and their statistics.

    `start` gives a chain's first point from its seed. The rest is as `nutpie.sample` takes it.
    """
    settings = getattr(core.PyNutsSettings, "LowRank" if adaptation == "low_rank" else "Diag")(seed)
    if adaptation == "draw_diag":
        settings.use_grad_based_mass_matrix = False
    settings.update({**others, "num_tune": tune, "num_draws": draws, "num_chains": chains})
    model, silent = _model(density, data, size, start), core.ProgressType.none()
    running = core.PySampler.from_pymc(
        settings, cores, model, silent, bars.callback, _REPORT_EVERY, core.PyStorage.arrow()
    )
    try:
        bars.wait(running.wait)
    except BaseException:
        if not running.is_empty(ignore_error=True):
            running.abort()
        raise
    positions, statistics = (
        pa.Table.from_batches(x.slice(x.num_rows - draws) for x in map(pa.record_batch, batches))
        for batches in running.take_results().get_arrow_trace()
    )
    points = np.concatenate([chain.flatten().to_numpy() for chain in positions[_POINT].chunks])
    stats = {
        name: np.array(column).reshape(chains, draws)
        for name, column in zip(statistics.column_names, statistics.columns, strict=True)
        if pa.types.is_primitive(column.type) and not column.null_count
    }
    del stats["chain"], stats["draw"]
    if stats["tuning"].any():
        raise ChangedError("nutpie's trace does not end with the draws after warm-up")
    return points.reshape(chains, draws, size), stats
