"""Every use that `direct` sampling makes of the undocumented parts of nutpie, PyMC and PyTensor.

This module is imported when sampling begins, so that a change in them can only cost speed.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import nutpie
import pyarrow as pa
import pymc as pm
from numba import types
from nutpie import compile_pymc
from pymc.initial_point import make_initial_point_expression
from pymc.progress_bar import NutpieProgressBarManager

from bayesmodels._backend.sampler import entry_points
from bayesmodels._backend.sampler.pytensor_cache import despite_damaged_cache
from bayesmodels._backend.types import PyMCModel, Tensor
from bayesmodels.exact import numba_internals
from bayesmodels.exact.addresses import array_type

_TESTED_SERIES = ("0.16.",)
_POINT = "point"  # the one variable in nutpie's trace: the flat, unconstrained position


class ChangedError(Exception):
    """A library no longer works as this module expects."""


def require_known_nutpie() -> None:
    """Refuse a nutpie that may call its C functions differently, which could crash the process."""
    if not nutpie.__version__.startswith(_TESTED_SERIES):
        raise ChangedError(f"nutpie {nutpie.__version__} has not been tested")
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


def initial_point(model: PyMCModel, initvals: Mapping[Tensor, Tensor]) -> list[Tensor]:
    """Each free variable's starting value, unconstrained."""
    return make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=initvals,
        return_transformed=True,
    )


class MachineCode(NamedTuple):
    function: Callable[..., list[np.ndarray]]  # PyTensor's, which keeps the code alive
    address: int
    result_type: types.Type
    argument_types: tuple[types.Array, ...]


def machine_code(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> MachineCode:
    """Compile a function of C-ordered arrays now, or load it from PyTensor's cache."""
    function = pm.compile(list(inputs), list(outputs), mode="NUMBA", on_unused_input="ignore")
    dispatcher = function.vm.jit_fn
    numba_internals.make_self_contained(dispatcher)
    argument_types = tuple(array_type(x.dtype, x.ndim) for x in inputs)
    packed = types.Tuple(argument_types)  # the function takes *args
    with numba_internals.compiling():
        found = despite_damaged_cache(lambda: numba_internals.address(dispatcher, [packed]))
    return MachineCode(function, *found, argument_types)


def run_nutpie(
    density: MachineCode,
    data: Sequence[np.ndarray],
    size: int,
    start: Callable[[int], np.ndarray],
    *,
    chains: int,
    draws: int,
    progressbar: bool | str,
    **settings: object,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The points after warm-up, as (chain, draw, size), and their statistics.

    `start` gives a chain's first point from its seed. `settings` are those of `nutpie.sample`.
    """
    model = compile_pymc.CompiledPyMCModel(
        dims={},
        compiled_logp_func=entry_points.density_entry(density.result_type, density.argument_types),
        compiled_expand_func=entry_points.copy_entry(),
        initial_point_func=start,
        shared_data={},
        shared_var_keys={},
        user_data=entry_points.address_table(density.address, data),
        n_expanded=size,
        shape_info=([_POINT], [slice(0, size)], [(size,)]),
        logp_func=(density, data),  # keeps them alive
        expand_func=None,
        _n_dim=size,
        _shapes={_POINT: (size,)},
        _coords={},
    )
    bars = NutpieProgressBarManager(chains=chains, draws=draws, progressbar=progressbar)
    update = bars.update  # looked up even if unused, so that a quiet self-check covers it
    with bars:
        running = nutpie.sample(
            model,
            chains=chains,
            draws=draws,
            save_warmup=False,
            progress_bar=False,
            progress_callback=update if progressbar else None,
            blocking=False,
            return_raw_trace=True,  # nutpie's conversion takes as long as sampling a small model
            **settings,
        )
        try:
            trace = running.wait()
        except KeyboardInterrupt:
            running.cancel()
            raise
    positions, statistics = (
        pa.Table.from_batches(x.slice(x.num_rows - draws) for x in map(pa.record_batch, batches))
        for batches in trace.get_arrow_trace()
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
