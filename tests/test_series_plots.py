import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from matplotlib import dates
from scipy import stats
from statsmodels.tsa.stattools import acf

import bayesmodels as bm

plots = bm.plots
LEVEL, UNKNOWN = bm.LocalLevel(1, 0.5), bm.LocalLevel(1)
VALUES = np.random.default_rng(0).normal(size=12).cumsum() / 4
MONTHS = pd.Series(VALUES, pd.date_range("2020-01", periods=12, freq="MS", name="month"), name="$y")
AHEAD = LEVEL.forecast(MONTHS[:9], 3)
PAIR = bm.LinearGaussianSSM(1, [[1], [-1]], 1, 1)
TABLE = pd.DataFrame({"a": MONTHS, "$b": -MONTHS})
GROUPS = np.repeat(["_north", "$outh"], 6)
SCALES = np.linspace(0.4, 0.6, 40)


def drawn(ax):
    """What each entry of the legend stands for."""
    handles, labels = ax.get_legend_handles_labels()
    return dict(zip(labels, handles, strict=True))


def edges(band):
    """The lower and upper end of a shaded area at each time."""
    x, y = band.get_paths()[0].vertices.T
    return pd.Series(y).groupby(x).agg(["min", "max"]).to_numpy().T


def assert_line(line, x, y):
    assert list(pd.Index(line.get_xdata())) == list(x)
    np.testing.assert_allclose(line.get_ydata(), y)


def test_a_forecast_follows_its_history_and_lies_under_what_came():
    ax = plots.forecast(AHEAD.isel(time=[0, 1]), MONTHS, last=4, prob=[0.8, 0.5])
    found, mean, sd = drawn(ax), AHEAD["y_mean"].values[:2], AHEAD["y_sd"].values[:2]
    assert list(found) == ["history", "median", "50%", "80%", "what came"]
    assert_line(found["history"], MONTHS.index[5:9], VALUES[5:9])
    assert_line(found["median"], MONTHS.index[9:11], mean)
    assert_line(found["what came"], MONTHS.index[9:11], VALUES[9:11])
    np.testing.assert_allclose(edges(found["80%"]), stats.norm.interval(0.8, mean, sd))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("month", "$y")
    assert not ax.yaxis.label.get_parse_math()
    assert list(drawn(plots.forecast(AHEAD, MONTHS, last=0, prob=0.9)))[:2] == ["median", "90%"]


ZONED = pd.date_range("2024-03-09 20:00", periods=12, freq="h", tz="America/New_York")


@pytest.mark.parametrize(
    ("index", "places"),
    [
        (ZONED, ZONED),
        (MONTHS.index.to_period(), MONTHS.index),
        (MONTHS.index.strftime("%Y%m").astype(int), MONTHS.index),
        (pd.RangeIndex(1990, 2002), range(1990, 2002)),
        (pd.RangeIndex(12), range(12)),
        (pd.Index(list("abcdefghijkl")), range(12)),
        (pd.to_timedelta(range(0, 96, 8), "h"), np.arange(12) / 3),
    ],
)
def test_rows_are_drawn_at_their_times(fit_at, index, places):
    y = pd.Series(VALUES, index)
    tree = UNKNOWN.sample_forecast(fit_at(UNKNOWN, y.iloc[:9], {}, noise_sd=SCALES[:2]), 3)
    ax = plt.gca()
    for ahead, given in ((LEVEL.forecast(y.iloc[:9], 3), y), (tree, y.iloc[9:]), (tree, VALUES)):
        found = drawn(plots.forecast(ahead, given, ax=ax))  # the last of each label
        assert_line(found["history"], places[:9], VALUES[:9])
        assert_line(found["what came"], places[9:], VALUES[9:])
        assert list(pd.Index(found["median"].get_xdata())) == list(places[9:])


def test_dates_of_another_calendar_are_drawn_as_years():
    y = pd.Series(VALUES, xr.date_range("2000", periods=12, freq="90D", calendar="360_day"))
    found = drawn(plots.forecast(LEVEL.forecast(y.iloc[:9], 3), y))
    assert_line(found["what came"], [2002.25, 2002.5, 2002.75], VALUES[9:])


def test_dates_are_written_in_the_series_own_zone():
    y = pd.Series(VALUES, ZONED)
    ax = plots.forecast(LEVEL.forecast(y[:9], 3), y.tz_convert("UTC"))
    assert ax.xaxis.get_major_formatter().format_ticks(dates.date2num(ZONED[:2]))[1] == "21:00"


