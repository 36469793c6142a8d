"""The one result of every kind of bootstrap."""

import copy
import html
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._core import results
from bayesmodels._input.arrays import as_number
from bayesmodels._runs.repeating import Refits
from bayesmodels._warnings import warn
from bayesmodels.bootstrap import _intervals
from bayesmodels.bootstrap._layout import Layout

type Acceleration = np.ndarray | Callable[[], np.ndarray] | str
"""The values, a function that works them out, or why there are none."""

_METHODS = ("percentile", "basic", "bca")
# The kinds whose replicates do not scatter about an estimate, with what stands in its place.
_CENTERS = {"posterior predictive": "observed", "sampling distribution": "truth"}
_PROB = 0.89
_CUT_BLOCKS = (
    "Resampling cuts the dependence at the end of each block, which biases a statistic such as an "
    "autocorrelation. Try a larger length=, or pass lagged copies of the series as further columns."
)


class Result:
    """A statistic, and its distribution over replicates of the data.

    Values have the statistic's own form: a float, an array, or for named entries a Series.
    `result["weights"]` is the result for one named entry, in that entry's shape.

    Attributes
    ----------
    kind : str
        How the replicates were made, such as `"nonparametric bootstrap"`.
    requested : int
        How many replicates were asked for.
    failures : dict
        How many failed, for each reason. They are in none of the figures.
    failed_replicates : dict
        The number of each that failed, counted from 0, with its reason.
    complete : bool
        False if the run was interrupted or lost a worker.
    distinct_share : float or None
        The mean share of the data's rows that a resample holds, where rows are resampled.
    block_length : int or None
        The length of a block bootstrap's blocks.
    """

    _failed: tuple[tuple[int, str], ...] = ()  # an older pickle has none

    def __init__(
        self, kind: str, layout: Layout, estimate: np.ndarray, refits: Refits,
        acceleration: Acceleration, *, notes: Sequence[str] = (),
        distinct_share: float | None = None, block_length: int | None = None,
    ) -> None:  # fmt: skip
        self.kind, self.requested, self.failures = kind, refits.requested, refits.failures
        self.complete, self._failed = refits.stopped is None, tuple(refits.failed.items())
        self.distinct_share, self.block_length = distinct_share, block_length
        self._layout, self._estimate, self._acceleration = layout, estimate, acceleration
        self._replicates = refits.rows[:, : layout.size]
        self._notes = (*refits.notes("replicates"), *notes)

    @property
    def estimate(self) -> Any:
        """The statistic on the data; for a sampling distribution, the truth."""
        return self._layout.shaped(self._estimate)

    @property
    def replicates(self) -> Any:
        """The statistic on each replicate that succeeded, along the first axis."""
        return self._layout.shaped(self._replicates)

    @property
    def standard_error(self) -> Any:
        """The replicates' standard deviation."""
        return self._layout.shaped(self._standard_error())

    @property
    def bias(self) -> Any:
        """The replicates' mean less the estimate."""
        return self._layout.shaped(self._bias())

    @property
    def tail_probability(self) -> Any:
        """The share of replicates at or above the estimate: for `predictive`, the p-value."""
        return self._layout.shaped(self._tail())

    @property
    def acceleration(self) -> Any:
        """BCa's constant a. A jackknife works it out on first use."""
        return self._layout.shaped(self._accelerations())

    @property
    def failed(self) -> int:
        """How many replicates failed."""
        return sum(self.failures.values())

    @property
    def failed_replicates(self) -> dict[int, str]:
        """The number of each replicate that failed, with its reason."""
        return dict(self._failed)

    @property
    def notes(self) -> tuple[str, ...]:
        """What to know before using the figures: failures, an early stop, bias, a width of zero."""
        notes = (*self._notes, *self._exclusion(self._percentiles(_PROB), _PROB, "percentile"))
        if not (constant := self._constant()).any():
            return notes
        labels = [str(self._layout.labels[i]) for i in np.flatnonzero(constant)[:6]]
        return (
            *notes,
            f"Every replicate of {', '.join(labels)} is the same, so the interval has zero width: "
            "the data are constant, or the estimate is fixed or on a boundary. That is no "
            "evidence of certainty.",
        )

    def interval(self, prob: float = 0.89, method: str = "percentile") -> tuple[Any, Any]:
        """(low, high) with `prob` between them, by `"percentile"`, `"basic"` or `"bca"`."""
        low, high = self._ends(prob, method)
        return self._layout.shaped(low), self._layout.shaped(high)

    def summary(self, prob: float = 0.89, method: str = "percentile") -> pd.DataFrame:
        """One row for each number: estimate, bias, standard error and interval."""
        low, high = self._ends(prob, method)
        columns = {self._center: self._estimate}
        if self.kind == "posterior predictive":
            columns |= {"tail_probability": self._tail(), "mean": self._replicates.mean(axis=0)}
            columns["sd"] = self._standard_error()
        else:
            columns |= {"bias": self._bias(), "standard_error": self._standard_error()}
        name = f"{method.lower()}{100 * prob:g}"
        return pd.DataFrame(columns | {f"{name}_lb": low, f"{name}_ub": high}, self._layout.labels)

    def to_datatree(self) -> xr.DataTree:
        """The replicates as one chain of the group `posterior`, for ArviZ; and `estimate`."""
        layout, count = self._layout, len(self._replicates)
        coords = {dim: labels for axes in layout.axes.values() for dim, labels in axes.items()}
        coords |= {"chain": pd.RangeIndex(1), "draw": pd.RangeIndex(count)}

        def group(values: np.ndarray, *dims: str) -> xr.Dataset:
            variables = {
                str(key): (
                    (*dims, *layout.axes[key]),
                    values[..., layout.columns(key)].reshape((*values.shape[:-1], *shape)).copy(),
                )
                for key, shape in layout.shapes.items()
            }
            return results.dataset(variables, coords)

        tree = xr.DataTree.from_dict(
            {
                "posterior": group(self._replicates[None], "chain", "draw"),
                "estimate": group(self._estimate),
            }
        )
        tree.attrs = {"kind": self.kind, "requested": self.requested, "failed": self.failed}
        tree.attrs["notes"] = " ".join(self.notes)
        return tree

    def plot(self, *beside: Any, var_name: str | None = None, ax: Any = None) -> Any:
        """A histogram of each number's replicates, for the first twelve, over what is `beside`.

        That may be exact posteriors, DataTrees with a posterior, and other results. Entries are
        matched by name; `var_name` says which of their variables an unnamed statistic estimates.
        """
        from bayesmodels.plots._bootstrap import replicates_beside

        return replicates_beside(self, beside, var_name, ax)

    def __getitem__(self, key: Any) -> "Result":
        if key not in self._layout.axes:
            raise KeyError(f"{key!r} is not an entry of this result: {list(self._layout.axes)}")
        part, columns = copy.copy(self), self._layout.columns(key)
        part._layout = Layout({key: self._layout.axes[key]}, False)
        part._estimate, part._replicates = self._estimate[columns], self._replicates[:, columns]
        part._acceleration = lambda: self._accelerations()[columns]
        return part

    __iter__ = None  # `__getitem__` takes names, so Python must not count through it

    def __copy__(self) -> "Result":
        twin = object.__new__(Result)
        twin.__dict__.update(self.__dict__)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the acceleration, in place of the statistic and data that give it."""
        try:
            acceleration: Acceleration = self._accelerations()
        except ValueError as error:
            acceleration = str(error)
        return {**self.__dict__, "_acceleration": acceleration}

    @property
    def _center(self) -> str:
        return _CENTERS.get(self.kind, "estimate")

    def _constant(self) -> np.ndarray:
        return np.ptp(self._replicates, axis=0) == 0

    def _standard_error(self) -> np.ndarray:
        return np.std(self._replicates - self._replicates[0], axis=0, ddof=1)

    def _bias(self) -> np.ndarray:
        return np.mean(self._replicates - self._estimate, axis=0)

    def _tail(self) -> np.ndarray:
        below = _intervals.shares(self._replicates, self._estimate)[0]
        return np.where(np.isnan(self._estimate), np.nan, 1 - below)

    def _accelerations(self) -> np.ndarray:
        if callable(self._acceleration):
            self._acceleration = self._acceleration()
        if isinstance(self._acceleration, str):
            raise ValueError(self._acceleration)
        return self._acceleration

    def _percentiles(self, prob: float) -> np.ndarray:
        return np.quantile(self._replicates, np.array([1 - prob, 1 + prob]) / 2, axis=0)

    def _excluded(self, ends: np.ndarray) -> np.ndarray:
        """Whether each estimate lies outside its interval, by more than rounding."""
        slack = 1e-9 * (self._standard_error() + np.abs(self._estimate))
        return (self._estimate < ends[0] - slack) | (self._estimate > ends[1] + slack)

    def _exclusion(self, ends: np.ndarray, prob: float, method: str) -> list[str]:
        """A note, if a confidence interval does not hold the estimate that it belongs to."""
        if self.kind in _CENTERS or not (excluded := self._excluded(ends)).any():
            return []
        labels = ", ".join(str(self._layout.labels[i]) for i in np.flatnonzero(excluded)[:6])
        note = (
            f"The {100 * prob:g}% {method} interval of {labels} excludes the estimate: the "
            "replicates are biased, so do not trust it."
        )
        return [note if self.block_length is None else f"{note} {_CUT_BLOCKS}"]

    def _ends(self, prob: float, method: str) -> np.ndarray:
        ends = self._interval_ends(prob, method)
        # An interval of under one half can miss the estimate by skewness alone.
        if self.block_length is not None and prob >= 0.5:
            unnoted = self._excluded(ends) & ~self._excluded(self._percentiles(_PROB))
            if unnoted.any():
                warn(self._exclusion(ends, prob, method)[0], RuntimeWarning)
        return ends

    def _interval_ends(self, prob: float, method: str) -> np.ndarray:
        prob = as_number(prob, "prob", above=0, below=1)
        if not isinstance(method, str) or (method := method.lower()) not in _METHODS:
            raise ValueError(f"method must be one of {_METHODS}; got {method!r}")
        if method != "percentile" and self.kind in _CENTERS:
            raise ValueError(
                f'method must be "percentile" for a {self.kind}, which is no confidence '
                f"procedure; got {method!r}"
            )
        tails = np.array([1 - prob, 1 + prob]) / 2
        ends = self._percentiles(prob)
        if method == "basic":
            return self._estimate + (self._estimate - ends[::-1])
        if method == "bca" and (varies := ~self._constant()).any():
            z0 = _intervals.bias_correction(self._replicates, self._estimate)
            if (lopsided := np.flatnonzero(varies & np.isinf(z0))).size:
                raise ValueError(
                    f"there is no BCa interval for {self._layout.labels[lopsided[0]]}: every "
                    'replicate is on one side of the estimate. Use method="basic"'
                )
            a = self._accelerations()
            ends[:, varies] = _intervals.bca(
                self._replicates[:, varies], z0[varies], a[varies], tails
            )
        return ends

    def _heading(self) -> str:
        heading = f"{self.kind[0].upper()}{self.kind[1:]}, {len(self._replicates):,} replicates"
        if self.block_length is not None:
            heading += f", blocks of {self.block_length}"
        if self.distinct_share is not None:
            heading += f"; a resample holds {self.distinct_share:.1%} of the rows"
        return heading

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format="{:.6g}".format)
        return "\n".join([self._heading(), table, *self.notes])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p><b>{html.escape(note)}</b></p>" for note in self.notes)
        table = self.summary().to_html(float_format="{:.6g}".format)
        return f"<p>{self._heading()}</p>{table}{notes}"
