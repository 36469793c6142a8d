"""Distributions of estimators over data simulated from a spec: a fitted one, or the truth."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

import numpy as np

from bayesmodels._backend.sampler.types import Options
from bayesmodels._backend.types import Stacks
from bayesmodels._core.contract import data_keywords
from bayesmodels._core.description import known_values, require_known, require_own, require_unknowns
from bayesmodels._core.fitting import ConvergenceWarning, Coordinates
from bayesmodels._core.spec import Spec, bind, bind_like
from bayesmodels._core.target import Simulated, SpecTarget
from bayesmodels._input.arrays import Seed, as_count, as_generator
from bayesmodels._input.types import DataLike
from bayesmodels._runs import repeating
from bayesmodels.bootstrap import _intervals
from bayesmodels.bootstrap._layout import Layout, aligned_fit, read_estimate, require_callable
from bayesmodels.bootstrap._result import Acceleration, Result
from bayesmodels.exact.interrupts import raise_if_interrupted

_TRIALS = 20  # how many simulations may fail before one shows what an estimator returns


def parametric(
    spec: Spec,
    y: DataLike | None = None,
    *,
    statistic: Callable[[Any], object] | None = None,
    draws: int = 999,
    random_seed: Seed = None,
    executor: Executor | None = None,
    **options: Any,
) -> Result:
    """The parametric bootstrap: how much the estimate from `mle` varies between data sets.

    It estimates the parameters from `y`, simulates `draws` data sets like `y` from that estimate,
    and runs `mle` again on each.

    The states of an HMM, the components of a mixture and the axes of a PPCA are aligned to the
    estimate from `y`. A refit that raises or does not converge is counted in `result.failures`.

    Parameters
    ----------
    spec : spec
        A model with unknown parameters.
    y : array-like
        Its data.
    statistic : callable, optional
        A function of an estimate (the spec that `mle` returns), to use in place of the unknown
        parameters.
    draws : int
        The number of refits.
    random_seed : int or Generator, optional
    executor : concurrent.futures.Executor, optional
        Runs the work in parallel. The numbers are the same with it and without.
    **options
        The model's other data, such as `x=`, and the options of its `mle`.

    Returns
    -------
    Result

    References
    ----------
    Efron and Tibshirani (1993), An Introduction to the Bootstrap, chapter 6.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> result = bm.bootstrap.parametric(bm.Coin(), heads=20, tails=80, random_seed=0)
    >>> result["theta"].estimate, round(result["theta"].standard_error, 2)
    (0.2, 0.04)
    """
    _require_spec(spec, "parametric")
    require_unknowns(spec, "parametric")
    if statistic is not None:
        require_callable(statistic, "statistic")
    draws, rng = as_count(draws, "draws", least=2), as_generator(random_seed)
    repeating.check_executor(executor)
    fit = spec.mle(y, **options)
    data = {key: options.pop(key) for key in data_keywords(spec) if key in options}
    task = _Refit(bind(spec, y, data), fit, statistic, options)
    with _counting_not_warning():
        refits = repeating.repeat(task, draws, task.width, rng, executor, "replicates", least=2)
    refits.warn("replicates")
    acceleration = task.acceleration(refits.rows)
    notes = [
        f"The fit of {name} is on a boundary, where the bootstrap is unreliable."
        for name in task.on_boundary
    ]
    return Result(
        "parametric bootstrap", task.layout, task.estimate, refits, acceleration, notes=notes
    )


def sampling_distribution(
    spec: Spec,
    estimator: Callable[..., object],
    n: int | None = None,
    *,
    like: DataLike | None = None,
    truth: object = None,
    draws: int = 999,
    random_seed: Seed = None,
    executor: Executor | None = None,
    **data: object,
) -> Result:
    """The distribution of `estimator(y, **data)` over data from `spec`, whose parameters are known.

    Parameters
    ----------
    spec : spec
    estimator : callable
        It gets `y` as a NumPy array, and returns numbers, or an estimate from `mle` or `map`.
    n, like, **data
        What to simulate, as in `spec.simulate`.
    truth : optional
        The value that is estimated. If the estimator returns a spec, as `bm.Coin().map`
        does, it is `spec`'s own parameters.
    draws, random_seed, executor
        As in `parametric`.

    Returns
    -------
    Result
        Its `estimate` is the `truth`, from which `bias` is measured.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> shrunk = bm.Coin(alpha=6, beta=6).map
    >>> result = bm.bootstrap.sampling_distribution(bm.Coin(theta=0.9), shrunk, 10, random_seed=0)
    >>> round(result["theta"].bias, 1)
    -0.2
    """
    _require_spec(spec, "sampling_distribution")
    require_known(spec, "sampling_distribution")
    require_callable(estimator, "estimator")
    draws, rng = as_count(draws, "draws", least=2), as_generator(random_seed)
    repeating.check_executor(executor)
    task = _Estimate(bind_like(spec, n, like, data), estimator)
    with _counting_not_warning():
        target = task.prepare(truth, rng)
        refits = repeating.repeat(
            task, draws, task.layout.size, rng, executor, "replicates", least=2
        )
    refits.warn("replicates")
    notes = ["The bias needs the true value: pass truth=."] if np.isnan(target).any() else []
    reason = "there is no BCa interval for a simulated sampling distribution"
    return Result("sampling distribution", task.layout, target, refits, reason, notes=notes)


def _require_spec(spec: object, verb: str) -> None:
    if not isinstance(spec, Spec):
        raise TypeError(f"spec must be a model, such as bm.Coin(); got {spec!r}")
    require_own(spec, verb)


@contextmanager
def _counting_not_warning() -> Iterator[None]:
    """Refits that do not converge are counted, and warned of once for all."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


