import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmodels as bm

NILE = bm.datasets.nile()


def test_states_draws_the_band_of_the_given_probability():
    spec = bm.LocalLevel(38, 123)
    smoothed = spec.smooth(NILE)
    ax = bm.plots.states({"smoothed": smoothed, "ahead": spec.forecast(NILE, 5)}, NILE, prob=0.5)
    top = (
        smoothed["state_mean"][:, 0] + stats.norm.ppf(0.75) * smoothed["state_cov"][:, 0, 0] ** 0.5
    )
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(top.max())
    labels = ["observed", "smoothed", "ahead of y", "50% of y", "ahead of level"]
    assert ax.get_legend_handles_labels()[1] == labels
    assert ax.get_xlabel() == "year"
    with pytest.raises(ValueError, match="component must be one of"):
        bm.plots.states(smoothed, component="slope")
    with pytest.raises(TypeError, match="result must come from"):
        bm.plots.states(NILE)


def test_the_solid_line_of_a_forecast_among_states_is_y():
    spec = bm.LinearGaussianSSM(np.diag([1, -1]), [1, 1], 100, 100, states=["level", "$swing"])
    y = NILE[:8]
    ahead, filtered = spec.forecast(y, 8), spec.filter(y)
    ax = bm.plots.states({"past": filtered, "ahead": ahead}, y, prob=0.5)
    points, past, solid, _, upper, dashed = ax.lines
    assert [line.get_linestyle() for line in (past, solid, upper, dashed)] == ["-", "-", ":", "--"]
    np.testing.assert_array_equal(points.get_xdata(), y.index)
    np.testing.assert_allclose(past.get_ydata()[1:], filtered["state_mean"][1:, 0])
    np.testing.assert_allclose(solid.get_ydata(), ahead["y_mean"])
    np.testing.assert_allclose(dashed.get_ydata(), ahead["state_mean"][:, 0])
    np.testing.assert_allclose(
        upper.get_ydata(), stats.norm.ppf(0.75, ahead["y_mean"], ahead["y_sd"])
    )
    ax = bm.plots.states(ahead, y, component="$swing")
    assert not any(x.get_parse_math() for x in (ax.yaxis.label, *ax.get_legend().get_texts()))
    labels = [bm.plots.states(x).get_legend_handles_labels()[1] for x in (filtered, ahead)]
    assert labels == [["state"], ["forecast"]]
    nonlinear = ahead.drop_attrs().assign_attrs(method="grid")  # which names no law
    assert bm.plots.states(nonlinear).get_legend_handles_labels()[1] == ["forecast"]


def test_states_finds_y_among_several_series_by_its_name():
    table = pd.DataFrame({"a": NILE, "b": -NILE})
    ahead = bm.LinearGaussianSSM(1, [[1], [-1]], 1, 1).forecast(table, 3)
    solid = bm.plots.states(ahead, table["b"]).lines[1]
    np.testing.assert_allclose(solid.get_ydata(), ahead["y_mean"].sel(series="b"))
    assert len(bm.plots.states(ahead, table["b"].to_numpy()).lines) == 2


def test_states_takes_draws():
    spec = bm.LocalLevel()
    idata = spec.sample(NILE, random_seed=1, quiet=True).isel(draw=slice(30), missing_dims="ignore")
    with pytest.raises(ValueError, match="call sample_states"):
        bm.plots.states(idata)
    drawn = spec.sample_states(idata, random_seed=1)
    median = drawn["posterior"]["state"].median(("chain", "draw"))[:, 0]
    np.testing.assert_allclose(bm.plots.states(drawn).lines[0].get_ydata(), median)


def test_track_ellipses_have_the_given_probability():
    spec = bm.Tracking(0.1, 1, 0.1, initial_cov=1)
    y = spec.simulate(30, random_seed=1)["y"]
    ahead = spec.forecast(y, 1)
    (ellipse,) = bm.plots.track(ahead, y).patches
    assert (ellipse.width / 2) ** 2 == pytest.approx(
        stats.chi2.ppf(0.9, 2) * ahead["state_cov"][0, 0, 0]
    )
    with pytest.raises(ValueError, match="must come from Tracking"):
        bm.plots.track(bm.LocalLevel(1, 1).smooth(NILE))


def test_regression_and_posterior():
    table = bm.datasets.stack_loss()
    exact = bm.LinearRegression(3).posterior(table["loss"], x=table["air_flow"])
    ax = bm.plots.regression(exact, table["loss"], x=table["air_flow"], curves=0)
    grid, mean = ax.lines[0].get_data()
    np.testing.assert_allclose(mean, np.polyval(exact["weights"].mean()[::-1], grid))
    grid, density = bm.plots.posterior(exact)[1].lines[0].get_data()
    assert np.trapezoid(density, grid) == pytest.approx(0.998, abs=1e-4)
