"""Priors that PyMC builds from other distributions: their support, and their point masses."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, stats

import bayesmodels as bm
from bayesmodels._backend.user_priors import bounds, user_prior

POINTS = np.array([0.1, 0.2, 0.5, 0.7, 0.9])
Y = np.array([0.3, 0.5, 0.9, 0.1])


def mixture(*components):
    return pm.Mixture.dist(np.ones(len(components)) / len(components), list(components))


def custom(function):
    return pm.CustomDist.dist(dist=lambda size: function(pm.Normal.dist(size=size)))


def interpolated():
    return pm.Interpolated.dist(POINTS, np.array([0, 0, 2, 2, 0.0]))


@pytest.mark.parametrize(
    ("prior", "words"),
    [
        (lambda: pm.Censored.dist(pm.Normal.dist(), -7, None), "point mass"),
        (lambda: pm.HurdleGamma.dist(0.5, 2, 2), "point mass"),
        (lambda: pm.DiracDelta.dist(0.5), "point mass"),
        (lambda: mixture(pm.Censored.dist(pm.Normal.dist(), 0, 1), pm.Beta.dist(2, 2)), "point"),
        (lambda: custom(lambda z: 2 * pt.clip(z, -6, 6)), "point mass"),
        (lambda: custom(pt.round), "point mass"),
    ],
)
def test_mass_that_would_be_lost_is_refused_by_every_verb(prior, words):
    spec = bm.LinearRegression(noise_sd=1, weights=prior())
    for verb in (spec.posterior, spec.sample, spec.map, spec.model):
        with pytest.raises(ValueError, match=f"weights's prior.*{words}"):
            verb(Y)


@pytest.mark.parametrize(
    ("prior", "words"),
    [
        (lambda: mixture(pm.Uniform.dist(0, 1), pm.Uniform.dist(2, 3)), "between 1 and 2"),
        (lambda: pm.Mixture.dist([0.5, 0.5], pm.Uniform.dist([0, 2], [1, 3])), "between 1 and 2"),
        (lambda: pm.Interpolated.dist(POINTS, np.array([1, 0, 0, 1, 1.0])), "0.2 and 0.5"),
    ],
)
def test_a_hole_is_warned_of_where_it_must_be_crossed(prior, words):
    spec = bm.LinearRegression(noise_sd=1, weights=prior())
    for verb in (spec.map, spec.model):
        with pytest.warns(UserWarning, match=f"weights's prior.*{words}"):
            verb(Y)


@pytest.mark.parametrize("kind", [bm.HMM, bm.Mixture])
def test_a_hole_is_warned_of_in_the_prior_that_orders_the_states(kind):
    prior = mixture(pm.Uniform.dist(0, 1), pm.Uniform.dist(2, 3))
    with pytest.warns(UserWarning, match="mu's prior.*between 1 and 2"):
        kind(2, bm.emissions.Normal(prior, 1)).model([0.2, 0.4, 2.5, 2.7])


def test_quadrature_crosses_a_hole():
    prior = mixture(pm.Uniform.dist(-1, 0), pm.Uniform.dist(1, 2))
    exact = bm.LinearRegression(noise_sd=1, weights=prior).posterior([1.0])
    sides = [stats.norm(1).cdf(b) - stats.norm(1).cdf(b - 1) for b in (0, 2)]
    means = [stats.truncnorm(b - 2, b - 1, 1).mean() for b in (0, 2)]
    assert exact["weights"].mean() == pytest.approx(np.average(means, weights=sides), abs=2e-3)


def test_an_overflow_is_no_end_of_the_support():
    gumbel = pm.CustomDist.dist(dist=lambda size: pt.log(pm.Gamma.dist(2, 1, size=size)))
    assert bounds(gumbel) == (-np.inf, np.inf)
    narrow = pm.CustomDist.dist(dist=lambda size: pt.exp(pm.Normal.dist(0, 0.01, size=size)))
    assert bounds(narrow) == (0, np.inf)


def test_a_point_mass_is_refused_in_other_models_but_can_be_simulated():
    prior = pm.HurdleGamma.dist(0.5, 2, 2)
    for spec in (bm.LocalLevel(prior, 1), bm.HMM(2, bm.emissions.Normal([0, 1], prior))):
        for verb in (spec.model, spec.map):
            with pytest.raises(ValueError, match="point mass"):
                verb(Y)
    spec = bm.LinearRegression(noise_sd=1, weights=pm.Censored.dist(pm.Normal.dist(), 9, None))
    assert spec.simulate(like=Y, random_seed=0)["weights"] == 9


def beta_by_functions():
    return pm.CustomDist.dist(
        logp=lambda x: pm.logp(pm.Beta.dist(2, 2), x),
        random=lambda rng, size: rng.beta(2, 2, size),
    )


@pytest.mark.parametrize(
    ("prior", "density", "ends"),
    [
        (lambda: pm.Truncated.dist(pm.Beta.dist(2, 2), 0.7, 1), stats.beta(2, 2).pdf, (0.7, 1)),
        (lambda: pm.Truncated.dist(pm.Exponential.dist(1), None, 0.9), stats.expon.pdf, (0, 0.9)),
        (lambda: pm.Censored.dist(pm.Beta.dist(2, 2), 0, 1), stats.beta(2, 2).pdf, (0, 1)),
        (beta_by_functions, stats.beta(2, 2).pdf, (0, 1)),
        (interpolated, lambda x: np.interp(x, POINTS, [0, 0, 2, 2, 0]), (0.2, 0.9)),
        (
            lambda: mixture(pm.Uniform.dist(0, 1), pm.Beta.dist(8, 2)),
            lambda x: 1 + stats.beta(8, 2).pdf(x),
            (0, 1),
        ),
        (
            lambda: pm.CustomDist.dist(dist=lambda size: 0.2 + pm.Beta.dist(2, 2, size=size) / 2),
            stats.beta(2, 2, 0.2, 0.5).pdf,
            (0.2, 0.7),
        ),
    ],
)
def test_the_support_is_known_and_the_model_starts_inside_it(prior, density, ends):
    spec = bm.Coin(theta=prior())
    assert bounds(spec.theta) == pytest.approx(ends, abs=1e-13)
    mass, first = (
        integrate.quad(lambda x, k: x**k * (1 - x) * density(x), *ends, (k,), points=POINTS)[0]
        for k in (2, 3)
    )
    assert spec.posterior("HHT")["theta"].mean() == pytest.approx(first / mass, rel=1e-7)
    model = spec.model("HHT")
    start = pm.initial_point.make_initial_point_expression(
        free_rvs=model.free_RVs, rvs_to_transforms=model.rvs_to_transforms, initval_strategies={}
    )
    assert ends[0] < start[0].eval(mode="FAST_COMPILE") < ends[1]


def test_an_interpolated_prior_broadcasts_and_draws_from_its_density():
    draws = user_prior(interpolated(), "w", (2,)).draw(4000, np.random.default_rng(0), {})
    grid = np.linspace(0.1, 0.9, 801)
    cdf = integrate.cumulative_trapezoid(np.interp(grid, POINTS, [0, 0, 2, 2, 0]), initial=0)
    assert stats.kstest(draws.ravel(), lambda x: np.interp(x, grid, cdf / cdf[-1])).pvalue > 1e-3
    assert stats.kstest(draws.ravel(), stats.uniform(0.2, 0.7).cdf).pvalue < 1e-9


@pytest.mark.parametrize(
    "prior", [lambda: pm.Truncated.dist(pm.Beta.dist(2, 2), 0.7, 1), interpolated]
)
def test_what_posterior_accepts_can_be_sampled(prior):
    spec = bm.Coin(theta=prior())
    idata = spec.sample("HHT", chains=2, cores=1, quiet=True, random_seed=1)
    assert bm.verify(idata, spec.posterior("HHT")).passed
    assert not bm.verify(idata, bm.Coin(2, 2).posterior("HHT")).passed
