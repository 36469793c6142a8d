"""HMM and Mixture with every parameter known."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hmmlearn import hmm
from scipy import special, stats

import bayesmodels as bm
from bayesmodels._core.spec import aligned, bind
from bayesmodels.exact.hmm import logspace
from tests.oracles.every_path import emission_table, every_path

E = bm.emissions
FAMILIES = ["Normal", "MvNormal", "Poisson", "Exponential", "Categorical"]
STICKY = [[0.9, 0.1], [0.2, 0.8]]
TWO = bm.HMM(2, E.Normal([0, 3], [1, 0.5]), STICKY, [0.3, 0.7])


def random_case(family, seed, steps=6):
    """A spec with gaps in its data; every third has structural zeros, and every fourth varies."""
    rng = np.random.default_rng(seed)
    K, P = 1 + seed % 3, 1 + seed % 2 + (family == "MvNormal")
    roots = rng.normal(size=(K, P, P + 2))
    parameters = {
        "Normal": {"mu": rng.normal(size=(K, P)), "sd": rng.uniform(0.5, 2, (K, P))},
        "MvNormal": {"mu": rng.normal(size=(K, P)), "cov": roots @ roots.mT},
        "Poisson": {"rate": rng.uniform(0.1, 400 if seed == 4 else 9, (K, P))},
        "Exponential": {"rate": rng.uniform(0.1, 3, (K, P))},
        "Categorical": {"probs": rng.dirichlet(np.ones(4), K)},
    }[family]
    A = rng.dirichlet(np.ones(K), (steps, K) if seed % 4 == 1 else K)
    initial = rng.dirichlet(np.ones(K))
    if seed > 4:
        A, initial = np.triu(A) / np.triu(A).sum(-1, keepdims=True), np.eye(K)[0]
    spec = bm.HMM(K, getattr(E, family)(**parameters), A, initial)
    y = spec.simulate(steps, random_seed=seed)["y"].values.astype(float)
    y[rng.random(y.shape) < 0.25] = np.nan
    return spec, y, emission_table(family, y, **parameters)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", range(9))
def test_verbs_equal_the_sum_over_every_path(family, seed):
    spec, y, table = random_case(family, seed)
    truth = every_path(table, spec.transition, spec.initial)
    assert spec.log_likelihood(y) == pytest.approx(truth.log_likelihood, rel=1e-11, abs=1e-12)
    np.testing.assert_allclose(spec.smooth(y)["state_probability"], truth.smoothed, atol=1e-11)
    path = spec.decode(y)
    np.testing.assert_array_equal(path, truth.best)
    assert path.attrs["log_joint"] == pytest.approx(truth.best_log_joint)
    A = np.broadcast_to(spec.transition, (len(y), *spec.transition.shape[-2:]))
    filtered = [every_path(table[:t], A[:t], spec.initial).smoothed[-1] for t in range(1, 7)]
    np.testing.assert_allclose(spec.filter(y)["state_probability"], filtered, atol=1e-11)

    terms, _ = bind(spec, y).likelihood.pointwise({}, 1, np.random.default_rng(0))
    assert terms.shape == (1, np.isfinite(y).sum())
    assert terms.sum() == pytest.approx(truth.log_likelihood, rel=1e-11, abs=1e-12)


def test_the_oracle_rejects_a_transposed_convention():
    y = [0.1, -0.4, 2.9, 3.1]
    table = emission_table("Normal", y, mu=TWO.mu, sd=TWO.sd)
    wrong = every_path(table, TWO.transition.T, TWO.initial).log_likelihood
    assert TWO.log_likelihood(y) != pytest.approx(wrong, rel=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seed", [2, 4, 7])
def test_a_mixture_is_an_hmm_whose_rows_are_the_same(family, seed):
    spec, y, _ = random_case(family, seed, steps=40)
    weights = np.random.default_rng(seed).dirichlet(np.ones(spec.n_states))
    chain = spec.given(transition=np.tile(weights, (len(weights), 1)), initial=weights)
    mixture = bm.Mixture(len(weights), spec.emission, weights)
    assert mixture.log_likelihood(y) == pytest.approx(chain.log_likelihood(y), rel=1e-12)
    for verb in ("smooth", "filter"):
        ours, theirs = (getattr(x, verb)(y)["state_probability"] for x in (mixture, chain))
        np.testing.assert_allclose(ours, theirs, atol=1e-12)
    np.testing.assert_array_equal(mixture.decode(y), chain.decode(y))


def test_hmmlearn_agrees_on_long_sequences_of_unequal_lengths():
    rng = np.random.default_rng(0)
    theirs = hmm.GaussianHMM(4, random_state=0)
    theirs.n_features, theirs.startprob_ = 2, rng.dirichlet(np.ones(4))
    theirs.transmat_, theirs.means_ = rng.dirichlet(np.ones(4), 4), rng.normal(size=(4, 2))
    theirs.covars_ = variances = rng.uniform(0.2, 1, (4, 2))
    ours = bm.HMM(4, E.Normal(theirs.means_, variances**0.5), theirs.transmat_, theirs.startprob_)
    lengths = [25_000, 1, 700]
    groups = rng.permutation(np.repeat(["a", "b", "c"], lengths))  # interleaved rows
    y, order = ours.simulate(groups=groups, random_seed=0)["y"].values, groups.argsort(stable=True)
    value, smoothed = theirs.score_samples(y[order], lengths)
    assert ours.log_likelihood(y, groups=groups) == pytest.approx(value, rel=1e-11)
    found = ours.smooth(y, groups=groups)["state_probability"]
    np.testing.assert_allclose(found[order], smoothed, atol=1e-9)
    best = theirs.predict(y[order], lengths)
    np.testing.assert_array_equal(ours.decode(y, groups=groups)[order], best)


@pytest.mark.parametrize("start", ["stationary", "free_start"])
def test_earthquakes_at_fixed_parameters(case, start):
    quakes = case("earthquakes_poisson_hmm")
    at, expected = (
        quakes.reference["at_fixed_parameters"][start],
        getattr(quakes, f"expected_{start}"),
    )
    initial = start if start == "stationary" else at["start"]
    spec, y = bm.HMM(3, E.Poisson(at["rates"]), at["transition"], initial), quakes.data["count"]
    assert spec.log_likelihood(y) == pytest.approx(at["loglik"], abs=1e-7)
    np.testing.assert_array_equal(spec.decode(y), expected["viterbi"])
    for verb, column in ((spec.filter, "filtered"), (spec.smooth, "smoothed")):
        found = verb(y)["state_probability"]
        np.testing.assert_allclose(found, expected.filter(like=column), atol=1e-8)


@pytest.mark.parametrize(
    "y", [[0, 40, 0, 0], [40, 80, 0], [0, 0, 40, 40, *[0] * 4], [0, 1e4, -1e4], [0, 80, 0, 0, 0]]
)
def test_an_outlier_that_only_an_unlikely_state_can_emit(y):
    A, mu = [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]], [0, 40, 80]
    spec = bm.HMM(3, E.Normal(mu, 1), A, [1, 0, 0])
    truth = every_path(stats.norm.logpdf(np.c_[y], mu), A, [1, 0, 0])
    assert spec.log_likelihood(y) == pytest.approx(truth.log_likelihood, rel=1e-13)
    np.testing.assert_allclose(spec.smooth(y)["state_probability"], truth.smoothed, atol=1e-9)


def test_a_state_that_fades_below_underflow_can_be_revived():
    spec = bm.HMM(2, E.Normal([0, 1], 1), np.eye(2), "uniform")
    y = np.r_[np.zeros(3000), np.ones(3001)]
    each = stats.norm.logpdf(y[:, None], [0, 1]).sum(axis=0)
    assert spec.log_likelihood(y) == pytest.approx(special.logsumexp(each) - np.log(2), rel=1e-12)
    np.testing.assert_allclose(spec.smooth(y)["state_probability"][0], special.softmax(each))


def test_a_million_steps_keep_their_value_and_gradient():
    y = TWO.simulate(1_000_000, random_seed=0)["y"].values
    problem = bind(TWO, y).problem
    point = problem.point({})
    fast, careful = (
        problem.expect(point),
        logspace.expect(problem.table(point), *problem.chain(point)),
    )
    for ours, theirs in zip(fast, careful, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(fast[2][0] / fast[2][0].sum(1, keepdims=True), STICKY, atol=0.003)


def test_an_impossible_sequence_scores_minus_infinity():
    spec = bm.HMM(2, E.Categorical(np.eye(2)), [[0.5, 0.5], [0, 1]], [1, 0])
    assert spec.log_likelihood([0, 1, 1]) == np.log(0.5)
    assert spec.log_likelihood([0, 1, 0]) == spec.log_likelihood([1]) == -np.inf
    assert bm.Mixture(2, E.Poisson([0, 2]), [1, 0]).log_likelihood([0, 1]) == -np.inf
    for verb in (spec.filter, spec.smooth, spec.decode):
        with pytest.raises(ValueError, match="y is impossible"):
            verb([0, 1, 0])


def test_a_stationary_start_skips_transient_states():
    A = [[0.5, 0.25, 0.25], [0, 0.9, 0.1], [0, 0.2, 0.8]]
    spec = bm.HMM(3, E.Normal([0, 1, 2], 1), A, "stationary")
    np.testing.assert_allclose(spec.filter([np.nan])["state_probability"], [[0, 2 / 3, 1 / 3]])
    np.testing.assert_allclose(spec.dwell_times(), [2, 10, 5])


def test_forecast_is_powers_of_the_transition():
    y = pd.Series([0.2, 2.8, 3.1], pd.date_range("2020-01-01", periods=3))
    ahead, now = TWO.forecast(y, steps=3), TWO.filter(y)["state_probability"].values[-1]
    weights = np.array([now @ np.linalg.matrix_power(STICKY, h) for h in (1, 2, 3)])
    np.testing.assert_allclose(ahead["state_probability"], weights)
    np.testing.assert_allclose(ahead["y_mean"], weights @ TWO.mu)
    second = weights @ (TWO.mu**2 + TWO.sd**2)
    np.testing.assert_allclose(ahead["y_sd"] ** 2, second - (weights @ TWO.mu) ** 2)
    assert ahead["time"].values[0] == np.datetime64("2020-01-04")

    varying = TWO.given(transition=np.tile(STICKY, (3, 1, 1)))
    swapped = varying.forecast(y, 2, future={"transition": [[0, 1], [1, 0]]})
    np.testing.assert_allclose(swapped["state_probability"], [weights[0], weights[0, ::-1]])
    with pytest.raises(ValueError, match="future="):
        varying.forecast(y, 2)


def test_paths_are_drawn_jointly():
    y, rng = [1.5, np.nan, 2.0, 1.8], np.random.default_rng(0)
    truth = every_path(emission_table("Normal", y, mu=TWO.mu, sd=TWO.sd), STICKY, TWO.initial)
    paths = bind(TWO, y).likelihood.draw_states({}, 5000, rng)["state"][1]
    counts = np.bincount(paths @ [8, 4, 2, 1], minlength=16)
    assert stats.chisquare(counts, 5000 * truth.chance).pvalue > 1e-3
    independent = truth.smoothed[range(4), truth.paths].prod(axis=1)
    assert stats.chisquare(counts, 5000 * independent).pvalue < 1e-9


@pytest.mark.parametrize("family", FAMILIES)
def test_one_step_draws_are_calibrated_on_simulated_data(family):
    spec, y, _ = random_case(family, 2 if family == "Categorical" else 11, steps=1500)
    rng = np.random.default_rng(0)
    draws = bind(spec, y).likelihood.pointwise({}, 19, rng)[1]
    seen = y[~np.isnan(y)] + rng.uniform(0, 1e-9, draws.shape[1])  # the noise breaks ties
    ranks = (draws + rng.uniform(0, 1e-9, draws.shape) < seen).sum(axis=0)
    assert stats.chisquare(np.bincount(ranks, minlength=20)).pvalue > 1e-3
    shifted = (draws + 0.5 * seen.std() < seen).sum(axis=0)
    assert stats.chisquare(np.bincount(shifted, minlength=20)).pvalue < 1e-6


def test_one_step_terms_survive_an_outlier_that_only_an_unlikely_state_explains():
    y, A, start = [0.0, 100.0, 0.0, 100.0], np.array([[0.9, 0.1], [0, 1]]), [0.5, 0.5]
    spec = bm.HMM(2, E.Normal([0, 100], [1, 1]), A, start)
    truth = every_path(emission_table("Normal", y, mu=spec.mu, sd=spec.sd), A, spec.initial)
    terms, _ = bind(spec, y).likelihood.pointwise({}, 1, np.random.default_rng(0))
    assert terms.sum() == pytest.approx(truth.log_likelihood, rel=1e-12)


def test_categories_may_be_text():
    probs = pd.DataFrame([[0.9, 0.1], [0.3, 0.7]], columns=["sun", "rain"])
    text, codes = (bm.HMM(2, E.Categorical(p), STICKY, "uniform") for p in (probs, probs.values))
    y = ["rain", None, "sun", "rain"]
    assert text.log_likelihood(y) == codes.log_likelihood([1, np.nan, 0, 1])
    assert list(text.forecast(y, 1)["y_probability"]["category"]) == ["sun", "rain"]
    made = text.simulate(like=y, random_seed=0)["y"]
    assert list(pd.isna(made.values)) == [False, True, False, False]
    assert text.log_likelihood(made) < 0
    with pytest.raises(ValueError, match=r"categories \['sun', 'rain'\]; got 'snow' at position 1"):
        text.log_likelihood(["sun", "snow"])


def test_a_mixture_takes_rows_in_any_order():
    y = pd.Series([0.1, 3.2, -0.3], pd.Index([7, 2, 30], name="person"))
    path = bm.Mixture(2, TWO.emission, [0.5, 0.5]).decode(y)
    assert path.to_series().to_dict() == {7: 0, 2: 1, 30: 0}


def test_states_can_be_aligned_to_another_specs():
    A = np.random.default_rng(0).dirichlet(np.ones(3), 3)
    spec, order = bm.HMM(3, E.Normal([0, 5, 9], 1), A, A[0]), [2, 0, 1]
    moved = spec.given(mu=spec.mu[order] + 0.1, transition=A[order][:, order], initial=A[0, order])
    back = aligned(moved, spec)
    np.testing.assert_allclose(back.mu, spec.mu + 0.1)
    np.testing.assert_array_equal(back.transition, A)
    np.testing.assert_array_equal(back.initial, A[0])


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: bm.HMM(0), ValueError, "n_states"),
        (lambda: bm.HMM(2, E.Poisson), TypeError, "got the class Poisson"),
        (lambda: bm.HMM(2, transition=[[0.5, 0.4], [0, 1]]), ValueError, "sum to 1; got 0.9"),
        (lambda: bm.HMM(2, transition=[[1.5, -0.5], [0, 1]]), ValueError, "between 0 and 1"),
        (lambda: bm.HMM(3, transition=STICKY), ValueError, r"shape \(3, 3\)"),
        (lambda: bm.HMM(2, initial="flat"), ValueError, "initial must be"),
        (lambda: bm.HMM(2, transition=np.eye(2), initial="stationary"), ValueError, "2 sets"),
        (lambda: bm.HMM(3, E.Normal([0, 1])), ValueError, "mu must have one row for each"),
        (lambda: bm.Mixture(2, weights=[1]), ValueError, "weights must have shape"),
        (lambda: E.Normal(sd=0), ValueError, "sd must be positive"),
        (lambda: E.MvNormal(cov=[[1, 2], [2, 1]]), ValueError, "positive definite"),
        (lambda: bm.HMM(2, E.Poisson()).mle([1, 2.5]), ValueError, "counts.*2.5 at position 1"),
        (lambda: bm.HMM(2, E.Exponential()).mle([1, -2]), ValueError, "waiting times"),
        (lambda: bm.HMM(2, E.Categorical()).mle([0.5, 1.2]), ValueError, "fractions"),
        (lambda: TWO.smooth(np.zeros((5, 2))), ValueError, r"mu must have shape \(2, 2\)"),
        (lambda: bm.HMM(2).smooth([1, 2]), ValueError, "every parameter known"),
        (lambda: bm.HMM(2).model([1, 1, 1]), ValueError, "scaled to the data"),
        (lambda: bm.HMM(2).mle([1, 2], method="newton"), ValueError, "method"),
    ],
)
def test_bad_input_is_named(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_exact_verbs_do_not_load_pymc():
    code = (
        "import sys, bayesmodels as bm; y = [1, 0, 7, 9, 8];"
        "spec = bm.HMM(2, bm.emissions.Poisson());"
        "spec.mle(y).forecast(y, 2); spec.posterior(y); assert 'pymc' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