def test_rows_with_no_index_are_placed_by_their_number():
    ahead = LEVEL.forecast(VALUES[:6], 6)
    assert_line(drawn(plots.forecast(ahead, VALUES[:6]))["history"], range(6), VALUES[:6])
    later = pd.Series(VALUES)[6:]
    assert_line(drawn(plots.forecast(ahead, later))["what came"], range(6, 12), later)
    assert_line(drawn(plots.forecast(AHEAD, VALUES[9:]))["what came"], MONTHS.index[9:], VALUES[9:])


def test_one_step_and_lone_values_can_be_seen():
    y = np.where(np.isin(np.arange(72), [3, 5]), np.nan, 1.0)
    ahead = LEVEL.forecast(y, 1)
    found = drawn(plots.forecast(ahead, y))
    assert np.flatnonzero(found["history"].get_markevery()).tolist() == [4]
    top = stats.norm.ppf(0.95, ahead["y_mean"], ahead["y_sd"]).item()
    np.testing.assert_allclose(found["90%"].get_segments()[0][1], [72, top])


def test_a_forecast_of_logs_is_drawn_on_the_original_scale(fit_at):
    tree = UNKNOWN.sample_forecast(fit_at(UNKNOWN, MONTHS[:9], {}, noise_sd=SCALES), 3)
    logs, found = drawn(plots.forecast(tree)), drawn(plots.forecast(bm.back_transform(tree)))
    for key in ("history", "median"):
        np.testing.assert_allclose(found[key].get_ydata(), np.exp(logs[key].get_ydata()))
    means, sds = (tree["predictions"][key].values[0] for key in ("y_mean", "y_sd"))
    upper = np.log(edges(found["90%"])[1])
    np.testing.assert_allclose(stats.norm.cdf(upper, means, sds).mean(axis=0), 0.95)
    with pytest.warns(UserWarning, match=r"where the fitted series is .* bm\.back_transform"):
        plots.forecast(tree, np.exp(MONTHS))


def test_a_tree_from_pymc_is_read_by_name():
    y = MONTHS.to_period()[:9]
    with pm.Model() as model:
        UNKNOWN.model(y, name="$ales")
    coords = {dim: list(labels) for dim, labels in model.coords.items()}
    dims = model.named_vars_to_dims
    data = {x.name: (dims[x.name], x.get_value()) for x in model.data_vars}
    groups = {
        "posterior": xr.Dataset({"$ales::noise_sd": (("chain", "draw"), SCALES[None])}),
        "observed_data": xr.Dataset({"$ales::y": ("$ales::time", y.to_numpy())}, coords),
        "constant_data": xr.Dataset(data, coords),
    }
    tree = UNKNOWN.sample_forecast(xr.DataTree.from_dict(groups), 3, name="$ales")
    assert_line(drawn(plots.forecast(tree, name="$ales"))["history"], MONTHS.index[:9], y)


def test_each_series_has_a_panel():
    ahead = PAIR.forecast(TABLE[:9], 3)
    axes = plots.forecast(ahead, TABLE[["$b", "a"]])
    for ax, column in zip(axes, TABLE, strict=True):
        assert ax.get_ylabel() == column
        assert_line(drawn(ax)["what came"], TABLE.index[9:], TABLE[column][9:])
        assert_line(drawn(ax)["median"], TABLE.index[9:], ahead["y_mean"].sel(series=column))
    own = plt.subplots()[1]
    assert plots.forecast(ahead, TABLE["$b"], series="$b", ax=own) is own
    assert_line(drawn(own)["history"], TABLE.index[:9], -VALUES[:9])


def test_each_sequence_has_a_panel(fit_at):
    y = pd.Series(VALUES, np.tile(MONTHS.index[:6], 2))
    early = np.tile(np.arange(6) < 4, 2)
    fit = fit_at(UNKNOWN, y[early], {"groups": GROUPS[early]}, noise_sd=SCALES[:2])
    tree = UNKNOWN.sample_forecast(fit, 2)
    axes = plots.forecast(tree, y[~early], groups=GROUPS[~early])
    for ax, group, values in zip(axes, GROUPS[::6], VALUES.reshape(2, 6), strict=True):
        assert ax.get_title() == group
        assert not ax.title.get_parse_math()
        assert_line(drawn(ax)["history"], MONTHS.index[:4], values[:4])
        assert_line(drawn(ax)["what came"], MONTHS.index[4:6], values[4:])
    ahead = LEVEL.forecast(VALUES, 2, groups=GROUPS)
    found = drawn(plots.forecast(ahead, VALUES, groups=GROUPS, sequence="$outh"))
    assert_line(found["history"], range(6, 12), VALUES[6:])
    assert_line(found["median"], [12, 13], ahead["y_mean"][2:])


