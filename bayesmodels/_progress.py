"""Progress of work that turns out to be long.

A terminal or a notebook gets a live bar for each slow loop, and a line while anything compiles. A
captured stream gets whole lines, for one loop at a time, and the wait between them doubles.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

type Row = tuple[str, float | None]  # what a task says of itself, and the fraction that is done

COMPILING = "Compiling. This happens once: the code is kept for later runs."

_PATIENCE = 3.0  # seconds before anything is shown
_REFRESH = 0.5  # seconds between updates of a live bar
_HIDDEN = ContextVar("hidden", default=False)


@contextmanager
def hidden(hide: bool) -> Iterator[None]:
    """Show no progress inside this block, if `hide`."""
    token = _HIDDEN.set(hide or _HIDDEN.get())
    try:
        yield
    finally:
        _HIDDEN.reset(token)


@contextmanager
def compiling() -> Iterator[None]:
    """Say that something compiles. A captured stream is told once, however much more follows."""
    task = object()
    try:
        if not _HIDDEN.get() and not _DISPLAY.said_compiling:
            _DISPLAY.said_compiling = not _DISPLAY.show(task, COMPILING, None)
        with hidden(True):  # what compiles inside this block needs no line of its own
            yield
    finally:
        _DISPLAY.remove(task)


def progress[T](
    items: Iterable[T], total: int, what: str, size: Callable[[T], int] = lambda _: 1
) -> Iterator[T]:
    """Yield `items`, saying how far along they are once they have taken a few seconds.

    Each counts as its `size` towards `total`.
    """
    loop = object()
    began, due, done, untimed = 0.0, float("inf"), 0, 0
    try:
        for item in items:
            now = time.monotonic()
            if done and not untimed:  # the first item may have waited for a compiler
                began, due, untimed = now, now + _PATIENCE, done
            elif now > due and not _HIDDEN.get():
                left = (now - began) * (total - done) / (done - untimed)
                line = f"{what}: {done:,} of {total:,}, about {left:,.0f} s left"
                live = _DISPLAY.show(loop, line, done / total)
                due = now + (_REFRESH if live else now - began)
            yield item
            done += size(item)
    finally:
        _DISPLAY.remove(loop)


class _Display:
    """The slow loops of all threads, shown together."""

    said_compiling = False

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._rows: dict[object, Row] = {}
        self._draw: Callable[[list[Row]], None] | None = None

    def show(self, loop: object, line: str, fraction: float | None) -> bool:
        """Add or update a loop's row, and return whether the display is live."""
        with self._lock:
            if not self._rows:
                self._draw = _live_bars()
            self._rows[loop] = line, fraction
            if self._draw:
                self._draw(list(self._rows.values()))
            elif fraction is None or loop is next(iter(self._rows)):
                print(line, file=sys.stderr, flush=True)
            return self._draw is not None

    def remove(self, loop: object) -> None:
        if loop in self._rows:
            with self._lock:
                del self._rows[loop]
                if self._draw:
                    self._draw(list(self._rows.values()))


_DISPLAY = _Display()


def _live_bars() -> Callable[[list[Row]], None] | None:
    """A function that redraws the bars, and ends them when given none. None if nobody watches."""
    # Importing rich takes three times as long as importing this package, and most calls are short.
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def table(rows: list[Row]) -> Table:
        grid = Table.grid(padding=(0, 1))
        for line, fraction in rows:
            bar = [] if fraction is None else [ProgressBar(1, fraction, width=20)]
            grid.add_row(*bar, Text(line))
        return grid

    console = Console(stderr=True)
    if console.is_jupyter:  # rich's own live display would need ipywidgets
        from IPython.display import display

        output = display({}, raw=True, display_id=True)
        return lambda rows: output.update(table(rows) if rows else {}, raw=not rows)
    if not (console.is_interactive and console.file.isatty()):
        return None
    live = Live(
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    live.start()
    console.show_cursor()  # a process that is killed would leave it hidden

    def draw(rows: list[Row]) -> None:
        if rows:
            live.update(table(rows), refresh=True)
        else:
            live.stop()

    return draw
