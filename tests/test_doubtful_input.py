"""Input that is valid only to its precision, that has two readings, or that is too large."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayesmodels as bm
from bayesmodels._backend.graphs import numpy_function

e = bm.emissions
ROWS = special.softmax(np.random.default_rng(0).normal(size=(3, 3)), axis=1)
Y = np.random.default_rng(1).normal(size=(12, 3))


def evaluate(variable):
    return numpy_function([], [variable])()[0]


@pytest.mark.parametrize(
    ("narrow", "tolerance"),
    [
        (np.float32, 1e-6),
        (np.float16, 1e-2),
        (lambda x: np.float32(x).tolist(), 1e-6),
        (lambda x: pd.DataFrame(np.float32(x)).squeeze(), 1e-6),
    ],
)
def test_probabilities_need_sum_to_one_only_in_their_own_precision(narrow, tolerance):
    def value(held):
        hmm = bm.HMM(3, e.Categorical(held(ROWS)), held(ROWS), held(ROWS[0]))
        return hmm.log_likelihood([0, 2, 1, 1])

    assert value(narrow) == pytest.approx(value(np.array), rel=tolerance)
    with pytest.raises(ValueError, match="must sum to 1"):
        value(lambda x: narrow(x * (1 - 10 * tolerance)))


def test_a_float32_row_may_miss_one_by_as_much_as_a_softmax_does():
    def value(miss):
        initial = np.float32(ROWS[0] * (1 + miss))
        return bm.HMM(3, e.Categorical(ROWS), ROWS, initial).log_likelihood([0, 2, 1, 1])

    assert value(3e-6) == pytest.approx(value(0), abs=3e-7)
    with pytest.raises(ValueError, match="sum to 1"):
        value(1e-5)


def test_the_distribution_takes_float32_probabilities_too():
    def value(moves):
        made = bm.distributions.HiddenMarkov.dist(e.Poisson([1, 2, 4]), moves, steps=3)
        return evaluate(pm.logp(made, np.array([0.0, 3, 1])))

    assert value(np.float32(ROWS)) == pytest.approx(value(ROWS), rel=1e-6)
    assert value(pm.math.constant(np.float32(ROWS))) == pytest.approx(value(ROWS), rel=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_a_singular_covariance_in_float32_is_a_covariance(seed):
    root = np.random.default_rng(seed).normal(size=(3, 1)) * [[1], [30], [0.01]]

    def value(cov):
        return bm.LinearGaussianSSM(0.5 * np.eye(3), np.eye(3), cov, 1, 0, 1).log_likelihood(Y)

    rounded = np.float32(root @ root.T)
    rounded[0, 1] = np.nextafter(rounded[0, 1], np.float32(np.inf))
    assert value(rounded) == pytest.approx(value(root @ root.T), rel=1e-5)
    with pytest.raises(ValueError, match="positive semi-definite"):
        value(rounded * np.float32(1 - 1e-4 * np.eye(3)))


def test_an_emission_s_covariance_need_be_symmetric_only_in_its_precision():
    cov = np.float32(np.cov(Y.T))
    cov[0, 1] += np.float32(1e-7)
    want = stats.multivariate_normal(np.zeros(3), np.cov(Y.T)).logpdf(Y).sum()
    assert bm.Mixture(1, e.MvNormal(np.zeros(3), cov)).log_likelihood(Y) == pytest.approx(want)


def test_draws_that_were_saved_as_float32_still_forecast():
    spec = bm.HMM(2, e.Poisson())
    idata = spec.sample(bm.datasets.earthquakes(), draws=20, random_seed=1, quiet=True)
    narrow = idata.copy()
    narrow["posterior"] = idata["posterior"].to_dataset().astype(np.float32)
    want, got = (spec.sample_states(x, random_seed=1)["posterior/state"] for x in (idata, narrow))
    assert (want == got).mean() > 0.99


X = np.arange(12.0)
LINE = 1 + 2 * X + Y[:, 0] / 10


@pytest.mark.parametrize(
    "basis",
    [
        lambda x: x - x.mean(),
        lambda x: x / x.max(),
        lambda x: np.c_[x, np.maximum(x - np.median(x), 0)],
        stats.rankdata,
    ],
)
def test_a_basis_that_depends_on_its_rows_is_told_on_new_rows_only(basis):
    spec = bm.LinearRegression(noise_sd=0.1, prior_sd=100, basis=basis)
    exact, fit = spec.posterior(LINE, x=X), spec.mle(LINE, x=X)
    np.testing.assert_allclose(exact.predictive(X).mean(), LINE, atol=0.3)
    assert np.isfinite(fit.log_likelihood(LINE, x=X))
    classifier = bm.LogisticRegression(basis=basis).map(Y[:, 0] > 0, x=X)
    for call in (
        lambda: exact.predictive([8.0]),
        lambda: exact.update(LINE[:2], x=X[:2]),
        lambda: fit.log_likelihood(LINE[:4], x=X[:4]),
        lambda: classifier.probabilities([8.0, 9.0]),
    ):
        with pytest.warns(UserWarning, match="basis makes a row's features depend on"):
            call()


def test_a_saved_fit_knows_that_its_basis_depends_on_its_rows():
    spec = bm.LinearRegression(basis=lambda x: x - x.mean())
    idata = spec.sample(LINE, x=X, draws=20, random_seed=1, quiet=True)
    spec.sample_predictive(idata)
    with pytest.warns(UserWarning, match="basis makes a row's features depend on"):
        spec.sample_predictive(idata, x=[8.0])


def test_a_basis_with_fixed_constants_predicts_in_silence():
    spec = bm.LinearRegression(0.1, prior_sd=np.inf, basis=lambda x: np.float32((x - 5.5) / 3))
    want = np.polyval(np.polyfit(X, LINE, 1), [8, 20, 30])
    np.testing.assert_allclose(spec.posterior(LINE, x=X).predictive([8, 20, 30]).mean(), want, 1e-6)


def test_a_second_intercept_is_told():
    x = pd.DataFrame({"const": 1.0, "dose": X})
    with pytest.warns(UserWarning, match="'const' is the same in every row.*intercept=False"):
        exact = bm.LinearRegression(noise_sd=1).posterior(LINE, x=x)
    exact.predictive(x)
    bm.LinearRegression(noise_sd=1, intercept=False).posterior(LINE, x=x)


@pytest.mark.parametrize(
    "rows", [[[1, 2, 3], [4]], [np.ones(3), np.ones(2)], pd.Series([[1, 2, 3], [4]])]
)
def test_ragged_rows_point_to_groups_where_the_model_has_them(rows):
    with pytest.raises(ValueError, match=r"unequal lengths.*groups="):
        bm.LocalLevel(1, 1).log_likelihood(rows)
    with pytest.raises(ValueError, match=r"unequal lengths\. Fill the missing entries with NaN"):
        bm.PPCA(1).mle(rows)


@pytest.mark.parametrize("noise", [1, np.ones(3), None, pm.HalfNormal.dist(1)])
@pytest.mark.parametrize("observation", [None, pm.Normal.dist(0, 2)])
def test_loadings_take_their_size_from_y(observation, noise):
    spec = bm.LinearGaussianSSM(0.5, observation, 1, noise, initial_cov="stationary")
    drawn = spec.simulate(like=Y, random_seed=1)
    assert drawn["observation"].shape == (3, 1)
    known = spec.given(observation=[[1], [2], [3]], observation_cov=np.ones(3))
    states = 0.5 ** np.abs(np.subtract.outer(X, X)) / 0.75
    cov = np.kron(states, np.outer([1, 2, 3], [1, 2, 3])) + np.eye(36)
    want = stats.multivariate_normal(cov=cov).logpdf(Y.ravel())
    assert known.log_likelihood(Y) == pytest.approx(want)


def test_loadings_of_y_s_size_are_estimated_as_if_their_shape_were_given():
    short, full = (
        bm.LinearGaussianSSM(0.5, None, 1, noise, initial_cov="stationary").mle(Y)
        for noise in (0.3, 0.3 * np.eye(3))
    )
    assert short.log_likelihood(Y) == pytest.approx(full.log_likelihood(Y))


def offset(values):
    return bm.LinearGaussianSSM(1, 1, 1, 1, observation_offset=values)


def test_a_piece_for_one_row_takes_its_coming_values():
    for one_row in ([5.0], [[5.0]], pd.Series([5.0])):
        ahead = offset(one_row).forecast([7.0], 2, future={"observation_offset": [0, 1]})
        np.testing.assert_allclose(ahead["y_mean"], [2, 3])
    with pytest.warns(UserWarning, match="held constant in the forecast.*future="):
        assert offset([[5.0]]).forecast([7.0], 1)["y_mean"].item() == pytest.approx(7)


def test_an_axis_for_time_of_length_one_is_held_constant_with_a_warning():
    with pytest.warns(UserWarning, match="axis for time of length 1, but y has 12 rows"):
        assert offset([[5.0]]).log_likelihood(X) == offset(5).log_likelihood(X)
    with pytest.warns(UserWarning, match="one entry for 3 steps"):
        ahead = offset(X).forecast(X, 3, future={"observation_offset": [5.0]})
    assert ahead.equals(offset(X).forecast(X, 3, future={"observation_offset": 5}))


def test_several_series_of_one_step_are_not_one_series_of_several():
    values = np.array([[0.0], [1], [3]])
    one = bm.distributions.LinearGaussian.dist(1, 1, 1, 1, 0, 1, steps=1)
    want = stats.norm(0, 2**0.5).logpdf(values[:, 0])
    np.testing.assert_allclose(evaluate(pm.logp(one, values)), want)
    one = bm.distributions.HiddenMarkov.dist(e.Poisson([2, 2]), np.eye(2), steps=1)
    np.testing.assert_allclose(evaluate(pm.logp(one, values)), stats.poisson(2).logpmf([0, 1, 3]))


def test_one_row_beside_a_vector_of_predictors_is_told():
    spec = bm.LinearRegression(1, 0, 1)
    with pytest.warns(UserWarning, match=r"one row of 3 predictors.*x=\[x\]"):
        guessed = spec.posterior([1.0], x=[1, 2, 3])
    assert guessed.summary().equals(spec.posterior([1.0], x=[[1, 2, 3]]).summary())


WIDE = bm.LinearGaussianSSM(np.eye(200), np.ones(200), 1, 1, 0, 1)


@pytest.mark.parametrize(
    "request_",
    [
        lambda: WIDE.filter(np.zeros(10_000)),
        lambda: WIDE.smooth(np.zeros(10_000)),
        lambda: WIDE.forecast([0.0], 10_000),
        lambda: WIDE.simulate(2_000_000),
        lambda: bm.LocalLevel(1, 1).simulate(10**10),
        lambda: bm.LinearRegression(1, weights=[0]).simulate(10**10),
        lambda: bm.HMM(100_000),
        lambda: bm.Mixture(1000, e.Poisson(1), np.full(1000, 1e-3)).forecast([1], 10**6),
        lambda: bm.PPCA(200, np.ones((1, 200)), 0, 1).smooth(np.zeros((10_000, 1))),
        lambda: bm.PPCA(100).sample(np.ones((3, 1000))),
        lambda: bm.basis.Polynomial(30)(np.ones((5, 30))),
        lambda: bm.basis.Gaussian(np.arange(100_000), 1)(np.arange(100_000)),
    ],
)
def test_a_result_over_the_limit_is_refused_at_once(request_):
    with pytest.raises(ValueError, match="GiB, over the limit of 2 GiB"):
        request_()
