"""Which index a resample gets: the labels of the rows that were drawn, or new row numbers.

A row that is drawn twice repeats its label, so a join on the index multiplies rows. New numbers
prevent that, but break a statistic that reads the labels. A few trial calls tell the two apart.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

import numpy as np
import pandas as pd

from bayesmodels._warnings import warn

type Trial = Callable[[np.ndarray, int | None], np.ndarray | None]
"""The statistic of some units, which are rows or clusters, or None if it fails.

The rows are numbered from the second argument on, or keep their labels if that is None.
"""

CHOICES = ("keep", "reset")
_TRIAL_RESAMPLES = 2
_UNUSED_LABEL = 2**40  # row numbers from here on match no label of the user's other tables
# The methods of `pd.Index` that match one index to another, with the name of that other.
_MATCHING = {"join": "other", "reindex": "target", "get_indexer_non_unique": "target"}


def needs_reset(trial: Trial, estimate: np.ndarray, count: int, numbered: bool) -> bool:
    """Whether resamples need new row numbers. It warns if neither index is sure to be right.

    `numbered` says whether the rows are labelled 0, 1, 2 and so on. They make `count` units.
    """
    rng = np.random.default_rng(0)
    resamples = rng.integers(count, size=(_TRIAL_RESAMPLES, count))
    resamples[:, -1] = resamples[:, 0]
    with _matches_of_repeated_labels() as matches:
        kept = [trial(rows, None) for rows in resamples]
    joins = any(matches)
    if not joins and all(map(agree, kept, (trial(rows, 0) for rows in resamples))):
        return False
    if numbered and expects_row_numbers(trial, estimate, count):
        return True

    # Without repeats, only a statistic that reads the labels can notice that they have changed.
    distinct = [rng.permutation(count), *map(pd.unique, resamples)]
    without_repeats = [trial(rows, None) for rows in distinct]
    works = any(value is not None for value in without_repeats)
    ignores_labels = works and all(
        map(agree, without_repeats, (trial(rows, _UNUSED_LABEL) for rows in distinct))
    )
    broken = joins or (works and all(value is None for value in kept))
    if broken and ignores_labels:
        return True
    # Row numbers may have been aligned with a Series that the statistic made from a bare array.
    misaligned = numbered and bool(matches) and not agree(without_repeats[0], estimate)
    if broken or ignores_labels or misaligned:
        warn(
            "A resample repeats labels of the index, and statistic is affected by that: a join or "
            "a lookup on the index may take rows twice, take others, or fail. The labels are "
            'kept, since statistic may need them. Pass index="reset" to number each resample\'s '
            "rows from 0, after moving labels that it needs into a column with reset_index(); or "
            'pass index="keep" if the repeats are meant'
        )
    return False


def expects_row_numbers(trial: Trial, estimate: np.ndarray, count: int) -> bool:
    """Whether shuffled rows give the estimate only if they are numbered from 0 again.

    That is so if the statistic aligns its rows with a Series that it made from a bare array.
    """
    shuffled = np.random.default_rng(0).permutation(count)
    return agree(trial(shuffled, 0), estimate) and not agree(trial(shuffled, None), estimate)


def agree(a: np.ndarray | None, b: np.ndarray | None, rtol: float = 1e-9) -> bool:
    """Whether two trials gave the same value, or both failed."""
    if a is None or b is None:
        return a is b
    return bool(np.allclose(a, b, rtol=rtol, atol=0))


@contextmanager
def _matches_of_repeated_labels() -> Iterator[list[bool]]:
    """Record each time that pandas, in this thread, matches an index with repeats to another.

    An entry is true if the other index has repeats too, so that the match multiplies rows. That
    raises no error, and the statistic's value alone cannot show whether it was meant.
    """
    calls: list[bool] = []

    def watch(frame: FrameType, event: str, _: object) -> None:
        if event == "call" and (method := frame.f_code.co_name) in _MATCHING:
            sides = (frame.f_locals.get(key) for key in ("self", _MATCHING[method]))
            repeats = [isinstance(side, pd.Index) and side.has_duplicates for side in sides]
            if any(repeats):
                calls.append(all(repeats))

    previous = sys.getprofile()
    if previous is not None and not callable(previous):  # a profiler that cannot be put back
        yield calls
        return
    sys.setprofile(watch)
    try:
        yield calls
    finally:
        sys.setprofile(previous)
