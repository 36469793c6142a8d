"""A line of progress on standard error, for work that turns out to be long."""

import sys
import time
from collections.abc import Iterable, Iterator

_PATIENCE = 3.0  # seconds before anything is shown


def progress[T](items: Iterable[T], total: int, what: str) -> Iterator[T]:
    """Yield `items`, saying how far along they are once they have taken a few seconds."""
    began, due, shown = 0.0, float("inf"), False
    try:
        for done, item in enumerate(items):
            now = time.monotonic()
            if done == 1:  # the first item may have waited for a compiler, so it is not timed
                began, due = now, now + _PATIENCE
            elif now > due:
                left = (now - began) * (total - done) / (done - 1)
                line = f"{what}: {done:,} of {total:,}, about {left:,.0f} s left"
                print(f"\r{line:<70}", end="", file=sys.stderr, flush=True)
                due, shown = now + 1, True
            yield item
    finally:
        if shown:
            print(f"\r{'':<70}\r", end="", file=sys.stderr, flush=True)
