"""`bm.reference` and `spec.reference`: the routes, the answer's verbs, and the refusals."""

import pickle
import re

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayesmodels as bm
from bayesmodels._core.reference import solving
from bayesmodels._core.reference.model_joint import ModelJoint

COUNTS = np.array([4, 6, 3, 5, 1, 0, 2, 1])
MEANS = np.array([0.5, -1.0, 2.0, 0.0])


@pytest.fixture(scope="module")
def normals():
    """Each mu has the posterior Normal(y / 2, √½)."""
    with pm.Model(coords={"site": list("abcd")}) as model:
        mu = pm.Normal("mu", dims="site")
        pm.Deterministic("total", mu.sum())
        pm.Normal("y", mu, observed=pm.Data("data", 2 * MEANS))
    return model


@pytest.fixture(scope="module")
def answer(normals):
    return bm.reference(normals, random_seed=1)


def test_importance_sampling_finds_a_known_posterior(answer):
    assert (answer.method, answer.is_exact) == ("importance sampling", False)
    assert 0 < answer.error <= 0.001
    exact = stats.norm(MEANS, 0.5**0.5)
    assert answer["mu"].mean() == pytest.approx(MEANS, abs=4 * answer.error * 0.5**0.5)
    assert answer["mu"].ppf(0.9) == pytest.approx(exact.ppf(0.9), abs=0.02)
    assert answer["total"].std() == pytest.approx(2**0.5, rel=0.005)
    evidence = stats.norm.logpdf(2 * MEANS, 0, 2**0.5).sum()
    assert answer.log_evidence == pytest.approx(evidence, abs=4 * answer.log_evidence_error)
    assert answer.correlation().loc["mu[a]", "total"] == pytest.approx(0.5, abs=0.005)


def test_the_answer_keeps_labels_and_says_that_it_is_not_exact(answer):
    assert list(answer.summary().index) == ["mu[a]", "mu[b]", "mu[c]", "mu[d]", "total"]
    assert (answer.summary()["mcse_mean"] > 0).all()
    assert list(answer.sample(5, random_seed=1)["posterior"]["site"].values) == list("abcd")
    assert "not exact" in repr(answer)
    assert [ax.get_xlabel() for ax in bm.plots.posterior(answer)] == list(answer.summary().index)


def test_an_answer_pickles(answer):
    stored = pickle.dumps(answer)
    assert set(re.findall(rb"bayesmodels\.[\w.]+", stored)) == {b"bayesmodels._stored"}
    assert pickle.loads(stored).summary().equals(answer.summary())


def test_the_seed_decides_the_points(normals, answer):
    with normals:
        assert bm.reference(random_seed=1).log_evidence == answer.log_evidence
        assert bm.reference(random_seed=2).log_evidence != answer.log_evidence


def test_a_tolerance_is_reached(normals, answer):
    assert bm.reference(normals, tolerance=2e-4, random_seed=1).error <= 2e-4 < answer.error


def test_the_data_are_read_as_they_are_now(normals):
    model = normals.copy()
    model.set_data("data", -2 * MEANS)
    assert bm.reference(model, random_seed=1)["mu"].mean() == pytest.approx(-MEANS, abs=0.005)


def test_model_probabilities_carry_the_error(normals, answer):
    table = bm.decide.model_probabilities({"a": answer, "b": bm.reference(normals, random_seed=2)})
    errors = table["log_evidence_error"]
    assert errors["a"] == answer.log_evidence_error
    assert table["probability_error"]["a"] == pytest.approx(np.hypot(*errors) / 4, rel=0.01)
    assert table["probability"]["a"] == pytest.approx(0.5, abs=4 * table["probability_error"]["a"])


