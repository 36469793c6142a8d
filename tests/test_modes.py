"""Posteriors and likelihoods with several modes, against sums over fine grids."""

import pickle
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayesmodels as bm
from bayesmodels.exact.domains import REAL, Interval
from bayesmodels.exact.importance.peaks import log_volumes
from bayesmodels.exact.integrate import modes, multimodal, quadrature
from bayesmodels.exact.integrate.quadrature import QuadratureError, integrate

CLUSTER = np.linspace(-1, 1, 8)


def on_grid(log_density, *axes):
    """The nodes of a grid, (node, axis), and their probabilities."""
    nodes = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
    return nodes, special.softmax(log_density(nodes))


def assert_moments(marginal, nodes, mass):
    mean = mass @ nodes
    sd = np.sqrt(mass @ (nodes - mean) ** 2)
    np.testing.assert_allclose(marginal.mean(), mean, rtol=0, atol=1e-6 * sd.min())
    np.testing.assert_allclose(marginal.std(), sd, rtol=1e-6)


def student(errors, df):
    return -(df + 1) / 2 * np.log1p(errors**2 / df).sum(axis=-1)


@pytest.mark.parametrize("prior_sd", [3000, np.inf])
@pytest.mark.parametrize(
    "y",
    [
        np.r_[CLUSTER, CLUSTER + 35],
        np.r_[CLUSTER, CLUSTER + 4000],
        np.r_[CLUSTER * 3, CLUSTER[:7] / 10 + 12],
        np.r_[CLUSTER, CLUSTER[:2] + 300, CLUSTER + 600],
    ],
)
def test_every_cluster_of_student_data_is_a_mode(y, prior_sd):
    exact = bm.LinearRegression(noise_sd=1, noise_df=2, prior_sd=prior_sd).posterior(y)
    nodes, mass = on_grid(
        lambda w: student(y - w, 2) - 0.5 * (w[:, 0] / prior_sd) ** 2,
        np.arange(-40, y.max() + 40, 0.05),
    )
    assert_moments(exact["weights"], nodes, mass)
    assert 0.01 < mass[nodes[:, 0] < 6].sum() < 0.99  # control: one mode would not do


def test_two_lines_are_two_modes_with_their_quantiles_and_draws():
    x = np.tile(9 * CLUSTER + 2, 2)
    y = x * np.repeat([3, -3], 8) + np.r_[CLUSTER**2, CLUSTER**3]
    exact = bm.LinearRegression(noise_sd=1, noise_df=2, prior_sd=np.inf).posterior(y, x=x)
    nodes, mass = on_grid(
        lambda w: student(y - w[:, :1] - w[:, 1:] * x, 2),
        np.arange(-20, 20, 0.2),
        np.arange(-5, 5, 0.025) + 0.0125,
    )
    weights = pickle.loads(pickle.dumps(exact))["weights"]
    assert_moments(weights, nodes, mass)
    falling = mass[nodes[:, 1] < 0].sum()
    assert 0.1 < falling < 0.9
    assert weights.cdf(0)[1] == pytest.approx(falling, abs=1e-5)
    np.testing.assert_allclose(weights.cdf(weights.ppf([[0.02], [0.7]])), [[0.02] * 2, [0.7] * 2])
    assert bm.verify(exact.sample(4000, random_seed=0), exact).passed


@pytest.mark.parametrize("verb", ["mle", "map"])
def test_a_student_estimate_takes_the_higher_peak(verb):
    y = np.r_[np.linspace(-4, 4, 9), 25 + CLUSTER / 10]
    grid = np.arange(-5, 30, 0.001)
    best = grid[np.argmax(student(y - grid[:, None], 1))]
    assert abs(best - np.median(y)) > 15  # control: it is not the peak by the median
    fit = getattr(bm.LinearRegression(noise_sd=1, noise_df=1, prior_sd=np.inf), verb)(y)
    assert fit.weights[0] == pytest.approx(best, abs=1e-3)


