"""HMM and Mixture: maximum likelihood, the posterior's mode, labels, and the answer keys."""

import numpy as np
import pymc as pm
import pytest
from hmmlearn import hmm
from scipy import stats
from sklearn.mixture import GaussianMixture

import bayesmodels as bm
from bayesmodels._core.description import unknown_names
from bayesmodels._core.spec import bind
from bayesmodels.models.hmm import answer
from bayesmodels.models.hmm.estimation import em
from tests.oracles.every_path import likelihoods

E, FREE = bm.emissions, np.nan
STICKY = [[0.9, 0.1], [0.2, 0.8]]
TRUTHS = {
    "Normal": E.Normal([[0, 1], [3, -1]], [[1, 1], [0.5, 2]]),
    "MvNormal": E.MvNormal([[0, 1], [3, -1]], [[[1, 0.8], [0.8, 1]], [[1, -0.5], [-0.5, 2]]]),
    "Poisson": E.Poisson([2, 7]),
    "Exponential": E.Exponential([0.2, 3]),
    "Categorical": E.Categorical([[0.05, 0.15, 0.8], [0.7, 0.2, 0.1]], ["a", "b", "c"]),
}


@pytest.mark.parametrize("family", TRUTHS)
@pytest.mark.parametrize("initial", [None, "stationary"])
def test_em_climbs_to_where_the_gradient_vanishes(family, initial):
    truth, groups = bm.HMM(2, TRUTHS[family], STICKY, "stationary"), np.arange(400) % 20
    y = truth.simulate(groups=groups, random_seed=0)["y"].values.astype(object)
    y[np.random.default_rng(0).random(y.shape) < 0.1] = None
    spec = bm.HMM(2, getattr(E, family)(), initial=initial)
    fit, other = (spec.mle(y, groups=groups, method=method) for method in ("em", "gradient"))
    assert fit.convergence.converged
    assert (np.diff(fit.convergence.trace) > -1e-10).all()
    top = fit.log_likelihood(y, groups=groups)
    assert top == pytest.approx(fit.convergence.trace[-1])
    assert top > truth.log_likelihood(y, groups=groups)
    for name, value in fit.parameters.items():
        np.testing.assert_allclose(value, other.parameters[name], atol=2e-4)


# hmmlearn 0.3.3 sets an array's shape in place, which NumPy 2.5 deprecates.
@pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning:hmmlearn")
def test_baum_welch_takes_hmmlearns_steps():
    start = bm.HMM(2, E.Poisson([3, 4]), STICKY, [0.5, 0.5])
    y = start.given(rate=[2, 7]).simulate(300, random_seed=0)["y"].values
    theirs = hmm.PoissonHMM(2, n_iter=6, tol=-np.inf, init_params="")
    theirs.startprob_, theirs.transmat_, theirs.lambdas_ = [0.5, 0.5], STICKY, np.c_[[3.0, 4]]
    theirs.fit(y[:, None])
    spec = bm.HMM(2, E.Poisson())
    problem = (target := bind(spec, y)).problem
    ours = em.iterate(problem, target.patterns, problem.point(start.parameters), 6)
    np.testing.assert_allclose(ours.trace[:-1], theirs.monitor_.history, rtol=1e-11)
    np.testing.assert_allclose(ours.point["transition"], theirs.transmat_, rtol=1e-9)


def test_a_mixture_agrees_with_scikit_learn():
    y = bm.Mixture(2, TRUTHS["MvNormal"], [0.4, 0.6]).simulate(300, random_seed=0)["y"].values
    ours = bm.Mixture(2, E.MvNormal()).mle(y)
    theirs = GaussianMixture(2, reg_covar=0, tol=1e-13, max_iter=999, random_state=0).fit(y)
    order = np.argsort(theirs.means_[:, 0])
    np.testing.assert_allclose(ours.emission.cov, theirs.covariances_[order], rtol=1e-4)
    found = ours.smooth(y)["state_probability"]
    np.testing.assert_allclose(found, theirs.predict_proba(y)[:, order], atol=1e-5)


