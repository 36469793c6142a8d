"""Forecasts carry their law, and the calibration scores take them as they are."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayesmodels as bm
from bayesmodels._core import results
from bayesmodels._core.series import laws
from bayesmodels._core.spec import bind
from bayesmodels._runs.forecasts import forecast_quantiles
from bayesmodels.exact.mixtures import MixtureLaw

cal, e, GAP = bm.calibration, bm.emissions, np.nan
MONTHS = pd.period_range("2001-01", periods=15, freq="M")
SERIES = pd.Series(5 + 0.3 * np.sin(np.arange(15.0) ** 2), MONTHS)
PAST, CAME = SERIES[:12], SERIES[12:]
KNOWN, SCALES = bm.LocalLevel(0.1, 0.2), np.array([0.1, 0.2, 0.5])
MOVES = [[0.9, 0.1], [0.3, 0.7]]


def by_quadrature(cdf, y, low=-np.inf):
    below = integrate.quad(lambda x: cdf(x) ** 2, low, y, epsabs=1e-10)[0]
    return below + integrate.quad(lambda x: (1 - cdf(x)) ** 2, y, np.inf, epsabs=1e-10)[0]


def assert_scores(forecast, y, laws_by_step, low=-np.inf):
    """Each step's law is a list of (weight, frozen distribution)."""
    crps, logs = (f(forecast, y, pointwise=True).values for f in (cal.crps, cal.log_score))
    pit, quantiles = cal.pit(forecast, y).values, forecast_quantiles(forecast, [0.1, 0.9]).values
    for t, (value, parts) in enumerate(zip(y, laws_by_step, strict=True)):

        def cdf(x, parts=parts):
            return sum(w * law.cdf(x) for w, law in parts)

        assert logs[t] == pytest.approx(-np.log(sum(w * law.pdf(value) for w, law in parts)))
        assert pit[t] == pytest.approx(cdf(value))
        assert_allclose(cdf(quantiles[:, t]), [0.1, 0.9], atol=1e-8)
    assert crps[-1] == pytest.approx(by_quadrature(cdf, value, low), 1e-6)


def drawn(spec, y, count=1, steps=2, **values):
    """A tree that holds nothing but `predictions`."""
    longer = bind(spec, y, {}).ahead(steps, None, None)
    rng = np.random.default_rng(0)
    made = longer.likelihood.drawn_future(longer.known | values, count, rng, len(y))
    shape = xr.Dataset(coords={"chain": [0], "draw": np.arange(count)})
    return xr.DataTree.from_dict({"predictions": results.by_chain(made, shape)})


@pytest.fixture(scope="module")
def ahead(fit_at):
    spec = bm.LocalLevel(0.1)
    return spec.sample_forecast(fit_at(spec, PAST, {}, noise_sd=SCALES), 3, random_seed=0)


def moments_by_scale():
    each = [bm.LocalLevel(0.1, sd).forecast(PAST, 3) for sd in SCALES]
    return [[(x["y_mean"][t].item(), x["y_sd"][t].item()) for x in each] for t in range(3)]


@pytest.mark.parametrize("spec", [KNOWN, bm.Structural(bm.components.Level(0.1), noise_sd=0.2)])
def test_a_gaussian_forecast_is_scored_in_closed_form(spec):
    forecast = spec.forecast(PAST, 3)
    normal = stats.norm(forecast["y_mean"].values, forecast["y_sd"].values)
    for score in (cal.crps, cal.log_score, cal.coverage):
        expected = score(normal, CAME.to_numpy(), pointwise=True).values
        assert score(forecast, CAME) == pytest.approx(expected.mean())
        for made in (forecast, drawn(spec, PAST, 1, 3), drawn(spec, PAST, 40, 3)):
            found = score(made, CAME, pointwise=True)
            assert found.indexes["time"].equals(CAME.index)
            assert_allclose(found, expected, atol=1e-7)
    assert "errors are correlated across steps" in repr(cal.report(forecast, CAME))


def test_a_sampled_forecast_is_the_mixture_of_its_draws_laws(ahead, tmp_path):
    parts = [[(1 / 3, stats.norm(*x)) for x in step] for step in moments_by_scale()]
    ahead.to_netcdf(tmp_path / "ahead.nc")
    assert_scores(xr.load_datatree(tmp_path / "ahead.nc"), CAME, parts)
    one = ahead.sel(draw=[1])
    assert cal.log_score(one, CAME) == pytest.approx(cal.log_score(KNOWN.forecast(PAST, 3), CAME))
    assert cal.report(ahead, CAME).table["value"]["log_score"] == cal.log_score(ahead, CAME)