def test_a_change_point_is_summed_out_exactly():
    with pm.Model() as model:
        before = np.arange(8) < pm.DiscreteUniform("change", 1, 7)
        rates = pm.Exponential("rates", 0.5, shape=2)
        pm.Poisson("y", pm.math.where(before, rates[0], rates[1]), observed=COUNTS)
    answer = bm.reference(model, random_seed=1)
    assert (answer.method, answer.is_exact) == ("quadrature", True)

    def log_evidence(y):
        shape = y.sum() + 1
        gamma = special.gammaln(shape) - shape * np.log(len(y) + 0.5)
        return np.log(0.5) + gamma - special.gammaln(y + 1).sum()

    changes = np.arange(1, 8)
    logs = [log_evidence(COUNTS[:k]) + log_evidence(COUNTS[k:]) - np.log(7) for k in changes]
    chances = special.softmax(logs)
    assert answer.log_evidence == pytest.approx(special.logsumexp(logs), abs=1e-6)
    assert answer["change"].pdf(changes) == pytest.approx(chances, abs=1e-6)
    early = (np.cumsum(COUNTS)[:-1] + 1) / (changes + 0.5)
    assert answer["rates"].mean()[0] == pytest.approx(chances @ early, abs=1e-6)
    draws = answer.sample(2000, random_seed=1)
    assert draws["posterior"]["change"].dtype.kind == "i"
    assert bm.verify(draws, answer)


def test_a_spec_is_exact_where_it_can_be():
    answer = bm.Coin(2, 3).reference("HHT")
    assert answer.is_exact
    assert answer["theta"].mean() == pytest.approx(4 / 8)


def test_a_spec_beyond_three_unknowns_has_its_labels_in_order():
    """With 14 years every path can be counted, which gives the answer another way."""
    spec, y = bm.HMM(2, bm.emissions.Poisson()), bm.datasets.earthquakes()
    with pytest.raises(ValueError, match="reference"):
        spec.posterior(y)
    exact = spec.posterior(y[:14])
    gaps = np.r_[y[:14], np.full(30, np.nan)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bm.HMM, "_posterior", bm.LocalLevel._posterior)  # which cannot count paths
        answer = spec.reference(gaps, tolerance=0.003, random_seed=1)
    assert not answer.is_exact
    for name in exact:
        misses = (answer[name].mean() - exact[name].mean()) / exact[name].std()
        assert np.abs(misses).max() < 4 * answer.error
    assert abs(answer.log_evidence - exact.log_evidence) < 4 * answer.log_evidence_error


def test_a_model_that_is_too_large_is_refused_at_once():
    with pm.Model() as model:
        pm.Normal("x", shape=61)
    with pytest.raises(ValueError, match=r"61 continuous unknowns.*at most 60.*bm\.sbc"):
        bm.reference(model)


@pytest.mark.parametrize(
    ("unknown", "reason"),
    [
        (lambda: pm.Censored("x", pm.Normal.dist(), 0, None), "x's prior has a point mass"),
        (lambda: pm.Poisson("x", 3), "cannot be summed out: x has no finite range"),
        (lambda: pm.Bernoulli("x", 0.5, shape=13), "x can take more than 4,096 values"),
        (
            lambda: pm.DiscreteUniform("x", 0, pm.HalfNormal("end").astype("int64")),
            "range of x depends on a continuous unknown",
        ),
    ],
)
def test_an_unknown_that_cannot_be_integrated_is_named(unknown, reason):
    with pm.Model() as model:
        pm.Normal("y", unknown().sum(), observed=1)
    with pytest.raises(ValueError, match=reason):
        bm.reference(model)


def test_a_long_deterministic_is_left_out_unless_it_is_named():
    with pm.Model() as model:
        pm.Deterministic("curve", pm.Normal("slope") * np.arange(2000))
    with pytest.warns(UserWarning, match="curve is left out of the answer"):
        assert list(ModelJoint.posterior_of(model, None).axes) == ["slope"]
    assert list(ModelJoint.posterior_of(model, ["curve"]).axes) == ["slope", "curve"]


def test_a_tolerance_that_is_not_reached_warns(normals, monkeypatch):
    monkeypatch.setattr(solving, "MOST_POINTS", 2**15)
    with pytest.warns(UserWarning, match="over tolerance=1e-06"):
        assert bm.reference(normals, tolerance=1e-6, random_seed=1).error > 1e-6


