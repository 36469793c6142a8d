"""When machine code on disk may be used: a digest of its source, and files with a checksum.

Numba's own cache judges a function by its own file, so it misses a change to a helper in another.
It also trusts its files, though a full disk can cut one off.
"""

import ast
import contextlib
import hashlib
import inspect
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Set
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import FunctionType, ModuleType

import numpy as np

_PACKAGE = Path(__file__).parents[1]
_IMPORTED = time.time()
# Their imports are not followed, since they hold no kernels.
_LIBRARIES = {"llvmlite", "numba", "numpy", "scipy", *sys.stdlib_module_names}


def digest(text: str | bytes) -> str:
    return hashlib.sha256(text.encode() if isinstance(text, str) else text).hexdigest()[:24]


def source_digest(function: Callable[..., object]) -> str:
    """A digest of all that the machine code of `function` may depend on.

    That is its module, as `module_digest` covers it, its defaults and whatever it captures. A
    captured function is covered in the same way.
    """
    return digest(module_digest("bayesmodels.exact.jit") + _describe(function, ()))


@cache
def package_digest() -> str:
    """A digest of all of this package's source; a random one if that has changed since import."""
    paths = sorted(_PACKAGE.rglob("*.py"))
    source = b"".join(path.read_bytes() for path in paths)
    if any(_IMPORTED < path.stat().st_mtime <= time.time() for path in paths):
        return uuid.uuid4().hex
    return digest(source)


def _describe(value: object, within: tuple[object, ...]) -> str:
    """Text that changes whenever `value` would compile differently."""
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.shape} {digest(value.tobytes())}"
    if isinstance(value, Mapping):
        return _describe(tuple(sorted(value.items())), within)
    if isinstance(value, Set):
        return str(sorted(_describe(item, within) for item in value))
    if isinstance(value, tuple | list):
        return str([_describe(item, within) for item in (type(value), *value)])
    if isinstance(value, ModuleType):
        return module_digest(value.__name__)
    plain = inspect.unwrap(value) if callable(value) else value
    if not isinstance(plain, FunctionType | type):
        return repr(value)
    name = f"{plain.__module__}.{plain.__qualname__} {module_digest(plain.__module__)}"
    if isinstance(plain, type) or plain in within:
        return name
    captured = [cell.cell_contents for cell in plain.__closure__ or ()]
    options = getattr(value, "targetoptions", None)
    parts = plain.__code__.co_firstlineno, plain.__defaults__, captured, options
    return name + _describe(parts, (*within, plain))


@cache
def module_digest(name: str) -> str:
    """A digest of a module and of those that it imports, directly or through others.

    Imports are followed within its own top-level package and within this one. For a module outside
    any package, they are followed within its folder. A module with no file gets a random one.
    """
    module = sys.modules.get(name)
    first = Path(getattr(module, "__file__", None) or "")
    if first.suffix != ".py" or not first.is_file():
        return name if name.partition(".")[0] in _LIBRARIES else uuid.uuid4().hex
    package = getattr(getattr(module, "__spec__", None), "parent", "")
    root = first.parents[len(package.split(".")) if package else 0]
    digests, waiting = {}, [(first, package)]
    while waiting:
        path, its_package = waiting.pop()
        if path in digests:
            continue
        digests[path], imports = _read(path, its_package)
        for imported in imports:
            top = imported.partition(".")[0]
            if top == _PACKAGE.name:
                waiting += _find(imported, _PACKAGE.parent)
            elif top not in _LIBRARIES and package.partition(".")[0] in (top, ""):
                waiting += _find(imported, root)
    return digest(str(list(digests.values())))


@cache
def _read(path: Path, package: str) -> tuple[str, list[str]]:
    """A file's digest, and the full names of what it imports."""
    source = path.read_bytes()
    return digest(source), list(_imports(ast.parse(source), package))


def _imports(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and (package or not node.level):
        module = resolve_name("." * node.level + (node.module or ""), package)
        yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
    elif not isinstance(node, ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child, package)


@cache
def _find(name: str, root: Path) -> list[tuple[Path, str]]:
    """The file of a module under `root`, with its package. Empty if `name` is no module there."""
    path = root.joinpath(*name.split("."))
    places = (path.with_suffix(".py"), name.rpartition(".")[0]), (path / "__init__.py", name)
    return [(file, package) for file, package in places if file.is_file()]


def save(path: Path, identity: str, content: bytes) -> None:
    """Write a file that `load` gives back for this `identity` alone. A full disk is no error."""
    draft = path.with_suffix(f".{uuid.uuid4().hex[:16]}")
    with contextlib.suppress(OSError):
        try:
            draft.write_bytes(digest(identity.encode() + content).encode() + b"\n" + content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def load(path: Path, identity: str) -> bytes | None:
    """What `save` wrote, or None if the file is absent, damaged or of another identity."""
    try:
        checksum, _, content = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    return content if checksum == digest(identity.encode() + content).encode() else None