@pytest.mark.parametrize("method", ["em", "gradient"])
def test_published_earthquake_fits(case, method):
    published = case("earthquakes_poisson_hmm").reference["published_maximum_likelihood"]
    specs = bm.HMM(3, E.Poisson(), initial="stationary"), bm.HMM(3, E.Poisson())
    y = bm.datasets.earthquakes()
    for spec, best in zip((*specs, bm.Mixture(3, E.Poisson())), published.values(), strict=True):
        fit = spec.mle(y, method=method)
        assert -fit.log_likelihood(y) == pytest.approx(best["negative_loglik"], abs=1e-4)
        np.testing.assert_allclose(fit.emission.rate, best["rates"], atol=0.002)


@pytest.mark.parametrize("columns", ["both_columns", "eruptions", "waiting"])
def test_old_faithful(case, columns):
    geyser = case("mixture_old_faithful")
    y, best = (
        geyser.data.filter(regex=columns.replace("both_columns", ".")),
        geyser.reference[columns],
    )
    fit = bm.Mixture(2, E.MvNormal()).mle(y)
    assert fit.log_likelihood(y) == pytest.approx(best["loglik"], abs=1e-4)
    for ours, theirs in (("mu", "means"), ("cov", "covariances"), ("weights", "weights")):
        np.testing.assert_allclose(fit.parameters[ours], best[theirs], rtol=1e-3)


@pytest.mark.parametrize("method", ["em", "gradient"])
def test_a_collapse_is_reported(method):
    with pytest.raises(ValueError, match="collapsed onto a point"):
        bm.Mixture(2).mle([0.0] * 10 + [5.1, 4.2, 6.3, 5.5], method=method)
    rng = np.random.default_rng(0)
    y = np.r_[rng.normal(0, 1, 60), rng.normal(3, 1, 60), 9]
    if method == "em":
        with pytest.warns(RuntimeWarning, match="collapsed onto a point"):
            assert bm.Mixture(2).mle(y, starts=40).sd.min() > 0.5
    assert bm.Mixture(3).map(y).sd.min() > 0.1


def test_a_collapse_onto_waits_of_zero_has_a_remedy_that_works():
    spec, y = bm.Mixture(2, bm.emissions.Exponential()), [0.0] * 10 + [5.1, 0.7, 2.3, 9.5]
    with pytest.raises(
        ValueError, match=r"value 0 repeated 10 times\. Use map.* gamma prior on rate"
    ):
        spec.mle(y)
    assert spec.map(y).emission.rate.max() < 100


def test_em_says_when_it_has_not_converged():
    with pytest.warns(RuntimeWarning, match="not converged after 3 iterations"):
        fit = bm.Mixture(3, E.Poisson()).mle(bm.datasets.earthquakes(), max_iterations=3)
    assert not fit.convergence.converged


def test_structure_is_kept_and_sets_the_labels():
    rng = np.random.default_rng(0)
    y = np.repeat([8.0, 0, 4], [30, 50, 20]) + rng.normal(size=100)
    patterns = (
        [[FREE, FREE, 0], [0, FREE, FREE], [0, 0, 1]],
        pm.Dirichlet.dist(np.eye(3) + np.eye(3, k=1)),
    )
    for pattern in patterns:
        spec = bm.HMM(3, transition=pattern, initial=[1, 0, 0])
        fit = spec.mle(y)
        np.testing.assert_allclose(fit.mu, [8, 0, 4], atol=0.5)
        moves = [[29 / 30, 1 / 30, 0], [0, 0.98, 0.02], [0, 0, 1]]
        np.testing.assert_allclose(fit.transition, moves, rtol=0.01)
        assert "order" not in repr(spec.priors(y))