def test_loadings_that_can_be_rotated_are_refused():
    with pytest.raises(ValueError, match="can be rotated freely"):
        bm.PPCA(2).reference(bm.datasets.stack_loss())


def test_collinear_flat_weights_are_improper():
    x = np.c_[np.ones(9), np.eye(3)[np.arange(9) % 3]]
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Flat("w", shape=4), observed=np.arange(9.0))
    with pytest.raises(ValueError, match="w does not fall off in its tails, so it is improper"):
        bm.reference(model, random_seed=1)


def test_a_deterministic_does_not_stand_in_for_many_unknowns(answer):
    draws = answer.sample(2000, random_seed=1)
    draws["posterior"] = draws["posterior"].to_dataset().rename(mu="means")
    with pytest.raises(ValueError, match=r"draws of 'mu'.*'means'.*names="):
        bm.verify(draws, answer)
    assert "lack them: mu" in bm.verify(draws, answer, names={}).verdict
    assert len(bm.verify(draws, answer, names={"means": "mu"}).table) == 5


def test_bad_arguments(normals):
    with pytest.raises(TypeError, match="model"):
        bm.reference(az.from_dict({}))
    with pytest.raises(ValueError, match="tolerance"):
        bm.reference(normals, tolerance=0)
    with pytest.raises(ValueError, match=r"var_names must name some of.*'sum'"):
        bm.reference(normals, var_names=["sum"])
    with pytest.raises(ValueError, match="must have an unknown"):
        bm.reference(pm.Model())


def test_assert_samples_correctly_raises_with_the_report(normals):
    def sampler(random_seed, sd):
        mu = np.random.default_rng(random_seed).normal(MEANS, sd, (4, 500, 4))
        return az.from_dict({"posterior": {"mu": mu}})

    assert bm.testing.assert_samples_correctly(normals, sampler=sampler, sd=0.5**0.5).passed
    with pytest.raises(AssertionError, match=r"(?s)sampled sd.*FAILED.*mu\[a\]"):
        bm.testing.assert_samples_correctly(normals, sampler=sampler, sd=1)


@pytest.mark.long
def test_a_cauchy_has_no_mean_and_its_error_is_that_of_the_median():
    with pm.Model() as model:
        pm.Cauchy("x", np.arange(4), 1)
    answer = bm.reference(model, tolerance=0.01, random_seed=1)
    assert np.isnan(answer["x"].mean()).all()
    assert 0 < answer.error < 0.01
    assert answer["x"].ppf(0.5) == pytest.approx(np.arange(4), abs=4 * answer.error * np.pi / 2.5)


@pytest.mark.long
def test_missing_data_are_imputed():
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.Normal("y", pm.Normal("mu"), observed=[1.0, np.nan, 2.0])
    answer = bm.reference(model, random_seed=1)
    assert answer["mu"].mean() == pytest.approx(1, abs=1e-5)
    assert answer["y"].std() == pytest.approx([0, (4 / 3) ** 0.5, 0], abs=1e-5)


@pytest.mark.long
def test_bounds_may_depend_on_other_variables():
    with pm.Model() as model:
        pm.Uniform("inner", 0, pm.Uniform("outer", 0, 1))
    answer = bm.reference(model, random_seed=1)
    assert answer.is_exact
    assert answer["inner"].mean() == pytest.approx(1 / 4, abs=1e-5)
    assert answer["inner"].var() == pytest.approx(1 / 9 - 1 / 16, abs=1e-5)


@pytest.mark.long
def test_nuts_passes_and_mean_field_advi_fails_on_a_ridge():
    with pm.Model() as model:
        pm.Normal("b", -pm.Normal("a"), 0.2)
        fitted = pm.fit(5000, progressbar=False, random_seed=1).sample(2000, random_seed=1)
    assert bm.testing.assert_samples_correctly(model).passed
    assert "correlation off: corr(a, b)" in bm.verify(fitted, model).verdict
