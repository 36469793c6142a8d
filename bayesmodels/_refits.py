"""Repeating one random task many times, here or on any `concurrent.futures.Executor`.

Repeats are numbered, and their random streams are keyed by those numbers, so one seed gives one
answer however the work is split. A repeat that raises is counted. A run that is interrupted, or
loses a worker, keeps what was finished.
"""

import os
import threading
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, wait
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

import cloudpickle
import numpy as np

from bayesmodels._input.arrays import require_room
from bayesmodels._progress import progress

type Task = Callable[[int, np.random.Generator], np.ndarray]
"""From a repeat's number and its generator to one row of numbers."""

type _Outcome = tuple[int, np.ndarray | str]  # a number, with its row or why there is none

_JOBS = 128  # how many pieces an executor gets, unless they would pass the next limit
_JOB_FLOATS = 100_000
_BYTES_IN_FLIGHT = 2**28
_MOST_REASONS = 20
_WORKER = threading.local()  # each thread unpickles its own task: PyTensor is not re-entrant


class Failed(Exception):
    """A repeat has no result, for the reason given."""


class _Lost(Exception):
    """An executor did not return some of its work."""


@dataclass(frozen=True)
class Refits:
    rows: np.ndarray  # (succeeded, width), in order of their numbers
    numbers: np.ndarray
    requested: int
    failures: dict[str, int]  # how many failed for each reason, the commonest first
    stopped: str | None  # why some were never finished

    def notes(self, noun: str) -> list[str]:
        """What a reader must know of the repeats that have no row."""
        notes, failed = [], sum(self.failures.values())
        finished = len(self.rows) + failed
        if self.stopped:
            notes.append(
                f"Only {finished:,} of {self.requested:,} {noun} were finished: {self.stopped}."
            )
        if failed:
            reasons = "; ".join(f"{why} ({n:,})" for why, n in islice(self.failures.items(), 3))
            notes.append(f"{failed:,} of {finished:,} {noun} failed and are left out: {reasons}.")
        return notes

    def warn(self, noun: str, stacklevel: int) -> None:
        if notes := self.notes(noun):
            warnings.warn(" ".join(notes), RuntimeWarning, stacklevel=stacklevel + 1)


def check_executor(executor: Any) -> None:
    if executor is not None and not isinstance(executor, Executor):
        hint = ". Pass client.get_executor()" if hasattr(executor, "get_executor") else ""
        raise TypeError(
            f"executor must be a concurrent.futures.Executor or None; got {executor!r}{hint}"
        )


def repeat(
    task: Task, count: int, width: int, rng: np.random.Generator, executor: Executor | None,
    noun: str, *, stream: int = 1, least: int = 1,
) -> Refits:  # fmt: skip
    """Run `task` `count` times. It is an error if fewer than `least` succeed.

    Each `stream` consecutive repeats share a generator, which spares cheap tasks its making.
    """
    require_room(count * width, f"the results of {count:,} {noun}", "ask for fewer")
    entropy = rng.integers(2**32, size=4).tolist()
    rows, done = np.empty((count, width)), np.zeros(count, dtype=bool)
    failures: Counter[str] = Counter()
    stopped = None
    if executor is None:
        outcomes = _outcomes(task, range(count), entropy, stream)
    else:
        size = min(-(-count // _JOBS), _JOB_FLOATS // width)
        size = stream * max(1, size // stream)
        jobs = (range(first, min(first + size, count)) for first in range(0, count, size))
        outcomes = _distributed(executor, _pickled(task), jobs, entropy, stream)
    try:
        with closing(outcomes):
            for number, row in progress(outcomes, count, noun.capitalize()):
                if not isinstance(row, str):
                    rows[number], done[number] = row, True
                else:
                    known = row in failures or len(failures) < _MOST_REASONS
                    failures[row if known else "other reasons"] += 1
    except KeyboardInterrupt:
        if done.sum() < least:
            raise
        stopped = "the run was interrupted"
    except _Lost as lost:
        stopped = str(lost)
    ranked = dict(sorted(failures.items(), key=lambda item: (-item[1], item[0])))
    refits = Refits(
        rows if done.all() else rows[done], np.flatnonzero(done), count, ranked, stopped
    )
    if len(refits.rows) < least:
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
            except (Exception, CancelledError) as error:  # the task's own errors never get here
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


def _raised(future: Future[Any]) -> bool:
    return future.cancelled() or future.exception() is not None
