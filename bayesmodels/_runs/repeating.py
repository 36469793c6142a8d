"""Repeating one random task many times, here or on any `concurrent.futures.Executor`.

Repeats are numbered, and their random streams are keyed by those numbers, so one seed gives one
answer however the work is split. A repeat that raises is counted. A run that is interrupted, or
loses a worker, keeps what was finished.
"""

import math
import os
import sys
import threading
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import cloudpickle
import numpy as np

from bayesmodels._input.room import require_room
from bayesmodels._progress import progress
from bayesmodels._warnings import warn
from bayesmodels.exact.interrupts import raise_if_interrupted

type Task = Callable[[int, np.random.Generator], np.ndarray]
"""From a repeat's number and its generator to one row of numbers."""

type _Outcome = tuple[int, np.ndarray | str]  # a number, with its row or why there is none

_JOBS = 128  # how many pieces an executor gets, unless they would pass the next limit
_JOB_FLOATS = 100_000  # the most numbers that one piece returns
_BYTES_IN_FLIGHT = 2**28  # of pickled tasks that are submitted and not yet collected
_MOST_REASONS = 20
_REASONS_SHOWN, _NUMBERS_SHOWN = 3, 10
_WORKER = threading.local()  # each thread unpickles its own task: PyTensor is not re-entrant


class Failed(Exception):
    """A repeat has no result, for the reason given."""


class _Lost(Exception):
    """An executor did not return some of its work."""


@dataclass(frozen=True)
class Refits:
    """What became of the repeats of one task."""

    rows: np.ndarray  # (succeeded, width), in order of their numbers
    numbers: np.ndarray  # of those that succeeded
    requested: int
    failed: dict[int, str]  # the number of each that failed, in order, with its reason
    stopped: str | None  # why some were never finished

    @property
    def failures(self) -> dict[str, int]:
        """How many failed for each reason, the commonest first."""
        return {why: len(numbers) for why, numbers in self._by_reason(_MOST_REASONS).items()}

    def _by_reason(self, most: int) -> dict[str, list[int]]:
        """The numbers that failed for each of the `most` commonest reasons, and for all others."""
        groups: dict[str, list[int]] = {}
        for number, why in self.failed.items():
            groups.setdefault(why, []).append(number)
        ranked = sorted(groups.items(), key=lambda group: (-len(group[1]), group[0]))
        others = sorted(number for _, numbers in ranked[most:] for number in numbers)
        return dict(ranked[:most]) | ({"other reasons": others} if others else {})

    def notes(self, noun: str) -> list[str]:
        """What a reader must know of the repeats that have no row."""
        notes, failed = [], len(self.failed)
        finished = len(self.rows) + failed
        if self.stopped:
            notes.append(
                f"Only {finished:,} of {self.requested:,} {noun} were finished: {self.stopped}."
            )
        if failed:
            groups = self._by_reason(_REASONS_SHOWN).items()
            reasons = "; ".join(f"{why} ({_listed(numbers)})" for why, numbers in groups)
            notes.append(f"{failed:,} of {finished:,} {noun} failed and are left out: {reasons}.")
        return notes

    def warn(self, noun: str) -> None:
        if notes := self.notes(noun):
            warn(" ".join(notes), RuntimeWarning)


def _listed(numbers: list[int]) -> str:
    shown = ", ".join(map(str, numbers[:_NUMBERS_SHOWN]))
    more = f" and {len(numbers) - _NUMBERS_SHOWN:,} more" if len(numbers) > _NUMBERS_SHOWN else ""
    return f"number{'s' * (len(numbers) > 1)} {shown}{more}"


def check_executor(executor: object) -> None:
    if executor is not None and not isinstance(executor, Executor):
        hint = ". Pass client.get_executor()" if hasattr(executor, "get_executor") else ""
        raise TypeError(
            f"executor must be a concurrent.futures.Executor or None; got {executor!r}{hint}"
        )


