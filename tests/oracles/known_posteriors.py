"""PyMC models of varied shape whose means, sds and evidence are known by another route."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import integrate, special, stats

from tests.oracles import case_models

SCHOOLS = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [15, 10, 16, 11, 9, 11, 10, 18]}


class Known(NamedTuple):
    model: pm.Model
    moments: dict  # by variable: the means and the sds
    log_evidence: float | None = 0.0


def correlated_normal(size=5):
    sds = np.geomspace(1e-4, 1e6, size)
    correlation = 0.98 ** np.abs(np.subtract.outer(range(size), range(size)))
    with pm.Model() as model:
        pm.MvNormal("x", 7 * sds, chol=sds[:, None] * np.linalg.cholesky(correlation))
    return Known(model, {"x": (7 * sds, sds)})


def skewed_gammas():
    shapes = np.geomspace(0.5, 4, 12)
    with pm.Model() as model:
        pm.Gamma("x", shapes, 1)
    return Known(model, {"x": (shapes, np.sqrt(shapes))})


def sparse_simplex():
    counts = np.array([0, 0, 1, 2, 5, 9, 30, 0])
    with pm.Model() as model:
        pm.Multinomial("y", counts.sum(), pm.Dirichlet("p", np.full(8, 0.7)), observed=counts)
    exact = stats.dirichlet(counts + 0.7)
    evidence = stats.dirichlet_multinomial.logpmf(counts, np.full(8, 0.7), counts.sum())
    return Known(model, {"p": (exact.mean(), np.sqrt(exact.var()))}, evidence)


def heavy_tails():
    with pm.Model() as model:
        pm.StudentT("x", 3, mu=np.arange(6))
    return Known(model, {"x": (np.arange(6), np.full(6, np.sqrt(3)))})


def kinks():
    with pm.Model() as model:
        pm.Laplace("x", np.arange(8), 1)
    return Known(model, {"x": (np.arange(8), np.full(8, np.sqrt(2)))})


def bananas():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", shape=2) ** 2, 0.5)
    return Known(model, {"x": (np.zeros(2), np.ones(2)), "y": (np.ones(2), np.full(2, 1.5))})


def ring():
    with pm.Model() as model:
        x = pm.Normal("x", 0, 3, shape=2)
        pm.Normal("rest", shape=2)
        pm.Normal("radius", pt.sqrt(x @ x), 0.3, observed=3)
    r = np.linspace(0, 8, 4001)
    density = stats.rayleigh.pdf(r, scale=3) * stats.norm.pdf(3, r, 0.3)
    sd = np.sqrt(density @ r**2 / density.sum() / 2)
    return Known(model, {"x": (np.zeros(2), np.full(2, sd))}, np.log(np.trapezoid(density, r)))


def unequal_modes():
    shares, centers, sds = np.array([0.8, 0.2]), np.array([-2.0, 3.0]), np.array([1, 0.3])
    parts = [
        pm.MvNormal.dist(np.full(6, m), np.eye(6) * s**2) for m, s in zip(centers, sds, strict=True)
    ]
    with pm.Model() as model:
        pm.Mixture("x", shares, parts)
    sd = np.sqrt(shares @ (sds**2 + centers**2) - (mean := shares @ centers) ** 2)
    return Known(model, {"x": (np.full(6, mean), np.full(6, sd))})


def mirrored_modes():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 0.2, 1, shape=4) ** 2, 0.3, observed=np.full(4, 2.0))
    x = np.linspace(-4, 4, 8001)
    density = stats.norm.pdf(x, 0.2) * stats.norm.pdf(2, x**2, 0.3)
    mean = density @ x / density.sum()
    sd = np.sqrt(density @ (x - mean) ** 2 / density.sum())
    evidence = 4 * np.log(np.trapezoid(density, x))
    return Known(model, {"x": (np.full(4, mean), np.full(4, sd))}, evidence)


def order_statistics():
    with pm.Model() as model:
        pm.Beta("x", 1, 1, shape=5, transform=case_models.ordered, initval=np.arange(1, 6) / 6)
    exact = stats.beta(np.arange(1, 6), np.arange(5, 0, -1))
    return Known(model, {"x": (exact.mean(), exact.std())})


def walls():
    with pm.Model() as model:
        pm.Potential("positive", pt.where((pm.Normal("x", shape=4) > 0).all(), 0, -np.inf))
    exact = stats.halfnorm(scale=np.ones(4))
    return Known(model, {"x": (exact.mean(), exact.std())}, 4 * np.log(0.5))


def cholesky_factor():
    with pm.Model() as model:
        sd_dist = pm.Gamma.dist(4, 2, shape=3)
        _, correlation, sds = pm.LKJCholeskyCov(
            "L", n=3, eta=2, sd_dist=sd_dist, store_in_trace=False
        )
        pm.Deterministic("sds", sds)
        pm.Deterministic("correlations", correlation[np.triu_indices(3, 1)])
    moments = {
        "sds": (np.full(3, 2), np.ones(3)),
        "correlations": (np.zeros(3), np.full(3, 6**-0.5)),
    }
    return Known(model, moments, None)


def regression(size=20):
    rng = np.random.default_rng(0)
    x = 3 + rng.standard_normal((3 * size, size - 1))
    y = x @ rng.standard_normal(size - 1) + rng.standard_normal(len(x))
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Flat("w", shape=size - 1), pm.HalfFlat("sd"), observed=y)
    fit, (squares,), *_ = np.linalg.lstsq(x, y)
    df = len(x) - size
    sds = np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * squares / (df - 2))
    mean = np.sqrt(squares / 2) * np.exp(special.gammaln((df - 1) / 2) - special.gammaln(df / 2))
    return Known(
        model, {"w": (fit, sds), "sd": (mean, np.sqrt(squares / (df - 2) - mean**2))}, None
    )


def eight_schools(centred=False, shrink=1.0):
    """Given tau everything is normal, which leaves one integral."""
    y, sigma = np.array(SCHOOLS["y"], float), np.array(SCHOOLS["sigma"]) * shrink

    def given(tau):
        prior = 25 + tau**2 * np.eye(8)
        total = prior + np.diag(sigma**2)
        density = stats.multivariate_normal.pdf(y, cov=total) * stats.halfcauchy.pdf(tau, scale=5)
        gain = np.linalg.solve(total, prior).T
        mean, variance = gain @ y, np.diag(prior - gain @ prior)
        return 1e14 * density * np.r_[1, tau, mean, tau**2, variance + mean**2]

    sums = integrate.quad_vec(given, 0, np.inf, epsabs=0, epsrel=1e-10)[0]
    means, squares = np.split(sums[1:] / sums[0], 2)
    sds = np.sqrt(squares - means**2)
    model = case_models.eight_schools({"y": y, "sigma": sigma}, centred)
    moments = {"tau": (means[0], sds[0]), "theta": (means[1:], sds[1:])}
    return Known(model, moments, np.log(sums[0] / 1e14))


def group_means(centred, rows=15):
    """Eight well-measured groups. Given the two scales everything is normal."""
    rng = np.random.default_rng(0)
    y = 5 + rng.normal(size=8) + rng.normal(size=(rows, 8))
    with pm.Model() as model:
        mu, tau, sd = pm.Normal("mu", 0, 10), pm.HalfNormal("tau", 4), pm.HalfNormal("sd", 4)
        theta = (
            pm.Normal("theta", mu, tau, shape=8) if centred else mu + tau * pm.Normal("z", shape=8)
        )
        pm.Normal("y", theta, sd, observed=y)
    step, means = 0.02, y.mean(axis=0)
    tau, sd = np.exp(np.meshgrid(np.arange(-12, 4, step), np.arange(-1, 1, step)))
    own, shared = tau**2 + sd**2 / rows, tau**2 + sd**2 / rows + 8 * 10**2
    logs = (
        -np.sum((y - means) ** 2) / sd**2 - 8 * means.var() / own - 8 * means.mean() ** 2 / shared
    )
    logs -= 8 * (rows - 1) * np.log(sd**2) + 7 * np.log(own) + np.log(shared * rows**8.0)
    logs = (logs - y.size * np.log(2 * np.pi)) / 2 + np.log(tau * sd * step**2)
    logs += stats.halfnorm.logpdf(tau, scale=4) + stats.halfnorm.logpdf(sd, scale=4)
    weights, moments = special.softmax(logs), {}
    for name, x in {"tau": tau, "sd": sd}.items():
        moments[name] = (mean := np.sum(weights * x)), np.sqrt(np.sum(weights * (x - mean) ** 2))
    return Known(model, moments, special.logsumexp(logs))


def funnel(size=9, sd=3):
    """Neal's. The sd of x is left out of the comparison: it rests on very rare values."""
    with pm.Model() as model:
        pm.Normal("x", 0, pt.exp(pm.Normal("v", 0, sd) / 2), shape=size)
    return Known(model, {"v": (0, sd)})


POSTERIORS = {
    "correlated normal, 5": correlated_normal,
    "correlated normal, 40": lambda: correlated_normal(40),
    "skewed gammas, 12": skewed_gammas,
    "sparse simplex, 7": sparse_simplex,
    "Student's t with 3 df, 6": heavy_tails,
    "Laplace, 8": kinks,
    "two bananas, 4": bananas,
    "ring, 4": ring,
    "two unequal modes, 6": unequal_modes,
    "16 mirrored modes, 4": mirrored_modes,
    "order statistics, 5": order_statistics,
    "walls from a Potential, 4": walls,
    "Cholesky factor, 6": cholesky_factor,
    "flat regression, 20": regression,
    "eight schools, 10": eight_schools,
    "centred eight schools, 10": lambda: eight_schools(True),
    "the same with half the noise, 10": lambda: eight_schools(True, 0.5),
    "group means, centred, 11": lambda: group_means(True),
    "group means, non-centred, 11": lambda: group_means(False),
    "Neal's funnel, 10": funnel,
    "a mild funnel, 5": lambda: funnel(4, 1.5),
}
