"""Machine code on disk, which gives what a fresh compilation would, or is not used.

Numba's own cache can fail that in three ways.

- It judges a function by its own file, and misses a change to a helper in another. Here the judge
  is a digest of all the source that the function may depend on.
- Compiled code calls its helpers by name, and gets whichever code of that name the process loaded
  first. That may be another closure of the same function, since Numba tells closures apart by a
  counter that each process starts again (numba#10486). It may also be the same helper optimised on
  its own, which rounds differently. Here each function keeps its helpers to itself.
- It trusts its files, though a full disk can cut one off, and two processes can each write one
  under the same name. Here a file is used only if its checksum says that it is whole, and is the
  one that was asked for.
"""

import contextlib
import hashlib
import inspect
import pickle
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite.binding import Linkage
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_EXACT = Path(__file__).parent
_SHARED_SOURCE = [_EXACT / name for name in ("cache.py", "jit.py", "addresses.py")]


def source_digest(function: Callable[..., Any]) -> str:
    """A digest of the source that `function` may depend on.

    That is its own file if it lies directly in `exact`, and otherwise its whole package.
    """
    path = Path(inspect.getfile(inspect.unwrap(function)))
    return _digest(path if path.parent == _EXACT else path.parent)


@cache
def _digest(path: Path) -> str:
    files = _SHARED_SOURCE + (sorted(path.glob("*.py")) if path.is_dir() else [path])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]


def cache_on_disk(compiled: Any, function: Callable[..., Any]) -> None:
    """Give Numba's wrapper of `function` a cache, if any folder can be written to."""
    with contextlib.suppress(RuntimeError):
        compiled._cache = _DigestCache(function)


class _DigestCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(
            self._cache_path, self._impl.filename_base, source_digest(function)
        )

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return signature, codegen.magic_tuple()  # the name and the digest say the rest


class _CheckedFiles(IndexDataCacheFile):
    """An index and its data files. One that is damaged counts as absent, and is written again."""

    def save(self, key: Any, data: Any) -> None:
        code = self._dump(data)
        super().save(key, (self._checksum(key, code), code))

    def load(self, key: Any) -> Any:
        try:
            checksum, code = super().load(key)
            whole = checksum == self._checksum(key, code)
        except Exception:  # unpickling damaged bytes can raise anything
            return None
        return pickle.loads(code) if whole else None

    def _load_index(self) -> dict[Any, str]:
        try:
            return super()._load_index()
        except Exception:
            return {}

    def _checksum(self, key: Any, code: bytes) -> bytes:
        return hashlib.sha256(
            f"{self._version} {self._source_stamp} {key}".encode() + code
        ).digest()


class SelfContained(Compiler):
    """A Numba pipeline whose machine code can call only its own copies of its helpers."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _Library(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
