"""Sharing the catalogue's entries among the cores."""

import multiprocessing
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from threadpoolctl import threadpool_limits

from bayesmodels._cli.catalogue import Entry

# Models that share kernels stay in one process, or two would compile those at the same time.
_WITH = {
    "ARIMA": "Structural",
    "LocalLevel": "LinearGaussianSSM",
    "Mixture": "HMM",
    "Tracking": "LinearGaussianSSM",
}


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def for_each[T](
    task: Callable[[Entry], T], entries: Sequence[Entry], jobs: int, apart: bool = False
) -> dict[str, T]:
    """Each entry's result, by name. With `apart`, nothing runs in this process."""
    families: dict[str, list[Entry]] = {}
    for entry in entries:
        families.setdefault(_WITH.get(entry.model, entry.model), []).append(entry)
    first, *others = families.values()
    if not apart and (jobs == 1 or not others):
        return _in_turn(task, entries)
    # The first entry starts at once, and then the longest families, so that all end together.
    ordered, found = [first, *sorted(others, key=len, reverse=True)], dict[str, T]()
    pool = ProcessPoolExecutor(min(jobs, len(ordered)), multiprocessing.get_context("spawn"))
    try:
        for results in pool.map(partial(_on_one_core, task), ordered):
            found |= results
    finally:
        pool.shutdown(cancel_futures=True)
    return {entry.name: found[entry.name] for entry in entries}


def _in_turn[T](task: Callable[[Entry], T], entries: Iterable[Entry]) -> dict[str, T]:
    return {entry.name: task(entry) for entry in entries}


def _on_one_core[T](task: Callable[[Entry], T], entries: Iterable[Entry]) -> dict[str, T]:
    import scipy.linalg  # noqa: F401 (it loads the BLAS that is limited)

    with threadpool_limits(1):
        return _in_turn(task, entries)
