"""Statistics that join on the index of a resample, and those that read it."""

import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayesmodels.bootstrap import bayesian, block, nonparametric

Y = np.random.default_rng(0).normal(size=24)
TABLE = pd.DataFrame({"arm": np.tile(["a", "b"], 12), "y": Y})
DAYS = pd.date_range("2024-01-01", periods=24)
CALLS = itertools.count()
INDEXES = {
    "numbers": TABLE.index,
    "dates": DAYS,
    "pairs": pd.MultiIndex.from_product([["u", "v"], range(12)], names=["site", "visit"]),
}


def replicates(statistic, *data, method=nonparametric, **options):
    return method(statistic, *data, draws=8, random_seed=0, **options).replicates


def joined(rows):
    return rows.join(pd.get_dummies(rows["arm"]))["y"].mean()


def assigned(rows):
    return rows.assign(z=rows["y"].sort_values())["z"].mean()


def looked_up(rows):
    return rows.loc[rows["y"].sort_values().index, "y"].mean()


@pytest.mark.parametrize("index", INDEXES)
@pytest.mark.parametrize("statistic", [joined, assigned, looked_up])
def test_aligning_on_the_index_takes_each_row_once(statistic, index):
    table = TABLE.set_axis(INDEXES[index])
    assert np.allclose(replicates(statistic, table), replicates(np.mean, Y))


def test_kept_labels_multiply_the_rows_of_a_join():
    assert not np.allclose(replicates(joined, TABLE, index="keep"), replicates(np.mean, Y))
    with pytest.raises(ValueError, match="index must be one of"):
        replicates(joined, TABLE, index=True)


def test_several_series_and_data_arrays_align():
    y, expected = pd.Series(Y, DAYS), replicates(np.mean, Y)
    assert np.allclose(replicates(lambda a, b: (a + b[::-1]).mean() / 2, y, y), expected)
    for index in INDEXES.values():
        array = xr.DataArray(pd.Series(Y, index), dims="row")
        found = replicates(lambda a: float((a + a[::-1]).mean()) / 2, array)
        assert np.allclose(found, expected)


def test_a_series_made_from_an_array_aligns_with_numbered_rows():
    def square(rows, weights=None):
        return np.average(rows["y"] * pd.Series(rows["y"].to_numpy()), weights=weights)

    assert np.allclose(replicates(square, TABLE), replicates(np.mean, Y**2))
    found, expected = bayesian(square, TABLE, draws=2), bayesian(np.average, Y**2, draws=2)
    assert found.acceleration == pytest.approx(expected.acceleration)


def test_blocks_align_and_keep_other_coordinates_with_their_rows():
    options = {"method": block, "length": 3}
    expected = replicates(np.mean, Y, **options)
    assert np.allclose(replicates(joined, TABLE.set_axis(DAYS), **options), expected)
    array = xr.DataArray(Y, {"day": DAYS, "copy": ("day", Y)}, "day")
    assert np.allclose(replicates(lambda a: float(a["copy"].mean()), array, **options), expected)


@pytest.mark.parametrize(
    ("index", "statistic"),
    [
        (TABLE.index, lambda y: TABLE.loc[y.index, "y"].mean()),
        (TABLE.index, lambda y: TABLE["y"].drop(y.index).sum()),
        (DAYS, lambda y: y[y.index.day_of_week < 5].mean()),
        (DAYS, lambda y: y.to_frame("z").join(TABLE.set_axis(DAYS))["y"].mean()),
        (TABLE["arm"], lambda y: y.groupby(level=0).mean()["a"]),
    ],
)
def test_a_statistic_that_reads_the_labels_gets_them(index, statistic):
    y = pd.Series(Y, index)
    expected = replicates(lambda rows: statistic(y.iloc[rows]), np.arange(24))
    assert np.array_equal(replicates(statistic, y), expected)


@pytest.mark.parametrize(
    "statistic",
    [lambda rows: joined(rows[rows.index.day_of_week < 5]), lambda rows: rows.index.nunique()],
)
def test_repeats_that_may_be_meant_are_kept_and_warned_of(statistic):
    table = TABLE.set_axis(DAYS)
    with pytest.warns(UserWarning, match='index="reset"'):
        found = replicates(statistic, table)
    assert np.array_equal(found, replicates(statistic, table, index="keep"))


def test_labels_moved_into_a_column_survive_a_reset():
    table = TABLE.set_axis(DAYS).reset_index()
    found = replicates(lambda t: joined(t[t["index"].dt.day_of_week < 5]), table, index="reset")
    assert np.allclose(found, replicates(lambda y, day: y[day < 5].mean(), Y, DAYS.day_of_week))


def test_an_interval_that_excludes_its_estimate_has_a_note():
    walk, options = np.cumsum(np.tile(Y, 4)), {"length": 3, "draws": 99, "random_seed": 0}
    result = block(lambda y: np.corrcoef(y[1:], y[:-1])[0, 1], walk, **options)
    assert result.interval()[1] < result.estimate
    assert "excludes the estimate" in result.notes[0]
    assert "length=" in repr(result)
    assert not block(np.mean, walk, **options).notes
    assert not block(lambda a, b: np.corrcoef(a, b)[0, 1], walk[1:], walk[:-1], **options).notes


@pytest.mark.parametrize("varies", [lambda y: y[:9].mean(), lambda y: next(CALLS)])
def test_a_fresh_series_is_warned_of_where_row_order_or_chance_matters_too(varies):
    def statistic(rows, make=pd.Series):
        return (rows["y"] * make(rows["y"].to_numpy())).mean() + varies(rows["y"].to_numpy())

    with pytest.warns(UserWarning, match='index="reset"'):
        replicates(statistic, TABLE)
    replicates(lambda rows: statistic(rows, np.asarray), TABLE)