def test_one_state_and_a_state_that_is_never_visited():
    y = [1.0, 2.0, 6.0]
    for spec in (bm.HMM(1), bm.Mixture(1)):
        np.testing.assert_allclose([spec.mle(y).mu, spec.mle(y).sd], [[3], [np.std(y)]])
    fit = bm.HMM(2, E.Poisson(), [[1, 0], [FREE, FREE]], [1, 0]).mle(y)
    assert fit.rate[0] == pytest.approx(3)
    assert np.isfinite(fit.rate[1])
    exact = bm.HMM(1, E.Poisson(pm.Gamma.dist(2, 4))).posterior([7])
    assert exact["rate"].cdf(2.0) == pytest.approx(stats.gamma.cdf(2, 9, scale=1 / 5))


def test_map_is_the_conjugate_mode_when_the_states_are_plain():
    spec = bm.HMM(2, E.Normal([0, 100], 1), pm.Dirichlet.dist([[3, 2], [2, 5]]), "uniform")
    mode = spec.map([0, 0, 0, 100, 100, 0])
    np.testing.assert_allclose(mode.transition, [[4 / 6, 2 / 6], [2 / 7, 5 / 7]], rtol=1e-6)


def test_changing_units_changes_nothing_else():
    y = bm.HMM(2, E.Normal([0, 3], 1), STICKY, "uniform").simulate(200, random_seed=0)["y"].values
    plain, scaled = bm.HMM(2).map(y), bm.HMM(2).map(5e6 + 1e-3 * y)
    np.testing.assert_allclose(scaled.mu - 5e6, 1e-3 * plain.mu, atol=1e-7)
    np.testing.assert_allclose(scaled.transition, plain.transition, atol=1e-4)


@pytest.mark.parametrize(
    ("spec", "ordered"),
    [
        (bm.HMM(2, E.Poisson()), True),
        (bm.HMM(2, E.Poisson(pm.Gamma.dist([2, 2], 1)), [[0.9, 0.1], [0.1, 0.9]], "uniform"), True),
        (bm.HMM(2, E.Poisson(pm.Gamma.dist([2, 3], 1))), False),
        (bm.HMM(2, E.Poisson(), STICKY), False),
        (bm.HMM(2, E.Poisson(), pm.Dirichlet.dist([4, 1])), False),
        (bm.HMM(2, E.Poisson(), initial=[1, 0]), False),
        (bm.Mixture(2, E.Normal(sd=[1, 2])), False),
        (bm.Mixture(2, E.Normal(mu=0)), True),
    ],
)
def test_states_are_ordered_only_if_all_labels_are_alike(spec, ordered):
    y = [1, 2, 9, 8]
    assert ("increasing order" in repr(spec.priors(y))) == ordered
    fixed, name = bind(spec, y).with_fixed_priors().spec, unknown_names(spec)[-1]
    draws = np.array([fixed.simulate(3, random_seed=seed)[name] for seed in range(10)])
    assert (np.diff(draws) > 0).all() == ordered


def test_regimes_of_volatility_are_ordered_by_their_sd():
    y = bm.HMM(2, E.Normal(0, [4, 1]), STICKY, "uniform").simulate(500, random_seed=0)["y"]
    assert repr(bm.HMM(2).priors(y)).endswith("sigma=1), in increasing order")
    np.testing.assert_allclose(bm.HMM(2).mle(y).sd, [1, 4], rtol=0.2)


def weighted_prior_draws(family, K, y, count=150_000):
    """Draws from priors that treat all labels alike, sorted, with their likelihoods."""
    rng, y = np.random.default_rng(0), np.array(y, float)[:, None]
    A, initial = (
        np.stack([rng.dirichlet(row, count) for row in 1 + np.eye(K)], 1),
        np.full((count, K), 1 / K),
    )
    if family == "Categorical":
        spec, x = E.Categorical(), rng.dirichlet(np.ones(3), (count, K))
        emitted = x[:, :, y[:, 0].astype(int)].mT
    elif family == "Normal":
        spec, x = E.Normal(pm.Normal.dist(1, 2), 1.5), rng.normal(1, 2, (count, K))
        emitted = stats.norm.pdf(y, x[:, None], 1.5)
    else:
        spec, x = getattr(E, family)(pm.Gamma.dist(2, 0.8)), rng.gamma(2, 1 / 0.8, (count, K))
        rate = x[:, None]
        emitted = stats.poisson.pmf(y, rate) if family == "Poisson" else rate * np.exp(-rate * y)
    weights = likelihoods(np.where(np.isnan(y), 1, emitted), A, initial)
    order, each = x.reshape(count, K, -1)[..., 0].argsort(axis=1), np.arange(count)[:, None]
    A = A[each[..., None], order[:, :, None], order[:, None]]
    spec = bm.HMM(K, spec, pm.Dirichlet.dist(1 + np.eye(K)), "uniform")
    return spec, {"transition": A, unknown_names(spec)[-1]: x[each, order]}, weights


