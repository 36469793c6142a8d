"""The one-step-ahead residuals of a `StateSpace`: by the Kalman filter, or else by particles."""

import numpy as np

from bayesmodels._backend.types import Values
from bayesmodels._input.series import Series
from bayesmodels._warnings import warn
from bayesmodels.exact.kalman import likelihood, observed
from bayesmodels.exact.kalman.system import Sequences
from bayesmodels.exact.nonlinear import particles
from bayesmodels.exact.nonlinear.dynamics import Dynamics
from bayesmodels.exact.normal_scores import log_tails, normal_scores
from bayesmodels.models.state_space._pymc.state_arrays import StateArrays
from bayesmodels.models.state_space.methods import COLLAPSED, PARTICLES, linear_system

_IMPOSSIBLE = (
    "y is impossible under this model, as far as its filter can tell, so it has no residuals"
)


def residuals(
    arrays: StateArrays, values: Values, model: Dynamics, data: Series, rng: np.random.Generator
) -> np.ndarray:
    """As (time, series), for the `model` that `values` make."""
    if not arrays.graphs.linear:
        return _by_particles(arrays, values, model, data, rng)
    errors = np.empty(data.values.shape)
    for rows in data.sequences():
        system, y = linear_system(model, len(rows)), Sequences.single(data.values[rows])
        if likelihood.log_likelihood(system, y) == -np.inf:
            raise ValueError(_IMPOSSIBLE)
        errors[rows] = observed.standardised_errors(system, y)
    return errors


def _by_particles(
    arrays: StateArrays, values: Values, model: Dynamics, data: Series, rng: np.random.Generator
) -> np.ndarray:
    """Before they are weighted, a step's particles are draws of its state given earlier rows."""
    graphs, parameters = arrays.graphs, arrays.entry_law(values)
    if (family := graphs.entry_law()[0]) is None or not graphs.independent:
        raise ValueError(
            "residuals needs a linear Gaussian model, or an observation that is Normal, StudentT, "
            "Poisson, Bernoulli, Binomial or NegativeBinomial. For any other, fit with sample and "
            "see bm.calibration.pit"
        )
    scores, effective = np.empty(data.values.shape), np.empty(len(data))
    even, within_step = (
        np.full((1, PARTICLES), -np.log(PARTICLES)),
        rng if graphs.discrete else None,
    )
    for rows in data.sequences():
        for t, step in enumerate(particles.run_filter(model, data.values[rows], PARTICLES, rng)):
            y = data.values[rows[t], None]
            if step.log_term[0] == -np.inf:
                raise ValueError(_IMPOSSIBLE)
            densities = np.fmax(model.log_observation(y[0], step.points, t), -np.inf)
            below, above = np.fmax(log_tails(family, parameters(step.points, t), y), -np.inf)
            scores[rows[t]] = normal_scores(y, even, densities, (below, above), within_step)[0]
            effective[rows[t]] = 1 / np.sum(step.weights**2)
    if (few := effective < COLLAPSED).any():
        warn(
            f"The particles collapsed at {few.sum()} of {len(few)} steps, first at time "
            f"{data.labels[few][0]}, so do not trust the residuals at those steps or just after. "
            "An observation there is much more precise than the model's forecast of it, or far "
            "from that forecast",
            RuntimeWarning,
        )
    return scores