def test_the_bands_of_a_hidden_markov_model_are_those_of_its_mixture():
    emission = bm.emissions.Poisson(rate=[2, 40])
    spec = bm.HMM(2, emission, transition=[[0.8, 0.2], [0.8, 0.2]], initial=[0.5, 0.5])
    found = drawn(plots.forecast(spec.forecast([1, 45, 3], 2)))
    counts = np.arange(100)
    cdf = stats.poisson.cdf(counts[:, None], [2, 40]) @ [0.8, 0.2]
    low, median, high = np.searchsorted(cdf, [0.05, 0.5, 0.95])
    assert_line(found["median"], [3, 4], median)
    np.testing.assert_array_equal(edges(found["90%"]), [[low, low], [high, high]])


def test_the_history_of_categories_has_their_values(fit_at):
    emission = bm.emissions.Categorical(probs=[[0.9, 0.1], [0.1, 0.9]])
    spec, y = bm.HMM(2, emission, initial=[0.5, 0.5]), pd.Series(pd.Categorical([5, 20, 20, 5]))
    tree = spec.sample_forecast(fit_at(spec, y, {}, transition=np.full((2, 2, 2), 0.5)), 2)
    assert_line(drawn(plots.forecast(tree))["history"], range(4), [5, 20, 20, 5])


def test_components_are_drawn_below_the_data():
    spec = bm.Structural(bm.components.Level(1), bm.components.Season(3, sd=0.1), noise_sd=0.5)
    parts = spec.decompose(MONTHS)
    axes = plots.components(parts, MONTHS)
    assert [ax.get_ylabel() for ax in axes] == ["$y", "level", "season", "noise"]
    for ax, values in zip(axes, [VALUES, *parts.values()], strict=True):
        assert_line(*ax.lines, MONTHS.index, values)
    assert [ax.get_xlabel() for ax in axes[-2:]] == ["", "month"]

    parts = spec.decompose(VALUES, groups=GROUPS)
    level = plots.components(parts)[0]
    assert [text.get_text() for text in level.get_legend().get_texts()] == ["_north", "$outh"]
    assert_line(level.lines[1], range(6, 12), parts["level"][6:])


def test_drawn_components_have_bands(fit_at):
    spec = bm.Structural(bm.components.Level(1))
    fit = fit_at(spec, MONTHS, {}, noise_sd=SCALES)
    with pytest.raises(ValueError, match=r"call sample_components$"):
        plots.components(fit)
    tree = spec.sample_components(fit)
    data, level, _ = plots.components(tree, prob=0.5)
    low, median, high = np.quantile(tree["posterior"]["level"], [0.25, 0.5, 0.75], axis=(0, 1))
    assert_line(*data.lines, MONTHS.index, VALUES)
    assert_line(*level.lines, MONTHS.index, median)
    np.testing.assert_allclose(edges(*level.collections), [low, high])

    named = (
        tree["posterior"].to_dataset().rename(level="a::level", noise="a::noise", time="a::time")
    )
    named = xr.DataTree.from_dict({"posterior": named})
    assert_line(*plots.components(named, name="a")[0].lines, MONTHS.index, median)
    with pytest.raises(ValueError, match="pass the name="):
        plots.components(named)


def errors(values, **coords):
    return xr.DataArray(values, {k: ("time", x) for k, x in coords.items()}, "time")


def test_residuals_keep_their_lags_across_gaps():
    values = np.where(np.isin(np.arange(12), [0, 4, 5]), np.nan, VALUES)
    over_time, correlations, qq = plots.residuals(errors(values, time=MONTHS.index), lags=11)
    assert_line(*over_time.lines, MONTHS.index, values)
    expected = acf(values, nlags=10, missing="conservative", fft=False)[1:]
    assert_line(correlations.lines[0], range(1, 12), [*expected, np.nan])
    normal, ordered = qq.lines[0].get_data()
    np.testing.assert_array_equal(ordered, np.sort(values)[:9])
    # The largest of nine normal values is below x with probability Φ(x)⁹.
    largest = np.r_[normal[-1], edges(*qq.collections)[:, -1]]
    np.testing.assert_allclose(stats.norm.cdf(largest) ** 9, [0.5, 0.025, 0.975])


