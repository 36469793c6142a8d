"""The observed series of an `HMM` or a `Mixture`, as a variable of a PyMC model."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply

from bayesmodels._backend.density_op import DensityOp
from bayesmodels._backend.kernel_op import KernelOp, Shapes
from bayesmodels._backend.printing import Call, Writer
from bayesmodels._backend.random_variables import CustomRV, print_name
from bayesmodels._backend.types import Operand, Tensor, Values
from bayesmodels.exact.hmm import density, simulation
from bayesmodels.exact.jit import Kernel
from bayesmodels.models.hmm._pymc.hidden_markov_op import (
    Chain,
    Forward,
    LogisticForward,
    compiled_series,
    specialised,
)
from bayesmodels.models.hmm._pymc.rows import Rows
from bayesmodels.models.hmm.emissions.common.base import Emission
from bayesmodels.models.hmm.emissions.common.by_column import ByColumn
from bayesmodels.models.hmm.emissions.common.compiled import CompiledEmission
from bayesmodels.models.hmm.problem import Problem
from bayesmodels.models.hmm.transitions import WEIGHTS, Logistic

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


class Path(KernelOp):
    """A path of states, from uniform draws and the inputs of `Forward` or `LogisticForward`."""

    __props__ = ("logistic",)

    def __init__(self, logistic: bool) -> None:
        self.logistic = logistic

    def kernel(self) -> Kernel:
        return simulation.logistic_path_of_rows if self.logistic else simulation.path_of_rows

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, list(map(pt.as_tensor, inputs)), [pt.lvector()])

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return shapes[:1]


class Form(NamedTuple):
    """All of a series' distribution but its numbers."""

    emission: Emission
    states: int
    logistic: Logistic | None = None
    predictors: tuple[str, ...] = ()

    def rows(self, y: Tensor, x: Tensor, earlier: Tensor) -> Rows:
        return Rows(y[:, None] if y.ndim == 1 else y, x, earlier, self.predictors, self.states)

    def chain(self, rows: Rows, chain: Chain) -> Chain:
        """With the covariates of the transitions, if they have any."""
        if self.logistic is None:
            return chain
        return *chain[:2], rows.covariates(self.logistic.columns), *chain[2:]


class RegimesRV(CustomRV):
    """Its first input, which the rest draw: (x, earlier rows, *chain, *the emission's values)."""

    form: Form
    _print_name = print_name("HiddenMarkov")

    def dist_params(self, node: Apply) -> list[Tensor]:
        return [*node.inputs[7:], *node.inputs[3:5]]

    def logp(
        self, value: Tensor, _draws: Tensor, x: Tensor, earlier: Tensor, *inputs: Tensor
    ) -> Tensor:
        form, emission = self.form, self.form.emission
        rows = form.rows(value.astype("float64"), x, earlier)
        table = emission._table_graph(rows, dict(zip(emission._names, inputs[4:], strict=True)))
        size = density.MEMORY if emission._memory else density.unrolled(form.states)
        if form.logistic is None:
            forward: DensityOp = Forward(specialised(size, *inputs[:2]))
        else:
            forward = LogisticForward((size,))
        return forward(table, *form.chain(rows, inputs[:4]))[0]

    def support_point(self, rv: Tensor, *inputs: Tensor) -> Tensor:
        return pt.ones_like(rv)


def series(
    form: Form,
    values: Values,
    like: Tensor,
    chain: Chain,
    independent: bool = False,
    x: Operand | None = None,
    earlier: Operand | None = None,
) -> Tensor:
    """The variable y, shaped `like` the data, with the emission's `values` as (state, entry)."""
    emission, K = form.emission, form.states
    parameters = [values[name] for name in emission._names]
    if isinstance(emission, CompiledEmission) and form.logistic is None:
        return compiled_series(emission._KERNELS, like, parameters, chain, independent)
    if independent:  # a mixture is the chain whose every row is its weights
        chain = pt.broadcast_to(chain[1], (1, K, K)), *chain[1:]
    x = pt.zeros((like.shape[0], 0)) if x is None else x
    earlier = np.empty((0, 0), np.int64) if earlier is None else earlier
    inputs = [pt.as_tensor(x) for x in (x, earlier, *chain, *parameters)]
    rows = form.rows(like, *inputs[:2])
    uniforms = pt.random.uniform(
        size=like.shape[:1], rng=pt.random.shared_rng(seed=None), return_next_rng=True
    )[1]
    path = Path(form.logistic is not None)(uniforms, *form.chain(rows, inputs[2:6]))
    draws = emission._draw_graph(rows, dict(zip(emission._names, inputs[6:], strict=True)), path)
    draws = pt.specify_shape(draws[:, 0] if like.ndim == 1 else draws, like.type.shape)
    inner = [x.type() for x in (draws, *inputs)]
    op = RegimesRV(inner, [inner[0].copy()], ndim_supp=like.ndim)
    op.form = form
    return op(draws, *inputs)


def add_series(scope: "Scope", problem: Problem, variables: Values, initial: object) -> None:
    """Add the data and `y`. `initial` is the spec's argument, which may be a word."""
    data, emission, K = problem.data, problem.emission, problem.states
    inputs = {
        name: scope.input(value, dynamic_axes=int(value.ndim == 3))
        for name, value in problem.point({}).items()
    }
    for name in problem.unknown:
        value = pt.specify_shape(variables[name].astype("float64"), problem.shapes[name])
        if name in emission._shared:
            value = pt.broadcast_to(value.ravel(), (K, int(np.prod(problem.shapes[name]))))
        elif name in emission._names and value.ndim != 2:
            value = value[:, None] if value.ndim == 1 else value.reshape((K, -1))
        inputs[name] = value
    transition = inputs.get("transition", np.empty((0, K, K)))
    transition = inputs.get(WEIGHTS, transition[None] if transition.ndim == 2 else transition)
    rows = (density.NO_ORDER, density.NO_ORDER)
    if data.groups is not None:
        rows = scope.input(data.order, 1), scope.input(data.bounds, 1)
    observed, dims = data.add_to(scope)
    x = data.x_in(scope) if data.predictors.names else None
    earlier = scope.input(data.earlier_rows(max(emission._lags)), 1) if emission._lags else None
    form = Form(emission, K, problem.logistic, data.predictors.names)
    chain = transition, inputs.get(problem.start_name, np.empty(0)), *rows
    y = series(form, inputs, observed, chain, problem.independent, x, earlier)

    def written(write: Writer) -> Call:
        own = {name: variables[name] for name in emission._names}
        rest = {name: value for name, value in variables.items() if name not in own}
        rest |= {"initial": repr(initial)} if isinstance(initial, str) else {}
        family = "Mixture" if problem.independent else "HiddenMarkov"
        return write.of_parameters(family, rest | {"emission": _written(write, emission, own)})

    scope.show(scope.variable("y", y, dims, observed=observed), written)


def _written(write: Writer, emission: Emission, values: Values, prefix: str = "") -> Call | str:
    if isinstance(emission, ByColumn):
        parts = emission.parts.items()
        return "[" + ", ".join(str(_written(write, x, values, f"{key}_")) for key, x in parts) + "]"
    own = {prefix + name: values[prefix + name] for name in emission._names}
    return write.of_parameters(repr(emission).partition("(")[0], own)
