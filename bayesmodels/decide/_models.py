"""Weighing models by their evidence."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from bayesmodels._core.description import unknown_names
from bayesmodels._core.posterior import Answer, Posterior, with_row_labels
from bayesmodels._core.spec import Spec, bind
from bayesmodels._input.arrays import as_floats
from bayesmodels._input.types import DataLike
from bayesmodels.exact.marginal_base import MixtureMarginal
from bayesmodels.exact.marginals import Marginal

type Posteriors = Mapping[Any, Posterior] | Sequence[Posterior]
type Models = Mapping[Any, Posterior | Spec] | Sequence[Posterior | Spec]
type Weights = Mapping[Any, float] | DataLike | None


def model_probabilities(
    posteriors: Models, y: DataLike | None = None, *, prior: Weights = None, **data: object
) -> pd.DataFrame:
    """Each model's posterior probability, P(model | y) ∝ P(model) · p(y | model).

    Parameters
    ----------
    posteriors : list or dict of posteriors
        From `spec.posterior`, `spec.reference` or `bm.reference`. All with proper priors, and
        given the same y. A spec with nothing unknown, such as `bm.Coin(theta=0.5)`, may be included
        as a point null: a hypothesis that fixes every parameter. Its evidence is its likelihood.
    y : array-like, optional
        The data, which a point null needs because a spec holds none.
    prior : array or dict, optional
        A weight for each model, in order or by name. By default they are equal.
    **data
        A point null's other data, as for its `log_likelihood`: `x=`, or `heads=` and `tails=`.

    Returns
    -------
    DataFrame
        One row for each model: its `log_evidence` and its `probability`. If any posterior is not
        exact, `log_evidence_error` and `probability_error` hold their standard errors.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> coins = {"any": bm.Coin(), "nearly fair": bm.Coin(50, 50)}
    >>> fits = {name: coin.posterior("HHHHHHHH") for name, coin in coins.items()}
    >>> bm.decide.model_probabilities(fits)["probability"].round(2).to_dict()
    {'any': 0.96, 'nearly fair': 0.04}
    >>> fits = {"any": fits["any"], "fair": bm.Coin(theta=0.5)}
    >>> bm.decide.model_probabilities(fits, "HHHHHHHH")["probability"].round(2).to_dict()
    {'any': 0.97, 'fair': 0.03}
    """
    models = by_name(_with_point_nulls(posteriors, y, data), "posteriors")
    _require_same_y(models)
    evidence = np.array([model.log_evidence for model in models.values()])
    with np.errstate(divide="ignore"):
        scores = evidence + np.log(_prior_weights(prior, list(models)))
    if np.isneginf(scores).all():
        raise ValueError("y is impossible under every model that has prior weight")
    columns = {"log_evidence": evidence, "probability": (chances := special.softmax(scores))}
    if not all(model.is_exact for model in models.values()):
        errors = np.array([model.log_evidence_error for model in models.values()])
        slopes = np.diag(chances) - np.outer(chances, chances)
        columns["log_evidence_error"] = errors
        columns["probability_error"] = np.linalg.norm(slopes * errors, axis=1)
    return pd.DataFrame(columns, pd.Index(list(models), name="model", tupleize_cols=False))


def average_predictive(
    posteriors: Posteriors, *, prior: Weights = None, **new: DataLike | None
) -> Marginal:
    """Bayesian model averaging: Σ P(model | y) · p(new y | y, model).

    Parameters
    ----------
    posteriors, prior
        As for `model_probabilities`, but with no point nulls.
    **new
        Passed to each posterior's `predictive`: `x=` for regressions, `n=` for coins.

    Returns
    -------
    distribution
        With SciPy's methods. Its spread includes the models' disagreement.

    References
    ----------
    Hoeting, Madigan, Raftery and Volinsky (1999), Statistical Science 14, 382–417.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> fits = [coin.posterior("HHHHHHHH") for coin in (bm.Coin(), bm.Coin(50, 50))]
    >>> round(float(bm.decide.average_predictive(fits, n=10).mean()), 1)
    8.8
    """
    models = by_name(posteriors, "posteriors")
    weights = model_probabilities(models, prior=prior)["probability"].to_numpy()
    parts = []
    for name, model in models.items():
        if not hasattr(model, "predictive"):
            raise TypeError(
                f"posteriors must each have a predictive(), as a coin's and a regression's do; "
                f"{name!r} has none"
            )
        parts.append(model.predictive(**new))
    if len({getattr(part, "discrete", False) for part in parts}) > 1:
        raise ValueError("posteriors must all predict counts, or all real numbers; got both")
    mixed = _Average(weights[weights > 0], [p for p, w in zip(parts, weights, strict=True) if w])
    return with_row_labels(mixed, new.get("x"))


def by_name(posteriors: Posteriors, name: str) -> dict[Hashable, Posterior]:
    """Exact posteriors under their names, or their positions in a list."""
    if isinstance(posteriors, Posterior) or not isinstance(posteriors, Mapping | list | tuple):
        raise TypeError(
            f"{name} must be a list or dict of exact posteriors; got a {type(posteriors).__name__}"
        )
    named = dict(posteriors if isinstance(posteriors, Mapping) else enumerate(posteriors))
    if not named:
        raise ValueError(f"{name} must hold at least one exact posterior; got none")
    for key, posterior in named.items():
        if not isinstance(posterior, Posterior):
            raise TypeError(
                f"{name} must hold what spec.posterior(y) returns; got a "
                f"{type(posterior).__name__} at {key!r}"
            )
    return named


def _with_point_nulls(models: Any, y: DataLike | None, data: Mapping[str, object]) -> Posteriors:
    """The models, with each spec's posterior in its place. `by_name` checks the rest."""
    if isinstance(models, Posterior) or not isinstance(models, Mapping | list | tuple):
        return cast(Posteriors, models)
    named = dict(models if isinstance(models, Mapping) else enumerate(models))
    nulls = {key: _point_null(x, key, y, data) for key, x in named.items() if isinstance(x, Spec)}
    if not nulls and (given := [*data] if y is None else ["y", *data]):
        raise TypeError(
            f"model_probabilities got {', '.join(given)}, but data are only for a spec with "
            "nothing unknown, and posteriors holds none. To give the models prior probabilities, "
            "pass prior="
        )
    return named | nulls


