"""A user's state-space functions, traced once into PyTensor graphs of a single step."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile import SharedVariable
from pytensor.graph import FunctionGraph
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from bayesmodels._backend.graphs import as_tensor, is_random, random_ancestors
from bayesmodels._backend.support import Ends, transform_ends
from bayesmodels._backend.types import Tensor
from bayesmodels._backend.user_priors import describe, is_prior, shape_of

type Piece = tuple[Callable[..., object] | Tensor, Sequence[str]]
"""A function with the unknowns that it takes, or a distribution with none."""

_LOG_ROOT_TAU = 0.5 * np.log(2 * np.pi)

# The mean and variance of each entry, from a family's parameters in PyTensor's order.
_MOMENTS: dict[type[pm.Distribution], Callable[..., tuple[Tensor, Tensor]]] = {
    pm.Normal: lambda mu, sd: (mu, _squared(sd)),
    pm.Poisson: lambda mu: (mu, mu),
    pm.Bernoulli: lambda p: (p, p * (1 - p)),
    pm.Binomial: lambda n, p: (n * p, n * p * (1 - p)),
    pm.NegativeBinomial: lambda n, p: (n * (1 - p) / p, n * (1 - p) / p**2),
    pm.StudentT: lambda nu, mu, sd: (mu, pt.switch(nu > 2, sd**2 * nu / (nu - 2), np.inf)),
}

# The same families in scipy.stats, with its names for those parameters.
_IN_SCIPY: dict[type[pm.Distribution], tuple[str, ...]] = {
    pm.Normal: ("norm", "loc", "scale"),
    pm.Poisson: ("poisson", "mu"),
    pm.Bernoulli: ("bernoulli", "p"),
    pm.Binomial: ("binom", "n", "p"),
    pm.NegativeBinomial: ("nbinom", "n", "p"),
    pm.StudentT: ("t", "df", "loc", "scale"),
}


class StateLaw(NamedTuple):
    """The first state's distribution or the noise's, over a vector of the state's size."""

    distribution: Tensor
    log_density: Tensor  # of `StateGraphs.state`
    center: Tensor  # the mean and covariance of a Gaussian that is, or resembles, it
    cov: Tensor
    root: Tensor  # a square root of that covariance
    inverse_root: Tensor
    ends: Ends  # of the support
    gaussian: bool

    @property
    def bounded(self) -> bool:
        return any(end is not None for end in self.ends)


