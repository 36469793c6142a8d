"""A series whose emission is any PyMC distribution, whose log density gives the table."""

from collections.abc import Sequence

import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import Apply

from bayesmodels._backend.random_variables import CustomRV, print_name
from bayesmodels._backend.types import Tensor
from bayesmodels.exact.hmm import density
from bayesmodels.exact.hmm.emissions import categorical
from bayesmodels.models.hmm._pymc.hidden_markov_op import (
    Chain,
    Forward,
    compiled_series,
    specialised,
)
from bayesmodels.models.hmm._pymc.rows import terms


class HiddenMarkovRV(CustomRV):
    """Draws given (transition, initial, order, bounds, *emissions, rng).

    There is one emission of shape (time, state, ...), or one of shape (time, ...) for each state.
    """

    default_output = 1
    _print_name = print_name("HiddenMarkov")

    def update(self, node: Apply) -> dict[Tensor, Tensor]:
        return {node.inputs[-1]: node.outputs[0]}

    def dist_params(self, node: Apply) -> list[Tensor]:
        return [*node.inputs[4:-1], *node.inputs[:2]]

    def logp(self, value: Tensor, *inputs: Tensor) -> Tensor:
        chain, parts = inputs[:4], inputs[4:-1]
        if value.ndim == 2 and self.ndim_supp == 1 and value.type.shape[1] == 1:
            value = value[:, 0]
        if len(parts) == 1:
            table = _terms(parts[0], value[:, None])
        else:
            table = pt.stack([_terms(part, value) for part in parts], axis=1)
        table = table.sum(axis=2) if table.ndim == 3 else table
        K = chain[0].type.shape[-1]
        table = pt.broadcast_to(table, (value.shape[0], K or chain[0].shape[-1]))
        return Forward(specialised(density.unrolled(K), *chain[:2]))(table, *chain)[0]

    def support_point(self, rv: Tensor, *inputs: Tensor) -> Tensor:
        point = support_point(inputs[4]).astype("float64")
        return point[:, 0] if len(inputs[4:-1]) == 1 else point


def composed_series(parts: Sequence[Tensor], has_length: bool, chain: Chain) -> Tensor:
    """The variable that walks the chain, and picks each row's draw from its state's emission."""
    inputs = [*map(pt.as_tensor, chain), *parts]
    inner, rng = [x.type() for x in inputs], pt.random.shared_rng(seed=None)
    inner_rng, K = rng.type(), inner[0].shape[-1]
    stacked = inner[4] if len(parts) == 1 else pt.stack(inner[4:], axis=1)
    T = stacked.shape[0] * int(has_length)
    # A path of states is a categorical series in which each state emits its own number.
    states = compiled_series(categorical, pt.zeros((T,)), [pt.eye(K)], inner[:4], rng=inner_rng)
    y = stacked[pt.arange(T), states.astype("int64")].astype("float64")
    op = HiddenMarkovRV([*inner, inner_rng], [states.owner.outputs[0], y], ndim_supp=y.ndim)
    return op(*inputs, rng)


def _terms(part: Tensor, value: Tensor) -> Tensor:
    if part.type.shape[0] == 1:  # the series had no length until it got this value
        batch = tuple(part.shape)[1 : part.ndim - part.owner.op.ndim_supp]
        part = change_dist_size(part, (value.shape[0], *batch))
    return terms(part, value)
