"""The linear mixed model's y with the effects integrated out, as a PyMC density."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import rv_size_is_none
from scipy import linalg

from bayesmodels._backend.density_op import DensityOp
from bayesmodels._backend.scope import Scope
from bayesmodels._backend.types import Operand, Tensor, Values
from bayesmodels.exact.jit import Kernel
from bayesmodels.exact.mixed import kernels
from bayesmodels.exact.mixed.equations import Equations
from bayesmodels.exact.mixed.whitening import multiply
from bayesmodels.models.regression.formula import scales
from bayesmodels.models.regression.formula._pymc.effects import as_root, lower_entries
from bayesmodels.models.regression.formula.data import FormulaData, GroupEffects
from bayesmodels.models.regression.formula.integrated import Integrated


class MixedDensity(DensityOp):
    float_ndims, fixed_ndims, integer_ndims = (1, 2, 1), (1,), (2, 1, 1)

    def kernel(self) -> Kernel:
        return kernels.density


def _entries(scope: Scope, groups: list[GroupEffects], variables: Values) -> Tensor:
    """1, and then the lower triangle of each factor's root."""
    roots = [scales.root_in_model(scope, own, variables) for own in groups]
    return pt.stack([np.ones(()), *(entry for root in roots for entry in lower_entries(root))])


def _to_given(equations: Equations) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kernel's `given` is the first times the weights less the second, plus the third."""
    size = len(equations.origin)
    inverse = linalg.solve_triangular(equations.basis, np.eye(size))
    return np.vstack([inverse, np.zeros(size)]), equations.origin, -np.eye(size + 1)[-1]


def add_density(scope: Scope, integrated: Integrated, variables: Values) -> None:
    """Add log p(y), up to a constant, with the weights integrated out unless they are variables."""
    equations, noise_sd = integrated.equations, scope.input(variables["noise_sd"])
    size, total = len(equations.origin), -scope.input(float(equations.count)) * pt.log(noise_sd)
    prior: Operand = np.zeros((0, size + 1))
    if "weights" in variables or integrated.prior is None:
        matrix, origin, last = map(scope.input, _to_given(equations))
        given = matrix @ (variables["weights"] - origin) + last
    else:
        gaussian, given = integrated.prior, pt.as_tensor(-np.ones(1))
        rows = np.column_stack([gaussian.rows, gaussian.rows @ gaussian.mean])
        prior = scope.input(rows @ equations.to_coordinates)
        if gaussian.shifted:
            shift = np.outer(gaussian.rows.sum(axis=1), np.eye(size + 1)[-1])
            prior = prior + variables["prior_mean"] * scope.input(shift)
        if gaussian.scaled:
            prior = prior / variables["prior_sd"]
            total -= size * pt.log(variables["prior_sd"])
    arrays = [scope.input(x, 1) for x in equations.arrays]
    scaled = _entries(scope, integrated.groups, variables) / noise_sd
    pm.Potential("y", total + MixedDensity()(scaled, scope.input(prior), given, *arrays)[0])


def observe(scope: Scope, data: FormulaData, equations: Equations, variables: Values) -> None:
    """Add `y`, one multivariate normal. It is a constant, so its sums are worked out once."""
    inputs, design = data.inputs[data.seen], data.observed[0]
    groupings, offset = [own.in_rows(inputs) for own in data.groups], data.offset_in(inputs)

    def draw(weights: Tensor, noise_sd: Tensor, entries: Tensor, size: Tensor) -> Tensor:
        batch = () if rv_size_is_none(size) else tuple(size)
        mean, first = weights @ design.T + offset, 1
        for codes, count, columns in groupings:
            root = as_root(entries[..., first:], columns.shape[1])
            normals = [pm.Normal.dist(size=(*batch, count)) for _ in columns.T]
            for effects, column in zip(multiply(root, normals), columns.T, strict=True):
                mean = mean + effects[..., codes] * column
            first += len(root)
        return mean + noise_sd[..., None] * pm.Normal.dist(size=(*batch, len(offset)))

    def logp(value: Tensor, weights: Tensor, noise_sd: Tensor, entries: Tensor) -> Tensor:
        errors = value - (offset + design @ equations.origin)
        sums = [
            pt.zeros((x.count, x.width))[x.codes].inc(errors[:, None] * x.design).ravel()
            for x in (groupings[f] for f in np.argsort(equations.pattern.firsts))
        ]
        with_y = pt.concatenate([*sums, errors @ (design @ equations.basis), [errors @ errors]])
        own = np.flatnonzero(equations.sources.max(axis=1) == equations.pattern.size - 1)
        coefficients = pt.as_tensor(equations.coefficients)[own].set(
            with_y[equations.sources[own].min(axis=1)]
        )
        matrix, origin, last = _to_given(equations)
        given, no_prior = pt.dot(matrix, weights - origin) + last, np.zeros((0, len(last)))
        total = MixedDensity()(
            entries / noise_sd, no_prior, given, coefficients, *equations.arrays[1:]
        )[0]
        return total + equations.constant(False) - equations.count * pt.log(noise_sd)

    parameters = (
        variables["weights"],
        scope.input(variables["noise_sd"]),
        _entries(scope, data.groups, variables),
    )
    y = pm.CustomDist(
        "y",
        *parameters,
        dist=draw,
        logp=logp,
        signature="(p),(),(m)->(n)",
        class_name="MixedNormal",
        observed=data.y[data.seen],
        dims=scope.dims(("obs",)),
    )
    names = [
        "weights",
        "noise_sd",
        *(name for own in data.groups for name in scales.shapes_of(own)),
    ]
    scope.show(
        y, lambda write: write.of_parameters("MixedNormal", {k: variables[k] for k in names})
    )
