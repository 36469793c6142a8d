"""Whatever a verb returns can be saved and read back, with its labels and for any year."""

import datetime as dt
from decimal import Decimal

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dateutil import tz

import bayesmodels as bm

N = 6
Y = np.array([3.0, 5, 4, 8, 7, 9])
LEVEL = bm.LocalLevel(level_sd=1, noise_sd=1, initial_mean=0, initial_sd=5)
REGIMES = bm.HMM(2, bm.emissions.Normal([4, 8], 1), [[0.9, 0.1], [0.2, 0.8]], [0.5, 0.5])
QUICK = {"draws": 5, "tune": 50, "chains": 1, "quiet": True, "random_seed": 1}


def days(start, **options):
    return pd.date_range(start, periods=N, unit="us", **options)


INDEXES = {
    "a zone": days("2024-03-28", tz="Europe/Berlin"),
    "a repeated hour": days("2024-10-27", freq="h", tz="Europe/Berlin"),
    "dateutil's zone": days("2024-03-28", tz=tz.gettz("Europe/Berlin")),
    "an offset": days("2024-03-28", tz=dt.timezone(dt.timedelta(hours=5.5))),
    "holidays": pd.bdate_range("2024-12-17", periods=N, freq="C", holidays=["2024-12-25"]),
    "nanoseconds": pd.date_range("2024-01-01", periods=N, freq="3ns", unit="ns"),
    "the 1400s": days("1450-01-01", freq="YS"),
    "a change of calendar": days("1582-10-03"),
    "the 2500s": days("2500-01-01", freq="MS"),
    "a forecast past 2262": days("2256-01-01", freq="YS"),
    "360 days": xr.date_range("2024-02-27", periods=N, calendar="360_day", use_cftime=True),
    "quarters": pd.period_range("2020Q1", periods=N, freq="Q-MAR"),
    "years from 1000": pd.period_range("1000", periods=N, freq="Y"),
    "weeks": pd.period_range("2020-01-01", periods=N, freq="W"),
    "durations": pd.timedelta_range(0, periods=N, freq="90min"),
    "intervals": pd.interval_range(0, periods=N),
    "nullable years": pd.Index(range(2001, 2001 + N), dtype="Int64", name="year"),
    "dates as objects": pd.Index(days("2024-01-01").date),
    "years as text": pd.Index([str(2001 + i) for i in range(N)]),
    "decimals": pd.Index([Decimal(i) / 4 for i in range(N)]),
    "names": pd.Index(["a", "é", "<b>", "", "d/e", "f"]),
    "mixed": pd.Index([1, "1", (2, "b"), None, 2.5, dt.date(2024, 1, 1)], tupleize_cols=False),
    "categories": pd.CategoricalIndex(list("fedcba"), list("abcdefg"), ordered=True),
}


@pytest.fixture
def reopened(tmp_path):
    def reopen(result):
        before = result.copy(deep=True)
        bm.save(result, tmp_path / "result.nc")
        xr.testing.assert_identical(result, before)
        return bm.load(tmp_path / "result.nc")

    return reopen


@pytest.mark.parametrize("name", INDEXES)
def test_states_forecasts_and_simulations_come_back_as_they_were(name, reopened):
    y = pd.Series(Y, INDEXES[name])
    for result in (
        LEVEL.smooth(y),
        LEVEL.forecast(y, 3),
        LEVEL.simulate(like=y, random_seed=0),
        REGIMES.filter(y),
        REGIMES.decode(y),
    ):
        again = reopened(result)
        xr.testing.assert_identical(again, result)
        assert again.indexes["time"].tolist() == result.indexes["time"].tolist()


@pytest.mark.parametrize("name", INDEXES)
def test_a_saved_fit_forecasts_the_same_times(name, reopened, tmp_path):
    spec, y = bm.LocalLevel(), pd.Series(Y, INDEXES[name])
    idata = spec.sample(y, **QUICK)
    ahead = spec.sample_forecast(idata, 3, random_seed=1)
    xr.testing.assert_identical(reopened(ahead), ahead)

    idata.to_netcdf(tmp_path / "plain.nc")
    for saved in (reopened(idata), bm.load(tmp_path / "plain.nc")):
        again = spec.sample_forecast(saved, 3, random_seed=1)
        xr.testing.assert_identical(again["predictions"], ahead["predictions"])


@pytest.mark.parametrize("name", ["the 1400s", "the 2500s", "years from 1000"])
def test_a_fit_of_any_year_that_arviz_opened_forecasts_the_same(name, tmp_path):
    spec = bm.LocalLevel()
    idata = spec.sample(pd.Series(Y, INDEXES[name]), **QUICK)
    idata.to_netcdf(tmp_path / "fit.nc")
    with pytest.warns(xr.SerializationWarning, match="cftime"):
        opened = az.from_netcdf(tmp_path / "fit.nc").load()
    fresh, again = (spec.sample_forecast(x, 2, random_seed=1) for x in (idata, opened))
    xr.testing.assert_equal(again["predictions"].to_dataset(), fresh["predictions"].to_dataset())


@pytest.mark.parametrize(
    "groups",
    [[True, False] * 3, [1, "a"] * 3, pd.period_range("2020", periods=2, freq="Y").repeat(3)],
    ids=["booleans", "mixed", "periods"],
)
def test_groups_come_back(groups, reopened):
    for result in (LEVEL.smooth(Y, groups=groups), LEVEL.forecast(Y, 2, groups=groups)):
        xr.testing.assert_identical(reopened(result), result)


def test_labelled_rows_and_columns_come_back(reopened):
    rows = pd.MultiIndex.from_product([["a", "b"], [1, 2, 3]])
    table = pd.DataFrame(np.c_[Y, Y[::-1]], rows, pd.period_range("2020", periods=2, freq="Y"))
    results = [
        bm.PPCA(1, [[1], [1]], 0, 1).smooth(table),
        bm.LinearRegression(noise_sd=1).simulate(like=table.iloc[:, 0], x=Y, random_seed=0),
        bm.Coin().posterior("HHT").sample(5, random_seed=0),
    ]
    for result in results:
        xr.testing.assert_identical(reopened(result), result)


def test_a_failed_save_leaves_the_earlier_file(tmp_path):
    states, path = LEVEL.smooth(Y), tmp_path / "states.nc"
    bm.save(states, path)
    with pytest.raises(TypeError, match="HDF5"):
        bm.save(states.assign_attrs(note={"not": "for netCDF"}), path)
    with pytest.raises(TypeError, match=r"got a LocalLevel.*pickle"):
        bm.save(LEVEL, path)
    xr.testing.assert_identical(bm.load(path), states)
    assert list(tmp_path.iterdir()) == [path]