@pytest.mark.parametrize(
    ("family", "K", "y"),
    [
        ("Poisson", 3, [0, 5, 4]),
        ("Exponential", 2, [0.1, np.nan, 2.0, 1.5]),
        ("Normal", 2, [-1, 3, 3.5, np.nan]),
        ("Categorical", 2, [0, 0, 2, 1, 1]),
    ],
)
def test_enumeration_agrees_with_brute_force(family, K, y):
    spec, draws, weights = weighted_prior_draws(family, K, y)
    exact, shares = spec.posterior(y), weights / weights.sum()
    error = np.sqrt((shares**2).sum())
    assert exact.method == "enumeration"
    assert exact.log_evidence == pytest.approx(np.log(weights.mean()), abs=4 * error)
    for name, x in draws.items():
        distance = (np.tensordot(shares, x, 1) - exact[name].mean()) / exact[name].std()
        assert np.abs(distance).max() < 4.5 * error
        below = np.tensordot(shares, x < exact[name].ppf(0.2), 1)
        np.testing.assert_allclose(below, 0.2, atol=4.5 * 0.4 * error)
    assert np.abs(np.tensordot(shares, x[:, ::-1], 1) - exact[name].mean()).max() > 0.1


@pytest.mark.parametrize(
    "spec",
    [
        bm.HMM(2, E.Poisson(), [[0.8, 0.2], [0.2, 0.8]], "uniform"),
        bm.HMM(2, E.Poisson([2, 8]), initial="uniform"),
        bm.Mixture(3, E.Poisson([1, 4, 9])),
        bm.HMM(3, E.Poisson([1, 4, 9]), [[FREE, FREE, 0.1], [0, FREE, FREE], [0, 0, 1]], [1, 0, 0]),
    ],
)
def test_quadrature_agrees_with_enumeration(spec, monkeypatch):
    y = [2, 1, 3, np.nan, 11, 9, 4]
    summed = spec.posterior(y)
    monkeypatch.setattr(answer, "_QUICK_PATHS", 1)
    integrated = spec.posterior(y)
    assert (summed.method, integrated.method) == ("enumeration", "quadrature")
    assert integrated.log_evidence == pytest.approx(summed.log_evidence, abs=1e-6)
    np.testing.assert_allclose(integrated.summary(), summed.summary(), rtol=1e-4)
    assert bm.verify(integrated.sample(2000, random_seed=0), summed).passed


def test_no_exact_posterior_says_why():
    y = bm.datasets.earthquakes()
    with pytest.raises(ValueError, match=r"3\^107 paths are too many.*this spec has 11"):
        bm.HMM(3, E.Poisson()).posterior(y)
    with pytest.raises(ValueError, match="conjugate priors"):
        bm.HMM(2).posterior(y[:5])
    with pytest.raises(ValueError, match="proper prior"):
        bm.Mixture(2, E.Normal(pm.Flat.dist())).posterior(y)


def test_a_rival_labelling_that_no_chain_visits_is_announced():
    y = np.random.default_rng(0).normal(np.repeat([-3, 3], 30))
    spec = bm.Mixture(2, bm.emissions.Normal(sd=1), weights=[0.4, 0.6])
    with pytest.warns(RuntimeWarning, match="another mode, with roughly 50%"):
        spec.sample(y, draws=200, random_seed=1, quiet=True)
    spec.sample(y[18:], draws=200, random_seed=1, quiet=True)  # 12 and 30 settle the labels
