"""The population that each factor's effects come from: their sds, and their correlations."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from bayesmodels._backend.priors import Prior, Standard
from bayesmodels._backend.symbolic import is_symbolic
from bayesmodels._backend.types import Tensor, Values
from bayesmodels._core.description import Argument, Description, parameter
from bayesmodels._core.parameters import Kind, Slot, check_parameter, kind_of
from bayesmodels._input.arrays import as_array, as_floats
from bayesmodels._input.types import Coords
from bayesmodels._warnings import warn
from bayesmodels.exact.domains import POSITIVE, Domain, Interval
from bayesmodels.exact.mixed import correlations
from bayesmodels.exact.mixed.correlations import Correlations, Root
from bayesmodels.models.regression.design import DEFAULT_WIDTH
from bayesmodels.models.regression.formula.data import FormulaData, GroupEffects

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

_BETWEEN = Interval(-1.0, 1.0)
_DEFAULT_ETA = 2.0
_FAR = 10  # sds between a predictor's mean and 0, at which intercept and slope are all but tied


def _check_correlations(value: Any, name: str) -> object:
    """A vector of pairs. A matrix gives its lower triangle, and `pm.LKJCorr` its eta."""
    if is_symbolic(value):
        import pymc as pm

        from bayesmodels._backend import user_priors

        if user_priors.is_prior(value) and isinstance(value.owner.op, pm.LKJCorr):
            size, eta = (user_priors.interpret(x, name) for x in value.owner.inputs[2:])
            if is_symbolic(eta):
                raise ValueError(f"{name}'s LKJCorr needs a number as its eta")
            return LKJ((int(size),), float(eta))
    elif not (value is None or isinstance(value, Prior)) and as_array(value, name).ndim == 2:
        square = as_floats(value, name)
        if not (np.array_equal(square.shape, square.shape[::-1]) and np.allclose(square, square.T)):
            raise ValueError(
                f"{name} must be a symmetric matrix, or a vector with one entry for each pair"
            )
        if not np.allclose(np.diag(square), 1):
            raise ValueError(f"{name} must have ones on its diagonal; got {np.diag(square)}")
        value = square[np.tril_indices(len(square), -1)]
    return check_parameter(value, name, _BETWEEN, ndim=1)


class GroupScales(Description):
    """The part of a `Regression` that holds `g_sd` and `g_corr` for each factor g."""

    @cached_property
    def _ARGUMENTS(self) -> dict[str, Argument]:  # type: ignore[override]
        sd, corr = parameter(within=POSITIVE, ndim=1), parameter(_check_correlations)
        return {name: sd if name.endswith("_sd") else corr for name in self._arguments}


class LKJ(Prior):
    """In each block, a density in proportion to the correlation matrix's determinant^(eta − 1)."""

    def __init__(self, sizes: tuple[int, ...], eta: float) -> None:
        self.sizes, self.eta = sizes, eta
        self.powers = correlations.jacobian_powers(sizes)
        self.shape = self.powers.shape

    @property
    def domain(self) -> Domain:
        return _domain(self.sizes)

    @property
    def log_constant(self) -> float:
        shapes = self.eta + self.powers
        return float(-np.sum(special.betaln(shapes, shapes) + (2 * shapes - 1) * np.log(2)))

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        left = 1 - np.transpose(correlations.cholesky(self.sizes, list(x.T))[1]) ** 2
        logs = special.xlogy(self.eta - 1, np.abs(left)).sum(axis=1)
        return np.where((left >= 0).all(axis=1), self.log_constant + logs, -np.inf)

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        shapes = self.eta + self.powers
        partials = 2 * rng.beta(shapes, shapes, (count, *self.shape)) - 1
        return np.transpose(correlations.from_partials(self.sizes, list(partials.T)))

    def typical(self) -> np.ndarray:
        return np.zeros(self.shape)

    def distribution(self) -> Tensor:
        from bayesmodels.models.regression.formula._pymc.lkj import lkj_distribution

        return lkj_distribution(self.sizes, self.eta, self.log_constant)

    def __repr__(self) -> str:
        return f"LKJ(eta={self.eta:g})"


def _domain(sizes: tuple[int, ...]) -> Domain:
    return _BETWEEN if max(sizes) == 2 else Correlations(sizes)


def pair_coords(own: GroupEffects) -> Coords:
    return {own.named("pair"): own.pairs} if max(own.sizes) > 1 else {}


def column_sizes(own: GroupEffects, data: FormulaData) -> np.ndarray:
    """How much each effect's column varies: about its mean, if its block has an intercept."""
    design = own.in_rows(data.fitted).design
    sizes, spreads = np.sqrt(np.mean(design**2, axis=0)), design.std(axis=0)
    centred = _with_intercept(own) & (np.ptp(design, axis=0) > 0)
    return np.where(centred, spreads, np.where(sizes > 0, sizes, 1))


def _with_intercept(own: GroupEffects) -> np.ndarray:
    blocks = np.repeat(np.arange(len(own.sizes)), own.sizes)
    return np.isin(blocks, blocks[np.array(own.terms) == "intercept"])


