"""Cached machine code gives what a fresh compilation gives, and Ctrl-C stays Ctrl-C."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from importlib import import_module
from pathlib import Path

import numba
import numpy as np
import pytensor.tensor as pt
import pytest
from numba.core import caching
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult

import bayesmodels as bm
from bayesmodels._backend import kernel_op
from bayesmodels._backend.sampler import machine_code, pytensor_cache
from bayesmodels.exact import cache, jit
from bayesmodels.exact.numba_internals import _Dispatcher, changes
from bayesmodels.exact.numba_internals.disk import DiskCache
from bayesmodels.exact.numba_internals.libraries import Private, SelfContained
from bayesmodels.models.kalman._pymc.stationary_op import Stationary

PADDING = "; ".join(f"x = np.sin(x + {k})" for k in range(40))

# Both helpers have one name, and are too large to be merged into their callers.
CLOSURES = f"""
import numpy as np
from bayesmodels.exact.jit import kernel, part

def build(factor):
    def scaled(x):
        for _ in range(int(x)):
            {PADDING}
        return factor * x
    aid = part(scaled, "_any")
    def run(x):
        return aid(x) + aid(x / 2)
    return kernel(run, f"_{{factor}}")
"""


def run(folder, code):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-W", "error", "-c", code]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).split()


def test_closures_cached_by_two_processes_load_in_a_third(tmp_path):
    (tmp_path / "closures.py").write_text(CLOSURES)
    code = "from closures import build; print(*(build(k)(4.0) for k in {}))"
    alone = [run(tmp_path, code.format([factor]))[0] for factor in (2, 3)]
    assert float(alone[1]) == pytest.approx(1.5 * float(alone[0]))
    assert run(tmp_path, code.format([2, 3])) == alone


def test_a_kernel_s_copy_inside_another_is_never_found_in_its_place(tmp_path):
    """The optimiser drops the copy's unused argument, so a call to it would read the wrong one."""
    source = (
        CLOSURES
        + f"""
from bayesmodels.exact.addresses import address, caller
import numba

@kernel
def inner(unused, x):
    for _ in range(int(x)):
        {PADDING}
    return x

@kernel
def outer(x):
    return inner(0.0, x) + inner(0.0, x / 2)

call = caller(numba.float64, [numba.float64] * 2)

@kernel
def by_address(location, x):
    return call(location, (9.0, x))
"""
    )
    (tmp_path / "closures.py").write_text(source)
    code = (
        "from closures import *; outer(4.0); "
        "print(by_address(address(inner, [numba.float64] * 2)[0], 0.5), inner(9.0, 0.5))"
    )
    assert run(tmp_path, code) == ["0.5", "0.5"]


def test_a_closure_needs_a_name_of_its_own():
    size = 3
    with pytest.raises(TypeError, match="needs a variant"):
        jit.part(lambda: size)


def test_the_sampler_s_density_calls_no_code_but_its_own():
    """Otherwise its rounding, and so a seed's draws, would depend on what was compiled before."""
    x = pt.dvector()
    compiled = machine_code._compile([x], [pt.logsumexp(x)])
    assert compiled.entry_point((np.zeros(4),))[0] == pytest.approx(np.log(4))
    module = compiled.library._get_module_for_linking()
    shared = [f.name for f in module.functions if f.linkage.name == "linkonce_odr"]
    assert compiled.fndesc.mangled_name in shared
    assert len(shared) <= 3  # the function, and its wrappers for Python and C


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: b"",
        lambda content: bytes(len(content)),
        lambda content: content[:-40] + bytes(20) + content[-20:],
    ],
)
def test_a_damaged_file_counts_as_absent_and_is_written_again(tmp_path, damage):
    path, code = tmp_path / "kernel.nbc", b"machine code" * 20
    cache.save(path, "key", code)
    assert cache.load(path, "key") == code
    path.write_bytes(damage(path.read_bytes()))
    assert cache.load(path, "key") is None
    cache.save(path, "key", code)
    assert cache.load(path, "key") == code


def test_a_file_that_another_process_wrote_for_other_types_is_not_used(tmp_path):
    cache.save(tmp_path / "kernel.1.nbc", "floats", b"for floats")
    cache.save(tmp_path / "kernel.2.nbc", "integers", b"for integers")
    (tmp_path / "kernel.2.nbc").replace(tmp_path / "kernel.1.nbc")
    assert cache.load(tmp_path / "kernel.1.nbc", "floats") is None


