"""What the reports of `verify` and `sbc` share: a verdict, and a table that supports it."""

import html
from abc import ABC, abstractmethod
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Verdict(ABC):
    """True in a condition if the check passed. It prints as a short table and the verdict."""

    passed: bool
    verdict: str
    table: pd.DataFrame
    threshold: float

    @abstractmethod
    def _brief(self) -> pd.DataFrame:
        """The part of the table that is printed."""

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"{self._brief().to_string()}\n{self.verdict}"

    def _repr_html_(self) -> str:
        lines = "<br>".join(map(html.escape, self.verdict.splitlines()))
        return f"{self._brief().to_html()}<p><b>{lines}</b></p>"


def failure_reasons(table: pd.DataFrame, most: int = 6) -> str:
    """Each verdict other than "ok", with the first rows that have it; empty if there is none."""
    failed = table["verdict"][table["verdict"] != "ok"]
    return "; ".join(
        f"{why}: {', '.join(rows.index[:most])}" for why, rows in failed.groupby(failed)
    )
