"""Ctrl-C as a `KeyboardInterrupt`, wherever a library would make something else of it."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


def raise_if_interrupted(error: BaseException) -> None:
    """Raise the `KeyboardInterrupt` that caused `error`, if one did.

    Python notices Ctrl-C as compiled code hands back its arrays, and calls that a `SystemError`.
    """
    cause: BaseException | None = error
    while isinstance(cause, SystemError):
        cause = cause.__cause__
    if isinstance(cause, KeyboardInterrupt):
        raise cause from None


@contextmanager
def raising_lost_interrupts() -> Iterator[None]:
    """Raise on leaving if Ctrl-C came during a call back from C, where Python only reports it.

    This replaces a hook of the whole process, so threads must take turns.
    """
    lost = []

    def note(unraisable: "sys.UnraisableHookArgs") -> None:
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            lost.append(unraisable.exc_value)
        else:
            previous(unraisable)

    previous, sys.unraisablehook = sys.unraisablehook, note
    try:
        yield
    finally:
        sys.unraisablehook = previous
        if lost:
            raise lost[0] from None


@contextmanager
def raising_interrupts() -> Iterator[None]:
    """Raise on leaving if Ctrl-C came inside this block, whatever the code there made of it."""
    previous, raised = signal.getsignal(signal.SIGINT), []
    if not callable(previous) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(number: int, frame: FrameType | None) -> None:
        try:
            previous(number, frame)
        except KeyboardInterrupt as interrupt:
            raised.append(interrupt)
            raise

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if raised:
            raise raised[0] from None
