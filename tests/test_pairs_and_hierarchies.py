"""The three conjugate pairs against quadrature and formulas, and the hierarchies against grids."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function
from bayesmodels._core.quadrature import by_quadrature
from bayesmodels._core.spec import bind
from tests.oracles import mixed

VALUES = np.array([3.0, np.nan, 0, 5, 2])
PAIRS = {
    "rate": (bm.GammaPoisson(2, 0.5), {"exposure": np.array([1, 9, 2, 0.5, 1])}),
    "gamma given": (bm.GammaPoisson(1, 1, pm.Gamma.dist(3, 2)), {}),
    "exponential given": (bm.GammaPoisson(1, 1, pm.Exponential.dist(4)), {}),
    "normal": (bm.NormalInverseGamma(1, 0.5, 3, 4), {}),
    "known sd": (bm.NormalInverseGamma(1, 0.5, 3, 4, sd=2), {}),
}


@pytest.mark.parametrize("name", PAIRS)
def test_closed_forms_match_quadrature_and_update_in_steps(name):
    spec, data = PAIRS[name]
    exact, (slow, _) = spec.posterior(VALUES, **data), by_quadrature(bind(spec, VALUES, data))
    assert exact.method == "closed form"
    assert exact.log_evidence == pytest.approx(slow.log_evidence, abs=1e-6)
    for key, x in exact.items():
        grid = slow.marginals[key]
        assert_allclose(
            [x.mean(), x.std(), x.ppf(0.2)], [grid.mean(), grid.std(), grid.ppf(0.2)], rtol=1e-5
        )

    early, last = ({k: x[rows] for k, x in data.items()} for rows in (slice(4), slice(4, 5)))
    before = pickle.loads(pickle.dumps(spec.posterior(VALUES[:4], **early)))
    after = before.update(VALUES[4:], **last)
    pd.testing.assert_frame_equal(after.summary(), exact.summary())
    gain = after.log_evidence - before.log_evidence
    assert before.predictive(**last).logpdf(VALUES[4]) == pytest.approx(gain)
    assert_allclose(bm.decide.model_probabilities({"a": after, "b": exact}).iloc[:, -1], 0.5)
    with pytest.raises(ValueError, match="same"):
        bm.decide.model_probabilities({"a": before.update([4.0]), "b": exact})


def test_moments_that_do_not_exist_and_priors_that_are_not_conjugate():
    sd = bm.NormalInverseGamma(0, 1, 0.25, 1).posterior([1.0])["sd"]
    assert np.isfinite(sd.mean())
    assert sd.var() == np.inf
    assert bm.NormalInverseGamma(0, 1, 0.25, 1).posterior([])["sd"].mean() == np.inf
    other = bm.NormalInverseGamma(0, 2, 1, 1, sd=pm.LogNormal.dist(np.log(3), 1e-3)).posterior(
        [6.0]
    )
    assert (other.method, other["mu"].mean()) == ("quadrature", pytest.approx(2))
    assert bm.GammaPoisson(1, 1, pm.HalfNormal.dist(1)).posterior([2]).method == "quadrature"


def test_labels_and_counts_give_one_dirichlet():
    spec = bm.DirichletCategorical({"c": 0.5, "a": 1, "b": 2})
    forms = [
        spec.posterior(["a", None, "c", "a"]),
        spec.posterior(counts={"a": 2, "c": 1}),
        spec.posterior(counts=[1, 2, 0]),
    ]
    forms.append(spec.posterior(["a"]).update(["c"]).update(counts={"a": 1}))
    for exact in forms:
        assert list(exact.coords("probs")["category"]) == ["c", "a", "b"]
        assert_allclose(exact["probs"].mean(), np.array([1.5, 3, 2]) / 6.5)
        assert exact.log_evidence == pytest.approx(np.log(1 / 3.5 * 0.5 / 4.5 * 2 / 5.5))
    assert_allclose(
        exact.predictive(4).pdf(0)[1], np.prod((3.5 + np.arange(4)) / (6.5 + np.arange(4)))
    )
    assert exact.correlation().iloc[0, 1] == pytest.approx(-np.sqrt(1.5 * 3 / (5 * 3.5)))
    coin = bm.DirichletCategorical(probs=pm.Dirichlet.dist([3, 2])).posterior([1, 1, 0])
    assert coin.log_evidence == pytest.approx(bm.Coin(2, 3).posterior("HHT").log_evidence)


def test_new_rows_of_the_pairs(fit_at):
    spec = bm.GammaPoisson(1, 1)
    idata, hours = (
        fit_at(spec, [1, 2], {}, rate=np.full(4000, 2.0)),
        pd.Series([1, 50], ["short", "long"]),
    )
    drawn = spec.sample_predictive(idata, exposure=hours, random_seed=0)["predictions"]["y"]
    assert_allclose(drawn.sel(obs=["short", "long"]).mean(("chain", "draw")), [2, 100], rtol=0.05)
    assert spec.sample_predictive(idata, n=7)["predictions"]["y"].shape[-1] == 7


@pytest.mark.parametrize(
    ("y", "sd"),
    [
        ([9, 1, 4, -2, np.nan], [6, 1, 2, 4, 1]),
        (np.linspace(-1, 1, 30), np.full(30, 3.0)),
        ([0, 1, 90], [0.01, 3, 1]),
    ],
    ids=["ordinary", "complete pooling", "none"],
)
def test_each_groups_normal_posterior(y, sd):
    y, sd = np.array(y, float), np.array(sd, float)
    exact = bm.HierarchicalNormal(pm.Normal.dist(0, 10), pm.HalfNormal.dist(20)).posterior(y, sd=sd)
    levels = np.array([0.001, 0.05, 0.5, 0.8, 0.99])
    quantiles = exact["theta"].ppf(levels[:, None])
    blind = np.where(np.isnan(y), 1e4, sd)  # a gap says as little as a huge error does
    for j in (0, len(y) - 1):
        found = mixed.school_cdf(
            quantiles[:, j], j, np.nan_to_num(y), blind, 10, stats.halfnorm(0, 20).logpdf
        )
        assert_allclose(special.ndtri(found), special.ndtri(levels), atol=2e-3)


@pytest.mark.parametrize("y", [[0, 1, 9, 30], [0, 0, 0, 1]], ids=["ordinary", "rare"])
def test_each_groups_beta_posterior(y):
    y, trials = np.array(y), np.array([3, 10, 20, 50])
    exact = bm.HierarchicalBinomial(concentration=pm.LogNormal.dist(2, 1)).posterior(
        y, trials=trials
    )
    levels = np.array([0.1, 0.5, 0.95])
    for j in (0, 3):
        found, evidence = mixed.ward_cdf(
            exact["theta"].ppf(levels[:, None])[:, j],
            j,
            y,
            trials,
            stats.lognorm(1, scale=np.exp(2)),
        )
        assert_allclose(found, levels, atol=1e-3)
    assert exact.log_evidence == pytest.approx(evidence, abs=1e-3)


def test_with_no_successes_the_far_tail_of_theta_keeps_its_mass():
    exact = bm.HierarchicalBinomial(concentration=0.2).posterior([0, 0, 0], trials=10)
    u = np.linspace(-30, 15, 4001)
    a, b = 0.2 * special.expit([u, -u])
    masses = special.softmax(np.log(a * b) + 3 * (special.betaln(a, b + 10) - special.betaln(a, b)))
    for x in (1e-200, 1e-20, 0.01):
        below = masses @ special.betainc(a, b + 10, x)
        assert exact["theta"].cdf(x)[0] == pytest.approx(below, abs=2e-4)


def test_the_higher_of_two_peaks_is_the_estimate():
    y, sd = np.array([-1.5, 0.8, -8.6]), np.array([0.07, 0.95, 14.43])
    fit, taus = bm.HierarchicalNormal().mle(y, sd=sd), np.linspace(0, 5, 501)[:, None]
    weights = 1 / (sd**2 + taus**2)
    means = (weights @ y / weights.sum(axis=1))[:, None]
    heights = stats.norm.logpdf(y, means, weights**-0.5).sum(axis=1)
    assert fit.log_likelihood(y, sd=sd) == pytest.approx(heights.max(), abs=1e-6)


def test_a_group_of_a_hierarchy_can_be_an_option():
    options = [bm.HierarchicalNormal(0, 1).posterior([y, 5], sd=1) for y in (0, 2)]
    best = bm.decide.probability_best(options, var_name="theta[0]")
    assert best[1] == pytest.approx(stats.norm.cdf(1), abs=1e-6)


def test_counts_passed_as_labels_get_a_warning():
    with pytest.warns(UserWarning, match="pass it as counts="):
        bm.DirichletCategorical().posterior([12, 30, 7])


def test_a_hierarchys_textbook_model_is_centred():
    y, sd = np.array([9, np.nan, 4]), np.array([6, 1, 2])
    model = bm.HierarchicalNormal(1, 3).model(y, sd=sd, reparameterize=False)
    theta = np.array([2.0, 0, 5])
    expected = stats.norm.logpdf(theta, 1, 3).sum() + np.nansum(stats.norm.logpdf(y, theta, sd))
    assert numpy_function(model.value_vars, [model.logp()])(theta)[0] == pytest.approx(expected)
    shares = bm.HierarchicalBinomial(0.25, 8).model([1, 3], trials=4, reparameterize=False)
    assert shares["theta"].str_repr() == "theta ~ Beta(2, 6)"


def test_a_hierarchy_scores_and_predicts_new_groups(fit_at):
    spec, y = bm.HierarchicalNormal(tau=3), pd.Series([9.0, 1], ["a", "b"])
    idata = fit_at(spec, y, {"sd": [4, 1]}, mu=np.zeros(4000))
    assert_allclose(idata["log_likelihood"]["y"][0, 0], stats.norm.logpdf(y, 0, [5, np.sqrt(10)]))
    same, new = (
        spec.sample_predictive(idata, random_seed=0, **x)["predictions"] for x in ({}, {"sd": 4})
    )
    assert_allclose(same["theta"].mean(("chain", "draw")), [9 * 9 / 25, 0.9], atol=0.16)
    assert_allclose([new["theta"].std(), new["y"].std()], [3, 5], rtol=0.05)
    own, pooled = (line.get_ydata() for line in bm.plots.shrinkage(spec, idata).lines[1:])
    assert_allclose([own, pooled], [y, [9 * 9 / 25, 0.9]], atol=0.2)
    assert_allclose(spec.mle(y, sd=3).theta, [7, 3], rtol=1e-6)


FLAT = {"mu": pm.Flat.dist(), "tau": pm.HalfFlat.dist()}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bm.GammaPoisson(1, 1).posterior([1.5]), "values that a Poisson can take"),
        (lambda: bm.GammaPoisson(1, 1).posterior([1], exposure=0), "exposure must be positive"),
        (lambda: bm.NormalInverseGamma(0, 1, 1, 1).mle([2, 2]), "y does not vary"),
        (lambda: bm.DirichletCategorical().posterior(), "either y"),
        (lambda: bm.DirichletCategorical(2, [0.5, 0.5]), "either alpha or probs"),
        (lambda: bm.DirichletCategorical(probs=[0.5, 0.6]), "must sum to 1"),
        (lambda: bm.DirichletCategorical([1, 1]).posterior(counts=[1, 2, 3]), "each of the 3"),
        (
            lambda: bm.DirichletCategorical(classes=[1, 2]).posterior(counts=[1, 2, 3]),
            "have 2 entr",
        ),
        (lambda: bm.DirichletCategorical().posterior(counts=[1, -2]), "whole numbers from 0"),
        (lambda: bm.DirichletCategorical().posterior(counts=np.eye(2)), "got shape"),
        (lambda: bm.DirichletCategorical().posterior(["a", "b"]).update(["c"]), "only the classes"),
        (lambda: bm.DirichletCategorical(0.5).map(counts=[3, 0]), "no single answer"),
        (lambda: bm.DirichletCategorical().simulate(), "simulate takes n"),
        (lambda: bm.DirichletCategorical(probs=pm.Uniform.dist(shape=2)), "needs a Dirichlet"),
        (lambda: bm.HierarchicalNormal().posterior([1, 2]), "sd is needed"),
        (lambda: bm.HierarchicalNormal().posterior([1, 2], sd=[1, 0]), "sd must be positive"),
        (lambda: bm.HierarchicalNormal(**FLAT).posterior([1, 2], sd=1), "need 3 observed groups"),
        (lambda: bm.HierarchicalNormal(0, 0).posterior([1, 2], sd=1), "theta has one value"),
        (lambda: bm.HierarchicalNormal(0, 1).sample([1, 2], sd=1), "needs an unknown parameter"),
        (lambda: bm.HierarchicalBinomial().posterior([1, 2]), "trials is needed"),
        (lambda: bm.HierarchicalBinomial().posterior([1, 2], trials=2.5), "trials must be whole"),
        (lambda: bm.HierarchicalBinomial().posterior([1, 3], trials=2), "got 3 of 2"),
        (lambda: bm.HierarchicalBinomial(None, FLAT["tau"]).posterior([1], trials=2), "improper"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
