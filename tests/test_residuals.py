"""One-step errors, the filtered and smoothed y, and the test that the errors are independent."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesmodels as bm
from bayesmodels._core.spec import bind
from bayesmodels.calibration import _independence
from bayesmodels.exact import observations
from tests.oracles.every_path import emission_table, every_path
from tests.oracles.joint_gaussian import joint

cal, e, GAP = bm.calibration, bm.emissions, np.nan
MOVES, START = np.array([[0.9, 0.1], [0.3, 0.7]]), [0.4, 0.6]
TABLE = np.array([[GAP, 1.0], [0.3, GAP], [GAP, GAP], [2.5, 2.0], [5.1, 0.2], [GAP, 4.0]])


def conditional(system, y, entry, given, new):
    """The mean and sd of one entry given others, as a very wide start tends to them."""
    mean, cov, flat = joint(*system[:6], system.initial_mean[0], system.initial_cov[0], len(y))
    mean, cov = mean[-y.size :], (cov + 1e8 * flat @ flat.T)[-y.size :, -y.size :]
    seen = np.flatnonzero(given & ~np.isnan(y.ravel()))
    cross = cov[entry, seen].copy()
    # A new observation at a row shares its state with the old one, and not its noise.
    same_row = seen // y.shape[1] == entry // y.shape[1]
    if new:
        cross -= same_row * system.observation_cov[0][entry % y.shape[1], seen % y.shape[1]]
    gain = np.linalg.solve(cov[np.ix_(seen, seen)], cross)
    sd = np.sqrt(cov[entry, entry] - gain @ cross)
    return (GAP, np.inf) if sd > 100 else (mean[entry] + gain @ (y.ravel() - mean)[seen], sd)


@pytest.mark.parametrize(
    ("transition", "observation"),
    [
        ([[1, 1], [0, 0.8]], [[1, 0], [0.5, 1]]),
        (np.eye(2), [[1, 1], [2, 2]]),  # only the states' sum is ever pinned down
    ],
)
def test_the_kalman_family_matches_one_dense_gaussian(transition, observation):
    noise = [[1, 0.6], [0.6, 2]]
    spec = bm.LinearGaussianSSM(
        transition, observation, np.diag([0.5, 0.2]), noise, 0, "diffuse", [0.1, 0], [1, -1]
    )
    system, places = bind(spec, TABLE, {}).likelihood.one_system({}), np.arange(TABLE.size)

    def expected(given, new):
        found = [conditional(system, TABLE, i, given(i), new) for i in places]
        return np.transpose(found).reshape(2, *TABLE.shape)

    mean, sd = expected(lambda i: places < i, False)
    assert_allclose(spec.residuals(TABLE), (TABLE - mean) / sd, atol=1e-5)
    for verb, given in [
        (spec.filter, lambda i: places < i - i % 2),
        (spec.smooth, lambda i: places >= 0),
    ]:
        assert_allclose(verb(TABLE)[["y_mean", "y_sd"]].to_dataarray(), expected(given, True), 1e-5)


def test_groups_and_axes_are_each_their_own():
    y = np.random.default_rng(0).normal(size=(14, 2))
    y[[0, 4], [1, 0]] = GAP
    spec, times, groups = bm.Tracking(0.5, 1, 0.1), np.arange(14.0) ** 1.2, np.arange(14) % 2
    for verb in (spec.filter, spec.smooth, lambda *a, **k: spec.residuals(*a, **k).to_dataset()):
        both, alone = verb(y, times=times, groups=groups), verb(y[::2, 1:], times=times[::2])
        for name in {"y_mean", "y_sd", "residual"} & set(both):
            assert_allclose(both[name][::2, 1:], alone[name], atol=1e-9)
    assert np.isnan(alone["residual"].values.ravel()).tolist() == [True] * 4 + [False] * 3


def test_residuals_that_cannot_be_had_are_refused():
    with pytest.raises(ValueError, match="y is impossible"):
        bm.LocalLevel(0, 0).residuals([1, 2])
    with pytest.raises(ValueError, match="noise_sd"):
        bm.LocalLevel(1).residuals([1, 2])
    wide = bm.Tracking(1e-3, 1e-3, 0.1, initial_cov=1e14)
    with pytest.raises(ValueError, match="spoil the residuals"):
        wide.residuals(1e-3 * np.sin(np.arange(12.0)))
    with pytest.raises(TypeError, match="one-step-ahead predictions"):
        bm.PPCA(1, loadings=[[1], [2]], mu=0, noise_sd=1).residuals(TABLE)


def test_a_local_level_is_a_level_and_noise(fit_at):
    y, spec = np.array([1, GAP, 4, 2.0]), bm.LocalLevel(1, 2)
    parts, smoothed = spec.decompose(y), spec.smooth(y)
    assert_allclose(parts["level"], smoothed["state_mean"][:, 0])
    assert_allclose(parts["noise"], np.nan_to_num(y - parts["level"]))
    fit = fit_at(bm.LocalLevel(1), y, {}, noise_sd=np.tile([0.1, 2], 400))
    drawn = bm.LocalLevel(1).sample_components(fit, random_seed=0)["posterior"]
    assert_allclose((drawn["level"] + drawn["noise"])[0, :, [0, 2, 3]], [y[[0, 2, 3]]] * 800)
    level = stats.norm(smoothed["state_mean"][1, 0], smoothed["state_cov"][1, 0, 0] ** 0.5)
    for name, law in [("noise", stats.norm(0, 2)), ("level", level)]:
        assert stats.kstest(drawn[name].values[0, 1::2, 1], law.cdf).pvalue > 1e-3
    with pytest.raises(ValueError, match="needs an observed value"):
        spec.decompose([GAP, GAP])


MU, COV = np.array([[0.0, 1], [5, 2]]), np.array([[[1, 0.6], [0.6, 2]], [[2, -1], [-1, 1.5]]])


@pytest.mark.parametrize(
    ("family", "parameters"),
    [("MvNormal", {"mu": MU, "cov": COV}), ("Normal", {"mu": MU, "sd": MU + 1})],
)
def test_an_hmm_matches_every_path(family, parameters):
    spec = bm.HMM(2, getattr(e, family)(**parameters), MOVES, START)

    def paths(y):
        return every_path(emission_table(family, y, **parameters), MOVES, START)

    # The derivative of Φ(residual) in an entry is its density given the entries before it.
    places, step = np.arange(TABLE.size).reshape(TABLE.shape), 1e-5
    for i in places[~np.isnan(TABLE)]:
        moved = [spec.residuals(TABLE + x * (places == i)).values.flat[i] for x in (-step, step)]
        before, after = (paths(np.where(places < n, TABLE, GAP)) for n in (i, i + 1))
        density = np.exp(after.log_likelihood - before.log_likelihood)
        assert np.diff(special.ndtr(moved)).item() / (2 * step) == pytest.approx(density, 1e-5)
    assert (np.isnan(spec.residuals(TABLE)) == np.isnan(TABLE)).all()
    assert_allclose(spec.smooth(TABLE)["y_mean"], paths(TABLE).smoothed @ MU)
    for name in ("y_mean", "y_sd"):
        assert_allclose(spec.filter(TABLE)[name][4], spec.forecast(TABLE[:4], 1)[name][0])
    mixed = spec.residuals(TABLE, groups=list("ababab"))
    assert_allclose(mixed[1::2], spec.residuals(TABLE[1::2]))


@pytest.mark.parametrize(
    "emission",
    [
        e.Poisson([0.5, 4]),
        e.Exponential([0.2, 3]),
        e.Categorical([[0.8, 0.2, 0], [0.1, 0.3, 0.6]], categories=list("abc")),
    ],
)
def test_the_residuals_of_the_right_hmm_are_independent_normals(emission):
    spec = bm.HMM(2, emission, MOVES, START)
    y = spec.simulate(3000, random_seed=0)["y"].values
    assert cal.report(stats.norm(), spec.residuals(y, random_seed=1)).p_value > 1e-3
    memoryless = bm.Mixture(2, emission, [0.75, 0.25]).residuals(y, random_seed=1)
    assert stats.kstest(memoryless[::10], "norm").pvalue > 1e-3
    assert cal.report(stats.norm(), memoryless).independence.p_value < 1e-6
    assert ("y_mean" in spec.filter(y)) == (y.dtype.kind in "fi")


def test_far_tails_keep_their_digits():
    normal = bm.Mixture(2, e.Normal([0, 0], [1, 1]), [0.5, 0.5])
    assert_allclose(normal.residuals([-300, -9, 9, 300]), [-300, -9, 9, 300])
    counts = bm.Mixture(1, e.Poisson(2000)).residuals([1, 6000], random_seed=0).values
    logs = stats.poisson.logpmf(np.arange(9000), 2000)
    low, high = special.log_ndtr([counts[0], -counts[1]])
    assert logs[0] < low < special.logsumexp(logs[:2]) < -1000
    assert special.logsumexp(logs[6001:]) < high < special.logsumexp(logs[6000:]) < -1000
    tails = observations.Poisson(np.array([2000.0])).log_tails(np.array([50.0, 6000]))
    assert_allclose(np.diag(tails), [special.logsumexp(logs[:50]), special.logsumexp(logs[6001:])])


def test_a_distribution_outside_scipy_takes_its_tails_from_its_cdf():
    class Own(observations.Poisson):
        scipy_name = None

    rate, y = np.array([2.5]), np.array([0.0, 3])
    assert_allclose(Own(rate).log_tails(y), observations.Poisson(rate).log_tails(y))


def walk(observation):
    return bm.StateSpace(lambda x, t: x, observation, pm.Normal.dist(0, 1), pm.Normal.dist(1, 2))


def test_a_state_space_model_has_residuals_by_its_filter():
    y, same = TABLE[:, 0], bm.LocalLevel(1, 2, 1, 2)
    linear = walk(lambda x, t: pm.Normal.dist(x, 2))
    assert_allclose(linear.residuals(y), same.residuals(y))
    for verb in ("filter", "smooth"):
        ours, theirs = (getattr(x, verb)(y)[["y_mean", "y_sd"]] for x in (linear, same))
        xr.testing.assert_allclose(ours, theirs)
    nearly = walk(lambda x, t: pm.StudentT.dist(1e6, mu=x, sigma=2))
    # A cdf from 4,000 particles has an error below 0.008, which is under 0.04 in these scores.
    assert_allclose(nearly.residuals(y, random_seed=0), same.residuals(y), atol=4 * 0.04)
    with pytest.warns(RuntimeWarning, match="particles collapsed"):
        nearly.residuals([0, 40], random_seed=0)
    with pytest.raises(ValueError, match="residuals needs a linear Gaussian model"):
        walk(lambda x, t: pm.Laplace.dist(x, 1)).residuals(y)
    with pytest.raises(ValueError, match="y is impossible"):
        walk(lambda x, t: pm.Poisson.dist(x**2)).residuals([1, -1])


def test_later_rows_take_the_categories_of_the_fit():
    spec = bm.HMM(2, e.Categorical())
    longer = bind(spec, ["b", "a", "c"], {}).followed_by(["c", None], {})
    assert_allclose(longer.data.values[:, 0], [1, 0, 2, 2, GAP])
    with pytest.raises(ValueError, match=r"y_new must hold the fit's categories \[0, 1\]; got 3"):
        bind(spec, [0, 1, 1], {}).followed_by([1, 3], {})


def test_later_rows_of_a_mixture_may_have_labels_in_any_order():
    y = pd.Series([0.1, 2, 3, 0.4, 5], [7, 2, 9, 1, 4])
    target = bind(bm.Mixture(2), y[:3], {})
    assert target.followed_by(y[3:], {}).data.labels.equals(y.index)
    with pytest.raises(ValueError, match="must hold new rows; got the label 9"):
        target.followed_by(y[2:], {})
    varying = bind(bm.HMM(2, transition=np.tile(MOVES, (3, 1, 1))), [0.1, 2, 3], {})
    with pytest.raises(ValueError, match="sample_update needs a spec that suits any number"):
        varying.followed_by([1], {})


def alternating(n, rng):
    """Standard normal values whose lag-1 correlation is −0.7."""
    y = rng.standard_normal(n)
    for t in range(1, n):
        y[t] = -0.7 * y[t - 1] + np.sqrt(0.51) * y[t]
    return y


def test_a_report_finds_memory_that_the_model_lacks(fit_at):
    rng, spec = np.random.default_rng(0), bm.Mixture(1, e.Normal(sd=1))
    y, mu = alternating(120, rng), rng.normal(0, 0.05, (200, 1))
    y[[5, 6, 50]] = GAP
    report = cal.report(fit_at(spec, y, {}, mu=mu))
    assert report.p_value < 0.002
    assert report.independence.autocorrelation == pytest.approx(-0.7, abs=4 * np.sqrt(0.51 / 120))
    assert "Independence of the one-step errors" in repr(report)
    with_memory = fit_at(bm.ARIMA((1, 0, 0), mean=0, ar=[-0.7]), y, {}, noise_sd=0.7 + mu[:, 0])
    assert cal.report(with_memory).p_value > 0.002
    assert cal.report(stats.norm(), y).independence is None

    coin = bm.Mixture(1, e.Categorical())
    report = cal.report(fit_at(coin, np.arange(80) % 2, {}, probs=np.full((200, 1, 2), 0.5)))
    assert report.test.p_value > 0.05 > 0.002 > report.p_value


def test_the_errors_of_a_fit_keep_their_places(fit_at):
    y = pd.Series([1, 2, GAP, 4, 3, 1, 2, 2.0], [0, 0, 1, 1, 2, 2, 3, 3])
    fit = fit_at(bm.LocalLevel(1), y, {"groups": list("abababab")}, noise_sd=np.ones(2))
    places = _independence.places_in_fit(fit, fit["observed_data"]["y"])
    assert places.sequence.tolist() == [0, 1, 0, 1, 0]  # b, a, b, a, b
    assert places.row.tolist() == [1, 2, 2, 3, 3]


def independence(errors, groups=None):
    dims = ("time", "series")[: errors.ndim]
    coords = {} if groups is None else {"group": ("time", groups)}
    places = _independence.places_in_residuals(xr.DataArray(errors, coords, dims, "residual"))
    return _independence.serial_test(errors[~np.isnan(errors)], places, np.random.default_rng(0))


def test_pairs_are_neighbours_in_one_sequence_and_series():
    rng = np.random.default_rng(1)
    y = alternating(200, rng)
    woven = np.column_stack([y, rng.standard_normal(200)]).ravel()
    assert independence(woven, np.arange(400) % 2).autocorrelation < -0.2
    assert abs(independence(woven).autocorrelation) < 0.2
    assert np.isnan(independence(np.where(np.arange(200) % 2, y, GAP)).autocorrelation)
    assert independence(y, np.arange(200)) is None
    assert independence(y[:9]) is None
    z = rng.standard_normal(101)
    assert independence(np.column_stack([z[1:], z[:-1]])).p_value < 0.001  # one leads the other


def test_the_two_tests_together_keep_their_false_alarm_rate():
    rng = np.random.default_rng(0)
    errors = (xr.DataArray(z, dims="time", name="residual") for z in rng.normal(size=(60, 20)))
    reports = [cal.report(stats.norm(), z, random_seed=rng) for z in errors]
    assert stats.kstest([x.independence.p_value for x in reports], "uniform").pvalue > 1e-3
    assert stats.binomtest(sum(x.p_value <= 0.5 for x in reports), 60).pvalue > 1e-3
    assert all(x.p_value <= 1 - (1 - x.independence.p_value) ** 2 + 1e-12 for x in reports)
