"""What `verify` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels._backend.types import Stacks
from bayesmodels._checks.verdict import Verdict
from bayesmodels._checks.verify.joint import COLUMNS
from bayesmodels._core.posterior import Posterior
from bayesmodels._input.arrays import as_count

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesmodels.plots._style import AxesLike


@dataclass(frozen=True, repr=False, eq=False)
class Verification(Verdict):
    """The report of `bm.verify`. In an `if` statement, it is true if the draws passed.

    Attributes
    ----------
    passed : bool
        Whether the draws agree with the answer, and are enough to tell.
    verdict : str
        The same in words, with the reasons for a failure.
    table : DataFrame
        One row for each scalar: exact and sampled mean, sd and quantiles, their distances in Monte
        Carlo standard errors (`z_*`), the effective sample size, R-hat, and a verdict.
    threshold : float
        The distance in `table` beyond which draws disagree.
    joint : DataFrame
        One row for each check of dependence, with its exact and sampled value, `z`, `threshold`
        and a verdict. Correlations are taken after each scalar is transformed to a standard normal.
        The label `|a|` means the absolute value of the transformed `a`.
    """

    _joint: pd.DataFrame  # with the labels of each row's two scalars
    _exact: Posterior
    _draws: Stacks

    @property
    def joint(self) -> pd.DataFrame:
        return self._joint.drop(columns=["first", "second"])

    def plot(self, *, pairs: int | None = None, ax: "AxesLike | None" = None) -> "list[Axes]":
        """Each scalar's draws under the answer's density, and pairs of them over its contours.

        Parameters
        ----------
        pairs : int, optional
            How many pairs of scalars to show, the most informative first. By default there is one
            if several samplers are compared or a joint check failed, unless `ax` is given.
        ax : Axes or list of Axes, optional
            One for each of the first twelve scalars, then one for each pair and sampler.

        Returns
        -------
        list of Axes
        """
        from bayesmodels.plots._posterior import Sampled, draws_beside_exact

        reports = self._reports()
        if pairs is None:
            pairs = int(ax is None and (len(reports) > 1 or (self.joint["verdict"] != "ok").any()))
        runs = {k: Sampled(x._draws, x.table["verdict"], x._joint) for k, x in reports.items()}
        chosen = self._telling_pairs()[: as_count(pairs, "pairs", least=0)]
        return draws_beside_exact(runs, self._exact, chosen, ax)

    def __setstate__(self, state: dict[str, object]) -> None:
        """A report that was saved with no joint checks has none."""
        self.__dict__.update({"_joint": pd.DataFrame(columns=COLUMNS)} | state)

    def _reports(self) -> "dict[str, Verification]":
        return {"sampled": self}

    def _telling_pairs(self) -> list[tuple[str, str]]:
        """Those that failed by the most, and then those that depend on each other the most."""
        rows = self._joint.dropna(subset="first")
        rank = np.where(rows["verdict"] != "ok", rows["z"].abs(), rows["exact"].abs() % 0.9999)
        ranked = rows.iloc[np.argsort(-rank.astype(float), kind="stable")]
        pairs = zip(ranked["first"], ranked["second"], strict=True)
        found: dict[frozenset[str], tuple[str, str]] = {}
        for pair in pairs:
            found.setdefault(frozenset(pair), pair)
        return list(found.values())

    def _brief(self) -> pd.DataFrame:
        rows, sources = (
            {},
            {"exact": "exact" if self._exact.is_exact else "answer's", "sampled": "sampled"},
        )
        for name, row in self.table.iterrows():
            # Enough digits to show a tenth of the posterior's spread, however far it is from zero.
            spread, digits = row["exact_q95"] - row["exact_q05"], 6
            if spread:
                digits = int(np.clip(np.log10(abs(row["exact_q50"]) / spread + 1) + 4, 4, 15))
            shown = {
                f"{shown_as} {measure}": f"{row[f'{source}_{measure}']:.{places}g}"
                for measure, places in (("mean", digits), ("sd", 4))
                for source, shown_as in sources.items()
            }
            worst = row.filter(regex="^z_").abs().max()
            rows[name] = shown | {
                "worst z": f"{worst:.1f}",
                "ess": f"{row['ess']:.0f}",
                "verdict": row["verdict"],
            }
        return pd.DataFrame.from_dict(rows, orient="index")


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Verification):
    """The report of `bm.verify` on several samplers. It has passed if all of them have.

    `report["NUTS"]` is one sampler's own report. In `table` and `joint`, the index has the
    sampler's name as its first level.
    """

    _each: dict[str, Verification]

    @classmethod
    def of(cls, reports: dict[str, Verification]) -> "Comparison":
        each, first = reports.values(), next(iter(reports.values()))
        table, joint = (
            pd.concat({k: getattr(x, part) for k, x in reports.items()}, names=["sampler", None])
            for part in ("table", "_joint")
        )
        verdict = "\n".join(f"{name}: {report.verdict}" for name, report in reports.items())
        threshold = max(report.threshold for report in each)
        return cls(all(each), verdict, table, threshold, joint, first._exact, {}, reports)

    def __getitem__(self, sampler: str) -> Verification:
        if sampler not in self._each:
            raise KeyError(f"no sampler is called {sampler!r}; they are {list(self._each)}")
        return self._each[sampler]

    def _reports(self) -> dict[str, Verification]:
        return {str(name): report for name, report in self._each.items()}

    def _brief(self) -> pd.DataFrame:
        briefs = {name: report._brief() for name, report in self._each.items()}
        answer = pd.concat(briefs.values()).iloc[:, [0, 2]].groupby(level=0, sort=False).first()
        parts = [answer, *(x[["sampled mean", "sampled sd", "verdict"]] for x in briefs.values())]
        parts = [x.rename(columns=lambda column: column.split()[-1]) for x in parts]
        return pd.concat(parts, axis=1, keys=["answer", *briefs]).fillna("")
