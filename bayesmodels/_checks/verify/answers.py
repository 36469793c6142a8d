"""What draws are judged against: a posterior, a model, trusted draws or distributions."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from scipy import stats
from scipy.stats.distributions import rv_frozen

from bayesmodels._backend.types import Stacks
from bayesmodels._checks.reference import reference
from bayesmodels._core.posterior import Answer, Posterior
from bayesmodels._core.reference.answer import Reference, Solution, scalar_owners
from bayesmodels._core.reference.estimates import pareto_shape
from bayesmodels._input.trees import read_draws, read_group
from bayesmodels._input.types import Coords
from bayesmodels.exact.importance.weighted import Cloud, Weighted, weighted_moments
from bayesmodels.exact.marginals import Family, Marginal

_JOINT_DRAWS = 2**15
_MOST_NUMBERS = 2**24
_LEAST_TRUSTED = 100  # effective draws
# An error from 16 scramblings is itself uncertain. This is Student's quantile over the normal's.
_CAUTION = 1.35


@dataclass(frozen=True)
class AnswerKey:
    """An answer of any kind, with what is known of its own error."""

    posterior: Posterior
    title: str
    required: Sequence[str]  # the variables that the draws must have
    blocks: Sequence[Sequence[str]]  # groups of variables whose joint distribution is known
    cloud: Cloud | None = None  # the points that the marginals were estimated from

    def has_points(self, name: str) -> bool:
        """Whether any of a variable's marginals is known only through points."""
        marginal = self.posterior[name]
        return any(isinstance(x, Weighted) for x in getattr(marginal, "_entries", [marginal]))

    def errors(self, name: str, entry: int, mean: float, sd: float, cuts: np.ndarray) -> np.ndarray:
        """Of one scalar's mean and sd, in sds, and of its probability below each of `cuts`."""
        errors = np.zeros(2 + len(cuts))
        if self.posterior.is_exact:
            errors[:2] = self.posterior.error
        if self.cloud is not None and self.has_points(name) and sd != 0:
            scalar = scalar_owners(self.posterior._axes).index(name) + entry
            x = self.cloud.values[scalar]
            with np.errstate(invalid="ignore", over="ignore"):
                z = np.nan_to_num((x - mean) / sd)
                spread = self.cloud.errors(np.vstack([z, z * z / 2, x <= cuts[:, None]]))
            errors = np.hypot(errors, spread * (1 if isinstance(self.cloud, Chains) else _CAUTION))
            errors[:2] = np.maximum(errors[:2], self._error_of_mean(scalar, sd))
        return errors

    def _error_of_mean(self, scalar: int, sd: float) -> float:
        """Importance sampling's own figure, which allows for regions that it has not reached."""
        known = self.posterior._standard_errors if isinstance(self.posterior, Reference) else None
        return 0.0 if known is None else np.nan_to_num(known[scalar] / sd)

    def joint_draws(self) -> tuple[Stacks, float | None]:
        """Draws as (chain, draw, entry), and the `pool` of `joint.compare`."""
        axes = self.posterior._axes
        if isinstance(self.cloud, Chains):
            owners, values = np.array(scalar_owners(axes)), self.cloud.by_chain(self.cloud.values)
            return {name: np.moveaxis(values[owners == name], 0, -1) for name in axes}, None
        count = int(np.clip(_MOST_NUMBERS // len(scalar_owners(axes)), 2**11, _JOINT_DRAWS))
        stacks = self.posterior._answer.draw(count, np.random.default_rng(0))
        pool = 0.0 if self.cloud is None else float(self.cloud.weights @ self.cloud.weights)
        return {name: stack.reshape(1, count, -1) for name, stack in stacks.items()}, pool


class Chains(Cloud):
    """Equally weighted draws, whose batches are Markov chains."""

    def by_chain(self, terms: np.ndarray) -> np.ndarray:
        return terms.reshape(len(terms), int(self.batches[-1]) + 1, -1)

    def errors(self, terms: np.ndarray) -> np.ndarray:
        return np.array([np.sqrt(x.var() / ess_of_mean(x)) for x in self.by_chain(terms)])


def ess_of_mean(terms: np.ndarray) -> float:
    """The effective sample size for the mean of `terms`, which are (chain, draw)."""
    span = np.ptp(terms)
    return float(array_stats.ess(terms / span, method="mean")) if span else terms.size


def cautious_ess(terms: np.ndarray) -> float:
    """`ess_of_mean`, lowered for its own error, much as Student's t widens an interval."""
    ess = ess_of_mean(terms)
    return ess / (1 + 40 / ess)


def is_single_precision(draws: np.ndarray) -> bool:
    """Whether every draw is a float32 number."""
    with np.errstate(over="ignore"):
        return bool(np.all(draws.astype(np.float32) == draws))


def answer_key(answer: object, shape_of: Callable[[str], tuple[int, ...]]) -> AnswerKey:
    """`shape_of` gives the shape of a variable's draws, to which a distribution is broadcast."""
    if "pymc" in sys.modules and isinstance(answer, sys.modules["pymc"].Model):
        answer = reference(answer, random_seed=0)
    if isinstance(answer, Posterior):
        kind = "the exact posterior" if answer.is_exact else "the reference"
        error = "" if answer.is_exact else f", error {answer.error:.2g} sd"
        title = f"{kind} ({answer.method}{error})"
        points, derived = (
            (answer._points, answer._derived) if isinstance(answer, Reference) else (None, ())
        )
        cloud = points if isinstance(points, Cloud) and points.batches[-1] else None
        required = [name for name in answer if name not in (*derived, *answer._effects)]
        return AnswerKey(answer, title, required, [list(answer)], cloud)
    if isinstance(answer, xr.DataTree):
        return _of_draws(read_group(answer, "posterior"))
    if isinstance(answer, Mapping) and answer:
        return _of_distributions(answer, shape_of)
    raise TypeError(
        "exact must be what spec.posterior(y) returns or bm.reference(model) does, a pm.Model, a "
        "tree of trusted draws, or a dict of frozen SciPy distributions; "
        f"got a {type(answer).__name__}"
    )


def _of_draws(posterior: xr.Dataset) -> AnswerKey:
    arrays = {str(name): read_draws(posterior, str(name)) for name in posterior.data_vars}
    if not arrays:
        raise ValueError("the trusted draws must hold a variable; got none")
    axes: dict[str, Coords] = {
        name: {str(dim): x.get_index(dim) for dim in x.dims[2:]} for name, x in arrays.items()
    }
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    values = np.hstack([np.asarray(x, float).reshape(chains * draws, -1) for x in arrays.values()])
    cloud = Chains(
        values.T.copy(), np.full(len(values), 1 / len(values)), np.arange(chains).repeat(draws)
    )
    marginals = []
    moments = zip(scalar_owners(axes), *weighted_moments(cloud.values, cloud.weights), strict=True)
    for i, (name, mean, sd) in enumerate(moments):
        _require_trustworthy(x := cloud.values[i].reshape(chains, draws), name)
        if len(np.unique(x)) > 100 and pareto_shape(np.abs(x - np.median(x)).ravel()) > 0.5:
            sd = np.nan  # too heavy a tail for these draws to show a mean's or an sd's error
        marginals.append(Weighted(cloud, i, mean, sd, arrays[name].dtype.kind != "f"))
    found = Reference(Solution("trusted draws", marginals, cloud, np.nan, 0.0, 0.0), axes)
    return AnswerKey(found, "the trusted draws", [], [list(axes)], cloud)


def _require_trustworthy(x: np.ndarray, name: str) -> None:
    """Draws that have not mixed would pass almost anything."""
    if not np.isfinite(x).all():
        raise ValueError(f"the trusted draws of {name} must be finite; got NaN or infinity")
    ess = ess_of_mean(stats.rankdata(x).reshape(x.shape)) if x.shape[1] >= 8 else 0
    if ess < _LEAST_TRUSTED:
        raise ValueError(
            f"the trusted draws must have at least {_LEAST_TRUSTED} effective draws; those of "
            f"{name} have {ess:.0f}. Draw more, or use bm.reference(model)"
        )


def _of_distributions(
    given: Mapping[str, object], shape_of: Callable[[str], tuple[int, ...]]
) -> AnswerKey:
    """Each is a marginal, so only a multivariate one says anything about dependence."""
    marginals = {name: _marginal(x, name, shape_of(name)) for name, x in given.items()}
    joint = {k: x for k, x in given.items() if not isinstance(x, rv_frozen | Marginal)}
    axes = {
        name: {f"{name}_dim_{k}": pd.RangeIndex(n) for k, n in enumerate(np.shape(x.mean()))}
        for name, x in marginals.items()
    }
    answer = Answer("closed form", marginals, partial(_draw_each, joint), np.nan)
    blocks = [[name] for name in joint]
    return AnswerKey(Posterior(answer, axes), "the given distributions", list(given), blocks)


def _draw_each(given: Mapping[str, rv_frozen], count: int, rng: np.random.Generator) -> Stacks:
    return {name: x.rvs(size=count, random_state=rng) for name, x in given.items()}


def _marginal(given: rv_frozen, name: str, shape: tuple[int, ...]) -> Marginal:
    if isinstance(given, Marginal):
        return given
    kind = type(given).__name__
    if kind == "multivariate_normal_frozen":
        given = stats.norm(given.mean, np.sqrt(np.diag(given.cov)))
    elif kind == "multivariate_t_frozen":
        given = stats.t(given.df, given.loc, np.sqrt(np.diag(given.shape)))
    elif kind == "dirichlet_frozen":
        given = stats.beta(given.alpha, given.alpha.sum() - given.alpha)
    if not isinstance(given, rv_frozen):
        raise TypeError(
            f"the answer for {name!r} must be a frozen SciPy distribution, such as "
            f"stats.norm(0, 1), multivariate_normal, multivariate_t or dirichlet; got a {kind}"
        )
    if np.isnan(median := given.median()).any():
        raise ValueError(
            f"the distribution for {name!r} must have valid arguments; got {given.args}"
        )
    if np.ndim(median):
        return Family(given)
    keywords = {key: np.broadcast_to(x, shape) for key, x in given.kwds.items()}
    arguments = [np.broadcast_to(x, shape) for x in given.args]
    if not (arguments or keywords):
        keywords["loc"] = np.zeros(shape)
    return Family(given.dist(*arguments, **keywords))
