"""Recovering from files in PyTensor's cache of machine code that a full disk has cut off."""

import pickle
import pickletools
from collections.abc import Callable
from pathlib import Path

import pytensor

NUMBA_CACHE_PATH = Path(pytensor.config.base_compiledir) / "numba"


def despite_damaged_cache[T](compile_and_run: Callable[[], T]) -> T:
    """If this meets a cut-off file in PyTensor's cache, remove all such files and call it again."""
    try:
        return compile_and_run()
    except (pickle.UnpicklingError, EOFError):
        if not (damaged := [path for path in NUMBA_CACHE_PATH.glob("*.nb[ci]") if _cut_off(path)]):
            raise
    for path in damaged:
        path.unlink(missing_ok=True)
    return compile_and_run()


def _cut_off(path: Path) -> bool:
    """An index is two pickles, and a data file is one."""
    try:
        with path.open("rb") as file:
            for _ in range(2 if path.suffix == ".nbi" else 1):
                list(pickletools.genops(file))
    except (ValueError, FileNotFoundError):
        return True
    return False
