"""Covariates as data of a series, and later rows added to a fit."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import bayesmodels as bm
from bayesmodels._core import fits
from bayesmodels._core.series import updating
from bayesmodels._core.series.target import SeriesTarget
from bayesmodels._core.spec import bind

c = bm.components
MONTHS = pd.date_range("2020-01", periods=40, freq="MS")
X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), MONTHS, ["price", "heat"])
Y = X @ [2, -1] + np.cumsum(np.random.default_rng(1).normal(size=40))
PAST, COMING = slice(36), slice(36, None)
SPECS = {
    "structural": bm.Structural(c.Level(1), c.Regression()),
    "arima": bm.ARIMA((0, 1, 0), weights=[2, -1]),
}


@pytest.fixture(params=SPECS)
def spec(request):
    return SPECS[request.param]


@pytest.fixture
def idata(spec, fit_at):
    return fit_at(spec, Y[PAST], {"x": X[PAST]}, noise_sd=np.full(5, 0.5))


@pytest.mark.parametrize(
    "coming",
    [
        X[COMING],
        X[COMING][["heat", "price"]],
        X[COMING].to_period(),
        X[COMING].reset_index(drop=True),
        X[COMING].set_axis(MONTHS[COMING].strftime("%Y-%m-%d")),
        X[COMING].to_dict("list"),
        X[COMING].to_numpy(),
    ],
)
def test_coming_covariates_give_the_steps(spec, idata, coming):
    ahead = spec.sample_forecast(idata, x=coming)["predictions"]
    assert ahead.indexes["time"].equals(MONTHS[COMING])
    known = spec.given(noise_sd=0.5)
    wanted = known.smooth(Y.where(Y.index < MONTHS[36]), x=X)["y_mean"][COMING]
    assert_allclose(ahead["y_mean"][0, 0], wanted)
    assert_allclose(known.forecast(Y[PAST], x=X[PAST], future_x=coming)["y_mean"], wanted)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps": 4}, r"x is needed: the future values of \['price', 'heat'\]"),
        ({"x": X[COMING][["price"]]}, "heat"),
        ({"x": X[COMING], "steps": 6}, "a row for each of the 6 step"),
        ({"x": X[37:]}, "2023-02-01.* where .*2023-01-01.* comes next"),
        ({"x": X[32:36]}, "rows that follow the fitted ones"),
        ({"x": X[COMING][::-1]}, "rows that follow the fitted ones"),
        ({"x": X[COMING].assign(heat=np.nan)}, "the future x"),
        ({"x": pd.concat({"a": X[COMING]})}, "plain index"),
    ],
)
def test_missing_or_misdated_covariates_are_refused(spec, idata, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        spec.sample_forecast(idata, **arguments)


def test_covariates_must_have_the_index_of_y(spec):
    with pytest.raises(ValueError, match="index"):
        spec.priors(Y, x=X.shift(1, "MS"))


def test_a_saved_fit_keeps_its_covariates(spec, idata, tmp_path):
    idata.to_netcdf(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as saved:
        assert saved["constant_data"]["x"].sel(predictor="heat").values.tolist() == [
            *X["heat"][PAST]
        ]
        fresh, read = (spec.sample_forecast(t, x=X[COMING], random_seed=1) for t in (idata, saved))
        xr.testing.assert_equal(fresh["predictions"].to_dataset(), read["predictions"].to_dataset())


def test_groups_take_their_own_coming_covariates():
    known, both = SPECS["structural"].given(noise_sd=0.5), {"a": X, "b": X**2}
    x = pd.concat({name: table[PAST] for name, table in both.items()})
    data = {"x": x.droplevel(0), "groups": x.index.get_level_values(0)}
    y, coming = pd.concat([Y[PAST]] * 2), pd.concat({k: both[k][COMING] for k in "ba"})
    ahead = known.forecast(y, future_x=coming, **data)
    assert_allclose(
        ahead["y_mean"][ahead["group"] == "b"], known.forecast(Y[PAST], x=X**2)["y_mean"]
    )
    with pytest.raises(ValueError, match="same number of rows for each of the groups"):
        known.forecast(y, future_x=coming[1:], **data)


def test_a_fit_without_covariates_takes_none(fit_at):
    spec = bm.ARIMA((0, 1, 0))
    idata = fit_at(spec, Y[PAST], {}, noise_sd=np.ones(3))
    with pytest.raises(TypeError, match="this one has none"):
        spec.sample_forecast(idata, x=X[COMING])
    with pytest.raises(TypeError, match="the fit has no covariates"):
        spec.sample_update(idata, Y[COMING], x=X[COMING])


def test_dates_of_another_calendar_continue(fit_at):
    days = xr.date_range("2000-02-20", periods=12, calendar="noleap", use_cftime=True)
    spec, y = bm.ARIMA((0, 1, 0)), pd.Series(Y.values[:8], days[:8])
    ahead = spec.sample_forecast(fit_at(spec, y, {}, noise_sd=np.ones(3)), 4)["predictions"]
    assert ahead["time"].values.tolist() == days[8:].tolist()


def exact_fit(spec, y, data, fit_at, draws=4000):
    drawn = spec.posterior(y, **data).sample(draws, random_seed=1)["posterior"]
    return fit_at(spec, y, data, noise_sd=drawn["noise_sd"].values.ravel())


def test_an_update_is_the_posterior_of_all_the_rows(spec, fit_at):
    y = Y + np.r_[np.zeros(36), [0.8, -0.6, 0.6, -0.3]]
    before = exact_fit(spec, y[PAST], {"x": X[PAST]}, fit_at)
    after = spec.sample_update(before, y[COMING], x=X[COMING][["heat", "price"]], random_seed=2)
    posterior, exact = after["posterior"], spec.posterior(y, x=X)["noise_sd"]
    assert posterior.attrs["update"] == "reweighted"
    limit = 2 * np.sqrt(2 / (4000 * posterior.attrs["effective_share"]))
    assert stats.kstest(posterior["noise_sd"].values.ravel(), exact.cdf).statistic < limit
    assert stats.kstest(before["posterior"]["noise_sd"].values.ravel(), exact.cdf).statistic > limit
    assert_allclose(after["constant_data"]["x"], X)
    assert after["log_likelihood"].indexes["time"][-1] == MONTHS[-1]
    first = spec.given(noise_sd=posterior["noise_sd"].item(0))
    errors = first.filter(y, x=X).isel(time=-1)
    wanted = stats.norm.logpdf(y.iloc[-1], errors["y_mean"], errors["y_sd"])
    assert after["log_likelihood"]["y"][0, 0, -1] == pytest.approx(wanted)


def test_a_surprise_is_refitted(fit_at, monkeypatch):
    def sample(target: SeriesTarget, rng, options):
        assert (len(target.data), options["draws"], options["tune"]) == (37, 200, 50)
        return fit_at(target.spec, target.data.values, {}, noise_sd=np.ones(2))

    spec = bm.ARIMA((0, 1, 0), noise_sd=pm.HalfNormal.dist(10))
    before = exact_fit(spec, Y[PAST], {}, fit_at, 200)
    monkeypatch.setattr(fits, "sample", sample)
    assert spec.sample_update(before, [60], tune=50)["posterior"].attrs["update"] == "refitted"


def test_copies_from_earlier_updates_count_once():
    rng, distinct = np.random.default_rng(0), np.arange(400.0)
    assert updating.reweighted({"a": distinct}, np.zeros(400), 2, rng).share == pytest.approx(1)
    assert updating.reweighted({"a": distinct // 4}, np.zeros(400), 2, rng).chosen is None
    impossible = np.r_[np.zeros(200), np.full(200, -np.inf)]
    assert updating.reweighted({"a": distinct}, impossible, 2, rng).chosen is None


UNEVEN = pd.Index(["ann", "bob", "cy", "di"])


@pytest.mark.parametrize(
    ("y", "data", "y_new", "more", "message"),
    [
        (Y[PAST], {}, Y[37:], {}, "y_new must be labelled with the rows that follow"),
        (Y[PAST], {}, Y[35:], {}, "y_new must be labelled with the rows that follow"),
        (Y[:4].set_axis(UNEVEN), {}, Y[:1].set_axis(["bob"]), {}, "rows that come after"),
        (Y[PAST], {}, Y[COMING], {"groups": [1] * 4}, "groups= if the fit had them, and without"),
        (Y.values, {"groups": [1, 2] * 20}, [0.5], {"groups": [3]}, "among those fitted"),
    ],
)
def test_rows_that_do_not_follow_are_refused(fit_at, y, data, y_new, more, message):
    spec = bm.ARIMA((0, 1, 0))
    with pytest.raises((TypeError, ValueError), match=message):
        spec.sample_update(fit_at(spec, y, data, noise_sd=np.ones(3)), y_new, **more)


@pytest.mark.parametrize("index", [[3, 3, 4, 4], range(4)])
def test_a_column_of_the_coming_covariates_can_name_their_groups(index):
    spec = bm.ARIMA((0, 0, 0), mean=0, weights=[1], noise_sd=1)
    y = pd.Series(0.0, [1, 1, 2, 2])
    data = {"x": pd.DataFrame({"p": [1, 2, 4, 3]}, y.index), "groups": list("uvuv")}
    coming = pd.DataFrame({"store": list("vuvu"), "p": [10, 20, 30, 40]}, index)
    ahead = spec.forecast(y, **data, future_x=coming)
    assert ahead["y_mean"].values.tolist() == [20, 40, 10, 30]
    assert ahead["group"].values.tolist() == list("uuvv")
    with pytest.raises(ValueError, match="must say which group"):
        spec.forecast(y, **data, future_x=coming[["p"]].set_axis([3, 3, 4, 4]))


def test_draws_are_not_reweighted_once_the_states_have_another_order():
    y = np.random.default_rng(0).normal(size=400) * np.tile(np.repeat([0.2, 4], 20), 10)
    by_mean, by_sd, also_by_sd = (bind(bm.HMM(2), y[:rows]) for rows in (20, 390, 400))
    assert also_by_sd.can_reweight(by_sd)
    assert not also_by_sd.can_reweight(by_mean)
