"""Markov chains whose joint distribution is known, and ways in which samplers get it wrong.

A shape maps standard normal scores, (score, chain, draw), to variables, each (chain, draw).
"""

import numpy as np
from scipy import signal, special

RIDGE = -0.98  # the correlation
SMALL_MODE = 0.1  # its share


def scores(rng, rho=0.5, draws=1000, count=5):
    """Four chains with this autocorrelation."""
    shocks = rng.normal(size=(count, 4, draws + 300)) * np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], shocks)[..., 300:]


def ridge(z, correlation=RIDGE):
    return {"a": 1 + z[0], "b": 0.2 * (correlation * z[0] + np.sqrt(1 - correlation**2) * z[1])}


def funnel(z):
    """Its variables are dependent, and yet none is correlated with another."""
    return {"log_sd": 0.75 * z[0]} | {f"x{k}": np.exp(0.75 * z[0]) * z[k] for k in (1, 2, 3)}


def two_modes(z):
    shift = 6 * (special.ndtr(z[4]) < SMALL_MODE)
    return {f"x{k}": z[k] + shift for k in range(4)}


def ring(z):
    """With three lobes."""
    angle = 2 * np.pi * special.ndtr(z[0])
    radius = 3 + np.cos(3 * angle) + 0.3 * z[1]
    return {"a": radius * np.cos(angle), "b": radius * np.sin(angle)}


def three_normals(z):
    return {"a": z[0], "b": z[1], "c": z[2]}


def half_the_octants(z):
    """Every pair is still independent."""
    return three_normals([z[0], z[1], np.abs(z[2]) * np.sign(z[0] * z[1])])


def shuffled(draws, rng):
    return {name: rng.permuted(x.ravel()).reshape(x.shape) for name, x in draws.items()}


def clipped(draws):
    return {name: np.clip(x, *np.quantile(x, [0.02, 0.98])) for name, x in draws.items()}


def mean_field(z):
    """Where mean-field variational inference ends for `ridge`: at the conditional sds."""
    return ridge(z * np.sqrt(1 - RIDGE**2), correlation=0)


def without_lowest(z, index, share):
    """Scores whose chains never reach the lowest `share` of one of them."""
    z = z.copy()
    z[index] = special.ndtri(share + (1 - share) * special.ndtr(z[index]))
    return z


FAULTS = {
    "correlation +0.98 for −0.98": (ridge, lambda z, rng: ridge(z, -RIDGE)),
    "correlation −0.95 for −0.98": (ridge, lambda z, rng: ridge(z, -0.95)),
    "mean-field approximation": (ridge, lambda z, rng: mean_field(z)),
    "a ridge, each variable shuffled": (ridge, lambda z, rng: shuffled(ridge(z), rng)),
    "a funnel, each variable shuffled": (funnel, lambda z, rng: shuffled(funnel(z), rng)),
    "a ring, each variable shuffled": (ring, lambda z, rng: shuffled(ring(z), rng)),
    "a funnel without its lowest 5%": (funnel, lambda z, rng: funnel(without_lowest(z, 0, 0.05))),
    "a missed mode of 10%": (two_modes, lambda z, rng: two_modes(without_lowest(z, 4, SMALL_MODE))),
    "four of eight octants empty": (three_normals, lambda z, rng: half_the_octants(z)),
    "clipped at the 2% and 98% quantiles": (ridge, lambda z, rng: clipped(ridge(z))),
}
