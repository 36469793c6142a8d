"""The verdict on a table of ranks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels._checks.sbc.ranks import KEPT
from bayesmodels._checks.verdict import Verdict, failure_reasons
from bayesmodels._runs import uniformity
from bayesmodels._runs.repeating import Refits

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesmodels.plots._style import AxesLike

LEVELS = KEPT + 1
LEAST_SIMULATIONS = 20
_FALSE_ALARMS = 0.005  # half the promised 1 in 100, since thinned draws are not quite independent
_MOST_FAILED = 0.05
_MOST_ROWS, _MOST_PANELS = 20, 12
_MISSHAPEN = "posterior misshapen"
_OF_THE_LIKELIHOOD = {
    "posterior too low": "draws fit too poorly",
    "posterior too high": "draws fit too well",
}


@dataclass(frozen=True, repr=False, eq=False)
class Report(Verdict):
    """The report of `bm.sbc`: where the truth ranked among the draws, in each simulation.

    Attributes
    ----------
    passed : bool
        Whether the ranks look uniform, in a run that was finished and large enough to tell.
    verdict : str
        The same in words, with the reasons for a failure and what went wrong on the way.
    table : DataFrame
        One row for each quantity: how often its central 50% and 90% intervals held the truth, its
        mean rank (49.5 if all is well), the p-value of uniformity, and a verdict.
    threshold : float
        The p-value at or below which a quantity fails.
    ranks : DataFrame
        From 0 to 99, for each simulation that succeeded and each quantity.
    diagnostics : DataFrame
        For each of those simulations, the least effective sample size and the divergences.
    failures : dict
        How many simulations failed, for each reason.
    failed_simulations : dict
        The index of each simulation that failed, counted from 0 as in `ranks`, with its reason.
    complete : bool
        False if the run was interrupted or lost a worker.
    """

    ranks: pd.DataFrame
    diagnostics: pd.DataFrame
    failures: dict[str, int]
    complete: bool
    _failed: tuple[tuple[int, str], ...] = ()

    @property
    def failed_simulations(self) -> dict[int, str]:
        """The reason why each simulation failed, by its index."""
        return dict(self._failed)

    def plot(self, *, kind: str = "ecdf", ax: "AxesLike | None" = None) -> "list[Axes]":
        """Draw each quantity's ranks, with the band that uniform ranks keep to.

        Of more than twelve quantities, those with the least p-values are drawn.

        Parameters
        ----------
        kind : "ecdf" or "hist"
            The ECDF minus the uniform cdf, or a histogram.
        ax : Axes or list of Axes, optional
            One for each panel. By default a new figure is made.

        Returns
        -------
        list of Axes
        """
        from bayesmodels.plots._reports.sbc import rank_panels

        verdicts = self._worst(_MOST_PANELS)["verdict"]
        return rank_panels(self.ranks, verdicts, LEVELS, self.threshold, kind, ax)

    def _worst(self, count: int) -> pd.DataFrame:
        """The rows with the least p-values, in the table's order."""
        return self.table.iloc[np.sort(np.argsort(self.table["p_value"].to_numpy())[:count])]

    def _brief(self) -> pd.DataFrame:
        shown = self._worst(_MOST_ROWS)
        formats = {"coverage_50": ".0%", "coverage_90": ".0%", "mean_rank": ".1f", "p_value": ".2g"}
        return shown.assign(**{k: [format(x, f) for x in shown[k]] for k, f in formats.items()})


def judge(refits: Refits, labels: list[str]) -> Report:
    """The report on rows of ranks, each followed by its effective sample size and divergences."""
    index = pd.Index(refits.numbers, name="simulation")
    ranks = pd.DataFrame(refits.rows[:, :-2].astype(np.int64), index, labels)
    diagnostics = pd.DataFrame(
        {"ess": refits.rows[:, -2], "divergences": refits.rows[:, -1].astype(np.int64)}, index
    )
    threshold, count = _FALSE_ALARMS / len(labels), len(ranks)
    table = pd.DataFrame([_row(x, threshold) for x in ranks.to_numpy().T], labels)
    table.iloc[-1:] = table.iloc[-1:].replace({"verdict": _OF_THE_LIKELIHOOD})
    failed = len(refits.failed)
    if reasons := failure_reasons(table):
        verdict = f"FAILED in {count:,} simulations; {reasons}."
        if (table["verdict"] == _MISSHAPEN).any():
            verdict += (
                " Misshapen means that the ranks are uneven, but not because the posterior is "
                "shifted, too narrow or too wide. plot(kind='hist') shows where."
            )
    elif refits.stopped or failed > _MOST_FAILED * refits.requested or count < LEAST_SIMULATIONS:
        verdict = f"INCONCLUSIVE: no fault shows in {count:,} simulations."
        if count < LEAST_SIMULATIONS:
            verdict += f" A pass needs at least {LEAST_SIMULATIONS}."
    else:
        verdict = (
            f"PASSED: in {count:,} simulations the ranks of all {len(labels)} quantities look "
            "uniform."
        )
    notes = refits.notes("simulations")
    if slow := int((diagnostics["ess"] < KEPT).sum()):
        notes.append(f"{slow:,} fit(s) had fewer than {KEPT} effective draws.")
    if diverged := int((diagnostics["divergences"] > 0).sum()):
        notes.append(f"{diverged:,} fit(s) had divergences.")
    return Report(
        verdict.startswith("PASSED"),
        " ".join([verdict, *notes]),
        table,
        threshold,
        ranks,
        diagnostics,
        refits.failures,
        refits.stopped is None,
        tuple(refits.failed.items()),
    )


def _row(ranks: np.ndarray, threshold: float) -> dict[str, float | str]:
    """One quantity's row of the table."""
    p = uniformity.p_value(ranks, LEVELS)
    centered = (ranks + 0.5) / LEVELS - 0.5
    # The first two Legendre components of the ranks, each of variance 1 if they are uniform.
    shift, spread = np.sqrt(12) * centered.mean(), np.sqrt(180) * (np.mean(centered**2) - 1 / 12)
    if p > threshold:
        verdict = "ok"
    elif max(abs(shift), abs(spread)) * np.sqrt(len(ranks)) < 2:
        verdict = _MISSHAPEN
    elif abs(shift) > 0.7 * abs(spread):  # a large shift brings some spread with it
        verdict = "posterior too low" if shift > 0 else "posterior too high"
    else:
        verdict = "posterior too narrow" if spread > 0 else "posterior too wide"
    return {
        "coverage_50": np.mean(np.abs(centered) < 0.25),
        "coverage_90": np.mean(np.abs(centered) < 0.45),
        "mean_rank": ranks.mean(),
        "p_value": p,
        "verdict": verdict,
    }
