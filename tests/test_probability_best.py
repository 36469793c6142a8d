"""Which option is best, against closed forms and sums over every combination of draws."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import integrate, special, stats

import bayesmodels as bm
from bayesmodels._core.posterior import Answer, ExactPosterior
from bayesmodels.decide import expected_loss, probability_best
from bayesmodels.exact.importance.weighted import Cloud, Weighted
from bayesmodels.exact.marginals import Family


def known(marginal):
    """A posterior whose theta has this distribution."""
    marginal = marginal if isinstance(marginal, Weighted) else Family(marginal)
    return ExactPosterior(Answer("closed form", {"theta": marginal}, None, 0.0), {"theta": {}})


def beta(a, b):
    return bm.Coin(a, b).posterior(heads=0, tails=0)


def tree(values):
    drawn = xr.Dataset({"theta": (("chain", "draw"), np.array([values], float))})
    return xr.DataTree.from_dict({"posterior": drawn})


def exceeds(a, b, c, d):
    """P(Beta(c, d) > Beta(a, b)) for a whole c, whose survival function is a finite sum."""
    i = np.arange(c)
    logs = special.betaln(a + i, b + d) - special.betaln(1 + i, d) - special.betaln(a, b)
    return np.sum(np.exp(logs) / (d + i))


@pytest.mark.parametrize(
    ("a", "b", "c", "d"),
    [
        (2, 3, 4, 2),
        (30_000, 70_000, 30_100, 69_900),  # narrow
        (3e5, 7e5, 1, 1),  # a spike beside a slab
        (2, 1e7, 3, 2e7),  # close to 0
        (10, 90, 90, 10),  # far apart
        (0.5, 0.5, 3, 0.5),  # U-shaped
        (5.01, 0.01, 3, 0.03),  # mostly closer to 1 than any float
        (0.001, 0.001, 2, 0.002),  # half of it below the least float
    ],
)
def test_two_betas_match_the_closed_form(a, b, c, d):
    options, truth = {"A": beta(a, b), "B": beta(c, d)}, exceeds(a, b, c, d)
    assert probability_best(options).to_dict() == pytest.approx(
        {"A": 1 - truth, "B": truth}, abs=1e-8
    )
    assert probability_best(options, minimize=True)["A"] == pytest.approx(truth, abs=1e-8)
    assert probability_best([beta(b, a), beta(d, c)])[0] == pytest.approx(truth, abs=1e-8)
    assert abs(truth - 0.5) > 0.01  # control: a tie would not pass

    # x times a Beta's density is its mean times that of the next Beta.
    loss = c / (c + d) * exceeds(a, b, c + 1, d) - a / (a + b) * exceeds(a + 1, b, c, d)
    assert expected_loss(options)["A"] == pytest.approx(loss, rel=1e-6, abs=1e-15)
    assert expected_loss(options, minimize=True)["B"] == pytest.approx(loss, rel=1e-6, abs=1e-15)


def test_many_options_match_plain_integration():
    laws = [stats.norm(0.5, 0.1), stats.t(2, 0, 1), stats.gamma(0.3), stats.beta(0.5, 2)]

    def height(u):
        x = np.array([law.ppf(u) for law in laws])
        return np.prod(np.where(np.eye(4), 1, [law.cdf(x) for law in laws]), axis=0)

    truth = integrate.quad_vec(height, 0, 1, epsabs=1e-6, limit=12)[0]
    options = [known(law) for law in laws]
    np.testing.assert_allclose(probability_best(options), truth, atol=1e-4)
    assert not np.allclose(probability_best(options, minimize=True), truth, atol=0.05)
    best = expected_loss(options) + np.array([law.mean() for law in laws])
    assert np.ptp(best) < 1e-6  # each is E max
    np.testing.assert_allclose(probability_best([beta(0.01, 0.01)] * 7), 1 / 7)


def test_trees_with_one_seed_are_independent():
    exact = [beta(41, 61), beta(53, 49)]
    trees = [coin.sample(4000, random_seed=1) for coin in exact]
    truth = exceeds(41, 61, 53, 49)
    margin = 4 * np.sqrt(truth * (1 - truth) / 4000)  # pairs alone would have this error
    for options in (trees, [exact[0], trees[1]], [trees[0], exact[1]]):
        assert abs(probability_best(options)[1] - truth) < margin
    first, second = (drawn["posterior"]["theta"].values for drawn in trees)
    assert abs(np.mean(second > first) - truth) > margin  # control: draw i against draw i


@pytest.mark.parametrize("sign", [1, -1])
def test_ties_are_split_as_every_combination_of_draws_says(sign):
    draws = [[0, 1, 1, 3], [1, 1, 2], [1, 3, 0, 0, 2], [1]]
    rows = sign * np.array(list(product(*draws)))
    wins = rows == rows.max(axis=1, keepdims=True)
    options = [tree(values) for values in draws]
    chances = probability_best(options, minimize=sign < 0)
    np.testing.assert_allclose(chances, np.mean(wins / wins.sum(axis=1, keepdims=True), axis=0))
    assert not np.allclose(chances, np.bincount(rows.argmax(axis=1), minlength=4) / len(rows))
    losses = rows.max(axis=1).mean() - rows.mean(axis=0)
    np.testing.assert_allclose(expected_loss(options, minimize=sign < 0), losses)


def weighted(mean):
    cloud = Cloud(np.array([[0.9, 0.0, 1.0]]), np.array([0.5, 0.3, 0.2]), np.zeros(3, int))
    return known(Weighted(cloud, 0, mean, 0.4, False))


@pytest.mark.parametrize("shapes", [(2, 3), (0.02, 0.01)])
def test_weighted_points_meet_a_density(shapes):
    truth = 0.5 * stats.beta.cdf(0.9, *shapes) + 0.2
    assert probability_best([weighted(0.65), beta(*shapes)])[0] == pytest.approx(truth, abs=1e-8)


Y, X = np.array([1.0, 2.9, 5.4, 6.8]), pd.DataFrame({"x": np.arange(4.0)})
LINE = bm.LinearRegression(1, prior_sd=10).posterior(Y, x=X)


def test_an_entry_of_an_array_is_named_as_in_the_summary():
    other = bm.LinearRegression(2, prior_sd=10).posterior(3 + Y / 2, x=X)
    for name in ("weights[intercept]", "weights[x]"):
        (mean, sd), (other_mean, other_sd) = (x.summary().loc[name][:2] for x in (LINE, other))
        z = (mean - other_mean) / (spread := np.hypot(sd, other_sd))
        truth = stats.norm.cdf(z)
        assert probability_best([LINE, other], var_name=name)[0] == pytest.approx(truth, abs=1e-8)
        loss = expected_loss([LINE, other], var_name=name)[1]
        assert loss == pytest.approx(spread * (z * truth + stats.norm.pdf(z)), rel=1e-7)
        drawn = probability_best([LINE.sample(2000, random_seed=1), other], var_name=name)
        assert abs(drawn[0] - truth) < 4 * np.sqrt(truth * (1 - truth) / 2000)


@pytest.mark.parametrize("spec", [bm.LinearRegression(), bm.LinearRegression(1, noise_df=4)])
def test_a_marginal_by_quadrature_meets_a_known_value(spec):
    exact = spec.posterior(Y, x=X)
    fixed = xr.Dataset({"weights": (("chain", "draw", "term"), [[[2.0]]])}, {"term": ["x"]})
    options = [exact, xr.DataTree.from_dict({"posterior": fixed})]
    chance = probability_best(options, var_name="weights[x]")[1]
    assert chance == pytest.approx(exact["weights"].cdf(2)[1], abs=1e-8)
    losses = expected_loss(options, var_name="weights[x]")
    assert losses[1] - losses[0] == pytest.approx(exact["weights"].mean()[1] - 2, abs=1e-6)


def test_one_option_is_the_best_and_loses_nothing():
    assert probability_best({("a", 1): beta(2, 3)}).to_dict() == {("a", 1): 1}
    assert expected_loss([beta(2, 3)]).tolist() == [0]


COIN = beta(2, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: probability_best(COIN), "list or dict"),
        (lambda: probability_best(tree([1])), "list or dict"),
        (lambda: probability_best({}), "at least one posterior"),
        (lambda: probability_best({"a": bm.Coin()}), "got a Coin at 'a'"),
        (lambda: probability_best([xr.DataTree()]), "group 'posterior'"),
        (lambda: probability_best([COIN, LINE]), "pass var_name="),
        (lambda: probability_best([LINE], var_name="weights"), r"one number.*weights\[x\]"),
        (lambda: probability_best([COIN, LINE], var_name="theta"), r"options\[1\] has"),
        (lambda: probability_best([COIN], minimize="yes"), "minimize"),
        (lambda: probability_best([tree([1, np.nan])]), r"theta in options\[0\]"),
        (lambda: probability_best([tree([])]), "at least one value"),
        (lambda: probability_best([known(stats.norm(1e9, 1e-8))] * 2), "floating point"),
        (lambda: expected_loss([COIN, known(stats.cauchy())]), r"options\[1\] are too heavy"),
        (lambda: expected_loss([known(stats.t(1.1))]), "too heavy"),
        (lambda: expected_loss([weighted(np.nan)]), "finite mean"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
