"""Backtests, and the impact of an event."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import signal, stats

import bayesmodels as bm
from bayesmodels._core.target import SpecTarget
from bayesmodels._forecasting.comparison import mean_with_error

c = bm.components
AIR, FLOW = bm.datasets.air_passengers(), bm.datasets.nile()
AIRLINE = bm.ARIMA((0, 1, 1), (0, 1, 1, 12), ma=-0.4, seasonal_ma=-0.56, noise_sd=0.037)
WALK = bm.ARIMA((0, 1, 0), noise_sd=30)
FEW = {"chains": 1, "draws": 5, "random_seed": 0}


@pytest.fixture(scope="module")
def known():
    y = AIR.mask(AIR.index == "1960-03")
    return bm.backtest({"<b>$a$": AIRLINE, "walk": WALK}, y, 120, 4, every=2, log=["<b>$a$"], **FEW)


def test_scores_are_those_of_each_origins_forecast(known):
    assert known.scores.indexes["origin"].equals(AIR.index[119:140:2])
    ahead, came = AIRLINE.forecast(np.log(AIR[:122]), 4), AIR.values[122:126]
    law = stats.lognorm(ahead["y_sd"].values, scale=np.exp(ahead["y_mean"].values))
    found = known.scores.sel(model="<b>$a$", origin="1959-02-01")
    assert_allclose(found["log_score"], -law.logpdf(came))
    assert_allclose(found["error"], came - law.median())
    assert found["covered"].values.tolist() == (abs(law.cdf(came) - 0.5) < 0.45).tolist()
    grid = np.linspace(200, 700, 200_001)[:, None]
    area = np.trapezoid((law.cdf(grid) - (grid >= came)) ** 2, grid, axis=0)
    assert_allclose(found["crps"], area, atol=5e-3)
    gaps = known.scores.isnull().to_dataarray()
    assert (gaps == known.forecasts["y"].isnull()).all()
    assert gaps.any()


def test_the_baseline_repeats_the_last_season():
    result = bm.backtest(AIRLINE, AIR, 120, 14, every=10, **FEW)
    first, y = result.baseline.sel(model="seasonal naive").isel(origin=0), AIR.values
    mean, sd = y[np.r_[108:120, 108:110]], np.sqrt(np.mean((y[12:120] - y[:108]) ** 2))
    assert_allclose(first["error"], y[120:134] - mean)
    wanted = -stats.norm.logpdf(y[120:134], mean, sd * np.sqrt([1] * 12 + [2] * 2))
    assert_allclose(first["log_score"], wanted)
    periods = [
        bm.backtest(WALK, y, len(y) - 1, 1, **FEW).scores.attrs["period"] for y in (AIR, FLOW)
    ]
    assert periods == [12, 1]


def test_summary_pairs_the_models(known):
    table, crps = known.summary(), known.scores["crps"]
    assert table.index[0] == "<b>$a$"
    assert table.loc["walk", "crps_diff"] == pytest.approx((crps[1] - crps[0]).mean())
    assert known.summary("walk").loc["<b>$a$", "crps_diff"] == -table.loc["walk", "crps_diff"]
    one_step = known.summary(by_horizon=True).loc[(1, "walk")]
    gaps = (crps[1, :, 0] - crps[0, :, 0]).dropna("origin").values
    waves = np.cos(np.pi * np.outer([1, 2], np.arange(len(gaps)) + 0.5) / len(gaps))
    error = np.sqrt(2 * np.mean((waves @ gaps) ** 2)) / len(gaps)
    assert one_step["p_value"] == pytest.approx(2 * stats.t.sf(abs(gaps.mean()) / error, 2))
    assert "<b>" not in known._repr_html_()
    with pytest.raises(ValueError, match="against must be one of"):
        known.summary("other")


def test_standard_errors_allow_for_overlap():
    """Each difference is a sum over the six rows that its origin forecasts."""
    shocks = np.random.default_rng(0).normal(size=(1000, 65))
    differences = signal.lfilter(np.ones(6), 1, shocks)[:, 5:, None]
    lingering = signal.lfilter([1], [1, -0.5], shocks)[:, 5:, None]  # with no overlap at all
    for scores, overlap in ((differences, 5), (lingering, 0)):
        alarms = np.mean([mean_with_error(x, overlap).p_value < 0.05 for x in scores])
        assert abs(alarms - 0.05) < 4 * np.sqrt(0.05 * 0.95 / 1000)
        assert np.mean(stats.ttest_1samp(scores[..., 0], 0, axis=1).pvalue < 0.05) > 0.2
    assert np.isnan(mean_with_error(differences[0, :6], 5).standard_error)


def test_plot_draws_the_mean_scores(known):
    by_horizon, coverage, by_origin = known.plot(score="log_score")
    walk = known.scores.sel(model="walk")
    assert_allclose(by_horizon.lines[1].get_ydata(), walk["log_score"].mean("origin"))
    assert_allclose(coverage.lines[1].get_ydata(), walk["covered"].mean("origin"))
    assert_allclose(by_origin.lines[1].get_ydata(), walk["log_score"].mean("horizon"))
    names = by_horizon.get_legend().get_texts()
    assert [name.get_text() for name in names] == ["<b>$a$", "walk", "seasonal naive"]
    assert not names[0].get_parse_math()
    with pytest.raises(ValueError, match="score must be"):
        known.plot(score="mae")


@pytest.fixture
def exact_sampler(monkeypatch):
    """Draws from the exact posterior stand in for NUTS. Returns the sizes of the fits."""
    sizes = []

    def sample(target, rng, options):
        sizes.append(len(target.data))
        exact = target.spec._posterior(target)
        posterior = exact.sample(options["draws"], random_seed=rng)["posterior"].to_dataset()
        diverging = xr.full_like(posterior["noise_sd"], len(target.data) == 13, bool)
        return {"posterior": posterior, "sample_stats": xr.Dataset({"diverging": diverging})}

    monkeypatch.setattr(SpecTarget, "sample", sample)
    return sizes


def test_nothing_after_an_origin_reaches_its_forecast(exact_sampler):
    x = pd.DataFrame({"a": np.random.default_rng(0).normal(size=22)})
    spec, y = bm.Structural(c.Level(30), c.Regression()), FLOW.values[:22]
    options = {"initial": 16, "steps": 2, "chains": 1, "draws": 100, "random_seed": 1}
    changed = np.r_[y[:18], 1e4 * y[18:]], x * np.r_[np.ones(20), 1e3, 1e3][:, None]
    ours, theirs = (bm.backtest(spec, a, x=b, **options) for a, b in ((y, x), changed))
    same = (ours.forecasts.drop_vars("y") == theirs.forecasts.drop_vars("y")).to_dataarray()
    assert same.all(("variable", "model", "horizon")).values.tolist() == [True] * 3 + [False] * 2
    assert theirs.diagnostics["refitted"].tolist()[:4] == [True, False, False, True]


def test_reweighted_origins_score_as_fresh_fits_do(exact_sampler):
    spec, y = bm.ARIMA((0, 1, 0)), FLOW.values[:30]
    result = bm.backtest(spec, y, 20, 1, chains=1, draws=1000, random_seed=0)
    assert exact_sampler == [20]
    width = (result.forecasts["upper"] - result.forecasts["lower"]).values.ravel()

    def exact_width(rows):
        sds = spec.posterior(y[:rows])["noise_sd"].ppf(np.linspace(0, 1, 2002)[1:-1])
        grid = np.linspace(0, 1000, 1001)
        return 2 * np.interp(0.95, stats.norm.cdf(grid[:, None] / sds).mean(axis=1), grid)

    # An sd of 16% in noise_sd, over at least 300 effective draws, four times.
    assert width[-1] == pytest.approx(exact_width(29), rel=0.037)
    assert width[-1] != pytest.approx(exact_width(20), rel=0.037)


def test_an_executor_changes_no_result():
    spec = bm.HMM(2, bm.emissions.Poisson([15, 26]), transition=[[0.9, 0.1], [0.1, 0.9]])
    spec, y = spec.given(initial=[0.5, 0.5]), bm.datasets.earthquakes()
    with ThreadPoolExecutor(2) as pool:
        here, there = (bm.backtest(spec, y, 88, 1, executor=e, **FEW) for e in (None, pool))
    xr.testing.assert_identical(here.scores, there.scores)
    total = spec.log_likelihood(y[:88]) - spec.log_likelihood(y)
    assert float(here.scores["log_score"].sum()) == pytest.approx(total)


def test_trouble_is_reported(exact_sampler):
    spec, options = bm.ARIMA((0, 1, 0)), {"chains": 1, "draws": 50, "random_seed": 0}
    with pytest.warns(RuntimeWarning, match=r"has not mixed at 1 origin\(s\) of ARIMA"):
        assert "1 fit(s) have not mixed" in repr(bm.backtest(spec, FLOW[:14], 13, 1, **options))
    impossible = bm.Structural(c.Level(0), noise_sd=0)
    with pytest.warns(RuntimeWarning, match="1 of 2 blocks of origins failed"):
        result = bm.backtest({"a": WALK, "b": impossible}, FLOW, 97, 1, **FEW)
    assert "3 fit(s) are missing" in repr(result)
    assert result.summary()["crps"].isna().to_dict() == {"a": False, "naive": False, "b": True}


LAW = {"law": np.arange(144) > 130}


@pytest.mark.parametrize(
    ("specs", "arguments", "message"),
    [
        ([WALK], {}, "a spec, or a dict"),
        (bm.LocalLevel, {}, "got the class LocalLevel"),
        (bm.Coin(), {}, "must be a model of a series"),
        (WALK, {"initial": 143}, "at most y's 144 rows"),
        (WALK, {"x": LAW, "log": "walk"}, "log must be True, False or some of"),
        (WALK, {"x": LAW, "with_x": ["walk"]}, "with_x must be True, False or some of"),
        (WALK, {"y": AIR - 112, "log": True}, "positive for log=True; got 0"),
        (WALK, {"period": 120}, "period must be less than initial"),
        (WALK, {"groups": [1] * 144}, "one sequence"),
        (WALK, {"nonsense": 1}, "nonsense"),
        (bm.LocalLevel(), {"x": LAW}, "x was given, but no spec uses it"),
        (bm.Tracking(), {"y": np.c_[AIR, AIR]}, "one series of numbers"),
        (bm.ARIMA((0, 1, 0)), {"x": LAW}, "first 120 rows, and x's column 'law' is constant"),
        (bm.LinearGaussianSSM(1, np.ones((144, 1, 1)), 1, 1), {}, "any number of rows"),
    ],
)
def test_a_backtest_that_cannot_run_is_refused(specs, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bm.backtest(specs, **{"y": AIR, "initial": 120, "steps": 2, **arguments})


def test_impact_has_the_exact_law():
    """For a random walk, the sum of the coming rows is normal."""
    y = FLOW[:34].mask(FLOW.index[:34] == 1901)
    result = bm.impact(WALK, y, start=1899, prob=0.8, random_seed=0)
    steps, last = np.array([1, 2, 4, 5, 6]), y[1898]
    sd = 30 * np.sqrt(np.minimum.outer(steps, steps).sum())
    effect = y.loc[1899:].sum() - 5 * last
    total, error = result.summary().loc["cumulative"], 4 * 1.71 * sd / np.sqrt(4000)
    assert_allclose(
        total[["lower", "effect", "upper"]], stats.norm.ppf([0.1, 0.5, 0.9], effect, sd), atol=error
    )
    assert total["relative"] == pytest.approx(total["effect"] / total["counterfactual"], rel=1e-4)
    assert total["prob_positive"] == 0
    assert result.summary().loc["average", "effect"] == pytest.approx(total["effect"] / 5)
    by_step = result.summary(by_step=True)
    assert_allclose(by_step["effect"], y.loc[1899:] - last, atol=4 * 1.26 * 30 * np.sqrt(6 / 4000))
    _, each, running = result.plot()
    assert_allclose(each.lines[0].get_ydata(), by_step["effect"])
    assert running.lines[0].get_ydata()[-1] == pytest.approx(total["effect"])
    assert "5 observed row(s), with 80% intervals" in repr(result)
    near_zero = bm.impact(WALK, y - last, start=1899, **FEW | {"draws": 200})
    assert near_zero.summary()["relative"].isna().all()


def test_impact_fits_only_the_earlier_rows(exact_sampler):
    spec, options = bm.ARIMA((0, 1, 0)), {"chains": 1, "draws": 50, "log": True, "random_seed": 0}
    plain, doubled = (
        bm.impact(spec, FLOW * np.where(FLOW.index < 1960, 1, k), 1960, **options) for k in (1, 2)
    )
    assert exact_sampler == [89, 89]
    assert_allclose(
        doubled.effects["effect"] - plain.effects["effect"], np.tile(FLOW[89:], (50, 1))
    )


@pytest.mark.parametrize(
    ("y", "start"),
    [
        (AIR, "1960"),
        (AIR, "1960-01"),
        (AIR, "January 1960"),
        (AIR, "1959-12-15"),
        (AIR, np.datetime64("1960-01-01")),
        (AIR, pd.Period("1960Q1")),
        (AIR.to_period(), "1960-01"),
        (AIR.to_period(), pd.Timestamp("1960-01-20")),
        (AIR.tz_localize("Asia/Tokyo"), "1960-01-01"),
        (AIR.shift(1, "ME"), "1960-01"),
        (AIR.values, 132),
        (AIR.set_axis([f"row {i}" for i in range(144)]), "row 132"),
    ],
)
def test_start_is_read_however_it_is_spelt(y, start):
    assert bm.impact(WALK, y, start, **FEW).effects.sizes["time"] == 12


@pytest.mark.parametrize(
    ("y", "start", "message"),
    [
        (AIR, 132, "a label like those of y"),
        (AIR.values, "1960-01", "a label like those of y"),
        (AIR, "1961-01", "rows both before it and at or after it"),
        (FLOW, 28, "rows both before it and at or after it"),
        (AIR, "02/03/1959", "one way only"),
        (AIR[:3].set_axis(["a", "b", "c"]), "d", "the label of one row"),
    ],
)
def test_a_start_that_names_no_row_is_refused(y, start, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bm.impact(WALK, y, start)


def test_x_goes_only_to_the_models_named():
    x = pd.DataFrame({"p": np.sin(np.arange(100.0))}, FLOW.index)
    models = {"plain": WALK, "with": WALK.given(weights=[300])}
    result = bm.backtest(models, FLOW, 98, 1, x=x, with_x="with", **FEW)
    assert_allclose(result.scores["error"][0, :, 0], FLOW.diff()[-2:])
    assert_allclose(result.scores["error"][1, :, 0], (FLOW - 300 * x["p"]).diff()[-2:])


def test_a_spec_that_was_estimated_from_later_rows_is_warned_of():
    spec = bm.ARIMA((0, 1, 0))
    bm.backtest(spec.mle(FLOW[:98]), FLOW, 98, 1, **FEW)
    with pytest.warns(UserWarning, match="estimated from 100 rows"):
        bm.backtest(spec.mle(FLOW), FLOW, 98, 1, **FEW)
    with pytest.warns(UserWarning, match="estimated from 100 rows"):
        bm.impact(spec.mle(FLOW), FLOW, 1960, **FEW)


def test_natural_mistakes_get_plain_answers():
    assert bm.calibration.report(WALK.residuals(FLOW)).p_value < 0.01
    with pytest.raises(TypeError, match="got a fit"):
        WALK.residuals(xr.DataTree())
    with pytest.raises(ValueError, match="last needs y"):
        bm.plots.forecast(WALK.forecast(FLOW, 2), last=5)
    with pytest.raises(ValueError, match="use up all of them"):
        bm.Structural(c.Trend(), c.Season(12)).mle(AIR[:13])