def repeat(
    task: Task,
    count: int,
    width: int,
    rng: np.random.Generator,
    executor: Executor | None,
    noun: str,
    *,
    stream: int = 1,
    least: int = 1,
) -> Refits:
    """Run `task` `count` times, for rows of `width` numbers. Messages call the repeats `noun`.

    It is an error if fewer than `least` succeed. Each `stream` consecutive repeats share a
    generator, since making one can cost as much as a cheap task.
    """
    require_room(count * width, f"the results of {count:,} {noun}", "ask for fewer")
    entropy = rng.integers(2**32, size=4).tolist()
    rows, done = np.empty((count, width)), np.zeros(count, dtype=bool)
    failed: dict[int, str] = {}
    stopped = None
    if executor is None:
        outcomes = _outcomes(task, range(count), entropy, stream)
    else:
        size = min(math.ceil(count / _JOBS), _JOB_FLOATS // width)
        size = stream * max(1, size // stream)
        jobs = (range(first, min(first + size, count)) for first in range(0, count, size))
        outcomes = _distributed(executor, _pickled(task), jobs, entropy, stream)
    try:
        with closing(outcomes):
            for number, row in progress(outcomes, count, noun.capitalize()):
                if isinstance(row, str):
                    failed[number] = sys.intern(row)
                else:
                    rows[number], done[number] = row, True
    except KeyboardInterrupt:
        if done.sum() < least:
            raise
        stopped = "the run was interrupted"
    except _Lost as lost:
        stopped = str(lost)
    rows = rows if done.all() else rows[done]
    refits = Refits(rows, np.flatnonzero(done), count, dict(sorted(failed.items())), stopped)
    if len(rows) < least:
        error = RuntimeError if stopped else ValueError
        raise error(f"too few {noun} succeeded to go on. {' '.join(refits.notes(noun))}")
    return refits


def _outcomes(task: Task, numbers: range, entropy: list[int], stream: int) -> Generator[_Outcome]:
    for number in numbers:
        if number % stream == 0:
            key = np.random.SeedSequence(entropy, spawn_key=(number // stream,))
            rng = np.random.default_rng(key)
        row: np.ndarray | str
        try:
            row = task(number, rng)
        except Failed as failure:
            row = str(failure)
        except Exception as error:
            raise_if_interrupted(error)
            row = _summary(error)
        yield number, row


def _summary(error: BaseException) -> str:
    text = str(error).strip().partition("\n")[0].rstrip(".")[:240]
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _pickled(task: Task) -> bytes:
    """With cloudpickle, so that a lambda or a notebook's function reaches a process pool."""
    try:
        return cloudpickle.dumps(task)
    except Exception as error:
        raise TypeError(
            f"executor needs functions and data that can be pickled; got {_summary(error)}"
        ) from error


def _job(
    token: str, pickled: bytes, numbers: range, entropy: list[int], stream: int
) -> list[_Outcome]:
    """One piece of the work, on a worker. `token` tells a new run's task from the last one."""
    if getattr(_WORKER, "token", None) != token:
        _WORKER.task, _WORKER.token = cloudpickle.loads(pickled), token
    return list(_outcomes(_WORKER.task, numbers, entropy, stream))


def _distributed(
    executor: Executor, pickled: bytes, jobs: Iterator[range], entropy: list[int], stream: int
) -> Generator[_Outcome]:
    """Outcomes as they arrive. After a loss nothing more is sent, and the rest is collected."""
    token, lost = uuid.uuid4().hex, None
    window = max(os.cpu_count() or 1, min(_JOBS, _BYTES_IN_FLIGHT // len(pickled)))
    pending: set[Future[list[_Outcome]]] = set()

    def collect(futures: Iterable[Future[list[_Outcome]]]) -> Iterator[_Outcome]:
        nonlocal lost
        for future in futures:
            pending.remove(future)
            try:
                outcomes = future.result()
            except Exception as error:  # the task's own errors never get here
                lost = lost or f"a worker died or lost its work ({_summary(error)})"
            else:
                yield from outcomes

    try:
        while True:
            try:
                for numbers in islice(jobs, 0 if lost else window - len(pending)):
                    pending.add(executor.submit(_job, token, pickled, numbers, entropy, stream))
            except RuntimeError as error:
                lost = f"the executor took no more work ({_summary(error)})"
            if not pending:
                break
            # With a timeout, since `wait` is not woken by a future that was cancelled in a queue.
            wait(pending, timeout=1, return_when=FIRST_COMPLETED)
            yield from collect([future for future in pending if future.done()])
    except KeyboardInterrupt:
        yield from collect([f for f in pending if f.done() and not _raised(f)])
        raise
    finally:
        for future in pending:
            future.cancel()
    if lost:
        raise _Lost(lost)


def _raised(future: Future[list[_Outcome]]) -> bool:
    return future.cancelled() or future.exception() is not None