class _Refit:
    """One replicate: the statistic of a refit, then its data's score at the first fit."""

    def __init__(
        self,
        target: SpecTarget,
        fit: Spec,
        statistic: Callable[[Any], object] | None,
        options: Options,
    ) -> None:
        self.fit, self.statistic, self.options = fit, statistic, options
        self.source = target.with_spec(fit)
        self.target = target.forgetting(fit)  # it keeps the categories that a replicate may lack
        if statistic is None:
            self.layout = Layout(target.parameter_axes, True)
            self.estimate = self.layout.flat(fit)
        else:
            self.layout, self.estimate = read_estimate(statistic(fit), "statistic")
        values = {name: x for name, x in known_values(fit).items() if name in target.unknown}
        self.around, self.on_boundary = _neighbourhood(target, values)
        self.scores = len(next(iter(self.around.values()))) // 2
        self.width = self.layout.size + self.scores

    def __call__(self, number: int, rng: np.random.Generator) -> np.ndarray:
        data, spec = self.source.simulate({}, rng), self.target.spec
        keywords = {**data.keywords, **self.target.data.implied_keywords(), **self.options}
        with _counting_not_warning():
            refit = aligned_fit(spec.mle(data.y, **keywords), self.fit)
        with np.errstate(all="ignore"):
            row = self.layout.finite(refit if self.statistic is None else self.statistic(refit))
            if not self.scores:
                return row
            try:
                score = self.target.with_data(data).value_and_gradient(self.around)[1]
            except ValueError:  # only BCa needs it, so the refit stands
                score = np.full(self.scores, np.nan)
        return np.concatenate([row, score])

    def acceleration(self, rows: np.ndarray) -> Acceleration:
        replicates, scores = np.split(rows, [self.layout.size], axis=1)
        if not np.isfinite(scores).all():
            return "there is no BCa interval: the likelihood's gradient failed on a replicate"
        return _intervals.score_acceleration(replicates, scores)


def _neighbourhood(target: SpecTarget, values: Stacks) -> tuple[Stacks, list[str]]:
    """`values` and their neighbours, for central differences; and those that a boundary holds."""
    with np.errstate(all="ignore"):
        domains = {
            name: domain
            for name, domain in target.coordinates({}).domains.items()
            if name in values and np.isfinite(domain.unconstrain(values[name][None])).all()
        }
    around: Stacks = {}
    if domains:
        coordinates = Coordinates(domains, values)
        around = coordinates.around(coordinates.start)
    count = max(map(len, around.values()), default=1)
    held = {k: np.repeat(x[None], count, axis=0) for k, x in values.items() if k not in domains}
    return around | held, list(held)


class _Estimate:
    """One replicate: the estimator on new data from the truth."""

    def __init__(self, source: SpecTarget, estimator: Callable[..., object]) -> None:
        self.source, self.spec, self.estimator = source, source.spec, estimator

    def _value(self, data: Simulated) -> object:
        with _counting_not_warning(), np.errstate(all="ignore"):
            return aligned_fit(self.estimator(data.y, **data.keywords), self.spec)

    def prepare(self, truth: object, rng: np.random.Generator) -> np.ndarray:
        """Learn the layout from a trial, and return the truth in it, NaN where it is not known."""
        for trial in range(1, _TRIALS + 1):
            simulated = self.source.simulate({}, rng)
            try:
                value = self._value(simulated)
                break
            except Exception as error:
                raise_if_interrupted(error)
                if trial == _TRIALS:
                    raise ValueError(
                        f"estimator failed on each of {_TRIALS} simulated data sets: {error}"
                    ) from error
        owner = getattr(self.estimator, "__self__", None)
        if isinstance(value, Spec) and isinstance(owner, Spec):  # leave out what it was given
            self.layout = Layout(bind(owner, simulated.y, simulated.keywords).parameter_axes, True)
        else:
            self.layout = Layout.of(value, "estimator")
        if truth is None and type(value) is not type(self.spec):
            return np.full(self.layout.size, np.nan)
        try:
            return self.layout.finite(self.spec if truth is None else truth)
        except repeating.Failed:
            if truth is None:  # the estimator's model has other parameters
                return np.full(self.layout.size, np.nan)
            raise ValueError(
                f"truth must be finite, and have the form of what estimator returns, "
                f"{self.layout.labels[:6]}; got {truth!r}"
            ) from None

    def __call__(self, number: int, rng: np.random.Generator) -> np.ndarray:
        return self.layout.finite(self._value(self.source.simulate({}, rng)))