def _point_null(
    spec: Spec, key: Hashable, y: DataLike | None, data: Mapping[str, Any]
) -> Posterior:
    """The posterior of no unknowns, which has only an evidence."""
    if unknown := unknown_names(spec):
        raise TypeError(
            f"a spec in posteriors must have nothing unknown; {key!r} has no value for "
            f"{', '.join(unknown)}. Pass spec.posterior(y) in its place"
        )
    if y is None and not data:
        raise TypeError(
            f"y is needed: {key!r} is a spec, which holds no data. Pass the data that the "
            "posteriors were given, as in model_probabilities(posteriors, y)"
        )
    evidence = spec.log_likelihood(y, **data)
    if hasattr(evidence, "method"):  # a StateSpace names the filter that approximated it
        raise ValueError(
            f"a spec in posteriors must have an exact likelihood; that of {key!r} is {evidence!r}"
        )
    target = bind(spec, y, data)
    answer = Answer("closed form", {}, lambda _count, _rng: {}, evidence)
    null = Posterior(answer, {}, target.why_no_evidence())
    null._given = target.data.fingerprint()
    return null


def _require_same_y(models: Mapping[Hashable, Posterior]) -> None:
    given = {name: model._fingerprint() for name, model in models.items()}
    sizes = {name: y.count for name, y in given.items() if y.count is not None}
    if len(set(sizes.values())) > 1:
        raise ValueError(
            "posteriors must all be given the same y; their numbers of observations differ: "
            f"{sizes}"
        )
    for first, second in combinations(given, 2):
        if given[first].differs_from(given[second]):
            raise ValueError(
                f"posteriors must all be given the same y; {first!r} and {second!r} were given "
                "different values. Evidence compares models only on the same data in the same "
                "units, so fit each to one y, with no logarithm or rescaling for some"
            )


def _prior_weights(prior: Weights, names: list[Hashable]) -> np.ndarray:
    if prior is None:
        return np.ones(len(names))
    if isinstance(prior, xr.DataArray) and prior.ndim == 1 and prior.indexes:
        prior = prior.to_series()
    if isinstance(prior, Mapping | pd.Series):
        if set(prior.keys()) != set(names):
            raise ValueError(f"prior must name the models {names}; got {list(prior.keys())}")
        prior = [prior[name] for name in names]
    weights = as_floats(prior, "prior")
    if weights.shape != (len(names),) or (weights < 0).any() or not weights.any():
        raise ValueError(
            f"prior must be a weight for each of the {len(names)} models, none negative and not "
            f"all 0; got {weights.tolist()}"
        )
    return weights


class _Average(MixtureMarginal):
    """A mixture of distributions, entry by entry."""

    def __init__(self, weights: np.ndarray, parts: Sequence[Marginal]) -> None:
        self._weights, self._parts = weights, parts
        self.discrete = getattr(parts[0], "discrete", False)

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        return np.shape(self._parts[0].mean())

    def _each(self, verb: str, x: np.ndarray) -> np.ndarray:
        return np.stack([getattr(part, verb)(x[..., 0]) for part in self._parts], axis=-1)

    def mean(self) -> np.ndarray:
        return np.stack([part.mean() for part in self._parts], axis=-1) @ self._weights

    def var(self) -> np.ndarray:
        mean = self.mean()
        squares = [part.var() + np.nan_to_num(part.mean() - mean) ** 2 for part in self._parts]
        return np.stack(squares, axis=-1) @ self._weights

    def ppf(self, q: ArrayLike) -> np.ndarray:
        return np.round(super().ppf(q)) if self.discrete else super().ppf(q)
