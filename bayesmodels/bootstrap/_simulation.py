"""Distributions of estimators over data simulated from a spec: a fitted one, or the truth."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

import numpy as np

from bayesmodels._backend.types import Stacks
from bayesmodels._core.fitting import Coordinates
from bayesmodels._core.spec import Spec
from bayesmodels._input.arrays import Seed, as_count, as_generator
from bayesmodels._runs import repeating
from bayesmodels._runs.template import Template, require_spec
from bayesmodels.bootstrap import _intervals
from bayesmodels.bootstrap._layout import Layout, read_estimate, require_callable, settled
from bayesmodels.bootstrap._result import Acceleration, Result
from bayesmodels.exact.interrupts import raise_if_interrupted

_TRIALS = 20  # how many simulations may fail before one shows what an estimator returns


def parametric(
    spec: Spec[Any], y: Any = None, *, statistic: Callable[[Any], Any] | None = None,
    draws: int = 999, random_seed: Seed = None, executor: Executor | None = None, **options: Any,
) -> Result:  # fmt: skip
    """Fit by `mle`, then simulate data like `y` from that fit and fit again, `draws` times.

    The states of an HMM, the components of a mixture and the axes of a PPCA are aligned to the
    first fit. A refit that raises or does not converge is counted in `result.failures`.

    Parameters
    ----------
    statistic : callable, optional
        A function of a fitted spec, in place of its unknown parameters.
    executor : concurrent.futures.Executor, optional
        Shares out the work. The numbers are the same with it and without.
    **options
        The model's other data, such as `x=`, and the options of its `mle`.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> result = bm.bootstrap.parametric(bm.Coin(), heads=20, tails=80, random_seed=0)
    >>> result["theta"].estimate, round(result["theta"].standard_error, 2)
    (0.2, 0.04)
    """
    require_spec(spec, "parametric")
    spec._require_unknowns("parametric")
    if statistic is not None:
        require_callable(statistic, "statistic")
    draws, rng = as_count(draws, "draws", least=2), as_generator(random_seed)
    repeating.check_executor(executor)
    fit = spec.mle(y, **options)
    data = {key: options.pop(key) for key in spec._data_keywords() if key in options}
    task = _Refit(spec, fit, Template(spec, None, y, data), statistic, options)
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
    spec: Spec[Any], estimator: Callable[..., Any], n: int | None = None, *, like: Any = None,
    truth: Any = None, draws: int = 999, random_seed: Seed = None,
    executor: Executor | None = None, **data: Any,
) -> Result:  # fmt: skip
    """The distribution of `estimator(y, **data)` over data from `spec`, whose parameters are known.

    `n`, `like` and the other data are `spec.simulate`'s; `y` comes as a NumPy array. The result's
    `estimate` is the `truth`, from which `bias` is measured. If the estimator returns a fitted
    spec, as `bm.Coin().map` does, the truth is `spec`'s own parameters.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> shrunk = bm.Coin(alpha=6, beta=6).map
    >>> result = bm.bootstrap.sampling_distribution(bm.Coin(theta=0.9), shrunk, 10, random_seed=0)
    >>> round(result["theta"].bias, 1)
    -0.2
    """
    require_spec(spec, "sampling_distribution")
    spec._require_known("sampling_distribution")
    require_callable(estimator, "estimator")
    draws, rng = as_count(draws, "draws", least=2), as_generator(random_seed)
    repeating.check_executor(executor)
    task = _Estimate(spec, estimator, Template(spec, n, like, data))
    with _counting_not_warning():
        target = task.prepare(truth, rng)
        refits = repeating.repeat(
            task, draws, task.layout.size, rng, executor, "replicates", least=2
        )
    refits.warn("replicates")
    notes = ["The bias needs the true value: pass truth=."] if np.isnan(target).any() else []
    reason = "a sampling distribution has no acceleration"
    return Result("sampling distribution", task.layout, target, refits, reason, notes=notes)


@contextmanager
def _counting_not_warning() -> Iterator[None]:
    """Refits that do not converge are counted, and warned of once for all."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(mle|map) has not converged", RuntimeWarning)
        yield


