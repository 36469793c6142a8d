"""Structural against one dense Gaussian, statsmodels, and a published fit."""

import pickle
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, stats

import bayesmodels as bm
from bayesmodels._core.spec import bind
from tests.oracles import components as dense
from tests.oracles.joint_gaussian import condition

c = bm.components


def generated(seed, n=30):
    """Some sum of components with known parameters, with data and its dense matrices."""
    rng = np.random.default_rng(seed)
    x, pairs = pd.DataFrame(rng.normal(size=(n, 2)) * [1, 30], columns=["a", "b"]), []
    x.loc[: n // 2, "a"] *= rng.integers(2)  # a step, which keeps its state diffuse for long

    def sd():
        return rng.uniform(0.1, 1) * (rng.random() < 0.8)

    def add(chance, component, oracle, *values):
        if rng.random() < chance:
            absent = component in (c.Trend, c.Cycle) and 0 in values[1:] and 1 not in values[1:]
            with pytest.warns(match="always zero") if absent else nullcontext():
                pairs.append((component(*values), oracle(*values)))

    add(0.3, c.Level, dense.level, sd())
    add(0.8 * (not pairs), c.Trend, dense.trend, sd(), sd(), rng.choice([1, 0.7]))
    season = [(4, None), (5, None), (4, 2), (7, 2), (6.5, 1)][rng.integers(5)]
    add(0.7, c.Season, dense.season, *season, sd())
    add(0.4, c.Cycle, dense.cycle, rng.uniform(8, 12), rng.choice([1, 0.8]), sd())
    ar, ma = [[0.6], [0.5, -0.3]][rng.integers(2)], [[], [0.4], [0.3, 0.2]][rng.integers(3)]
    if rng.random() < 0.4 or not pairs:
        pairs.append((c.ARMA(len(ar), len(ma), ar, ma or None, 0.7), dense.arma(ar, ma, 0.7)))
    has_x = rng.random() < 0.5
    add(has_x, c.Regression, lambda drift: dense.regression(x.values, drift), [sd(), sd() / 30])
    y = np.cumsum(rng.normal(size=n)) + 5
    y[rng.choice(n, rng.integers(4), replace=False)] = np.nan
    noise_sd = rng.uniform(0.2, 1)
    return SimpleNamespace(
        spec=bm.Structural(*(pair[0] for pair in pairs), noise_sd=noise_sd),
        matrices=dense.summed([pair[1] for pair in pairs], noise_sd, n),
        y=y,
        data={"x": x} if has_x else {},
    )


def moments_of_y(exact, matrices, row):
    z = matrices[3][row, 0]
    return z @ exact.mean[row], np.sqrt(z @ exact.cov[row] @ z + matrices[5].item())


@given(st.integers(0, 10_000))
@settings(max_examples=30)
def test_any_sum_is_its_dense_gaussian(seed):
    m = generated(seed)
    exact, smoothed = condition(m.y[:, None], *m.matrices), m.spec.smooth(m.y, **m.data)
    assert m.spec.log_likelihood(m.y, **m.data) == pytest.approx(exact.log_likelihood, abs=1e-7)
    assert_allclose(smoothed["state_mean"], exact.mean, atol=1e-7)
    assert_allclose(smoothed["state_cov"], exact.cov, atol=1e-7)
    wanted = [moments_of_y(exact, m.matrices, row) for row in range(len(m.y))]
    assert_allclose(smoothed[["y_mean", "y_sd"]].to_dataarray().T, wanted, atol=1e-7)

    parts = m.spec.decompose(m.y, **m.data).to_dataarray().sum("variable")
    assert_allclose(parts, np.where(np.isnan(m.y), smoothed["y_mean"], m.y), atol=1e-8)
    signal = parts - m.spec.decompose(m.y, **m.data)["noise"]
    assert_allclose(signal, smoothed["y_mean"], atol=1e-7)

    # Given the first 25 rows: the state at the last of them, and the rows after.
    exact = condition(np.r_[m.y[:25], [np.nan] * 5][:, None], *m.matrices)
    filtered, ahead = m.spec.filter(m.y, **m.data), m.spec.forecast(m.y[:25], 5, **m.data)
    assert_allclose(filtered["state_mean"][24], exact.mean[24], atol=1e-7)
    assert_allclose(filtered["state_cov"][24], exact.cov[24], atol=1e-7)
    wanted = [moments_of_y(exact, m.matrices, row) for row in range(25, 30)]
    assert_allclose(ahead[["y_mean", "y_sd"]].to_dataarray().T, wanted, atol=1e-7)
    assert_allclose(filtered[["y_mean", "y_sd"]].to_dataarray()[:, 25], wanted[0], atol=1e-7)
    diffuse = np.isinf(filtered["y_sd"].values) & ~np.isnan(m.y)
    assert diffuse.sum() == np.isinf(m.matrices[-1]).sum()


@given(st.integers(0, 10_000))
@settings(max_examples=20)
def test_gradient_is_the_slope_of_the_likelihood(seed):
    m = generated(seed)
    inside = {k: x for k, x in m.spec.parameters.items() if np.all((x != 0) & (x != 1))}
    if "cycle_damping" not in inside:  # an undamped cycle has no default period
        inside.pop("cycle_period", None)
    target = bind(m.spec.given(**dict.fromkeys(inside)), m.y, m.data)
    coordinates = target.coordinates({})
    point = coordinates.points({name: np.array([x]) for name, x in inside.items()})[0]
    steps = 1e-5 * np.eye(len(point))
    up, down = (target.log_likelihood(coordinates.stacks(point + s)) for s in (steps, -steps))
    found = target.value_and_gradient(coordinates.around(point))[1]
    assert_allclose(found, (up - down) / 2e-5, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("parts", "options", "values"),
    [
        ([c.Level(0.5)], {"level": "llevel"}, [0.25]),
        (
            [c.Trend(0.5, 0.1), c.Season(12, sd=0.2)],
            {"level": "lltrend", "seasonal": 12},
            [0.25, 0.01, 0.04],
        ),
        (
            [c.Trend(0, 0.1), c.Season(7, sd=0.2, name="week"), c.Season(11.5, 2, 0.3)],
            {"level": "strend", "seasonal": 7, "freq_seasonal": [{"period": 11.5, "harmonics": 2}]},
            [0.01, 0.04, 0.09],
        ),
        (
            [c.Level(0.5), c.Cycle(9, 1, 0.3)],
            {"level": "llevel", "cycle": True, "stochastic_cycle": True},
            [0.25, 0.09, 2 * np.pi / 9],
        ),
        (
            [c.Level(0.5), c.ARMA(2, ar=[0.5, -0.3], arma_sd=0.7)],
            {"level": "llevel", "autoregressive": 2},
            [0.25, 0.49, 0.5, -0.3],
        ),
    ],
)
def test_agrees_with_statsmodels(parts, options, values):
    y = np.cumsum(np.random.default_rng(0).normal(size=80))
    y[[30, 31, 55]] = np.nan
    spec = bm.Structural(*parts, noise_sd=0.8)
    theirs = sm.tsa.UnobservedComponents(y, **options, use_exact_diffuse=True).smooth(
        [0.64, *values]
    )
    assert spec.log_likelihood(y) == pytest.approx(theirs.llf, abs=1e-6)
    assert_allclose(
        spec.smooth(y)["state_mean"].sel(component="level"), theirs.level.smoothed, atol=1e-6
    )
    ours, ahead = spec.forecast(y, 15), theirs.get_forecast(15)
    assert_allclose(
        [ours["y_mean"], ours["y_sd"]], [ahead.predicted_mean, ahead.se_mean], atol=1e-7
    )
    errors = theirs.standardized_forecasts_error[0, 25:]
    assert_allclose(spec.residuals(y)[25:], np.where(np.isnan(y[25:]), np.nan, errors), atol=1e-6)


def test_seat_belts(case):
    belts = case("seatbelts_structural")
    table, published = belts.data.set_index("month"), belts.reference["published"]
    y, x = np.log(table["drivers"]), table[["law"]].assign(petrol=np.log(table["petrol_price"]))
    spec = bm.Structural(c.Level(), c.Season(12, harmonics=6), c.Regression())
    names = {"noise_sd": "H", "level_sd": "Q_level", "season_sd": "Q_seasonal"}
    known = spec.given(**{ours: published[theirs] ** 0.5 for ours, theirs in names.items()})
    computed, tolerance = (
        belts.reference[k] for k in ("computed_at_published_variances", "tolerance")
    )
    assert known.log_likelihood(y, x=x) == pytest.approx(computed["loglik_all_constants"], abs=1e-6)
    states, parts = known.smooth(y, x=x), known.decompose(y, x=x)
    for name in x:
        mean = states["state_mean"].sel(component=name)
        assert_allclose(mean, computed[f"beta_{name}"]["mean"], atol=1e-6)
        variance = states["state_cov"].sel(component=name, component_2=name)
        assert_allclose(np.sqrt(variance), computed[f"beta_{name}"]["sd"], atol=1e-6)
    assert_allclose(parts["level"], belts.expected["level_mean"], atol=1e-5)
    assert_allclose(parts["season"], belts.expected["seasonal_mean"], atol=1e-5)
    assert_allclose(np.sqrt(states["state_cov"][:, 0, 0]), belts.expected["level_sd"], atol=1e-5)
    fit = spec.mle(y, x=x)
    for ours, theirs in names.items():
        wanted = pytest.approx(published[theirs], rel=tolerance["mle_relative"][theirs])
        assert fit.parameters[ours] ** 2 == wanted


def test_a_long_season_is_as_accurate_as_least_squares():
    """The first rows barely tell a year's waves apart, which ruins a filter that relies on them."""
    days = np.arange(800)
    angles = 2 * np.pi * np.outer(days, np.arange(1, 7)) / 365.25
    design = np.c_[np.ones(800), days, np.cos(angles), np.sin(angles)]
    y = design @ np.linspace(1, 0.1, 14) + np.random.default_rng(0).normal(size=800)
    spec = bm.Structural(c.Trend(0, 0), c.Season(365.25, 6, 0), noise_sd=1)
    weights, (squares,), *_ = np.linalg.lstsq(design, y)
    terms = 800 * np.log(2 * np.pi) + squares + np.linalg.slogdet(design.T @ design)[1]
    assert spec.log_likelihood(y) == pytest.approx(-terms / 2, abs=1e-7)
    assert_allclose(spec.smooth(y)["y_mean"], design @ weights, atol=1e-7)
    step = design[700] @ np.linalg.lstsq(design[:700], y[:700])[0]
    assert spec.filter(y)["y_mean"][700] == pytest.approx(step, abs=1e-7)


def test_groups_are_independent_sequences():
    one, two = generated(3), generated(4)
    spec = bm.Structural(c.Trend(0.5, 0.1, 0.8), c.Season(4, sd=0.2), noise_sd=0.6)
    y, groups = np.c_[one.y, two.y].ravel(), ["a", "b"] * 30
    each = [spec.log_likelihood(m.y) for m in (one, two)]
    assert spec.log_likelihood(y, groups=groups) == pytest.approx(sum(each))
    assert_allclose(spec.decompose(y, groups=groups)["trend"][1::2], spec.decompose(two.y)["trend"])
    ahead = spec.forecast(y, 3, groups=groups)
    assert_allclose(ahead["y_mean"][ahead["group"] == "b"], spec.forecast(two.y, 3)["y_mean"])


def test_draws_have_the_smoothed_law(fit_at):
    m, count = generated(11, n=20), 4000
    spec = m.spec.given(noise_sd=None)
    idata = fit_at(spec, m.y, m.data, noise_sd=np.full(count, m.spec.noise_sd))
    exact = condition(m.y[:, None], *m.matrices)
    paths = spec.sample_states(idata, random_seed=1)["posterior"]["state"].values.reshape(count, -1)
    # Random contrasts over the whole path test its covariance across time too.
    contrasts = np.random.default_rng(2).normal(size=(paths.shape[1], 10))
    errors = (paths - exact.mean.ravel()) @ contrasts
    errors /= np.sqrt(np.diag(contrasts.T @ exact.path_cov @ contrasts))
    assert min(stats.kstest(column, "norm").pvalue for column in errors.T) > 1e-4
    assert stats.kstest(1.2 * errors[:, 0], "norm").pvalue < 1e-4

    drawn = spec.sample_components(idata, random_seed=3)["posterior"]
    means = m.spec.decompose(m.y, **m.data)
    total = sum(drawn[name] for name in means).values[0]
    assert_allclose((total - m.y)[:, ~np.isnan(m.y)], 0, atol=1e-8)
    for name, mean in means.items():
        error = drawn[name].std(("chain", "draw")) / np.sqrt(count)
        assert (abs(drawn[name].mean(("chain", "draw")) - mean) <= 4.5 * error + 1e-9).all()


def test_default_priors_follow_the_units_and_ignore_fixed_patterns():
    y = np.log(bm.datasets.air_passengers())
    x = pd.DataFrame({"a": np.random.default_rng(0).normal(size=144)}, y.index)
    spec = bm.Structural(c.Trend(), c.Season(12), c.Regression(None))

    def scales(y, x):
        return np.hstack([prior.typical() for prior in bind(spec, y, {"x": x}).priors.values()])

    pattern = 50 + np.arange(144) + np.tile(np.arange(12), 12)
    assert_allclose(scales(1e6 * (y + pattern), x / 10), scales(y, x) * 1e6 * [1, 1, 1, 10, 1])


def test_a_level_is_the_local_level():
    flow, spec = bm.datasets.nile(), bm.Structural(c.Level(pm.HalfNormal.dist(50)), noise_sd=120)
    ours, theirs = spec.posterior(flow), bm.LocalLevel(pm.HalfNormal.dist(50), 120).posterior(flow)
    assert_allclose(ours.summary(), theirs.summary(), rtol=1e-6)
    with pytest.raises(ValueError, match="diffuse start is an improper prior"):
        _ = ours.log_evidence


def test_a_fit_with_covariates_pickles():
    m = generated(1)
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    fit = bm.Structural(c.Level(), c.Season(4, name="quarter"), c.Regression()).mle(m.y, x=x)
    copy = pickle.loads(pickle.dumps(fit))
    assert repr(copy) == repr(fit)
    assert copy.log_likelihood(m.y, x=x[["b", "a"]]) == fit.log_likelihood(m.y, x=x)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bm.Structural(), "needs a component"),
        (lambda: bm.Structural(c.Level), "got the class Level"),
        (lambda: bm.Structural(c.Level(), c.Trend()), "one Level or one Trend"),
        (lambda: bm.Structural(c.Season(4), c.Season(7)), "give each its own name="),
        (lambda: bm.Structural(c.ARMA(1), c.ARMA(2)), "keep one"),
        (lambda: bm.Structural(c.Season(4, name="state")), "must not be 'state'"),
        (lambda: bm.Structural(c.Season(24), c.Season(168, 7, name="week")), "harmonics than 7"),
        (lambda: c.Season(1), "at least 2 rows"),
        (lambda: c.Cycle(1.5), "at least 2 rows"),
        (lambda: c.Season(365.25), "whole number unless harmonics"),
        (lambda: c.Season(12, 7), "at most half the period"),
        (lambda: c.Season(8760), "8,759 states, over the limit"),
        (lambda: c.Season(7, name="a b"), "must be a word"),
        (lambda: c.Trend(damping=1.2), "damping"),
        (lambda: c.ARMA(0), "p or q must be at least 1"),
        (lambda: c.ARMA(1, ar=1), "must be stationary"),
    ],
)
def test_a_senseless_model_is_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