PACKAGE = {
    "main": """
import numpy as np
from bayesmodels.exact.jit import kernel, part
from .deep import aid

def build(captured, factor):
    def inner():
        return captured()
    wrapped = part(inner, "_any")
    def run():
        return aid.aid() + wrapped() * len(np.empty(factor))  # allocating calls helpers
    return kernel(run, "_any")
""",
    "deep/aid": """
from bayesmodels.exact.jit import helper
from ..constants import ONES

@helper
def aid():
    return ONES
""",
    "constants": "ONES = 1",
    "passed": "from bayesmodels.exact.jit import helper\n@helper\ndef tens():\n    return 2",
    "unrelated": "NUMBER = 1",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    """Runs a kernel as a new process would, after changing some of its package's files.

    Gives its result, and whether that came from the cache.
    """
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(changes, "seen", set())
    (tmp_path / "kernels" / "deep").mkdir(parents=True)

    def call(factor=10, **changed):
        for name, source in (PACKAGE | changed).items():
            (tmp_path / "kernels" / f"{name}.py").write_text(source)
        for name in [name for name in sys.modules if name.partition(".")[0] == "kernels"]:
            del sys.modules[name]
        for remembering in (cache.module_digest, cache._read):
            remembering.cache_clear()
        compiled = import_module("kernels.main").build(import_module("kernels.passed").tens, factor)
        return compiled(), bool(compiled.stats.cache_hits)

    return call


def test_the_cache_covers_what_a_kernel_imports_or_captures_and_no_more(package):
    assert package() == (21, False)
    assert package(unrelated="NUMBER = 2") == (21, True)
    changes = {"constants": "ONES = 3"}
    assert package(**changes) == (23, False)
    changes["passed"] = PACKAGE["passed"].replace("2", "4")
    assert package(**changes) == (43, False)
    assert package(100, **changes) == (403, False)
    assert package(100, **changes) == (403, True)


def test_numba_s_own_index_and_file_names_play_no_part(package, monkeypatch):
    for name in ("load", "save"):
        monkeypatch.delattr(caching.IndexDataCacheFile, name)
    monkeypatch.setattr(caching.CacheImpl, "get_filename_base", lambda *_: "same")
    assert [package(), package(), package(100)] == [(21, False), (21, True), (201, False)]


IGNORED_CACHE = property(lambda _: caching.NullCache(), lambda *_: None)


# A hook that Numba no longer calls is imitated by putting Numba's own method in its place.
@pytest.mark.parametrize(
    ("owner", "name", "value", "reason"),
    [
        (_Dispatcher, "_cache", IGNORED_CACHE, "no longer calls the cache"),
        (DiskCache, "load_overload", caching.NullCache.load_overload, "no longer calls the cache"),
        (DiskCache, "save_overload", caching.NullCache.save_overload, "no longer calls the cache"),
        (SelfContained, "compile_extra", Compiler.compile_extra, "keeps its helpers"),
        (Private, "_optimize_final_module", JITCodeLibrary._optimize_final_module, "its helpers"),
        (CompileResult, "_rebuild", lambda context: None, "TypeError"),
        (caching.FunctionCache, "cache_path", property(lambda self: self.gone), "AttributeError"),
    ],
)
def test_a_changed_numba_gives_one_warning_and_no_cached_code(
    package, monkeypatch, owner, name, value, reason
):
    if name == "_rebuild":
        package()
    monkeypatch.setattr(owner, name, value, raising=False)
    with pytest.warns(UserWarning, match=f"internals of Numba.*{reason}") as caught:
        assert [package(), package(), package(100)] == [(21, False), (21, False), (201, False)]
    assert len(caught) == 1


def test_kernels_work_when_numba_s_internals_cannot_be_imported(tmp_path):
    (tmp_path / "closures.py").write_text(CLOSURES)
    code = """
import warnings
import numba.experimental.function_type  # Numba's own user of what is removed
del numba.core.ccallback.CFunc
import bayesmodels
with warnings.catch_warnings(record=True, action="always") as caught:
    from closures import build
    print(build(2)(0.5), build(4)(0.5), len(caught), caught[0].message)
"""
    two, four, warned, *message = run(tmp_path, code)
    assert (two, four, warned) == ("1.5", "3.0", "1")
    assert "CFunc" in " ".join(message)
    assert not list(tmp_path.rglob("*.nb?"))


def test_cut_off_files_in_pytensor_s_cache_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(pytensor_cache, "NUMBA_CACHE_PATH", tmp_path)
    whole = pickle.dumps(b"." * 100)
    for name, content in {"a.nbc": whole, "a.nbi": 2 * whole, "b.nbc": whole[:50]}.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "b.nbi").write_bytes(whole)

    def load():
        return [pickle.loads(path.read_bytes()) for path in tmp_path.glob("*.nbc")]

    assert len(pytensor_cache.despite_damaged_cache(load)) == 1
    assert sorted(map(Path.as_posix, tmp_path.iterdir())) == [
        f"{tmp_path}/a.nb{end}" for end in "ci"
    ]
    with pytest.raises(EOFError):  # no file is to blame
        pytensor_cache.despite_damaged_cache(lambda: pickle.loads(b""))


def test_ctrl_c_in_a_kernel_is_a_keyboard_interrupt():
    y = np.random.default_rng(0).normal(size=(2, 1_000_000))
    y = y[0].cumsum() + y[1]
    bm.LocalLevel().posterior(y[:20])
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        bm.LocalLevel().posterior(y)


def test_ctrl_c_in_a_call_back_from_llvm_is_not_lost(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(
        JITCodeLibrary, "_object_caching_enabled", property(interrupted, lambda *_: None)
    )
    with pytest.raises(KeyboardInterrupt):
        jit.part(lambda x: x + 1).compile("float64(float64)")


def test_ctrl_c_is_raised_though_pm_sample_would_keep_the_draws_so_far():
    def press(trace, draw):
        if draw.draw_idx == 30:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        bm.Coin().sample(
            "HT",
            tune=10,
            chains=1,
            quiet=True,
            callback=press,
            compile_kwargs={"mode": "FAST_COMPILE"},
        )


def test_an_ops_changed_wrapper_has_another_version(monkeypatch):
    value = pt.tensor(shape=(1, 1))
    inputs = [value, pt.ones(1), pt.ones((1, 1))]
    node = Stationary()(*inputs)[0].owner
    versions = [kernel_op._compile(node.op, node)[1]]
    monkeypatch.setattr(Stationary, "kept", lambda *_: [1, 0])
    versions.append(kernel_op._compile(node.op, node)[1])
    assert versions[0] != versions[1]