class _Refit:
    """One replicate: the statistic of a refit, then its data's score at the first fit."""

    def __init__(
        self, spec: Spec[Any], fit: Spec[Any], template: Template,
        statistic: Callable[[Any], Any] | None, options: dict[str, Any],
    ) -> None:  # fmt: skip
        self.fit, self.template, self.statistic, self.options = fit, template, statistic, options
        values = {name: value for name, value in fit._known().items() if name in spec._unknown()}
        # The fit with its parameters forgotten: it keeps the categories that a replicate may lack.
        self.spec = fit._with({name: spec.parameters[name] for name in values})
        if statistic is None:
            axes = spec._axes(template.data)
            self.layout = Layout({name: axes[name] for name in values}, True)
            self.estimate = self.layout.flat(fit)
        else:
            self.layout, self.estimate = read_estimate(statistic(fit), "statistic")
        self.around, self.on_boundary = _neighbourhood(spec, template.data, values)
        self.scores = len(next(iter(self.around.values()))) // 2
        self.width = self.layout.size + self.scores

    def __call__(self, number: int, rng: np.random.Generator) -> np.ndarray:
        y, keywords = self.template.simulate(self.fit, {}, rng)
        keywords = keywords | self.template.classes
        with _counting_not_warning():
            refit = settled(self.spec.mle(y, **keywords, **self.options), self.fit)
        with np.errstate(all="ignore"):
            row = self.layout.finite(refit if self.statistic is None else self.statistic(refit))
            if not self.scores:
                return row
            try:
                score = self.spec._score(self.spec._data(y, keywords), self.around)[1]
            except ValueError:  # only BCa needs it, so the refit stands
                score = np.full(self.scores, np.nan)
        return np.concatenate([row, score])

    def acceleration(self, rows: np.ndarray) -> Acceleration:
        replicates, scores = np.split(rows, [self.layout.size], axis=1)
        if not np.isfinite(scores).all():
            return "there is no BCa interval: the likelihood's gradient failed on a replicate"
        return _intervals.score_acceleration(replicates, scores)


def _neighbourhood(spec: Spec[Any], data: Any, values: Stacks) -> tuple[Stacks, list[str]]:
    """`values` and their neighbours, for central differences; and those that a boundary holds."""
    with np.errstate(all="ignore"):
        domains = {
            name: domain
            for name, domain in spec._coordinates(data, {}).domains.items()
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

    def __init__(self, spec: Spec[Any], estimator: Callable[..., Any], template: Template) -> None:
        self.spec, self.estimator, self.template = spec, estimator, template

    def _value(self, y: Any, keywords: dict[str, Any]) -> Any:
        with _counting_not_warning(), np.errstate(all="ignore"):
            return settled(self.estimator(y, **keywords), self.spec)

    def prepare(self, truth: Any, rng: np.random.Generator) -> np.ndarray:
        """Learn the layout from a trial, and return the truth in it, NaN where it is not known."""
        for trial in range(1, _TRIALS + 1):
            simulated = self.template.simulate(self.spec, {}, rng)
            try:
                value = self._value(*simulated)
                break
            except Exception as error:
                raise_if_interrupted(error)
                if trial == _TRIALS:
                    raise ValueError(
                        f"estimator failed on each of {_TRIALS} simulated data sets: {error}"
                    ) from error
        owner = getattr(self.estimator, "__self__", None)
        if isinstance(value, Spec) and isinstance(owner, Spec):  # leave out what it was given
            y, keywords = simulated
            self.layout = Layout(owner._axes(owner._data(y, keywords)), True)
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
        return self.layout.finite(self._value(*self.template.simulate(self.spec, {}, rng)))