@pytest.mark.parametrize("family", ["norm", "lognorm"])
def test_pairing_each_draw_with_a_few_others_loses_little(family):
    rng = np.random.default_rng(0)
    mu, sd = rng.normal(0, 0.3, (1000, 1, 1)), rng.uniform(0.2, 0.6, (1000, 1, 1))
    parameters = {"loc": mu, "scale": sd} if family == "norm" else {"s": sd, "scale": np.exp(mu)}
    law = MixtureLaw(family, parameters, np.ones(mu.shape))
    x, below = np.linspace(-4, 30, 1701), 250  # x[below] is 1
    cdf = getattr(stats, family).cdf(x, **parameters).mean(axis=(0, 1))
    exact = integrate.simpson(cdf[: below + 1] ** 2, x=x[: below + 1])
    exact += integrate.simpson((1 - cdf[below:]) ** 2, x=x[below:])
    # The draws' own error, as a sample of the posterior, is about 0.3 / √1000.
    assert law.crps(np.ones(1)).item() == pytest.approx(exact, abs=0.1 * 0.3 / np.sqrt(1000))


def test_values_are_matched_by_their_labels(ahead):
    for forecast in (KNOWN.forecast(PAST, 3), ahead):
        whole = cal.crps(forecast, CAME, pointwise=True).values
        for same in (SERIES, CAME[::-1], CAME.to_timestamp(), CAME.to_numpy(), CAME.to_frame()):
            assert_allclose(cal.crps(forecast, same, pointwise=True), whole)
        for part in (CAME.iloc[[0, 2]], CAME.mask([False, True, False])):
            found = cal.crps(forecast, part, pointwise=True)
            assert_allclose(found, whole * [1, np.nan, 1])
            assert found.attrs["gaps"] == 1
        with pytest.raises(ValueError, match="must have the same index"):
            cal.crps(forecast, SERIES[11:14])
        with pytest.raises(ValueError, match="forecast's times, 2002-01 to 2002-03"):
            cal.crps(forecast, SERIES[:14])


def test_groups_and_several_series_keep_their_labels():
    groups = ["a"] * 6 + ["b"] * 6
    forecast = KNOWN.forecast(PAST.to_numpy(), 2, groups=groups)
    found = cal.crps(forecast, [5, 5.1, 5.2, 5.3], pointwise=True)
    assert found["group"].values.tolist() == list("aabb")
    assert_allclose(found[2:], cal.crps(KNOWN.forecast(PAST[6:], 2), [5.2, 5.3], pointwise=True))
    table = pd.DataFrame({"u": SERIES, "v": -SERIES})
    spec = bm.HMM(2, e.MvNormal([[5, -5], [4, -4]], [[1, 0.5], [0.5, 4]]), MOVES, "uniform")
    forecast = spec.forecast(table[:12], 3)
    weights = forecast["state_probability"].values
    density = np.sum(weights * stats.norm.pdf(-CAME.to_numpy()[:, None], [-5, -4], 2), axis=1)
    for made in (forecast, drawn(spec, table[:12], 2, 3)):
        found = cal.log_score(made, table, pointwise=True)
        assert_allclose(found.sel(series="v"), -np.log(density))
        assert forecast_quantiles(made, [0.5]).dims == ("quantile", "time", "series")
    with pytest.raises(ValueError, match="by position"):
        cal.crps(forecast, table[["v", "u"]])


@pytest.mark.parametrize(
    ("emission", "frozen", "low"),
    [
        (e.Normal([4.8, 7], [0.2, 1]), [stats.norm(4.8, 0.2), stats.norm(7, 1)], -np.inf),
        (e.Exponential([0.1, 2]), [stats.expon(0, 10), stats.expon(0, 0.5)], 0),
    ],
)
def test_an_hmm_is_scored_by_its_own_law(emission, frozen, low):
    spec = bm.HMM(2, emission, MOVES, "uniform")
    forecast, last = spec.forecast(PAST, 3), spec.filter(PAST)["state_probability"].values[-1]
    weights = [last @ np.linalg.matrix_power(MOVES, k) for k in (1, 2, 3)]
    assert_scores(forecast, CAME, [list(zip(w, frozen, strict=True)) for w in weights], low)
    assert cal.log_score(drawn(spec, PAST, 5, 3), CAME) == cal.log_score(forecast, CAME)
    as_normal = stats.norm(forecast["y_mean"].values, forecast["y_sd"].values)
    assert abs(cal.log_score(as_normal, CAME) - cal.log_score(forecast, CAME)) > 0.1
    with pytest.raises(ValueError, match="does not include the distribution"):
        cal.crps(forecast[["y_mean", "y_sd"]], CAME)


