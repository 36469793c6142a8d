"""Transitions that depend on covariates."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from bayesmodels._backend.types import Parameter
from bayesmodels._core.description import Description, declare, parameter, setting
from bayesmodels._core.parameters import Slot, check_parameter
from bayesmodels._input.types import Coords
from bayesmodels._warnings import warn
from bayesmodels.exact.hmm import logistic
from bayesmodels.models.hmm.covariates import check_names, require_independent, terms_of
from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.priors.weights import Standardized, standardized_normal, standardizing
from bayesmodels.models.hmm.probabilities import given_shape, stacked

_SEPARATED = 15  # log odds for one sd of a covariate
WEIGHTS = "transition_weights"


def moves_among(states: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row of the weights, the state that is left and the state that is entered."""
    left, entered = np.nonzero(~np.eye(states, dtype=bool))
    return left, entered


def _check_weights(value: Parameter, name: str) -> Parameter:
    return check_parameter(stacked(value), name, ndim=2)


class Logistic(Description):
    """Transitions that depend on `x=`, by a multinomial logistic regression for each state.

        log(P(i to j) / P(i to i)) = weights[move, 0] + Σ weights[move, c] · x[t, c]

    The move into row t uses the covariates of row t. With `initial="stationary"`, each sequence
    starts from the stationary distribution of the transition matrix at its first row.

    Parameters
    ----------
    columns : list of str, optional
        The columns of `x` to use. By default all are.
    weights : array, prior or variable, optional
        The model's `transition_weights`, as (move, term). The moves are "0 to 1", "0 to 2", …,
        "1 to 0", and so on, and the intercept is the first term. By default the log odds at the
        covariates' means are normal with an sd of 2, centred where the probability of staying is
        2/3. The effect of one sd of a covariate is Normal(0, 1).

    Examples
    --------
    >>> import bayesmodels as bm
    >>> moves = bm.transitions.Logistic(weights=[[-2, 1], [-2, -1]])
    >>> bm.HMM(2, transition=moves).dwell_times(x=[0, 2]).values.round(1)
    array([[ 8.4,  8.4],
           [ 2. , 55.6]])
    """

    _ARGUMENTS = declare(
        columns=setting(check_names, recorded=False), weights=parameter(_check_weights)
    )
    _prefix = "transition_"

    def __init__(self, columns: Sequence[str] | None = None, weights: Parameter = None) -> None:
        super().__init__(columns=columns, weights=weights)

    def _terms(self, data: Observations) -> list[str]:
        return terms_of(self.columns, data.predictors.names)

    def _coords(self, data: Observations, states: int) -> Coords:
        moves = [f"{i} to {j}" for i, j in zip(*moves_among(states), strict=True)]
        terms = pd.Index(self._terms(data), dtype=object)
        return {"move": pd.Index(moves, dtype=object), "transition_term": terms}

    def _require_shape(self, states: int, terms: list[str]) -> tuple[int, int]:
        shape, given = (states * (states - 1), len(terms)), given_shape(self.weights) or ()
        exact = isinstance(self.weights, np.ndarray)
        pairs = zip(given[::-1], shape[::-1], strict=False)
        if any(n not in (1, wanted) for n, wanted in pairs) or (exact and given[-1] != shape[1]):
            raise ValueError(
                f"{WEIGHTS} must have shape {shape}: a row for each move between {states} states, "
                f"and a column for each of {terms}; got {given}"
            )
        return shape

    def _check_rows(self, data: Observations) -> None:
        if self.weights is None:
            require_independent(data.covariates(self.columns), self._terms(data), "the transitions")

    def _standardized(self, data: Observations, states: int) -> Standardized:
        matrix = standardizing(data.covariates(self.columns))
        return Standardized.of(matrix, -np.log(2 * states - 2), 2, 1)

    def _slot(self, data: Observations, states: int) -> Slot:
        shape, domain = (
            self._require_shape(states, self._terms(data)),
            self._standardized(data, states),
        )
        default = partial(standardized_normal, shape, domain)
        return Slot(shape, ("move", "transition_term"), default, domain.simplest())

    def _design(self, data: Observations) -> np.ndarray:
        """As `exact.hmm.logistic` takes it."""
        return data.remembered(
            ("entering", self.columns), lambda: logistic.entering(data.covariates(self.columns))
        )

    def _warn_of_separation(self, data: Observations, weights: np.ndarray) -> None:
        steps = weights[:, 1:] * data.covariates(self.columns).std(axis=1)
        if (np.abs(steps) > _SEPARATED).any():
            warn(
                "x predicts the changes of state almost perfectly, so the likelihood has no "
                f"maximum in {WEIGHTS}, and the size of the estimates is arbitrary. Use map or "
                "sample, whose priors keep them finite",
                RuntimeWarning,
            )

    def _m_step(self, data: Observations, weights: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """A step of Newton's method towards the mode, under the default prior and given `moves`.

        With one matrix of moves for all the steps, the covariates have no effect.
        """
        K, P = moves.shape[1], weights.shape[1]
        left, entered = moves_among(K)
        if len(moves) == 1:
            odds = (moves[0, left, entered] + 0.5) / (moves[0, left, left] + 0.5)
            return np.log(odds)[:, None] * np.eye(1, P)
        domain = data.remembered(("weights", self.columns), partial(self._standardized, data, K))
        design = self._design(data)
        z = (domain.scale[:, None] * domain.inverse) @ design
        u, A = domain.unconstrain(weights), logistic.matrices(weights, design)
        for i in range(K):
            own = left == i
            leaving, p = moves[:, i] @ np.ones(K), A[:, i, entered[own]].T
            gradient = (moves[:, i, entered[own]].T - leaving * p) @ z.T - u[own]
            spread = leaving * p[:, None] * (np.eye(K - 1)[..., None] - p)
            blocks = (spread[:, :, None] * z) @ z.T
            information = blocks.transpose(0, 2, 1, 3).reshape(gradient.size, -1)
            step = np.linalg.solve(information + np.eye(gradient.size), gradient.ravel())
            u[own] += step.reshape(-1, P) / max(1, np.abs(step).max())
        return domain.constrain(u)