class StateGraphs:
    """Graphs of the inputs `state` (m,), `t`, `y` (p,) and `unknowns`."""

    def __init__(self, pieces: Mapping[str, Piece], shapes: Mapping[str, tuple[int, ...]]) -> None:
        self._pieces = pieces
        self.unknowns = {k: pt.tensor(k, dtype="float64", shape=s) for k, s in shapes.items()}
        self.t = pt.lscalar("t")
        laws = {name: self._distribution(name) for name in ("initial", "state_noise")}
        sizes = {name: shape_of(law, has_inputs=True) for name, law in laws.items()}
        if len(set(sizes.values()) - {()}) > 1 or max(map(len, sizes.values())) > 1:
            raise ValueError(
                "initial and state_noise must each be a distribution over a number or a vector of "
                f"the state's size; got shapes {sizes['initial']} and {sizes['state_noise']}"
            )
        self.shape = max(sizes.values())
        self.m = self.shape[0] if self.shape else 1
        self.state = pt.tensor("state", dtype="float64", shape=(self.m,))
        self.initial, self.noise = (self._law(name, law) for name, law in laws.items())

        state = self.state if self.shape else self.state[0]
        self.moved = self._transition(state)
        self.observation = self._distribution("observation", state, self.t)
        self.y_shape = shape_of(self.observation, has_inputs=True)
        if len(self.y_shape) > 1:
            raise ValueError(
                "observation must be a distribution over a number or a vector; got shape "
                f"{self.y_shape}"
            )
        self.p = self.y_shape[0] if self.y_shape else 1
        self.y = pt.tensor("y", dtype="float64", shape=(self.p,))
        self.independent = self.observation.owner.op.ndim_supp == 0
        self.discrete = not self.observation.dtype.startswith("float")
        self.log_observation = self._log_observation()
        self.moments = self._moments()

        self.normal_y = _is_gaussian(self.observation)
        self.straight = _degree(self.moved, self.state) <= 1  # whether the transition is linear
        self.gaussian = self.linear = False
        if self.moments and self.normal_y and self.initial.gaussian and self.noise.gaussian:
            mean_degree, cov_degree = (_degree(graph, self.state) for graph in self.moments)
            # A Gaussian filter learns only from y's mean, so y's spread must be free of the state.
            self.gaussian = cov_degree == 0
            self.linear = self.gaussian and self.straight and mean_degree <= 1

    def _call(self, name: str, *leading: Tensor) -> Tensor:
        function, wanted = self._pieces[name]
        if not callable(function):
            return function
        try:
            with pm.Model(model=None) as scratch:
                result = function(*leading, **{key: self.unknowns[key] for key in wanted})
        except (TypeError, ValueError, IndexError, AttributeError, NotImplementedError) as error:
            state = ""
            if leading:
                state = f" The state has shape {self.shape}, as initial and state_noise say."
            raise TypeError(
                f"{name} must work on PyTensor variables, and raised {type(error).__name__}: "
                f"{error}.{state} Use pm.math or pytensor.tensor in place of math and `if`, "
                "pt.as_tensor(array)[t] to look up a step, and .dist() for a distribution"
            ) from error
        if scratch.named_vars:
            raise TypeError(
                f"{name} must not create named variables; got {next(iter(scratch.named_vars))!r}. "
                "Write pm.Normal.dist(...) in place of pm.Normal(name, ...)"
            )
        return result

    def _require_closed(self, name: str, graph: Tensor) -> None:
        """Refuse randomness, or a variable of some model, that did not come in as an argument."""
        named, unnamed = random_ancestors([graph])
        shared = [v for v in graph_inputs([graph]) if isinstance(v, SharedVariable)]
        if outside := named + [v for v in shared if isinstance(v.type, pt.TensorType)]:
            raise ValueError(
                f"{name} uses {outside[0].name or 'a shared variable'!r} from outside; put it in "
                "parameters= and take it as an argument"
            )
        if unnamed:
            raise ValueError(
                f"{name} has the random {describe(unnamed[0])} inside it. Unknowns go in "
                "parameters=, and the state's noise in state_noise="
            )

    def _distribution(self, name: str, *leading: Tensor) -> Tensor:
        made = self._call(name, *leading)
        if not (isinstance(made, pt.TensorVariable) and is_prior(made)):
            raise TypeError(
                f"{name} must {'return' if callable(self._pieces[name][0]) else 'be'} an unnamed "
                f"PyMC distribution, such as pm.Normal.dist(0, 1); got {made!r}"
            )
        if isinstance(made.owner.op, pm.Flat | pm.HalfFlat):
            raise ValueError(f"{name} must be a proper distribution; got {describe(made)}")
        self._require_closed(name, pm.logp(made, made.type(), warn_rvs=False))
        return made

    def _transition(self, state: Tensor) -> Tensor:
        moved = self._call("transition", state, self.t)
        if moved is None or (isinstance(moved, pt.TensorVariable) and is_random(moved)):
            raise TypeError(f"transition must return the next state before noise; got {moved!r}")
        moved = as_tensor(moved)
        self._require_closed("transition", moved)
        shape = shape_of(moved, has_inputs=True)
        if shape != (self.m,) and (shape, self.m) != ((), 1):
            raise ValueError(
                f"transition must return a state of shape {self.shape}, as initial and "
                f"state_noise say; got shape {shape}"
            )
        return pt.specify_shape(pt.atleast_1d(moved), (self.m,))

    def _law(self, name: str, given: Tensor) -> StateLaw:
        if not given.dtype.startswith("float"):
            raise TypeError(
                f"{name} must be continuous; got {describe(given)}. For discrete states, use HMM"
            )
        op, m = given.owner.op, self.m
        law = change_dist_size(given, () if op.ndim_supp else (m,))
        gaussian, ends = _is_gaussian(given), transform_ends(given) or (None, None)
        density = _log_density(law, self.state).sum()
        if isinstance(op, pm.MvNormal | pm.MvStudentT):
            center, cov = op.dist_params(given.owner)[-2:]
            cov = pt.specify_shape(cov, (m, m)).astype("float64")
            root = pt.linalg.cholesky(cov)
            inverse = pt.linalg.solve_triangular(root, np.eye(m), lower=True)
            if gaussian:
                density = _gaussian_density(self.state - center, inverse, m)
        else:
            if gaussian:
                center, scale = (x.astype("float64") for x in op.dist_params(given.owner))
            else:  # the Gaussian of the same density there, which follows a scale exactly
                center = pt.specify_shape(support_point(law), (m,))
                height = _log_density(law, center) / (m if op.ndim_supp else 1)
                scale = pt.exp(-height - _LOG_ROOT_TAU)
            root, inverse = np.eye(m) * scale, np.eye(m) / scale
            cov = np.eye(m) * _squared(scale)
        return StateLaw(law, density, center + np.zeros(m), cov, root, inverse, ends, gaussian)

    def _log_observation(self) -> Tensor:
        """A term for each independent entry of y, or one for the row; 0 at a gap."""
        seen, law = ~pt.isnan(self.y), self.observation
        if isinstance(law.owner.op, pm.MvNormal):  # a missing entry is integrated out
            mean, cov = law.owner.op.dist_params(law.owner)
            root = pt.linalg.cholesky(pt.switch(seen[:, None] & seen, cov, np.eye(self.p)))
            inverse = pt.linalg.solve_triangular(root, np.eye(self.p), lower=True)
            return _gaussian_density(pt.switch(seen, self.y - mean, 0), inverse, seen.sum())[None]
        # A gap gets a placeholder, at which most densities and their gradients are finite.
        value = pt.switch(seen, self.y, 1 if self.discrete else 0.5).astype(law.dtype)
        if isinstance(law.owner.op, pm.Categorical):
            value = value * seen
        terms = pt.atleast_1d(_log_density(law, value if self.y_shape else value[0]))
        terms = pt.switch(seen if self.independent else seen[:1], terms, 0)
        return pt.specify_shape(terms, (self.p if self.independent else 1,))

    def entry_law(self) -> tuple[str | None, dict[str, Tensor]]:
        """The family in scipy.stats of each entry of y given the state, and its parameters (p,)."""
        node = self.observation.owner
        if isinstance(node.op, pm.MvNormal):
            mean, cov = node.op.dist_params(node)
            return "norm", {"loc": mean + np.zeros(self.p), "scale": pt.sqrt(pt.diagonal(cov))}
        for family, (name, *keys) in _IN_SCIPY.items():
            if isinstance(node.op, family):
                pairs = zip(keys, node.op.dist_params(node), strict=True)
                return name, {key: x + np.zeros(self.p) for key, x in pairs}
        return None, {}

    def _moments(self) -> tuple[Tensor, Tensor] | None:
        """The mean and covariance of y given the state, for the families that have a formula."""
        node = self.observation.owner
        if isinstance(node.op, pm.MvNormal):
            mean, cov = node.op.dist_params(node)
            return mean + np.zeros(self.p), cov
        for family, formula in _MOMENTS.items():
            if isinstance(node.op, family):
                mean, variance = formula(*(x.astype("float64") for x in node.op.dist_params(node)))
                return mean + np.zeros(self.p), pt.switch(np.eye(self.p), variance, 0)
        return None


