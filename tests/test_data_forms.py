"""Data as people hold it gives what clean arrays give, or a message that names the cause."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import bayesmodels as bm

RNG = np.random.default_rng(0)
N = 16
Y, X = RNG.normal(size=N), pd.DataFrame(RNG.normal(size=(N, 2)), columns=["a", "b"])
LABELS = np.array(["yes", "no", "no", "yes"] * 4)
ZONE = "Europe/Berlin"  # its clocks change on 31 March 2024
LEVEL = bm.LocalLevel(level_sd=1, noise_sd=1)
LINE = bm.LinearRegression(noise_sd=1, prior_sd=1)


def days(steps):
    return pd.Timestamp("2024-03-20") + pd.to_timedelta(steps, "D")


def hours(steps):
    return pd.Timestamp("2024-03-30 20:00", tz=ZONE) + pd.to_timedelta(steps, "h")


def block(y):
    return bm.bootstrap.block(lambda y: y.mean(), y, draws=5, random_seed=0).standard_error


INDEXES = {
    "ISO": lambda k: days(k).astype(str),
    "slashes": lambda k: days(k).strftime("%Y/%m/%d"),
    "days with offsets": lambda k: days(k).tz_localize(ZONE).astype(str),
    "hours with offsets": lambda k: hours(k).astype(str),
    "objects with offsets": lambda k: pd.Index([pd.Timestamp(str(t)) for t in hours(k)], object),
    "Arrow": lambda k: days(k).astype("timestamp[us][pyarrow]"),
    "Arrow with a zone": lambda k: hours(k).astype(f"timestamp[us, tz={ZONE}][pyarrow]"),
    "categorical": lambda k: pd.CategoricalIndex(days(k).astype(str)),
    "quarters": lambda k: [str(pd.Period("2001Q1") + int(step)) for step in k],
}


@pytest.mark.parametrize("job", [LEVEL.log_likelihood, block])
@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_dates_are_checked_however_they_are_held(index, job):
    steps = np.arange(N)
    assert job(pd.Series(Y, index(steps))) == pytest.approx(job(Y), rel=1e-12)
    for wrong, message in [
        (steps + (steps > 5), "right after"),
        (steps - (steps > 5), "twice"),
        (steps[::-1], "run forwards"),
    ]:
        with pytest.raises(ValueError, match=message):
            job(pd.Series(Y, index(wrong)))


@pytest.mark.parametrize("form", ["%d.%m.%y", "%d %b", "%b-%y"])
def test_dates_without_a_full_year_are_not_guessed(form):
    with pytest.raises(ValueError, match=r"y's index.*pd\.to_datetime"):
        LEVEL.smooth(pd.Series(Y, days(np.arange(N)).strftime(form)))


@pytest.mark.parametrize(("entry", "message"), [(None, "missing times"), ("Total", "'Total'")])
def test_one_entry_that_is_no_date_is_named(entry, message):
    with pytest.raises(ValueError, match=message):
        LEVEL.smooth(pd.Series(Y, [*days(np.arange(N - 1)).astype(str), entry]))


@pytest.mark.parametrize("labels", [["a", "b", "c"], ["2010-11", "2011-12", "2012-13"]])
def test_other_text_stays_as_labels(labels):
    assert LEVEL.smooth(pd.Series(Y[:3], labels))["time"].values.tolist() == labels


def test_a_holiday_is_named_rather_than_a_weekend():
    with pytest.raises(ValueError, match=r"2024-01-11.*right after 2024-01-09"):
        LEVEL.smooth(pd.Series(Y, pd.bdate_range("2024-01-01", periods=N + 1).delete(7)))


def test_times_across_a_change_of_clocks_are_instants():
    stamps = days(np.arange(N)).tz_localize(ZONE)
    expected = LEVEL.log_likelihood(Y, times=(stamps - stamps[0]) / pd.Timedelta(1, "D"))
    for times in (stamps.astype(str), pl.DataFrame({"t": stamps}), stamps.to_frame(index=False)):
        assert LEVEL.log_likelihood(Y, times=times) == pytest.approx(expected, rel=1e-12)


def test_a_forecast_passes_a_time_of_day_that_the_clocks_skip():
    index = pd.date_range("2024-03-28 02:30", periods=3, tz=ZONE)
    ahead = LEVEL.forecast(pd.Series(Y[:3], index), 2).indexes["time"]
    assert ahead.strftime("%d %H:%M").tolist() == ["31 03:00", "01 02:30"]


def test_groups_share_one_step():
    groups = np.array([[0], [0], [0], [1], [1]])
    with pytest.raises(ValueError, match="same step in every group"):
        LEVEL.smooth(pd.Series(Y[:5], days([0, 1, 2, 0, 2])), groups=groups)
    LEVEL.smooth(pd.Series(Y[:5], days([0, 1, 2, 2, 5])), groups=groups)  # Friday, then Monday
    LEVEL.smooth(pd.Series(Y[:5], [0, 1, 2, 8, 9]), groups=groups)
    with pytest.warns(UserWarning, match="skips from 1 to 3"):
        LEVEL.smooth(pd.Series(Y[:5], [0, 1, 3, 4, 5]), groups=groups)


@pytest.mark.parametrize("index", [hours(np.arange(N)), days(np.arange(N)).to_period("D")])
def test_states_are_saved_as_the_manual_says(index, tmp_path):
    states = LEVEL.smooth(pd.Series(Y, index))
    time = states.indexes["time"]
    plain = time.to_timestamp() if isinstance(time, pd.PeriodIndex) else time.tz_convert(None)
    states.assign_coords(time=plain).to_netcdf(tmp_path / "states.nc")
    assert (xr.load_dataset(tmp_path / "states.nc").indexes["time"] == plain).all()


PAIRED = [
    lambda y, x: LINE.posterior(y, x=x),
    lambda y, x: LINE.posterior(Y, x={"y": y, "x": x}),
    lambda y, x: LEVEL.smooth(y, groups=x * 0),
    lambda y, x: bm.calibration.brier(x * 0 + 0.5, y > 0),
    lambda y, x: bm.bootstrap.nonparametric(lambda *_: 1.0, Y, y, x, draws=2),
]


@pytest.mark.parametrize("job", PAIRED)
def test_row_numbers_that_disagree_are_refused(job):
    for index in (np.arange(N) + 1, np.arange(N) + N, np.delete(np.arange(N + 1), 3)):
        with pytest.raises(ValueError, match=r"same index.*beside"):
            job(pd.Series(Y), X["a"].set_axis(index))
    job(pd.Series(Y, days(np.arange(N))), X["a"])
    job(pd.Series(Y, days(np.arange(N))), X["a"].set_axis(days(np.arange(N)).date))
    job(pl.Series(Y), X["a"][::-1])


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_a_saved_index_is_not_data(read):
    table = read(io.StringIO(X.to_csv()))
    for job in (
        lambda: LINE.posterior(Y, x=table),
        lambda: bm.PPCA(1).mle(table),
        lambda: bm.Tracking().mle(table),
        lambda: bm.calibration.fit_temperature(table, Y > 0),
    ):
        with pytest.raises(ValueError, match="index_col=0"):
            job()
    exact = LINE.posterior(Y, x=X)
    np.testing.assert_allclose(exact.predictive(table).mean(), exact.predictive(X).mean())
    first, second = (
        bm.bootstrap.block(lambda t: t["a"].mean(), t, draws=2).block_length for t in (table, X)
    )
    assert first == second


def test_a_column_of_dates_is_named():
    with pytest.raises(TypeError, match=r"y must hold numbers.*'date'.*make it the index"):
        LEVEL.smooth(pd.DataFrame({"date": days(np.arange(N)).astype(str), "y": Y}))


def test_polars_labels_have_an_order_only_as_an_enum():
    for hold in (pl.Series, lambda labels: pl.DataFrame({"y": labels})):
        for kind, classes in [
            (pl.Categorical, ("no", "yes")),
            (pl.Enum(["yes", "no"]), ("yes", "no")),
        ]:
            assert bm.LogisticRegression().map(hold(LABELS).cast(kind), x=X).classes == classes


def test_a_stray_space_makes_no_class():
    with pytest.raises(ValueError, match="y has labels that differ only by spaces"):
        bm.LogisticRegression().map(["yes ", *LABELS[1:]], x=X)


def test_columns_in_another_order_are_refused():
    labels, swapped = (X["b"] - X["a"] + 2 * Y > 0).to_numpy(), X[["b", "a"]]
    bumps = bm.basis.Gaussian(X[:3], 1)
    for job in (
        lambda: bm.calibration.fit_temperature(X, labels)(swapped),
        lambda: bm.calibration.fit_vector(X, labels)(swapped),
        lambda: bm.calibration.fit_temperature(swapped, ["a", "b"] * 8, classes=["a", "b"]),
        lambda: bm.calibration.crps(swapped, X.iloc[0]),
        lambda: bm.calibration.BayesianTemperature().posterior(["a", "b"] * 8, logits=X)(swapped),
        lambda: bm.Mixture(1, bm.emissions.MvNormal()).mle(X).log_likelihood(swapped),
        lambda: bumps(swapped),
        lambda: bm.LinearRegression(basis=bumps).mle(Y, x=swapped),
    ):
        with pytest.raises(ValueError, match="got 'b' in place of 'a'"):
            job()


def test_predictions_are_paired_with_y_by_their_dates():
    days = pd.date_range("2024-01-01", periods=N)
    draws = xr.Dataset({"y": (("chain", "draw", "time"), RNG.normal(size=(1, 50, N)))})
    tree = xr.DataTree.from_dict({"predictions": draws.assign_coords(time=days)})
    for index in (days, days.strftime("%Y-%m-%d"), days.date):
        assert bm.calibration.crps(tree, pd.Series(Y, index)) == bm.calibration.crps(tree, Y)
    numbered = xr.DataTree.from_dict({"predictions": draws.assign_coords(time=np.arange(N))})
    for predicted, index in ((tree, days.shift(1)), (numbered, np.arange(1, N + 1))):
        with pytest.raises(ValueError, match="must have the same index"):
            bm.calibration.crps(predicted, pd.Series(Y, index))


def test_a_statistic_that_cannot_take_the_data_is_told_their_type():
    with pytest.raises(TypeError) as caught:
        bm.bootstrap.bayesian(np.average, Y[:, None])
    assert "numpy ndarray (16, 1)" in caught.value.__notes__[0]


def test_a_lazy_frame_is_named():
    with pytest.raises(TypeError, match=r"x must be.*LazyFrame"):
        LINE.posterior(Y, x=pl.from_pandas(X).lazy())
