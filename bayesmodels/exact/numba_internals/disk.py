"""Machine code in files. Numba only chooses the folder, and serialises the code."""

import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import llvmlite
import numba
import numpy as np
from llvmlite.binding import Linkage

from bayesmodels.exact import cache, precompiled
from bayesmodels.exact.numba_internals import changes
from bayesmodels.exact.numba_internals.changes import CompileResult, CPUDispatcher, NullCache

_VERSIONS = f"{numba.__version__} {llvmlite.__version__} {np.__version__.split('.')[:2]}"


def processor() -> precompiled.Processor:
    """What Numba compiles for in this process."""
    return precompiled.Processor(*changes.cpu_target.target_context.codegen().magic_tuple())


def folder_for(function: Callable[..., object]) -> Path | None:
    """Where Numba would cache this function. None if it has no file, or no folder is writable."""
    with suppress(RuntimeError):
        return Path(changes.FunctionCache(function).cache_path)
    return None


class Entry(NamedTuple):
    """One function's place in a cache."""

    name: str
    key: str  # what tells it from the other functions of that name
    source: str  # what else its code depends on. If that changes, the file is written over

    def file(self, folder: Path, made_for: precompiled.Processor) -> tuple[Path, str]:
        """Where the code belongs, and all that must be the same for it to be used."""
        key = f"{self.key} {made_for} {sys.implementation.cache_tag}"
        return folder / f"{self.name}.{cache.digest(key)}.nbc", f"{key} {_VERSIONS} {self.source}"

    def read(self, folder: Path | None) -> bytes | None:
        return cache.load(*self.file(folder, processor())) if folder else None

    def read_precompiled(self) -> bytes | None:
        made_for = precompiled.usable_on(processor())
        return cache.load(*self.file(precompiled.FOLDER, made_for)) if made_for else None

    def write(self, folder: Path | None, content: bytes) -> None:
        if folder:
            cache.save(*self.file(folder, processor()), content)


def to_bytes(compiled: CompileResult) -> bytes | None:
    """None if the code holds addresses, which are valid only in this process."""
    for function in compiled.library._final_module.functions:
        if function.linkage not in (Linkage.external, Linkage.internal, Linkage.private):
            raise RuntimeError("compiled code no longer keeps its helpers to itself")
    if compiled.library.has_dynamic_globals:
        return None
    # The annotation is a long listing of the source, with this machine's paths.
    return changes.dumps(compiled._replace(type_annotation="")._reduce())


def from_bytes(content: bytes) -> CompileResult:
    context = changes.cpu_target.target_context
    changes.rtsys.initialize(context)  # Numba would also load all that it needs for compiling
    return CompileResult._rebuild(context, *pickle.loads(content))


class DiskCache(NullCache):
    """A kernel's cache, with one file for each signature."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function, self._folder = function, folder_for(function)
        self._searched = self._found_or_saved = False

    def check_used(self) -> None:
        """After compiling: notice if Numba did not call on this cache."""
        if not (self._searched and self._found_or_saved):
            changes.note(RuntimeError("it no longer calls the cache that it is given"))

    def load_overload(self, *arguments: object, **keywords: object) -> CompileResult | None:
        return self._attempt(self._load, *arguments, **keywords)

    def save_overload(self, *arguments: object, **keywords: object) -> None:
        self._attempt(self._save, *arguments, **keywords)

    def _attempt(self, hook: Callable[..., object], *args: object, **keywords: object) -> object:
        if not changes.seen:
            try:
                return hook(*args, **keywords)
            except Exception as error:
                changes.note(error)
        return None

    def _entry(self, signature: object) -> Entry:
        function, module = self._function, self._function.__module__
        name = f"{module.rpartition('.')[2]}.{function.__name__.strip('<>')}"
        key = f"{module}.{function.__qualname__} {signature!r}"
        return Entry(name, key, cache.source_digest(function))

    def _read(self, signature: object) -> bytes | None:
        return self._entry(signature).read(self._folder)

    def _load(self, signature: object, _context: object) -> CompileResult | None:
        content, self._searched = self._read(signature), True
        if content is None:
            return None
        self._found_or_saved = True
        return from_bytes(content)

    def _save(self, signature: object, compiled: CompileResult) -> None:
        self._found_or_saved = True
        if content := to_bytes(compiled):
            self._entry(signature).write(self._folder, content)


class PrecompiledFirst(DiskCache):
    """The same, for a function that gains nothing from being tuned to the processor."""

    def _read(self, signature: object) -> bytes | None:
        return self._entry(signature).read_precompiled() or super()._read(signature)


class PrecompiledOr(DiskCache):
    """Precompiled code or, where there is none, that of the `tuned` twin."""

    def __init__(self, tuned: CPUDispatcher) -> None:
        super().__init__(tuned.py_func)
        self._tuned = tuned

    def _read(self, signature: object) -> bytes | None:
        return self._entry(signature).read_precompiled()

    def load_overload(self, signature: tuple, *others: object) -> CompileResult:  # type: ignore[override]
        if found := super().load_overload(signature, *others):
            return found
        self._tuned.compile(signature)
        return self._tuned.overloads[tuple(signature)]._replace(metadata=None)  # as if from a file
