"""Parameters that are rows of probabilities: checking them, and the priors they stand for."""

from collections.abc import Callable

import numpy as np

from bayesmodels._backend.priors import Prior, brief
from bayesmodels._backend.symbolic import has_tensor, is_symbolic
from bayesmodels._backend.types import Parameter
from bayesmodels._core.categories.dirichlet import DirichletRows
from bayesmodels._core.parameters import (
    Kind,
    Slot,
    check_parameter,
    describe,
    frozen,
    kind_of,
    shape_of,
)
from bayesmodels._input.arrays import as_floats, place
from bayesmodels._input.precision import SUM_TOLERANCE, restore_sums, rounding_error
from bayesmodels.exact.domains import UNIT
from bayesmodels.exact.hmm.simplex import Simplex

type Concentration = Callable[[tuple[int, ...]], np.ndarray]
"""The default Dirichlet's argument, for a parameter of a given shape."""


def stacked(value: Parameter) -> Parameter:
    """Nested lists that hold variables, as one tensor; anything else as it is."""
    if not (isinstance(value, list | tuple) and has_tensor(value)):
        return value
    from bayesmodels._backend.graphs import as_tensor

    return as_tensor(value)


def check_rows(
    value: Parameter | Prior, name: str, ndim: int, default: Concentration = np.ones
) -> Parameter | Prior:
    """Rows as a spec holds them. NaN marks entries to be learned while the rest stay as given."""
    if value is None or isinstance(value, Prior):
        return value
    if is_symbolic(value := stacked(value)) or type(value).__module__.startswith("scipy.stats"):
        value = check_parameter(value, name, ndim=ndim)
        if kind_of(value) is Kind.PRIOR:
            from bayesmodels._backend.started_priors import is_simplex

            if not is_simplex(value):
                raise ValueError(
                    f"{name} needs a prior on probabilities that sum to 1, such as "
                    f"pm.Dirichlet.dist; got {describe(value)}"
                )
        if is_symbolic(value):
            return value
    rows = as_floats(value, name, gaps=True)
    if not 1 <= rows.ndim <= ndim or rows.size == 0:
        raise ValueError(
            f"{name} must be probabilities in an array of 1 to {ndim} axes; got shape {rows.shape}"
        )
    rows = restore_sums(rows, rounding_error(value, rows))
    learned, given = np.isnan(rows), np.nan_to_num(rows)
    check_parameter(given, name, UNIT, ndim)
    totals = given.sum(axis=-1)
    short = (totals < 1 - SUM_TOLERANCE) & ~learned.any(axis=-1)
    if (wrong := (totals > 1 + SUM_TOLERANCE) | short).any():
        what = name if rows.ndim == 1 else f"each row of {name}"
        raise ValueError(f"{what} must sum to 1; got {totals[wrong].flat[0]:.10g}{place(wrong)}")
    if not learned.any():
        return frozen(rows)
    prior = DirichletRows(default(rows.shape) * learned, given)
    return prior if prior.simplex.free.any() else frozen(prior.simplex.fixed)


def as_rows(prior: Prior, name: str) -> Prior:
    """A Dirichlet as `DirichletRows`, whose zeros are structural; any other prior as it is."""
    if (arguments := prior.named_as("Dirichlet")) is None:
        return prior
    alpha = np.broadcast_to(arguments[0], prior.shape)
    if not (np.isfinite(alpha).all() and (alpha >= 0).all() and alpha.any(axis=-1).all()):
        raise ValueError(
            f"{name}'s Dirichlet needs a ≥ 0, with a positive entry in each row; got {brief(alpha)}"
        )
    return DirichletRows(alpha)


def rows_slot(
    shape: tuple[int, ...], dims: tuple[str, ...], default: Concentration = np.ones
) -> Slot:
    return Slot(shape, dims, lambda: DirichletRows(default(shape)), Simplex.whole(shape))


def given_shape(value: Parameter | Prior) -> tuple[int, ...] | None:
    """The shape that a parameter was given in, or None for the default."""
    return None if value is None else shape_of(value)
