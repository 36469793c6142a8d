"""Choosing which of several coins to flip next."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from bayesmodels._core.parameters import Kind, kind_of
from bayesmodels._core.spec import bind
from bayesmodels._input.arrays import Seed, as_count, as_floats, as_generator
from bayesmodels._input.room import require_room
from bayesmodels._input.types import DataLike
from bayesmodels.decide._models import Posteriors, by_name
from bayesmodels.models.conjugate.coin import Coin, CoinPosterior, pseudo_counts

_POLICIES = ("thompson", "greedy", "uniform")


def thompson(coins: Posteriors, *, random_seed: Seed = None) -> Hashable:
    """Thompson sampling: choose each coin with its posterior probability of being the best.

    Parameters
    ----------
    coins : list or dict of exact posteriors
        One from `bm.Coin().posterior(y)` for each coin.
    random_seed : int or Generator, optional

    Returns
    -------
    key or int
        The name or position of the coin whose draw of `theta` is the highest.

    References
    ----------
    Thompson (1933), Biometrika 25, 285–294.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> old, new = (bm.Coin().posterior(heads=h, tails=100 - h) for h in (10, 60))
    >>> bm.decide.thompson({"old": old, "new": new}, random_seed=1)
    'new'
    """
    named, rng = by_name(coins, "coins"), as_generator(random_seed)
    if others := [key for key, coin in named.items() if not isinstance(coin, CoinPosterior)]:
        raise TypeError(
            f"coins must hold posteriors of bm.Coin; got something else at {others[0]!r}"
        )
    drawn = np.array([coin["theta"].rvs(random_state=rng) for coin in named.values()])
    return list(named)[int(_best(drawn, rng))]


def simulate_bandit(
    theta: DataLike,
    flips: int,
    *,
    policy: str = "thompson",
    prior: Coin | None = None,
    runs: int = 1,
    random_seed: Seed = None,
) -> xr.Dataset:
    """Simulate a policy that chooses which coin to flip, and learns from each flip.

    Parameters
    ----------
    theta : array
        Each coin's true chance of heads.
    flips, runs : int
        The length of a run, and the number of independent runs.
    policy : "thompson", "greedy" or "uniform"
        Choose as `thompson` does, by the highest posterior mean, or at random.
    prior : Coin, optional
        Every coin starts from its Beta prior. By default `bm.Coin()`.
    random_seed : int or Generator, optional

    Returns
    -------
    Dataset
        By (run, flip): the `coin` chosen, the outcome `y`, and `regret`, the running sum of
        max(theta) − theta[coin].

    Examples
    --------
    >>> import bayesmodels as bm
    >>> played = bm.decide.simulate_bandit([0.1, 0.9], 200, random_seed=1)
    >>> bool(played["coin"].mean() > 0.9)
    True
    """
    theta = as_floats(theta, "theta")
    if theta.ndim != 1 or not theta.size or ((theta < 0) | (theta > 1)).any():
        raise ValueError(f"theta must list each coin's chance, from 0 to 1; got {theta.tolist()}")
    if policy not in _POLICIES:
        raise ValueError(f"policy must be one of {_POLICIES}; got {policy!r}")
    flips, runs = as_count(flips, "flips", least=1), as_count(runs, "runs", least=1)
    require_room(runs * (4 * flips + 4 * len(theta)), "the simulation", "lower flips or runs")
    rng, each = as_generator(random_seed), np.arange(runs)
    heads, tails = (np.full((runs, len(theta)), count) for count in _beta_prior(prior))
    chosen, y = np.empty((2, runs, flips), dtype=np.int64)
    for t in range(flips):
        if policy == "thompson":
            scores = rng.beta(heads, tails)
        else:
            scores = heads / (heads + tails) if policy == "greedy" else np.zeros_like(heads)
        chosen[:, t] = coin = _best(scores, rng)
        y[:, t] = rng.random(runs) < theta[coin]
        heads[each, coin] += y[:, t]
        tails[each, coin] += 1 - y[:, t]
    made = {"coin": chosen, "y": y, "regret": np.cumsum(theta.max() - theta[chosen], axis=1)}
    return xr.Dataset(
        {name: (("run", "flip"), values) for name, values in made.items()},
        {"run": each, "flip": np.arange(1, flips + 1)},
    )


def _best(scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The position of the highest score along the last axis, with ties broken at random."""
    highest = scores == scores.max(axis=-1, keepdims=True)
    return np.argmax(np.where(highest, rng.random(scores.shape), -1), axis=-1)


def _beta_prior(prior: Coin | None) -> tuple[float, float]:
    """The two parameters of the coin's Beta prior."""
    prior = Coin() if prior is None else prior
    if not isinstance(prior, Coin):
        raise TypeError(f"prior must be a bm.Coin; got a {type(prior).__name__}")
    unknown = kind_of(prior.theta) in (Kind.DEFAULT, Kind.PRIOR)
    if not unknown or (counts := pseudo_counts(bind(prior, []))) is None:
        raise ValueError(f"prior must have a Beta prior on theta; got {prior!r}")
    return counts
