"""An exact posterior's correlations, against closed forms and its own independent draws."""

import pickle
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesmodels as bm
from bayesmodels.exact.hmm.mixture_marginals import Terms, ordered_moments
from bayesmodels.exact.hmm.simplex import Simplex
from bayesmodels.models.hmm import enumeration
from bayesmodels.models.hmm.emissions.common.conjugate import Dirichlets
from bayesmodels.models.hmm.labels import Key

RELEASED = Path(__file__).parent / "released" / "format_1" / "saved.zip"
with zipfile.ZipFile(RELEASED) as archive:
    PICKLES = {name: archive.read(name) for name in archive.namelist() if ".posterior." in name}
X = np.array([[3.0, 1], [4, -1], [6, 0], [5, 2], [7, 1], [2, -2], [4, 0], [5, -1]])
Y = np.array([1.0, 3, 4, 2, 6, 0, 3, 3])


def assert_matches_draws(covariance, draw, count):
    """Each covariance lies within five standard errors of the draws'."""
    points = np.hstack([x.reshape(count, -1) for x in draw(count).values()])
    offsets = points - points.mean(axis=0)
    products = offsets[:, :, None] * offsets[:, None]
    allowed = 5 * products.std(axis=0) / np.sqrt(count) + 1e-12
    np.testing.assert_array_less(np.abs(products.mean(axis=0) - covariance), allowed)


def check(exact, count):
    correlation, sds = exact.correlation(), exact.summary()["sd"]
    pd.testing.assert_index_equal(correlation.index, sds.index)
    pd.testing.assert_index_equal(correlation.columns, sds.index)
    np.testing.assert_array_equal(correlation.isna(), np.outer(sds, sds) == 0)
    np.testing.assert_array_equal(correlation, correlation.T)

    def draw(count):
        drawn = exact.sample(count, random_seed=0)["posterior"]
        return {name: drawn[name].values for name in exact}

    assert_matches_draws(correlation.fillna(0).values * np.outer(sds, sds), draw, count)


@pytest.mark.parametrize("name", PICKLES)
def test_a_released_posterior_has_its_correlations(name):
    exact = pickle.loads(PICKLES[name])
    assert exact.is_exact is True
    check(exact, 3000)


def test_gaussian_weights_have_the_inverse_of_their_precision():
    design = np.column_stack([np.ones(8), X])
    cov = np.linalg.inv(design.T @ design / 4 + np.eye(3) / 9)
    exact = bm.LinearRegression(2, prior_sd=3).posterior(Y, x=X)
    expected = cov / np.sqrt(np.outer(np.diag(cov), np.diag(cov)))
    np.testing.assert_allclose(exact.correlation(), expected, atol=1e-12)


def test_quadrature_over_weights_agrees_with_the_closed_form():
    """A Student-t with so many degrees of freedom is a normal that is not seen to be conjugate."""
    closed, nodes = (
        bm.LinearRegression(1, prior_sd=3, **noise).posterior(Y, x=X[:, 0])
        for noise in ({}, {"noise_df": 1e8})
    )
    assert nodes.method == "quadrature"
    np.testing.assert_allclose(nodes.correlation(), closed.correlation(), atol=1e-6)


def test_a_horseshoes_scale_is_correlated_with_its_weights():
    spec = bm.LinearRegression(1, horseshoe=1).given(local_scale=[1, 1])
    exact = spec.given(global_scale=pm.Gamma.dist(4, 16)).posterior(Y, x=X)
    assert exact.correlation().iloc[0, 2] > 0.2
    check(exact, 3000)


def test_a_scalar_with_no_finite_variance_has_none():
    spec = bm.LinearRegression(1, horseshoe=1).given(local_scale=[1, 1])
    exact = spec.posterior(Y, x=X)
    assert np.isinf(exact["global_scale"].var())
    missing = exact.correlation().isna().values
    assert missing[0].all()
    assert missing[:, 0].all()
    assert not missing[1:, 1:].any()


def test_the_moments_of_ordered_exponentials_are_renyis():
    """The kth of K sorted exponentials is a sum of independent ones with rates K, K − 1, ..."""
    (moments,) = ordered_moments(Terms("gamma", np.ones((1, 3)), np.ones((1, 3))), 0.0)
    means, variances = np.cumsum([1 / 3, 1 / 2, 1]), np.cumsum([1 / 9, 1 / 4, 1])
    expected = np.outer(np.r_[1, means], np.r_[1, means])
    expected[1:, 1:] += np.minimum.outer(variances, variances)
    np.testing.assert_allclose(moments, expected / 6, atol=1e-8)


@pytest.mark.parametrize("key", [None, Key("probs", 1), Key("rate", 1)])
def test_a_sum_over_paths_has_the_covariance_of_its_sorted_draws(key):
    def both_ways(x):
        return np.array([x, x[::-1]], float)

    posteriors = {
        "weights": Dirichlets(Simplex.whole((2,)), both_ways([2, 7])),
        "probs": Dirichlets(Simplex.whole((2, 3)), both_ways([[1, 2, 5], [4, 3, 1]])),
        "rate": Terms("gamma", both_ways([[3, 4], [9, 6]]), both_ways([[1, 2], [2, 2]])),
    }
    state = posteriors, np.array([0.5, 0.5]), {"weights": (2,), "probs": (2, 3), "rate": (2, 2)}
    draw = partial(enumeration.draw_given_paths, *state, key, rng=np.random.default_rng(0))
    assert_matches_draws(enumeration._covariance(*state, key), draw, 30_000)
    wrong = enumeration._covariance(*state, None if key else Key("rate", 1))
    with pytest.raises(AssertionError):
        assert_matches_draws(wrong, draw, 30_000)
