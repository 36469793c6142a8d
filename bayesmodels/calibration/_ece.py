"""The binned calibration errors, and what chance alone would make of them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesmodels._input.arrays import Seed, as_count, as_generator, as_number
from bayesmodels._input.room import require_room
from bayesmodels.calibration._bins import Bins
from bayesmodels.calibration._classified import read_classified
from bayesmodels.exact.counts import poisson_binomial

_CLEAR = 3.0  # standard errors from 0 at which a bin's gap is taken to have a known sign
_NOISE_DRAWS = 2000


def ece(
    probabilities: Any, labels: Any = None, bins: int = 15, *, strategy: str = "uniform",
    classes: Any = None, var_name: str | None = None, loo: bool = False,
) -> float:  # fmt: skip
    """The expected calibration error: Σ (n_b / N) · |accuracy_b − confidence_b| over the bins.

    It is above 0 even for a calibrated model; `ece_test` says by how much.

    Parameters
    ----------
    probabilities : array or DataTree
        P(y = 1) for each row, or one column for each class; or a fit of any PyMC model.
    labels : array, optional
        What happened; missing labels are left out. With a DataTree, the held-out labels of its
        `predictions`; without them it is scored on the rows that it was fitted to.
    bins : int
        Bin b is ((b − 1) / bins, b / bins], and 0 falls in the first.
    strategy : "uniform" or "quantile"
        Bins of equal width, or of equal count. Ties stay together, which can leave fewer bins.
    classes : sequence, optional
        The label of each column, if labels are neither column numbers nor column names.
    var_name : str, optional
        The observed variable, if a DataTree has several.
    loo : bool
        Weight a DataTree's draws so that each row is predicted from the others alone.
    """
    return read_classified(probabilities, labels, classes, var_name, loo).binned(bins, strategy).ece


def mce(
    probabilities: Any, labels: Any = None, bins: int = 15, *, strategy: str = "uniform",
    classes: Any = None, var_name: str | None = None, loo: bool = False,
) -> float:  # fmt: skip
    """The maximum calibration error: the largest gap of any bin. Arguments are those of `ece`."""
    return read_classified(probabilities, labels, classes, var_name, loo).binned(bins, strategy).mce


def classwise_ece(
    probabilities: Any, labels: Any = None, bins: int = 15, *, strategy: str = "uniform",
    classes: Any = None, var_name: str | None = None, loo: bool = False,
) -> float:  # fmt: skip
    """The mean over classes of the ECE of each one's probability. Arguments are those of `ece`."""
    data = read_classified(probabilities, labels, classes, var_name, loo)
    return data.classwise_ece(bins, strategy)


def reliability(
    probabilities: Any, labels: Any = None, bins: int = 15, *, strategy: str = "uniform",
    prob: float = 0.9, classes: Any = None, var_name: str | None = None, loo: bool = False,
) -> pd.DataFrame:  # fmt: skip
    """One row for each bin: `count`, `confidence`, `accuracy` and their `gap`, NaN if it is empty.

    A calibrated model's accuracy would fall from `band_low` to `band_high` with a chance of at
    least `prob`, bin by bin. `lower` and `upper` are the edges. `attrs` says which rows were
    scored and how many gaps were left out. Other arguments are those of `ece`, and
    `report(...).plot()` draws the diagram.
    """
    prob = as_number(prob, "prob", above=0, below=1)
    data = read_classified(probabilities, labels, classes, var_name, loo)
    table = data.binned(bins, strategy).table(prob)
    table.attrs = {"scored_on": data.scored_on, "gaps": data.gaps}
    return table


class EceTest(NamedTuple):
    """An ECE, with its uncertainty."""

    ece: float
    low: float  # an interval for the ECE that endless data would show in these bins
    high: float
    expected: float  # the mean ECE of a calibrated model that made these same predictions
    p_value: float  # the chance that such a model's ECE would be as large


def ece_test(
    probabilities: Any, labels: Any = None, bins: int = 15, *, strategy: str = "uniform",
    prob: float = 0.9, draws: int = 1999, random_seed: Seed = None, classes: Any = None,
    var_name: str | None = None, loo: bool = False,
) -> EceTest:  # fmt: skip
    """The ECE with an interval of level `prob`, and a test against perfect calibration.

    The test draws the labels `draws` times from the predictions themselves. The interval allows
    for the estimate's upward bias, so it can reach 0. Other arguments are those of `ece`.
    """
    prob = as_number(prob, "prob", above=0, below=1)
    draws, rng = as_count(draws, "draws", least=1), as_generator(random_seed)
    data = read_classified(probabilities, labels, classes, var_name, loo)
    return judge(data.binned(bins, strategy), prob, draws, rng)


def judge(bins: Bins, prob: float, draws: int, rng: np.random.Generator) -> EceTest:
    parts, n, observed = bins.occupied(), len(bins.owner), bins.ece
    require_room(4 * draws * len(parts), "the simulated bins", "ask for fewer draws or bins")
    require_room(4 * _NOISE_DRAWS * len(parts), "the interval's simulation", "ask for fewer bins")
    calibrated = np.zeros(draws)
    for claimed in parts:
        calibrated += np.abs(poisson_binomial.ppf(claimed, rng.random(draws)) - claimed.sum()) / n
    p_value = (1 + np.sum(calibrated >= observed - 1e-12)) / (1 + draws)
    return EceTest(observed, *_interval(bins, prob, rng), float(calibrated.mean()), float(p_value))


def _interval(bins: Bins, prob: float, rng: np.random.Generator) -> tuple[float, float]:
    """Bounds on Σ|μ_b| from estimates μ_b + e_b, whose errors are about Gaussian.

    The estimate is at least the truth plus Σ sign(μ_b)·e_b, which gives the upper end. It is at
    most that with |e_b| in each bin whose sign is in doubt, which gives the lower end.
    """
    n, used = len(bins.owner), bins.total() > 0
    # A bin whose claims all came true shows no variance, so take at least the claimed one.
    seen = bins.total((bins.true - bins.claimed) ** 2)
    squares = np.maximum(seen, bins.total(bins.claimed * (1 - bins.claimed)))[used] / n
    excess, spread = bins.excess[used], np.sqrt(squares / n)
    noise = rng.standard_normal((_NOISE_DRAWS, len(excess))) * spread
    clear = np.abs(excess) > _CLEAR * spread
    overshoot = np.where(clear, noise, np.abs(noise)).sum(axis=1)
    level = (1 + prob) / 2
    low = bins.ece - np.quantile(overshoot, level)
    high = bins.ece + special.ndtri(level) * np.linalg.norm(spread)
    return float(np.clip(low, 0, bins.ece)), float(min(high, 1))