def test_a_rare_narrow_component_of_the_prior_is_found():
    w, mu, sd = np.array([0.999, 0.001]), np.array([0, 7.3]), np.array([1, 0.001])
    spec = bm.LinearRegression(noise_sd=5, weights=pm.NormalMixture.dist(w, mu, sd))
    shares = w * stats.norm(mu, np.hypot(sd, 5)).pdf(1)
    means = (mu / sd**2 + 1 / 25) / (1 / sd**2 + 1 / 25)
    mean = spec.posterior([1.0])["weights"].mean()[0]
    assert mean == pytest.approx(shares @ means / shares.sum(), rel=1e-6)
    assert mean != pytest.approx(means[0], rel=0.01)


def test_two_states_share_three_clusters_in_both_ways():
    y = np.r_[CLUSTER, CLUSTER + 20, CLUSTER + 40]
    emission = bm.emissions.Normal(pm.StudentT.dist(100, mu=[0, 40], sigma=4), 1)
    exact = bm.Mixture(2, emission, weights=[0.5, 0.5]).posterior(y)

    def log_density(mu):
        terms = np.logaddexp(-0.5 * (y - mu[:, :1]) ** 2, -0.5 * (y - mu[:, 1:]) ** 2)
        return terms.sum(axis=1) + student((mu - [0, 40]) / 4, 100)

    nodes, mass = on_grid(log_density, np.arange(-3, 15, 0.1), np.arange(25, 43, 0.1))
    assert_moments(exact["mu"], nodes, mass)
    assert exact["mu"].std().min() > 4


def test_the_other_sign_is_a_mode():
    def log_density(x):
        return stats.norm.logpdf(np.abs(x), [300, 50]).sum(axis=1) - 1e9 * (x.prod(axis=1) < 0)

    grid = integrate(log_density, [REAL] * 2, np.array([[290.0, 40]]), ["a", "a"])
    assert grid.log_evidence == pytest.approx(np.log(2), abs=1e-6)
    assert grid.marginals[1].std() == pytest.approx(np.hypot(50, 1), rel=1e-6)


def test_a_frequency_is_found_among_its_side_lobes():
    t = np.arange(300)
    y = np.cos(0.7 * t) + np.cos(2.3 * t)

    def log_density(w):
        return -0.5 * np.sum((y - np.cos(w * t)) ** 2, axis=1)

    grid = integrate(log_density, [Interval(0.0, 3.0)], np.array([[1.5]]), ["w"])
    fine = np.r_[np.arange(0.69, 0.71, 2e-5), np.arange(2.29, 2.31, 2e-5)]
    assert_moments(grid.marginals[0], *on_grid(log_density, fine))


def test_too_many_modes_are_refused(monkeypatch):
    monkeypatch.setattr(modes, "MOST_MODES", 5)
    monkeypatch.setattr(quadrature, "MOST_MODES", 5)
    with pytest.raises(QuadratureError, match="5 modes or more"):
        integrate(lambda x: 50 * np.cos(x[:, 0]), [Interval(0.0, 60.0)], np.ones((1, 1)), ["x"])


@pytest.mark.parametrize(
    ("share", "center", "sd"),
    [(0.01, 0, 0.005), (0.5, 0, 0.001), (0.001, 0, 0.01), (0.01, 1.5, 1e-4)],
)
def test_a_spike_on_a_slab_keeps_its_mass(share, center, sd):
    w, mu, sd = np.array([share, 1 - share]), np.array([center, 0]), np.array([sd, 1])
    spec = bm.LinearRegression(1, weights=pm.NormalMixture.dist(w, mu, sd), intercept=False)
    for y in (np.array([1.0]), np.array([2.2]), np.array([3.4]), np.array([1.9, -0.4])):
        exact = spec.posterior(y, x=np.eye(len(y)))
        shares = w * stats.norm(mu, np.hypot(sd, 1)).pdf(y[:, None])
        means = (mu / sd**2 + y[:, None]) / (1 / sd**2 + 1)
        close = 1e-8 if len(y) == 1 else 1e-5
        assert exact.log_evidence == pytest.approx(np.log(shares.sum(axis=1)).sum(), abs=close)
        assert exact["weights"].mean() == pytest.approx(np.average(means, 1, shares), abs=close)


