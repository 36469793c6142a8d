"""The greatest of independent variables: the chance that each is it, and how far short each falls.

    P(X[i] is the greatest) = ∫ Π_{j≠i} F[j] dF[i]
    E[max X − X[i]]         = ∫ F[i] · (1 − Π_{j≠i} F[j]) dx

F is the cdf, and for the least variable 1 − F takes its place. The line is cut at every atom and at
quantiles of every continuous variable, so no peak is missed however narrow. Cells are then halved
until their sums settle. Only cdfs are evaluated, so a density may be unbounded.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats

from bayesmodels.exact.marginal_base import BLOCK, Verb, bisect
from bayesmodels.exact.marginals import Family, Marginal

_LEVELS = special.ndtr(np.linspace(-8, 8, 65))
_TOLERANCE = 1e-11  # the last change in one cell's sum, which overstates its error
_TOLERATED = 1e-6  # the doubt left in cells that floating point cannot halve
_FAR = 1e30  # stands for the infinite log odds of 0 and 1


@dataclass(frozen=True)
class Steps:
    """A distribution on finitely many values."""

    values: np.ndarray  # distinct, in rising order
    below: np.ndarray  # P(X ≤ value)
    has_mean: bool = True  # False if they stand for a distribution with very heavy tails

    def cdf(self, x: np.ndarray) -> np.ndarray:
        count = np.searchsorted(self.values, x, "right")
        return np.where(count > 0, self.below[count - 1], 0)


@dataclass(frozen=True)
class _LogOdds:
    """The log odds of a continuous variable between 0 and 1."""

    inner: Marginal

    def cdf(self, z: np.ndarray) -> np.ndarray:
        if (shapes := _beta_shapes(self.inner)) is None:
            return self.inner.cdf(special.expit(z))
        # The mass between z and the nearer end is a power of the distance, once that underflows.
        a, b = np.where(z < 0, *shapes), np.where(z < 0, *shapes[::-1])
        log_power = -a * np.maximum(np.abs(z), 700) - np.log(a) - special.betaln(a, b)
        near = special.betainc(a, b, special.expit(-np.abs(z)))
        tail = np.where(np.abs(z) < 700, near, np.exp(log_power))
        return np.where(z < 0, tail, 1 - tail)

    def ppf(self, q: np.ndarray) -> np.ndarray:
        """Roughly, which is enough to cut the line at."""
        if _beta_shapes(self.inner) is None:
            return np.nan_to_num(special.logit(self.inner.ppf(q)), posinf=_FAR, neginf=-_FAR)
        reach = np.full(len(q), np.arcsinh(_FAR))
        return np.sinh(bisect(lambda t: self.cdf(np.sinh(t)), q, -reach, reach, 1e-10))


type Law = Marginal | Steps
type _Laws = Sequence[Law | _LogOdds]
# From the cdfs at both ends of cells, (variable, cell), and their widths: each cell's sums.
type _Rule = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def chances(laws: Sequence[Law], least: bool) -> np.ndarray:
    """The probability that each variable is the greatest, or the least. Ties are split evenly."""
    each = _as_log_odds(laws)
    total = _at_atoms(each, least)
    if not all(isinstance(law, Steps) for law in each):
        sums, doubt = _integrate(
            each, least, _chance_in_cell, lambda widths: np.full(len(widths), _TOLERANCE)
        )
        if doubt > _TOLERATED:
            raise ValueError(
                "options cannot be put in order: several have much of their mass closer to one "
                "value than floating point can tell apart. Shift the parameter towards 0, or use "
                "priors that put less mass at the end of its range"
            )
        total += sums
    return total / total.sum()


def shortfalls(laws: Sequence[Law], least: bool) -> np.ndarray:
    """E[max X − X[i]], or E[X[i] − min X], for each variable."""
    spreads = [_spread(law) for law in laws if not isinstance(law, Steps)]
    scale = max(spreads, default=np.inf)  # with atoms alone, the first sums are exact
    rounding = 1e-15 * len(laws)  # that of the integrand, which a very wide cell magnifies
    return _integrate(laws, least, _loss_in_cell, lambda w: _TOLERANCE * scale + rounding * w)[0]


def has_light_tails(law: Law) -> bool:
    """Whether the mean is finite, with no part of it that matters beyond the outermost cuts."""
    if isinstance(law, Steps):
        return law.has_mean
    return bool(np.isfinite(law.mean()) and _LEVELS[0] * np.ptp(_cuts(law)) <= 1e-4 * _spread(law))


def _spread(law: Marginal) -> float:
    return float(sd if np.isfinite(sd := law.std()) else law.ppf(0.9) - law.ppf(0.1))


def _cuts(law: Law | _LogOdds) -> np.ndarray:
    """The atoms, or quantiles. SciPy's own quantiles of a Beta can fail this far into a tail."""
    if isinstance(law, Steps):
        return law.values
    if isinstance(law, Marginal) and _beta_shapes(law):
        return special.expit(_LogOdds(law).ppf(_LEVELS))
    return law.ppf(_LEVELS)


def _chance_in_cell(start: np.ndarray, end: np.ndarray, _widths: np.ndarray) -> np.ndarray:
    return np.abs(end - start) * _product_of_others((start + end) / 2)


