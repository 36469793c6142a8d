"""Temperature scaling beside scikit-learn's, and the CRPS of draws beside ArviZ's."""

import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
from arviz_stats.base import array_stats
from sklearn.calibration import _TemperatureScaling  # what CalibratedClassifierCV fits

import bayesmodels as bm
from benchmarks.timing import Row, seconds


def _peak_megabytes(call: Callable[[], object]) -> float:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def _temperature(rows: int, classes: int, dtype: type) -> list[Row]:
    rng = np.random.default_rng(0)
    logits = rng.standard_normal((rows, classes), dtype=dtype)
    logits *= 6
    labels = np.concatenate([
        (part / 1.7 + rng.gumbel(size=part.shape)).argmax(axis=1)
        for part in np.array_split(logits, 50)
    ])  # fmt: skip
    found = {}

    def ours() -> None:
        found["ours"] = bm.calibration.fit_temperature(logits, labels).temperature

    def theirs() -> None:
        found["theirs"] = 1 / float(_TemperatureScaling().fit(logits, labels).beta_)

    bm.calibration.fit_temperature(logits[:500], labels[:500])  # so that no import is counted
    peaks = _peak_megabytes(ours), _peak_megabytes(theirs)
    np.testing.assert_allclose(found["ours"], found["theirs"], rtol=2e-3)
    what = f"temperature, {rows:,} × {classes:,} {logits.dtype}"
    return [
        Row(what, "scikit-learn", *seconds(ours, theirs, rounds=1), target=2),
        Row(f"{what}: extra memory", "scikit-learn", *peaks, unit="MB"),
        Row(f"{what}: extra memory", "one copy", peaks[0], logits.nbytes / 1e6, "MB", target=1),
    ]


def _crps(count: int) -> Row:
    rng = np.random.default_rng(0)
    draws, y = rng.normal(size=(count, 20)), rng.normal(size=20)
    ours = partial(bm.calibration.crps, draws, y)
    by_row = np.ascontiguousarray(draws.T)[:, None]

    def theirs() -> float:
        return -float(np.mean(array_stats.loo_score(by_row, y, np.zeros_like(by_row))))

    np.testing.assert_allclose(ours(), theirs(), atol=5 / count)  # the estimators differ by 1 / S
    return Row(f"CRPS, 20 rows of {count:,} draws", "ArviZ", *seconds(ours, theirs, rounds=3))


def run(toy: bool) -> list[Row]:
    shape = (4000, 200) if toy else (50_000, 1000)
    counts = (100, 1000) if toy else (1000, 10_000, 100_000, 1_000_000)
    rows = [row for dtype in (np.float64, np.float32) for row in _temperature(*shape, dtype)]
    return rows + [_crps(count) for count in counts]