WALK = np.cumsum(np.random.default_rng(0).normal(size=24))
NOISE = np.random.default_rng(1).normal(size=24)
NO_SPRING = np.where(np.arange(24) % 4 == 1, np.nan, WALK)


@pytest.mark.parametrize(
    ("parts", "y", "data", "message"),
    [
        ([c.Season(52)], WALK, {}, "period, 52, is longer than y's 24 rows"),
        ([c.Season(20, 2)], WALK, {"groups": ["a", "b"] * 12}, "12 rows in group 'a'"),
        ([c.Trend(), c.Season(24)], WALK, {}, "at least 25 observed values"),
        ([c.Level(), c.Season(4)], NO_SPRING, {}, "do not determine the level and the season"),
        ([c.Level()], np.c_[WALK, WALK], {}, "must be one series"),
        ([c.Level()], WALK, {"x": NOISE}, r"add bm.components.Regression\(\)"),
        ([c.Regression()], WALK, {}, "x is needed"),
        ([c.Level(), c.Regression()], WALK, {"x": {"k": np.full(24, 3)}}, "'k' is constant"),
        ([c.Level(), c.Regression()], WALK, {"x": {"k": np.zeros(24)}}, "'k' is constant"),
        ([c.Trend(), c.Regression()], WALK, {"x": {"t": np.arange(24)}}, "'t' and the trend are"),
        ([c.Regression()], WALK, {"x": {"a": NOISE, "b": 2 * NOISE}}, "'a' and x's column 'b' are"),
        ([c.Level(), c.Regression()], WALK, {"x": {"level": NOISE}}, "two states are called"),
        ([c.Regression([1, 2])], WALK, {"x": NOISE}, "one for each of"),
        ([c.Regression()], WALK, {"x": NOISE[:20]}, "20"),
        ([c.Regression()], WALK, {"x": NO_SPRING}, "NaN|nan|missing"),
        ([c.Trend()], np.arange(24), {}, "not fitted exactly by a fixed trend"),
    ],
)
def test_data_that_cannot_be_fitted_are_refused(parts, y, data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bm.Structural(*parts).priors(y, **data)


def test_what_has_no_answer_is_refused():
    with pytest.raises(ValueError, match="every scale is 0"):
        bm.Structural(c.Level(0), noise_sd=0).smooth(WALK)
    assert bm.Structural(c.Level(0), noise_sd=0).log_likelihood(WALK) == -np.inf
    with pytest.raises(ValueError, match="diffuse start has no draws"):
        bm.Structural(c.Level(1), noise_sd=1).simulate(10)


def test_an_undamped_cycle_needs_its_period_kept_from_other_waves():
    y = np.sin(2 * np.pi * np.arange(120) / 9) + np.random.default_rng(0).normal(size=120)

    def spec(period):
        return bm.Structural(c.Level(0), c.Season(12, sd=0), c.Cycle(period, 1, 0), noise_sd=1)

    for period in (None, pm.Uniform.dist(7, 13), pm.Gamma.dist(9, 1)):
        with pytest.raises(ValueError, match="a prior on a bounded range"):
            spec(period).mle(y)
    assert spec(pm.Uniform.dist(7, 11)).mle(y).cycle_period == pytest.approx(9, abs=0.2)


def test_a_damped_part_with_no_shocks_is_warned_of():
    for make in (lambda: c.Cycle(11, sd=0), lambda: c.Trend(slope_sd=0, damping=0.9)):
        with pytest.warns(UserWarning, match="always zero"):
            make()


def test_draws_are_not_reweighted_into_a_wider_prior():
    y = np.random.default_rng(0).normal(size=68)
    for period, can in ((None, False), (pm.Uniform.dist(5, 20), True)):
        spec = bm.Structural(c.Cycle(period))
        assert bind(spec, y).can_reweight(bind(spec, y[:60])) is can


def test_the_draws_of_a_forecast_need_no_room_for_covariances():
    spec, y = bm.Structural(c.Level(1), c.Season(168, sd=0), noise_sd=1), np.zeros(17_520)
    assert len(bind(spec, y).ahead(24, None, None).data) == 17_544
    with pytest.raises(ValueError, match="the states of 17,544 steps"):
        spec.forecast(y, 24)
    with pytest.raises(ValueError, match="a path of 1,017,520 steps"):
        bind(spec, y).ahead(10**6, None, None)


@pytest.mark.parametrize(("period", "harmonics"), [(365.25, 2), (365.25, 3), (168, 3)])
def test_the_general_filter_does_not_hide_lost_digits(period, harmonics):
    y = np.random.default_rng(0).normal(size=800)
    angles = 2 * np.pi * np.arange(1, harmonics + 1) / period
    turns = [[[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]] for a in angles]
    general = bm.LinearGaussianSSM(
        transition=linalg.block_diag(1, *turns),
        observation=[[1] + [1, 0] * harmonics],
        transition_cov=1e-4 * np.eye(1 + 2 * harmonics),
        observation_cov=[[1]],
        initial_cov="diffuse",
    )
    twin = bm.Structural(c.Level(0.01), c.Season(period, harmonics, 0.01), noise_sd=1)
    assert general.log_likelihood(y) == pytest.approx(twin.log_likelihood(y), abs=1e-4)
    for verb in (general.residuals, general.given(observation_cov=None).mle):
        with pytest.raises(ValueError, match="barely tell the diffuse states apart"):
            verb(y)
