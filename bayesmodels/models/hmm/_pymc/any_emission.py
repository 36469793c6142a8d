"""A series whose emission is any PyMC distribution, whose log density gives the table."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.shape_utils import change_dist_size
from pytensor.gradient import disconnected_grad
from pytensor.graph import Apply

from bayesmodels._backend.random_variables import CustomRV, print_name
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.hmm import density
from bayesmodels.exact.hmm.emissions import categorical
from bayesmodels.models.hmm._pymc.hidden_markov_op import Chain, Forward, compiled_series
from bayesmodels.models.hmm.emissions.base import Emission
from bayesmodels.models.hmm.emissions.compiled import CompiledEmission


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
        return Forward((density.unrolled(K),))(table, *chain)[0]

    def support_point(self, rv: Tensor, *inputs: Tensor) -> Tensor:
        point = support_point(inputs[4]).astype("float64")
        return point[:, 0] if len(inputs[4:-1]) == 1 else point


def series(
    emission: Emission, values: Values, like: Tensor, chain: Chain, independent: bool
) -> Tensor:
    """The variable y, shaped `like` the data, with the emission's `values` as (state, entry)."""
    if isinstance(emission, CompiledEmission):
        parameters = [values[name] for name in emission._names]
        return compiled_series(emission._KERNELS, like, parameters, chain, independent)
    transition, initial, order, bounds = chain
    K = pt.as_tensor(transition).type.shape[-1]
    if independent:  # a mixture is the chain whose every row is its weights
        transition = pt.broadcast_to(initial, (1, K, K))
    size = (like.shape[0], K, *like.type.shape[1:])
    part = change_dist_size(pymc_distribution(emission, values, like.ndim == 1), size)
    return composed_series([part], True, (transition, initial, order, bounds))


def pymc_distribution(emission: Emission, values: Values, is_vector: bool) -> Tensor:
    """An emission as (state, series), or as (state,) if y `is_vector`."""
    emission._require_univariate()
    own = {name: values[name][:, 0] if is_vector else values[name] for name in emission._names}
    distribution = emission._distribution(own)
    return getattr(pm, type(distribution).__name__).dist(**distribution.pymc_arguments())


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
    """Each log density, which is 0 at a gap. A harmless value stands in for each gap."""
    gaps, core = pt.isnan(value), part.owner.op.ndim_supp
    if part.type.shape[0] == 1:  # the series had no length until it got this value
        part = change_dist_size(part, (value.shape[0], *tuple(part.shape)[1 : part.ndim - core]))
    filled = pt.switch(gaps, disconnected_grad(support_point(part)), value)
    terms = pm.logp(part, filled.astype(part.dtype), warn_rvs=False)
    if core:  # a row that is only partly seen cannot be scored
        return pt.switch(gaps.all(-1), 0, pt.switch(gaps.any(-1), -np.inf, terms))
    return pt.switch(gaps, 0, terms)