def test_a_distant_spike_does_not_take_the_tail_of_a_slab_and_lose_it():
    w, mu, sd = np.array([[0.18, 0.8, 0.02], [0, 0, 4], [0.003, 0.36, 0.03]])
    spec = bm.LinearRegression(1, weights=pm.NormalMixture.dist(w, mu, sd), intercept=False)
    evidence = w @ stats.norm(mu, np.hypot(sd, 1)).pdf(0.3)
    assert spec.posterior([0.3], x=[[1]]).log_evidence == pytest.approx(np.log(evidence), abs=1e-8)


@pytest.mark.parametrize(
    ("w", "mu", "sd", "y"),
    [
        ([0.3, 0.4, 0.3], [-1, 0, 2], [1e-4, 1, 1e-5], 0.3),  # one grid cannot resolve the three
        ([0.13, 0.57, 0.3], [-0.6, 0, 2.1], [1e-5, 1, 0.037], -1.1),  # the slab is found late
        ([0.13, 0.57, 0.3], [-0.6, 0, 2.1], [2e-5, 1, 0.037], -1.1),
    ],
)
def test_a_slab_is_not_counted_again_under_a_spike(w, mu, sd, y):
    spec = bm.LinearRegression(1, weights=pm.NormalMixture.dist(w, mu, sd), intercept=False)
    exact = spec.posterior([y], x=[[1]])
    evidence = np.dot(w, stats.norm(mu, np.hypot(sd, 1)).pdf(y))
    assert exact.log_evidence == pytest.approx(np.log(evidence), abs=1e-8)


def test_a_split_whose_borders_disagree_is_refused_if_no_other_does_better(monkeypatch):
    in_valleys = multimodal.Partition
    monkeypatch.setattr(multimodal, "Partition", lambda f, found, **_: in_valleys(f, found))
    prior = pm.NormalMixture.dist([0.13, 0.57, 0.3], [-0.6, 0, 2.1], [2e-5, 1, 0.037])
    with pytest.raises(QuadratureError, match="did not converge"):
        bm.LinearRegression(1, weights=prior, intercept=False).posterior([-1.1], x=[[1]])


@pytest.mark.parametrize("second", ["fails", "does worse"])
def test_the_first_split_stands_with_an_error_that_covers_its_sd(monkeypatch, second):
    split, made = multimodal._split, []

    def spoiled(*args):
        if not made:
            made.append(split(*args))
            return made[0]
        if second == "fails":
            raise QuadratureError
        return SimpleNamespace(error=1.0)

    monkeypatch.setattr(multimodal, "_split", spoiled)
    # The mass that is counted twice is slight, but it lies many sds from the mean.
    w, mu, sd = np.array([[0.998, 0.001, 0.001], [-1, 0, 2], [1e-4, 1, 1e-5]])
    spec = bm.LinearRegression(1, weights=pm.NormalMixture.dist(w, mu, sd), intercept=False)
    exact = spec.posterior([0.3], x=[[1]])
    shares, variances = w * stats.norm(mu, np.hypot(sd, 1)).pdf(0.3), 1 / (1 / sd**2 + 1)
    means = (mu / sd**2 + 0.3) * variances
    squares = variances + (means - np.average(means, weights=shares)) ** 2
    miss = abs(exact["weights"].std()[0] / np.sqrt(np.average(squares, weights=shares)) - 1)
    assert 1e-7 < miss <= exact.error < 1e-4


def test_the_borders_are_checked_where_no_moment_exists():
    def log_density(x):
        return special.logsumexp(stats.cauchy.logpdf(x, [-50, 50], 0.01), axis=1)

    grid = integrate(log_density, [REAL], np.array([[-50.0], [50]]), ["x"])
    assert grid.log_evidence == pytest.approx(np.log(2), abs=1e-9)
    assert grid.unseen < 1e-9


def test_the_volume_of_a_frame_keeps_columns_of_very_different_lengths():
    frame = np.random.default_rng(0).normal(size=(4, 3))
    volume = np.linalg.slogdet(frame.T @ frame)[1] / 2
    lengths = np.array([4e-95, 2e-195, 5e-48])
    found = log_volumes(np.array([frame, frame * lengths, frame * [1, 0, 1]]))
    np.testing.assert_allclose(found, [volume, volume + np.log(lengths).sum(), -np.inf], rtol=1e-12)
