"""A line of progress on standard error, for work that turns out to be long."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_PATIENCE = 3.0  # seconds before anything is shown
_HIDDEN = ContextVar("hidden", default=False)


@contextmanager
def hidden(hide: bool) -> Iterator[None]:
    """Show no progress inside this block, if `hide`."""
    token = _HIDDEN.set(hide or _HIDDEN.get())
    try:
        yield
    finally:
        _HIDDEN.reset(token)


def progress[T](
    items: Iterable[T], total: int, what: str, size: Callable[[T], int] = lambda _: 1
) -> Iterator[T]:
    """Yield `items`, saying how far along they are once they have taken a few seconds.

    Each counts as its `size` towards `total`.
    """
    began, due, shown, done, untimed = 0.0, float("inf"), False, 0, 0
    try:
        for item in items:
            now = time.monotonic()
            if done and not untimed:  # the first item may have waited for a compiler
                began, due, untimed = now, now + _PATIENCE, done
            elif now > due and not _HIDDEN.get():
                left = (now - began) * (total - done) / (done - untimed)
                line = f"{what}: {done:,} of {total:,}, about {left:,.0f} s left"
                print(f"\r{line:<70}", end="", file=sys.stderr, flush=True)
                due, shown = now + 1, True
            yield item
            done += size(item)
    finally:
        if shown:
            print(f"\r{'':<70}\r", end="", file=sys.stderr, flush=True)