def _default_sd(own: GroupEffects, data: FormulaData, spread: Callable[[str], float]) -> Prior:
    """An intercept is the fit where the slopes' columns are 0, so their distance widens it."""
    sizes, is_intercept = column_sizes(own, data), np.array(own.terms) == "intercept"
    means = own.in_rows(data.fitted).design.mean(axis=0)
    distances = np.abs(means) / sizes * (_with_intercept(own) & ~is_intercept)
    if distances.max() > _FAR:
        term = own.terms[np.argmax(distances)]
        warn(
            f"{term} lies {distances.max():.0f} of its sds from 0, where {own.name}'s intercepts "
            "are measured. That makes the intercepts and slopes strongly correlated, which the "
            f"default prior does not expect. Write center({term})"
        )
    widths = np.where(is_intercept, np.hypot(1, np.linalg.norm(distances)), 1 / sizes)
    sigma = DEFAULT_WIDTH * spread(own.named("sd")) * widths.reshape(own.shape[1:])
    return Standard("HalfNormal", own.shape[1:], sigma=sigma)


def group_slots(
    spec: Description, data: FormulaData, spread: Callable[[str], float]
) -> dict[str, Slot]:
    """`spread` gives that of the linear predictor, for the parameter that it is asked for."""
    slots = {}
    for own in data.groups:
        default = partial(_default_sd, own, data, spread)
        slots[own.named("sd")] = Slot(own.shape[1:], own.dims[1:], default, POSITIVE)
        for dim, pairs in pair_coords(own).items():
            lkj = partial(LKJ, own.sizes, _DEFAULT_ETA)
            zeros = partial(np.zeros, len(pairs))
            slots[own.named("corr")] = Slot((len(pairs),), (dim,), lkj, _domain(own.sizes), zeros)
            _check_joint(spec.parameters[own.named("corr")], own, len(pairs))
    for name, slot in slots.items():
        value = spec.parameters[name]
        if kind_of(value) is Kind.KNOWN and np.shape(value) not in ((), slot.shape):
            wanted = f"{slot.shape[0]} entries" if slot.shape else "one number"
            raise ValueError(f"{name} must be {wanted}, for this formula; got {np.size(value)}")
    return slots


def _check_joint(value: Any, own: GroupEffects, count: int) -> None:
    """Among three effects or more, not all correlations between −1 and 1 go together."""
    name = own.named("corr")
    if isinstance(value, LKJ):
        if max(value.sizes) != max(own.sizes):
            raise ValueError(
                f"{name}'s LKJCorr must have n={max(own.sizes)}; got {max(value.sizes)}"
            )
    elif max(own.sizes) > 2 and kind_of(value) is Kind.PRIOR:
        raise ValueError(
            f"{name} has {count} pairs of effects, so its prior must be pm.LKJCorr.dist(n, eta)"
        )
    elif kind_of(value) is Kind.KNOWN and np.shape(value) in ((), (count,)):
        square = np.eye(len(own.terms))
        _, rows, columns = np.transpose(list(correlations.pairs(own.sizes)))
        square[rows, columns] = value
        if np.linalg.eigvalsh(square)[0] < -1e-10:
            raise ValueError(
                f"{name} must be correlations that form a positive semi-definite matrix; got "
                f"{value}"
            )


def root_of(own: GroupEffects, values: Values) -> Root:
    """The Cholesky factor of the effects' covariance, from stacks or from a model's variables.

    Each of `values` must have its whole shape, in its last axes.
    """
    sd, pairs = values[own.named("sd")], range(len(list(correlations.pairs(own.sizes))))
    sds = [sd] if own.is_scalar else [sd[..., i] for i in range(len(own.terms))]
    return correlations.scaled_root(
        own.sizes, sds, [values[own.named("corr")][..., i] for i in pairs]
    )


def shapes_of(own: GroupEffects) -> dict[str, tuple[int, ...]]:
    """Those of a factor's parameters."""
    pairs = {own.named("corr"): (len(labels),) for labels in pair_coords(own).values()}
    return {own.named("sd"): own.shape[1:], **pairs}


def stacked_roots(own: GroupEffects, values: Values, count: int) -> np.ndarray:
    """(count, effect, effect)"""
    whole = {k: np.broadcast_to(values[k], (count, *shape)) for k, shape in shapes_of(own).items()}
    return correlations.as_matrices(root_of(own, whole), count)


def root_in_model(scope: "Scope", own: GroupEffects, variables: Values) -> Root:
    whole = {
        name: x if is_symbolic(x := variables[name]) else scope.input(np.broadcast_to(x, shape))
        for name, shape in shapes_of(own).items()
    }
    return root_of(own, whole)


def from_population(
    own: GroupEffects, values: Values, count: int, groups: int, rng: np.random.Generator
) -> np.ndarray:
    """(count, groups, effect)"""
    normals = rng.standard_normal((count, groups, len(own.terms)))
    return normals @ stacked_roots(own, values, count).mT