def test_counts_and_categories_are_scored_by_their_masses():
    levels, probs = np.arange(60), np.zeros((2, 60))
    probs[:, [1, 4]] = [[0.8, 0.2], [0.1, 0.9]]
    for emission, masses in [
        (e.Poisson([1, 9]), stats.poisson.pmf(levels, [[1], [9]])),
        (e.Categorical(probs[:, [4, 1]], categories=[4, 1]), probs),
    ]:
        spec = bm.HMM(2, emission, MOVES, "uniform")
        forecast = spec.forecast([1, 4, 4], 1)
        mass = forecast["state_probability"].values[0] @ masses
        for made in (forecast, drawn(spec, [1, 4, 4], 3, 1)):
            assert cal.log_score(made, [4]) == pytest.approx(-np.log(mass[4]))
            assert cal.crps(made, [4]) == pytest.approx(
                np.sum((mass.cumsum() - (levels >= 4)) ** 2)
            )
            quantiles = forecast_quantiles(made, [0.05, 0.9]).values.ravel()
            assert quantiles.tolist() == np.searchsorted(mass.cumsum(), [0.05, 0.9]).tolist()
            with pytest.raises(ValueError, match="whole numbers"):
                cal.crps(made, [1.5])
            with pytest.raises(ValueError, match="continuous log y"):
                bm.back_transform(made)
    text = bm.Mixture(2, e.Categorical(probs[:, [1, 4]], categories=["a", "b"]), [0.5, 0.5])
    for made in (text.forecast(["a"], 1), drawn(text, ["a"], 2, 1)):
        with pytest.raises(ValueError, match="y_probability"):
            cal.crps(made, [0])


def walk(observation):
    noise = pm.Normal.dist(0, 0.1)
    return bm.StateSpace(lambda x, t: x, observation, noise, pm.Normal.dist(1, 1))


def test_a_state_space_model_is_scored_given_its_drawn_states():
    counts, paths = walk(lambda x, t: pm.Poisson.dist(pm.math.exp(x) + t)), np.ones((50, 3, 1))
    tree = drawn(counts, [3, 2, 4], 50, state=paths)
    rates = np.exp(tree["predictions"]["state"].values[0, ..., 0]) + np.array([3, 4])
    expected = -np.log(stats.poisson.pmf([5, 9], rates).mean(axis=0))
    assert_allclose(cal.log_score(tree, [5, 9], pointwise=True), expected)
    many = drawn(counts, [3, 2, 4], 101, state=np.ones((101, 3, 1)))
    assert cal.crps(many, [GAP, 9]) == cal.crps(many["predictions"]["y"].values, [GAP, 9])
    with pytest.raises(ValueError, match="does not include the distribution"):
        cal.crps(counts.forecast([3, 2, 4], 2), [5, 9])

    sharp = walk(lambda x, t: pm.Normal.dist(x, 1e-3))
    with pytest.warns(UserWarning, match="unreliable for 2 of 2"):
        cal.log_score(drawn(sharp, [1, 1, 1], 50, state=paths), [1.0, 1.1])
    same = bm.LocalLevel(0.1, 1e-3, 1, 1)
    assert cal.log_score(sharp.forecast(PAST, 3), CAME) == pytest.approx(
        cal.log_score(same.forecast(PAST, 3), CAME)
    )

    other = drawn(walk(lambda x, t: pm.Laplace.dist(x, 1)), [1, 1, 1], 50, state=paths)
    draws = other["predictions"]["y"].values
    assert cal.crps(other, [1.0, 2.0]) == cal.crps(draws, [1.0, 2.0])
    assert_allclose(forecast_quantiles(other, [0.5])[0], np.median(draws[0], axis=0))
    assert_allclose(bm.back_transform(other)["predictions"]["y"], np.exp(draws))
    with pytest.raises(ValueError, match="log_score needs a density, which draws"):
        cal.log_score(other, [1.0, 2.0])


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.assign(y=np.exp(x["y"])),
        lambda x: x.assign(y=x["y"].copy(data=x["y"].values + 0.01)),
        lambda x: x.assign(y_sd=2 * x["y_sd"]),
        lambda x: x.map(np.exp, keep_attrs=True),
    ],
)
def test_a_law_that_is_no_longer_that_of_the_draws_is_not_used(ahead, change):
    changed = ahead.copy()
    changed["predictions"] = change(ahead["predictions"].to_dataset())
    assert cal.crps(changed, CAME) == cal.crps(changed["predictions"]["y"].values, CAME.to_numpy())
    for refusing in (lambda x: cal.log_score(x, CAME), bm.back_transform):
        with pytest.raises(ValueError, match="has been changed"):
            refusing(changed)


