"""Independent draws of a PyMC distribution at many values of its inputs."""

from collections.abc import Mapping

import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import collect_default_updates, find_rng_nodes
from pytensor.graph import clone_replace, vectorize_graph
from pytensor.tensor.random.op import RandomVariable

from bayesmodels._backend.graphs import is_random
from bayesmodels._backend.types import Tensor

type Batches = Mapping[Tensor, Tensor]
"""Inputs of a graph, and what to put in the place of each."""


def batched_draws(law: Tensor, batches: Batches, size: tuple[Tensor, ...]) -> Tensor:
    """Draws (*size, ...) of `law`, from generators of their own, with its inputs replaced.

    Each of `batches` has either its input's own axes, or more in front that broadcast to `size`.
    """
    op = law.owner.op
    plain = isinstance(op, RandomVariable)
    rebuildable = plain or (op.extended_signature and hasattr(op, "rv_op"))
    if not rebuildable or None in law.type.shape:
        return _one_by_one(law, batches, size)
    own = law.type.shape[: law.ndim - op.ndim_supp]
    parameters = [
        batched_draws(x, batches, size)
        if is_random(x)
        else vectorize_graph(pt.atleast_Nd(x, n=len(own) + core), dict(batches))
        for x, core in zip(op.dist_params(law.owner), op.ndims_params, strict=True)
    ]
    if plain:
        return op.make_node(pt.random.shared_rng(seed=None), (*size, *own), *parameters).outputs[1]
    return op.rebuild_rv(*parameters, size=(*size, *own))


def _one_by_one(law: Tensor, batches: Batches, size: tuple[Tensor, ...]) -> Tensor:
    """The same by a loop, for a distribution that PyMC cannot rebuild from its parameters."""
    count = pt.prod(size)
    fixed = {x: batch for x, batch in batches.items() if batch.ndim == x.ndim}
    rows = {
        x: pt.broadcast_to(batch, (*size, *x.type.shape)).reshape((count, *x.type.shape))
        for x, batch in batches.items()
        if x not in fixed
    }

    generators = find_rng_nodes([law])

    def step(*values: Tensor) -> Tensor:
        swaps = dict(zip([*rows, *generators], values, strict=True))
        draw = clone_replace(law, {**fixed, **swaps})
        inputs = [*values, *fixed.values()]
        updates = collect_default_updates([draw], inputs=inputs, must_be_shared=False)
        return draw, *(updates.get(swaps[rng], swaps[rng]) for rng in generators)

    draws, *_ = pytensor.scan(
        step,
        sequences=list(rows.values()),
        outputs_info=[None, *(pt.random.shared_rng(seed=None) for _ in generators)],
        n_steps=count,
        return_updates=False,
    )
    return draws.reshape((*size, *(draws.shape[axis] for axis in range(1, draws.ndim))))
