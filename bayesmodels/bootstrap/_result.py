"""The one result of every kind of bootstrap."""

import copy
import html
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayesmodels._core.posterior import Posterior
from bayesmodels._input.arrays import as_number
from bayesmodels._runs.repeating import Refits
from bayesmodels._warnings import warn
from bayesmodels.bootstrap import _intervals, _overlays
from bayesmodels.bootstrap._layout import Layout, Value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesmodels.plots._style import AxesLike

type Acceleration = np.ndarray | Callable[[], np.ndarray] | str
"""The values, a function that works them out, or why there are none."""

_METHODS = ("percentile", "basic", "bca")
# The kinds whose replicates do not scatter about an estimate, with what stands in its place.
_CENTERS = {"posterior predictive": "observed", "sampling distribution": "truth"}
_PROB = 0.89
_INTERVALS = f"The last two columns are the ends of a central {_PROB:.0%} interval."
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
        How many failed, for each reason. They are left out of every result.
    failed_replicates : dict
        The index of each replicate that failed, counted from 0, with its reason.
    complete : bool
        False if the run was interrupted or lost a worker.
    distinct_share : float or None
        The mean share of the data's rows that a resample holds, where rows are resampled.
    block_length : int or None
        The length of a block bootstrap's blocks.
    n_clusters, n_strata : int or None
        How many clusters `groups=` named, and how many strata `strata=` did.

    Examples
    --------
    >>> import bayesmodels as bm, numpy as np
    >>> result = bm.bootstrap.nonparametric(np.mean, [1, 2, 6], draws=999, random_seed=0)
    >>> result.estimate, result.interval(0.99), result.summary().columns.tolist()
    (3.0, (1.0, 6.0), ['estimate', 'bias', 'standard_error', 'percentile89_lb', 'percentile89_ub'])
    >>> result.to_datatree()["posterior"]["statistic"].shape
    (1, 999)
    >>> (ax,) = result.plot()
    """

    _failed: tuple[tuple[int, str], ...] = ()  # an older pickle has none
    n_clusters: int | None = None
    n_strata: int | None = None

    def __init__(
        self,
        kind: str,
        layout: Layout,
        estimate: np.ndarray,
        refits: Refits,
        acceleration: Acceleration,
        *,
        notes: Sequence[str] = (),
        distinct_share: float | None = None,
        block_length: int | None = None,
        n_clusters: int | None = None,
        n_strata: int | None = None,
    ) -> None:
        self.kind, self.requested, self.failures = kind, refits.requested, refits.failures
        self.complete, self._failed = refits.stopped is None, tuple(refits.failed.items())
        self.distinct_share, self.block_length = distinct_share, block_length
        self.n_clusters, self.n_strata = n_clusters, n_strata
        self._layout, self._estimate, self._acceleration = layout, estimate, acceleration
        self._replicates = refits.rows[:, : layout.size]
        self._notes = (*refits.notes("replicates"), *notes)

    @property
    def estimate(self) -> Value:
        """The statistic on the data; for a sampling distribution, the truth."""
        return self._layout.shaped(self._estimate)

    @property
    def replicates(self) -> Value:
        """The statistic on each replicate that succeeded, along the first axis."""
        return self._layout.shaped(self._replicates)

    @property
    def standard_error(self) -> Value:
        """The replicates' standard deviation."""
        return self._layout.shaped(self._standard_error())

    @property
    def bias(self) -> Value:
        """The replicates' mean minus the estimate."""
        return self._layout.shaped(self._bias())

    @property
    def tail_probability(self) -> Value:
        """The share of replicates at or above the estimate: for `predictive`, the p-value."""
        return self._layout.shaped(self._tail())

    @property
    def acceleration(self) -> Value:
        """The constant a of the BCa interval, estimated by a jackknife on first use."""
        return self._layout.shaped(self._accelerations())

    @property
    def failed(self) -> int:
        """How many replicates failed."""
        return sum(self.failures.values())

    @property
    def failed_replicates(self) -> dict[int, str]:
        """The index of each replicate that failed, with its reason."""
        return dict(self._failed)

    @property
    def notes(self) -> tuple[str, ...]:
        """What to know before using the figures: failures, an early stop, bias, a width of zero."""
        notes = [*self._notes, *self._exclusion_note(self._percentiles(_PROB), _PROB, "percentile")]
        if (constant := self._constant()).any():
            notes.append(
                f"Every replicate of {self._names(constant)} is the same, so the interval has zero "
                "width: the data are constant, or the estimate is fixed or on a boundary. That is "
                "no evidence of certainty."
            )
        return tuple(notes)

    def interval(self, prob: float = 0.89, method: str = "percentile") -> tuple[Value, Value]:
        """An interval for each number of the statistic.

        BCa stands for bias-corrected and accelerated. With q the replicates' quantile function and
        Φ the standard normal cdf, the end at tail level α is:

        - percentile: q(α);
        - basic: 2·estimate − q(1 − α);
        - BCa: q(Φ(z0 + (z0 + z) / (1 − a·(z0 + z)))), where z = Φ⁻¹(α), a is `acceleration`,
          and Φ(z0) is the share of replicates below the estimate.

        Parameters
        ----------
        prob : float
            The probability between the ends.
        method : {"percentile", "basic", "bca"}
            Predictive and sampling distributions have only `"percentile"`.

        Returns
        -------
        low, high : float, array or Series
            In the form of `estimate`.

        References
        ----------
        Efron and Tibshirani (1993), An Introduction to the Bootstrap, chapters 13 and 14.
        """
        low, high = self._ends(prob, method)
        return self._layout.shaped(low), self._layout.shaped(high)

    def summary(self, prob: float = 0.89, method: str = "percentile") -> pd.DataFrame:
        """A row for each number: estimate, bias, standard error and `interval(prob, method)`."""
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
        """A DataTree for ArviZ, with the replicates as one chain of `posterior`, and `estimate`."""
        posterior = self._layout.dataset(self._replicates[None], "chain", "draw")
        estimate = self._layout.dataset(self._estimate)
        tree = xr.DataTree.from_dict({"posterior": posterior, "estimate": estimate})
        tree.attrs = {"kind": self.kind, "requested": self.requested, "failed": self.failed}
        tree.attrs["notes"] = " ".join(self.notes)
        return tree

    def plot(
        self,
        *beside: "Posterior | xr.DataTree | Result",
        var_name: str | None = None,
        ax: "AxesLike | None" = None,
    ) -> "list[Axes]":
        """A histogram of each number's replicates, for the first twelve numbers.

        Parameters
        ----------
        *beside : exact or reference posteriors, DataTrees with a posterior, or other results
            Drawn over the histograms. Their variables are matched to the entries by name.
        var_name : str, optional
            Which of their variables an unnamed statistic estimates.
        ax : Axes or sequence of Axes, optional
            One for each histogram. By default a new figure is made.

        Returns
        -------
        list of Axes
        """
        from bayesmodels.plots._reports.bootstrap import draw_replicates

        overlays = (
            _overlays.of_replicates(other.kind, other._layout, other._replicates)
            if isinstance(other, Result)
            else _overlays.of_posterior(other)
            for other in beside
        )
        curves = _overlays.match(self._layout, overlays, var_name)
        labels = [str(label) for label in self._layout.labels]
        if var_name:
            (key,) = self._layout.axes
            labels = [label.replace(str(key), var_name, 1) for label in labels]
        tails = self._tail() if self.kind == "posterior predictive" else None
        legend = self.kind, self._center
        return draw_replicates(self._replicates, self._estimate, curves, labels, legend, tails, ax)

    def __getitem__(self, key: Hashable) -> "Result":
        if key not in self._layout.axes:
            raise KeyError(f"{key!r} is not an entry of this result: {list(self._layout.axes)}")
        part, columns = copy.copy(self), self._layout.columns(key)
        part._layout = Layout({key: self._layout.axes[key]}, False)
        part._estimate, part._replicates = self._estimate[columns], self._replicates[:, columns]
        part._acceleration = lambda: self._accelerations()[columns]
        return part

    __iter__ = None  # or Python would iterate by calling `__getitem__` with 0, 1, ...

    def __copy__(self) -> "Result":  # the default would run the jackknife, in `__getstate__`
        twin = object.__new__(Result)
        twin.__dict__.update(self.__dict__)
        return twin

    def __getstate__(self) -> dict[str, object]:
        """A pickle holds the acceleration, in place of the statistic and data that give it."""
        try:
            acceleration: Acceleration = self._accelerations()
        except ValueError as error:
            acceleration = str(error)
        return {**self.__dict__, "_acceleration": acceleration}

    @property
    def _center(self) -> str:
        return _CENTERS.get(self.kind, "estimate")

    def _names(self, chosen: np.ndarray) -> str:
        """The first few labels of the numbers that a mask chooses, for a note."""
        return ", ".join(str(self._layout.labels[i]) for i in np.flatnonzero(chosen)[:6])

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
        return np.quantile(self._replicates, _intervals.tails(prob), axis=0)

    def _excluded(self, ends: np.ndarray) -> np.ndarray:
        """Whether each estimate lies outside its interval, by more than rounding."""
        slack = 1e-9 * (self._standard_error() + np.abs(self._estimate))
        return (self._estimate < ends[0] - slack) | (self._estimate > ends[1] + slack)

    def _exclusion_note(self, ends: np.ndarray, prob: float, method: str) -> list[str]:
        """A note, if a confidence interval does not hold the estimate that it belongs to."""
        if self.kind in _CENTERS or not (excluded := self._excluded(ends)).any():
            return []
        note = (
            f"The {100 * prob:g}% {method} interval of {self._names(excluded)} excludes the "
            "estimate: the replicates are biased, so do not trust it."
        )
        return [note if self.block_length is None else f"{note} {_CUT_BLOCKS}"]

    def _ends(self, prob: float, method: str) -> np.ndarray:
        """The interval, with a warning if blocks bias it in a way that `notes` does not show."""
        prob, given = as_number(prob, "prob", above=0, below=1), method
        if not isinstance(method, str) or (method := method.lower()) not in _METHODS:
            raise ValueError(f"method must be one of {_METHODS}; got {method!r}")
        if method != "percentile" and self.kind in _CENTERS:
            raise ValueError(
                f'method must be "percentile" for a {self.kind}, since the other methods are for '
                f"confidence intervals; got {method!r}"
            )
        ends = self._percentiles(prob)
        if method == "basic":
            ends = self._estimate + (self._estimate - ends[::-1])
        if method == "bca" and (varies := ~self._constant()).any():
            below, tied = _intervals.shares(self._replicates, self._estimate)
            z0 = special.ndtri(below + tied / 2)  # ties count half, or they would push to one side
            if (one_sided := np.flatnonzero(varies & np.isinf(z0))).size:
                raise ValueError(
                    f"there is no BCa interval for {self._layout.labels[one_sided[0]]}: every "
                    'replicate is on one side of the estimate. Use method="basic"'
                )
            a = self._accelerations()[varies]
            ends[:, varies] = _intervals.bca(self._replicates[:, varies], z0[varies], a, prob)
        # An interval of under one half can miss the estimate by skewness alone.
        if self.block_length is not None and prob >= 0.5:
            unnoted = self._excluded(ends) & ~self._excluded(self._percentiles(_PROB))
            if unnoted.any():
                warn(self._exclusion_note(ends, prob, given)[0], RuntimeWarning)
        return ends

    def _heading(self) -> str:
        heading = f"{self.kind[0].upper()}{self.kind[1:]}, {len(self._replicates):,} replicates"
        if self.block_length is not None:
            heading += f", blocks of {self.block_length}"
        if self.n_clusters is not None:
            heading += f", {self.n_clusters:,} clusters"
        if self.n_strata is not None:
            heading += f", {self.n_strata:,} {'stratum' if self.n_strata == 1 else 'strata'}"
        if self.distinct_share is not None:
            heading += f"; a resample holds {self.distinct_share:.1%} of the rows"
        return heading

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format="{:.6g}".format)
        return "\n".join([self._heading(), table, _INTERVALS, *self.notes])

    def _repr_html_(self) -> str:
        notes = "".join(f"<p><b>{html.escape(note)}</b></p>" for note in self.notes)
        table = self.summary().to_html(float_format="{:.6g}".format)
        return f"<p>{self._heading()}</p>{table}<p>{_INTERVALS}</p>{notes}"