def test_a_forecast_of_logs_becomes_log_normal():
    logs = KNOWN.forecast(PAST, 3)
    forecast = bm.back_transform(logs)
    frozen = stats.lognorm(logs["y_sd"].values, scale=np.exp(logs["y_mean"].values))
    assert_allclose([forecast["y_mean"], forecast["y_sd"]], [frozen.mean(), frozen.std()])
    assert_allclose(forecast_quantiles(forecast, [0.2])[0], frozen.ppf(0.2))
    for y in (np.exp(CAME.to_numpy()), [-1.0, 0.0, 1e4]):
        assert cal.crps(forecast, y) == pytest.approx(cal.crps(frozen, y))
    jacobian = cal.log_score(forecast, np.exp(CAME)) - cal.log_score(logs, CAME)
    assert jacobian == pytest.approx(CAME.mean())
    assert "state_mean" not in forecast
    with pytest.raises(ValueError, match="has been changed"):
        cal.crps(forecast.assign(y_mean=forecast["y_mean"].copy(data=frozen.median())), CAME)
    with pytest.raises(ValueError, match="own scale already"):
        bm.back_transform(forecast)
    with pytest.raises(ValueError, match="exp overflows"):
        bm.back_transform(KNOWN.forecast([1000, 1001], 1))

    regimes = bm.HMM(2, e.Normal([4.8, 5.5], 0.2), MOVES, "uniform").forecast(PAST, 3)
    means = regimes["state_probability"].values @ np.exp(np.array([4.8, 5.5]) + 0.02)
    assert_allclose(bm.back_transform(regimes)["y_mean"], means)


@pytest.mark.parametrize("name", [None, "sales"])
def test_a_tree_of_logs_becomes_one_of_y(ahead, name, tmp_path):
    logs, key = xr.DataTree(xr.Dataset(attrs=ahead.attrs)), "sales::y" if name else "y"
    for group in ("predictions", "constant_data", "posterior"):
        logs = results.with_draws(logs, group, ahead[group].to_dataset(), name, replace=True)
    bm.back_transform(logs, name=name).to_netcdf(tmp_path / "y.nc")
    tree = xr.load_datatree(tmp_path / "y.nc")
    assert set(tree.children) == {"predictions", "constant_data"}
    assert_allclose(tree["constant_data"][key], np.exp(PAST))
    assert_allclose(tree["predictions"][key], np.exp(ahead["predictions"]["y"]))
    assert cal.log_score(tree, np.exp(CAME)) == pytest.approx(
        cal.log_score(ahead, CAME) + CAME.mean()
    )
    assert forecast_quantiles(tree, [0.5], name).indexes["time"].equals(CAME.index)
    if name is None:
        steps = moments_by_scale()
        parts = [[(1 / 3, stats.lognorm(s, scale=np.exp(m))) for m, s in step] for step in steps]
        assert_scores(tree, np.exp(CAME), parts, 0)


def test_what_is_no_forecast_is_refused(ahead):
    forecast = KNOWN.forecast(PAST, 3)
    for wrong, message in [
        (ahead.drop_nodes("predictions"), "must have a group 'predictions'"),
        (forecast[["state_mean"]], "must hold y_mean, or draws of y"),
        (forecast.isel(time=0), "must have the dimension time"),
        (KNOWN.filter(PAST), "does not include the distribution"),
    ]:
        with pytest.raises(ValueError, match=message):
            forecast_quantiles(wrong, [0.5])
    with pytest.raises(TypeError, match="got a Series"):
        bm.back_transform(CAME)
    with pytest.raises(ValueError, match="probs"):
        forecast_quantiles(forecast, [1.5])
    for degenerate in (KNOWN.forecast([np.nan], 1), bm.LocalLevel(0, 0).forecast([1], 1)):
        assert laws.family_of(degenerate) == "norm"
        with pytest.raises(ValueError, match="positive and finite"):
            cal.crps(degenerate, [1.0])
    assert forecast_quantiles(degenerate, [0.1]).item() == 1
