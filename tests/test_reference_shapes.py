"""`bm.reference` on posteriors of varied shape: its error is truthful, or it refuses.

`python -m benchmarks.reference_errors` has the full study.
"""

from itertools import product

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayesmodels as bm
from tests.oracles.known_posteriors import POSTERIORS

pytestmark = pytest.mark.long

SHAPES = [
    "correlated normal, 5", "skewed gammas, 12", "sparse simplex, 7", "two unequal modes, 6",
    "16 mirrored modes, 4", "order statistics, 5", "walls from a Potential, 4",
    "Cholesky factor, 6", "eight schools, 10", "centred eight schools, 10",
    "group means, non-centred, 11", "Neal's funnel, 10",
]  # fmt: skip


@pytest.mark.parametrize("label", SHAPES)
def test_the_true_error_is_within_the_reported_one(label):
    known = POSTERIORS[label]()
    answer = bm.reference(known.model, random_seed=1)
    assert 0 < answer.error < 0.005
    for name, (mean, sd) in known.moments.items():
        assert np.max(np.abs(answer[name].mean() - mean) / sd) < 4 * answer.error
        np.testing.assert_allclose(answer[name].std(), sd, rtol=0.02)
    if known.log_evidence is not None:
        assert abs(answer.log_evidence - known.log_evidence) < 4 * answer.log_evidence_error


def test_what_cannot_be_weighed_is_refused_with_a_remedy():
    with pm.Model() as model:
        pm.Normal("x", 0, pm.LogNormal("scales", 0, 3, shape=5))  # a funnel for each scale
    with pytest.raises(ValueError, match=r"weights are too uneven.*non-centred"):
        bm.reference(model, random_seed=1)


@pytest.mark.parametrize("seed", range(3))
def test_a_prior_in_conflict_with_the_data_keeps_both_modes(seed):
    with pm.Model() as model:
        pm.StudentT("y", 3, mu=pm.StudentT("x", 3), observed=100)
        pm.Normal("rest", shape=3)
    answer = bm.reference(model, tolerance=0.005, random_seed=seed)
    assert abs(answer["x"].mean() - 50) < 4 * answer.error * 50


def test_each_discrete_state_has_its_own_mode():
    """With a vague prior, a weight that is switched off is far wider than one that is on."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 4))
    y = x @ [0.45, 0.35, 0, 0.4] + rng.normal(size=100)
    with pm.Model() as model:
        weights = pm.Normal("b", 0, 100, shape=4) * pm.Bernoulli("on", 0.5, shape=4)
        pm.Normal("y", x @ weights, observed=y)
    states = np.array(list(product((0, 1), repeat=4)))
    covariances = (np.eye(100) + 100**2 * (x * on) @ (x * on).T for on in states)
    logs = np.array([stats.multivariate_normal.logpdf(y, cov=cov) for cov in covariances])
    answer, chances = bm.reference(model, random_seed=1), special.softmax(logs) @ states
    misses = (answer["on"].mean() - chances) / np.sqrt(chances * (1 - chances))
    assert np.abs(misses).max() < 4 * answer.error
    evidence = special.logsumexp(logs) - np.log(16)
    assert abs(answer.log_evidence - evidence) < 4 * answer.log_evidence_error


def test_a_start_on_a_jump_is_not_taken_for_rounding_noise():
    t = np.arange(100.0)
    y = np.random.default_rng(0).normal(size=100) + 4 * (t >= 75)
    with pm.Model() as model:
        pm.Normal("y", 4 * (t >= pm.Normal("change", 50, 20)), observed=y)
    edges = stats.norm.cdf(np.r_[-np.inf, t, np.inf], 50, 20)
    logs = [stats.norm.logpdf(y, 4 * (t >= k)).sum() for k in range(101)]
    evidence = special.logsumexp(logs, b=np.diff(edges))
    assert bm.reference(model, random_seed=1).log_evidence == pytest.approx(evidence, abs=1e-3)


def test_an_exact_sd_is_as_exact_as_it_claims():
    with pm.Model() as model:
        pm.Deterministic("steep", pm.math.exp(3 * pm.Normal("x")))
    answer, sd = bm.reference(model, random_seed=1), stats.lognorm(3).std()
    assert not (answer.is_exact and abs(answer["steep"].std() / sd - 1) > 4 * answer.error)


def test_a_truncated_binomial_is_summed_out():
    with pm.Model() as model:
        pm.Truncated("k", pm.Binomial.dist(8, 0.3), lower=1)
    assert bm.reference(model)["k"].mean() == pytest.approx(2.4 / (1 - 0.7**8))


def test_a_rate_that_can_be_negative_is_named():
    with pm.Model() as model:
        pm.Poisson("k", pm.Normal("rate", 1, 1))
    with pytest.raises(ValueError, match="parameters of k must be valid"):
        bm.reference(model, random_seed=1)


def test_a_missing_count_under_a_log_link_is_drawn():
    with pm.Model() as model:
        rate = pm.Deterministic("rate", pm.math.exp(pm.Normal("a")))
        with pytest.warns(pm.exceptions.ImputationWarning):
            pm.Poisson("y", rate, observed=np.ma.masked_less([3, 5, -1, 2], 0))
    answer = bm.reference(model, random_seed=1)
    miss = answer["y_unobserved"].mean()[0] - answer["rate"].mean()
    assert abs(miss) < 4 * answer.error * answer["y_unobserved"].std()[0]


def test_impossible_data_are_named():
    with pm.Model() as model:
        pm.Exponential("y", pm.HalfNormal("rate"), observed=-1)
    with pytest.raises(ValueError, match=r"density is zero.*model\.debug"):
        bm.reference(model)


def test_too_many_modes_are_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", shape=6) ** 2, 0.1, observed=np.ones(6))  # 64 modes
    with pytest.raises(ValueError, match="more than 48 modes"):
        bm.reference(model, random_seed=1)


def test_a_minibatch_is_refused():
    with pm.Model() as model:
        batch = pm.Minibatch(np.arange(30.0), batch_size=10)
        pm.Normal("y", pm.Normal("mu"), observed=batch, total_size=30)
    with pytest.raises(ValueError, match=r"fixed function of the unknowns.*minibatch"):
        bm.reference(model)