def _squared(scale: Tensor) -> Tensor:
    return pt.switch(scale >= 0, scale**2, np.nan)  # a negative one must not pass for positive


def _is_gaussian(law: Tensor) -> bool:
    return isinstance(law.owner.op, pm.Normal | pm.MvNormal)


def _gaussian_density(offset: Tensor, inverse_root: Tensor, size: Tensor) -> Tensor:
    z = (inverse_root * offset).sum(axis=-1)
    return pt.log(pt.diagonal(inverse_root)).sum() - 0.5 * (z**2).sum() - size * _LOG_ROOT_TAU


def _log_density(law: Tensor, value: Tensor) -> Tensor:
    """`pm.logp`, with −inf for each failed parameter check, to vectorise entry by entry."""
    graph = FunctionGraph(outputs=[pm.logp(law, value, warn_rvs=False)], copy_inputs=False)
    in2out(local_check_parameter_to_ninf_switch).rewrite(graph)
    return graph.outputs[0]


_SUMS = ps.Add | ps.Sub | ps.Neg | ps.Identity | pt.math.Sum
_RESHAPES = pt.elemwise.DimShuffle | pt.basic.Alloc | Reshape | SpecifyShape
_SLICES = pt.subtensor.Subtensor | pt.subtensor.AdvancedSubtensor | pt.subtensor.IncSubtensor
_LINEAR = _SUMS | _RESHAPES | _SLICES | pt.basic.MakeVector | pt.basic.Join


def _degree(graph: Tensor, state: Tensor) -> int:
    """0 if `graph` is free of `state`, 1 if affine in it, and more if it may be anything else.

    This reads the operations, since no trial values could show a function to be linear everywhere.
    """
    if state not in ancestors([graph]):
        return 0
    degrees = {state: 1}
    for node in toposort([graph]):
        op = getattr(node.op, "core_op", node.op)
        op = op.scalar_op if isinstance(op, pt.elemwise.Elemwise) else op
        given = [degrees.get(x, 0) for x in node.inputs]
        if not any(given) or isinstance(op, Shape | Shape_i):
            degree = 0
        elif isinstance(op, ps.Second):  # broadcasts its second input against its first
            degree = given[1]
        elif isinstance(op, ps.Mul | pt.math.Dot) or (isinstance(op, ps.TrueDiv) and not given[1]):
            degree = sum(given)
        else:
            degree = max(given) if isinstance(op, _LINEAR) else 2
        degrees.update(dict.fromkeys(node.outputs, degree))
    return degrees[graph]