def test_residuals_pair_only_rows_of_one_sequence():
    apart = np.r_[VALUES[::2], [np.nan] * 5, VALUES[1::2]]
    axes = plots.residuals(errors(VALUES, group=np.tile(["a", "b"], 6)), lags=5)
    expected = acf(apart, nlags=5, missing="conservative", fft=False)[1:]
    np.testing.assert_allclose(axes[1].lines[0].get_ydata(), expected)
    assert_line(axes[0].lines[1], range(1, 12, 2), VALUES[1::2])


def test_the_band_of_the_autocorrelations_holds_its_share_despite_gaps():
    rng = np.random.default_rng(0)
    values = np.where(rng.random(4000) < 0.5, np.nan, rng.normal(size=4000))
    ax = plots.residuals(errors(values), lags=1000, prob=0.8)[1]
    sizes, (band,) = np.abs(ax.lines[0].get_ydata()), ax.patches
    margin = 4 * np.sqrt(0.8 * 0.2 / 1000)
    assert np.mean(sizes < band.get_data().values) == pytest.approx(0.8, abs=margin)
    assert np.mean(sizes < stats.norm.ppf(0.9) / np.sqrt(2000)) > 0.8 + margin  # gaps ignored


def test_each_series_has_a_row_of_residuals():
    found = PAIR.residuals(TABLE)
    axes = plots.residuals(found.T)
    assert [ax.get_ylabel() for ax in axes[::3]] == ["residual of a", "residual of $b"]
    assert_line(*axes[3].lines, TABLE.index, found.sel(series="$b"))


GROUPED = LEVEL.forecast(VALUES, 2, groups=GROUPS)
PARTS = xr.Dataset({"level": errors(VALUES, time=MONTHS.index)})


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: plots.forecast(MONTHS), TypeError, "must be what forecast or sample_forecast"),
        (lambda: plots.forecast(AHEAD, prob=[0.5, 90]), ValueError, "prob must"),
        (lambda: plots.forecast(AHEAD, last=-1), ValueError, "last must"),
        (lambda: plots.forecast(AHEAD, VALUES), ValueError, "got 12 rows with no such index"),
        (lambda: plots.forecast(AHEAD, MONTHS.tz_localize("UTC")), ValueError, "labels such as"),
        (lambda: plots.forecast(AHEAD, MONTHS.shift(12, "MS")), ValueError, "before the forecast"),
        (lambda: plots.forecast(AHEAD, TABLE), ValueError, "y must be one series"),
        (lambda: plots.forecast(PAIR.forecast(TABLE, 1), MONTHS), ValueError, "have the columns"),
        (
            lambda: plots.forecast(PAIR.forecast(TABLE, 1), TABLE.add_prefix("x")),
            ValueError,
            r"have the columns \['a', '\$b'\], as the forecast does; got \['xa'",
        ),
        (lambda: plots.forecast(AHEAD, groups=GROUPS), TypeError, "so it needs y"),
        (lambda: plots.forecast(GROUPED, VALUES), TypeError, "y must come with groups="),
        (lambda: plots.forecast(GROUPED, VALUES, groups=[0] * 12), ValueError, "must name some of"),
        (lambda: plots.forecast(GROUPED, sequence="east"), ValueError, "sequence must be among"),
        (lambda: plots.forecast(AHEAD, series="a"), ValueError, "has only one"),
        (lambda: plots.forecast(GROUPED, ax=plt.gca()), ValueError, "ax must hold 2 axes"),
        (
            lambda: plots.forecast(LEVEL.forecast(np.ones(13), 1, groups=range(13))),
            ValueError,
            "at most 12 panels",
        ),
        (lambda: plots.components(MONTHS), TypeError, "must be what decompose"),
        (lambda: plots.components(AHEAD), ValueError, "parts over time alone"),
        (lambda: plots.components(PARTS, VALUES[1:]), ValueError, "the result's 12 rows"),
        (lambda: plots.components(PARTS, MONTHS[::-1]), ValueError, "paired with"),
        (lambda: plots.residuals(VALUES), TypeError, "must be a DataArray"),
        (lambda: plots.residuals(AHEAD["state_mean"]), ValueError, "no other but series"),
        (lambda: plots.residuals(errors([np.nan, 1, 1])), ValueError, "two different values"),
        (lambda: plots.residuals(errors(VALUES), lags=12), ValueError, "below the 12 rows"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()
