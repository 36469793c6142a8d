"""Newton's method for a generalised linear model, and whether its weights have a maximum."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import linalg, optimize

from bayesmodels.exact import observations
from bayesmodels.exact.optimize import newton
from bayesmodels.exact.regression import least_squares, logistic
from bayesmodels.exact.regression.families import ResponseFamily
from bayesmodels.exact.regression.least_squares import Factor

_LOG_DISPERSIONS = np.arange(-16.0, 21)  # past the last, no count can tell it from a Poisson


class Rows(NamedTuple):
    """Observed rows, with what their family needs beside the linear predictor."""

    family: ResponseFamily
    design: ndarray
    offset: ndarray
    y: ndarray
    more: tuple[ndarray, ...]

    def linearised(self, eta: ndarray) -> tuple[ndarray, ndarray]:
        """Least squares that match the likelihood near `eta`: each row's multiplier, and its y."""
        slopes, curvatures = self.family.working(self.y, eta, *self.more)
        sizes = np.sqrt(curvatures)
        return sizes, sizes * (eta - self.offset) + slopes / np.where(sizes > 0, sizes, 1)

    def as_gaussian(self, eta: ndarray) -> Factor:
        sizes, response = self.linearised(eta)
        return Factor.empty(self.design.shape[1]).with_rows(self.design * sizes[:, None], response)

    def eta(self, weights: ndarray) -> ndarray:
        return self.design @ weights + self.offset

    def mode(
        self, prior_mean: ndarray, prior_rows: ndarray, max_iterations: int = 100
    ) -> tuple[ndarray, newton.Peak]:
        """Under the prior of `least_squares.condition`."""
        first = self.as_gaussian(self.family.start(self.y, *self.more))
        near = least_squares.condition(first, 1.0, prior_mean, prior_rows)
        root, origin = near.root(), self.eta(near.mean)
        design = self.design @ root

        def value(u: ndarray) -> float:
            with np.errstate(over="ignore", invalid="ignore"):  # such a step is shortened
                return self.family.log_density(self.y, origin + design @ u, *self.more).sum()

        def derivatives(u: ndarray) -> newton.Derivatives:
            slopes, curvatures = self.family.working(self.y, origin + design @ u, *self.more)
            return slopes @ design, design.T @ (curvatures[:, None] * design)

        prior = prior_rows @ root, prior_rows @ (prior_mean - near.mean)
        peak = newton.ascend(value, derivatives, *prior, max_iterations)
        return near.mean + root @ peak.point, peak


def best_dispersion(y: ndarray, eta: ndarray) -> float:
    """That of a negative binomial with these log means. It is infinite if the Poisson fits best."""

    def law(log_dispersion: float) -> observations.NegativeBinomial:
        return observations.NegativeBinomial(np.exp(eta), np.exp(np.array(log_dispersion)))

    def slope(log_dispersion: float) -> float:
        with np.errstate(invalid="ignore", divide="ignore"):
            return law(log_dispersion).scores(y)["dispersion"].sum()

    # There can be several peaks, as when large counts fit well and small ones do not.
    logs = _LOG_DISPERSIONS
    rising = np.array([slope(x) > 0 for x in logs])
    peaks = [
        optimize.brentq(slope, *logs[i : i + 2]) for i in np.flatnonzero(rising[:-1] & ~rising[1:])
    ]
    ends = [logs[0]] * (not rising[0]) + [logs[-1]] * bool(rising[-1])
    best = max([*ends, *peaks], key=lambda x: law(x).log_density(y).sum())
    return np.inf if best == logs[-1] else float(np.exp(best))


def separating(design: ndarray, can_fall: ndarray, can_rise: ndarray) -> ndarray:
    """The columns whose weights can grow for ever as the likelihood rises, the fastest first.

    A row's y `can_fall` if it is above its lowest value, and `can_rise` if below its highest. A
    row with both holds its linear predictor in place, as both outcomes at one x do in a logistic
    regression. So this is that model's separation, for counts too.
    """
    counted = can_fall | can_rise
    design, counts = design[counted], np.column_stack([can_rise, can_fall])[counted].astype(float)
    if counts.all():
        return np.empty(0, np.int64)
    triangle = Factor.empty(design.shape[1]).with_rows(design, counts[:, 0]).triangle[:, :-1]
    lengths = np.linalg.norm(triangle, axis=0)
    pivots, order = linalg.qr(triangle / np.where(lengths > 0, lengths, 1), mode="r", pivoting=True)
    if not len(kept := order[np.abs(np.diag(pivots)) > 1e-10]):
        return kept
    table = logistic.Table(design[:, kept], counts)
    fit = logistic.Fit(table, np.zeros(len(kept)), np.zeros((len(kept), len(kept))))
    if not fit.separable():
        return kept[:0]
    spans = np.ptp(table.design, axis=0)
    reach = np.abs(fit.weights[:, 0]) * np.where(spans > 0, spans, 0.5)
    return kept[np.argsort(-reach)][: np.count_nonzero(reach > reach.max() / 3)]
