"""The binned calibration errors, and a test of whether they exceed what chance would give."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesmodels._input.arrays import Seed, as_count, as_generator, as_number
from bayesmodels._input.room import require_room
from bayesmodels._input.types import DataLike
from bayesmodels.calibration._bins import Bins
from bayesmodels.calibration._classified import Probabilities, read_classified
from bayesmodels.exact.counts import poisson_binomial

_CLEAR = 3.0  # standard errors from 0 at which a bin's gap is taken to have a known sign
_NOISE_DRAWS = 2000


def ece(
    probabilities: Probabilities,
    labels: DataLike | None = None,
    bins: int = 15,
    *,
    strategy: str = "uniform",
    classes: DataLike | None = None,
    var_name: str | None = None,
    loo: bool = False,
) -> float:
    """The expected calibration error: Σ (n_b / N) · |accuracy_b − confidence_b| over the bins.

    Rows are binned by their confidence, and bin b holds n_b of the N rows. By chance, the ECE is
    above 0 even for a calibrated model; `ece_test` says by how much.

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

    Returns
    -------
    float

    References
    ----------
    Guo, Pleiss, Sun and Weinberger (2017), On calibration of modern neural networks, ICML.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> round(bm.calibration.ece([0.9, 0.9, 0.2, 0.2], [1, 0, 0, 0]), 3)
    0.3
    """
    return read_classified(probabilities, labels, classes, var_name, loo).binned(bins, strategy).ece


def mce(
    probabilities: Probabilities,
    labels: DataLike | None = None,
    bins: int = 15,
    *,
    strategy: str = "uniform",
    classes: DataLike | None = None,
    var_name: str | None = None,
    loo: bool = False,
) -> float:
    """The maximum calibration error: the largest |accuracy_b − confidence_b| of any bin.

    The arguments and the result are as for `ece`.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> round(bm.calibration.mce([0.9, 0.9, 0.2, 0.2], [1, 0, 0, 0]), 3)
    0.4
    """
    return read_classified(probabilities, labels, classes, var_name, loo).binned(bins, strategy).mce


def classwise_ece(
    probabilities: Probabilities,
    labels: DataLike | None = None,
    bins: int = 15,
    *,
    strategy: str = "uniform",
    classes: DataLike | None = None,
    var_name: str | None = None,
    loo: bool = False,
) -> float:
    """The mean over classes of the ECE of each class's probability, against the rest.

    The arguments and the result are as for `ece`.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> round(bm.calibration.classwise_ece([[0.5, 0.3, 0.2]] * 2, [0, 1]), 3)
    0.133
    """
    data = read_classified(probabilities, labels, classes, var_name, loo)
    return data.classwise_ece(bins, strategy)


def reliability(
    probabilities: Probabilities,
    labels: DataLike | None = None,
    bins: int = 15,
    *,
    strategy: str = "uniform",
    prob: float = 0.9,
    classes: DataLike | None = None,
    var_name: str | None = None,
    loo: bool = False,
) -> pd.DataFrame:
    """The table behind the reliability diagram, which `report(...).plot()` draws.

    Parameters
    ----------
    probabilities, labels, bins, strategy, classes, var_name, loo
        As for `ece`.
    prob : float
        The level of the band.

    Returns
    -------
    DataFrame
        One row for each bin: `count`, `confidence`, `accuracy` and their `gap`, NaN if it is empty.
        A calibrated model's accuracy would fall from `band_low` to `band_high` with a chance of at
        least `prob`, bin by bin. `lower` and `upper` are the edges. `attrs` says which rows were
        scored and how many missing labels were left out.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> table = bm.calibration.reliability([0.9, 0.9, 0.2, 0.2], [1, 0, 0, 0], bins=2)
    >>> table["confidence"].tolist(), table["accuracy"].tolist()
    ([0.2, 0.9], [0.0, 0.5])
    """
    prob = as_number(prob, "prob", above=0, below=1)
    data = read_classified(probabilities, labels, classes, var_name, loo)
    table = data.binned(bins, strategy).table(prob)
    table.attrs = {"scored_on": data.scored_on, "gaps": data.gaps}
    return table


class EceTest(NamedTuple):
    """An ECE with its uncertainty, as `ece_test` returns it.

    `low` and `high` bound the ECE that unlimited data would show in these bins. `expected` is the
    mean ECE of a calibrated model that made the same predictions. `p_value` is the chance that such
    a model's ECE would be at least as large as `ece`.
    """

    ece: float
    low: float  # an interval for the ECE that unlimited data would show in these bins
    high: float
    expected: float  # the mean ECE of a calibrated model that made these same predictions
    p_value: float  # the chance that such a model's ECE would be as large


def ece_test(
    probabilities: Probabilities,
    labels: DataLike | None = None,
    bins: int = 15,
    *,
    strategy: str = "uniform",
    prob: float = 0.9,
    draws: int = 1999,
    random_seed: Seed = None,
    classes: DataLike | None = None,
    var_name: str | None = None,
    loo: bool = False,
) -> EceTest:
    """The ECE with an interval, and a test against perfect calibration.

    Parameters
    ----------
    probabilities, labels, bins, strategy, classes, var_name, loo
        As for `ece`.
    prob : float
        The level of the interval. It allows for the estimate's upward bias, so it can reach 0.
    draws : int
        How many times the test draws the labels from the predictions themselves.
    random_seed : int or Generator, optional

    Returns
    -------
    EceTest
        `ece`, its interval `low` to `high`, the `expected` ECE if calibrated, and a `p_value`.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> test = bm.calibration.ece_test([0.9] * 100, [0, 1] * 50, random_seed=1)
    >>> round(test.ece, 3), test.p_value
    (0.4, 0.0005)
    """
    prob = as_number(prob, "prob", above=0, below=1)
    draws, rng = as_count(draws, "draws", least=1), as_generator(random_seed)
    data = read_classified(probabilities, labels, classes, var_name, loo)
    return ece_test_of_bins(data.binned(bins, strategy), prob, draws, rng)


def ece_test_of_bins(bins: Bins, prob: float, draws: int, rng: np.random.Generator) -> EceTest:
    """Compare the ECE with those of outcomes drawn from the forecasts."""
    parts, n, observed = bins.occupied(), len(bins.bin_of), bins.ece
    require_room(4 * draws * len(parts), "the simulated bins", "ask for fewer draws or bins")
    require_room(4 * _NOISE_DRAWS * len(parts), "the interval's simulation", "ask for fewer bins")
    calibrated = np.zeros(draws)
    for forecasts in parts:
        hits = poisson_binomial.ppf(forecasts, rng.random(draws))
        calibrated += np.abs(hits - forecasts.sum()) / n
    p_value = (1 + np.sum(calibrated >= observed - 1e-12)) / (1 + draws)
    return EceTest(observed, *_interval(bins, prob, rng), float(calibrated.mean()), float(p_value))


def _interval(bins: Bins, prob: float, rng: np.random.Generator) -> tuple[float, float]:
    """Bounds on Σ|μ_b| from estimates μ_b + e_b, whose errors are about Gaussian.

    The estimate is at least the truth plus Σ sign(μ_b)·e_b, which gives the upper end. It is at
    most that with |e_b| in each bin whose sign is in doubt, which gives the lower end.
    """
    n, used = len(bins.bin_of), bins.total() > 0
    # A bin whose forecasts all came true shows no variance, so take at least what they imply.
    seen = bins.total((bins.outcomes - bins.forecasts) ** 2)
    squares = np.maximum(seen, bins.total(bins.forecasts * (1 - bins.forecasts)))[used] / n
    gaps, spread = bins.weighted_gaps[used], np.sqrt(squares / n)
    noise = rng.standard_normal((_NOISE_DRAWS, len(gaps))) * spread
    clear = np.abs(gaps) > _CLEAR * spread
    overshoot = np.where(clear, noise, np.abs(noise)).sum(axis=1)
    level = (1 + prob) / 2
    low = bins.ece - np.quantile(overshoot, level)
    high = bins.ece + special.ndtri(level) * np.linalg.norm(spread)
    return float(np.clip(low, 0, bins.ece)), float(min(high, 1))