def _loss_in_cell(start: np.ndarray, end: np.ndarray, widths: np.ndarray) -> np.ndarray:
    return widths * sum(cdfs * (1 - _product_of_others(cdfs)) for cdfs in (start, end)) / 2


def _product_of_others(factors: np.ndarray) -> np.ndarray:
    """For each row, the product of all other rows. It does not divide, since some are 0."""
    products = np.ones(factors.shape)
    products[1:] = np.cumprod(factors[:-1], axis=0)
    products[:-1] *= np.cumprod(factors[:0:-1], axis=0)[::-1]
    return products


def _integrate(laws: _Laws, least: bool, rule: _Rule, tolerance: Verb) -> tuple[np.ndarray, float]:
    """The sums of `rule` between the atoms, and the chance of ties that rounding has made.

    `tolerance` gives, for cells of these widths, the change at which a sum has settled.
    """
    cuts = np.concatenate([_cuts(law) for law in laws])
    cuts = np.unique(np.r_[cuts, np.nextafter([cuts.min(), cuts.max()], [-np.inf, np.inf])])
    steps = np.array([[isinstance(law, Steps)] for law in laws])
    total, doubt = np.zeros(len(laws)), 0.0
    for part in _blocks(len(cuts) - 1, len(laws)):
        low, high = cuts[:-1][part], cuts[1:][part]
        start = _cdfs(laws, low, least)
        end = np.where(steps, start, _cdfs(laws, high, least))  # an atom is in no cell
        while len(low):
            middle = low / 2 + high / 2
            center = np.where(steps, start, _cdfs(laws, middle, least))
            coarse = rule(start, end, high - low)
            fine = rule(start, center, middle - low) + rule(center, end, high - middle)
            # If one half holds nearly all of a variable's mass, halving has not yet shown anything.
            masses = np.abs(end - start)
            lopsided = np.abs(start + end - 2 * center) > masses / 2
            overlaps = np.sum(lopsided * masses * (masses.sum(axis=0) - masses), axis=0)
            changes = np.abs(fine - coarse).max(axis=0)
            open_ = (changes > tolerance(high - low)) | (overlaps > _TOLERANCE)
            stuck = (middle <= low) | (middle >= high)
            doubt += overlaps[stuck].sum()
            open_ &= ~stuck
            total += np.sum(fine + (fine - coarse) / 3, axis=1, where=~open_)  # Richardson's step
            low, high = np.r_[low[open_], middle[open_]], np.r_[middle[open_], high[open_]]
            start = np.hstack([start[:, open_], center[:, open_]])
            end = np.hstack([center[:, open_], end[:, open_]])
    return np.maximum(total, 0), doubt  # only an error below the tolerance can make one negative


def _at_atoms(laws: _Laws, least: bool) -> np.ndarray:
    """The chance that each variable wins at one of its atoms.

    A uniform draw u for each variable breaks ties evenly. The chance of beating another is then
    linear in u, so Gauss–Legendre quadrature over u is exact.
    """
    steps = np.array([[isinstance(law, Steps)] for law in laws])
    values = np.concatenate([[], *(law.values for law in laws if isinstance(law, Steps))])
    values, tied = np.unique(values, return_counts=True)
    total = np.zeros(len(laws))
    for part in _blocks(len(values), len(laws)):
        end = _cdfs(laws, values[part], least)
        start = np.where(steps, _cdfs(laws, np.nextafter(values[part], -np.inf), least), end)
        rule = special.roots_sh_legendre((tied[part].max() + 1) // 2)
        for u, weight in zip(*rule, strict=True):
            beaten = _product_of_others(start + u * (end - start))
            total += weight * np.sum(np.abs(end - start) * beaten, axis=1)
    return total


def _cdfs(laws: _Laws, x: np.ndarray, least: bool) -> np.ndarray:
    below = np.array([law.cdf(x) for law in laws])
    return 1 - below if least else below


def _blocks(count: int, variables: int) -> Iterator[slice]:
    step = max(1, BLOCK // 16 // variables)
    return (slice(start, start + step) for start in range(0, count, step))


def _as_log_odds(laws: Sequence[Law]) -> _Laws:
    """Probabilities as their log odds, which keeps their order, if a Beta has a pole.

    Such a Beta can hold much of its mass closer to 0 or 1 than any other floating-point number.
    """
    poles = any(min(_beta_shapes(law) or [1]) < 1 for law in laws)
    ends = (x.values[[0, -1]] if isinstance(x, Steps) else x.ppf([0, 1]) for x in laws)
    if not (poles and all(low >= 0 and high <= 1 for low, high in ends)):
        return laws
    return [
        replace(x, values=np.nan_to_num(special.logit(x.values), posinf=_FAR, neginf=-_FAR))
        if isinstance(x, Steps)
        else _LogOdds(x)
        for x in laws
    ]


def _beta_shapes(law: Law) -> tuple[float, float] | None:
    if not (isinstance(law, Family) and isinstance(law.dist, type(stats.beta))):
        return None
    return law.args if len(law.args) == 2 and not law.kwds else None
