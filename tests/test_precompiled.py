"""Precompiled code runs only where it suits, and stored code of a graph only for that graph."""

import json
import shutil
import sys
from importlib import import_module

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py

import bayesmodels as bm
from bayesmodels import _progress
from bayesmodels._backend import native
from bayesmodels._backend.sampler import machine_code
from bayesmodels._backend.sampler.graph_digest import graph_digest
from bayesmodels._core.spec import bind
from bayesmodels.exact import cache, precompiled
from bayesmodels.exact.numba_internals import disk
from bayesmodels.exact.precompiled import Processor

SOURCE = "from bayesmodels.exact.jit import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"
HOST = disk.processor()


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    """Precompiles a kernel. Gives a function that calls it anew, and says if that compiled."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(precompiled, "FOLDER", folder := tmp_path / "precompiled")
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    remembering = precompiled.made_for, precompiled.usable_on, cache.module_digest, cache._read

    def call(x=2.0, source=SOURCE):
        (tmp_path / "doubling.py").write_text(source)
        sys.modules.pop("doubling", None)
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        for function in remembering:
            function.cache_clear()
        twice = import_module("doubling").twice
        return twice(x), bool(twice.stats.cache_misses)

    # This process can only compile for its own processor, so that code is filed as generic.
    with monkeypatch.context() as building:
        building.setattr(disk, "processor", HOST.generic)
        call()
    shutil.copytree(next((tmp_path / "cache").iterdir()), folder)
    (folder / precompiled.RECORD).write_text(json.dumps(HOST.generic()))
    yield call
    precompiled.set_size(0)
    for function in remembering:
        function.cache_clear()


def test_a_small_problem_uses_precompiled_code_and_a_large_one_does_not(shipped):
    assert shipped() == (4, False)
    assert shipped(2) == (4, True)  # there is none for integers
    bind(bm.LocalLevel(), np.arange(precompiled.LARGE), {})
    assert shipped() == (4, True)
    bind(bm.LocalLevel(), np.arange(100), {})
    assert shipped() == (4, False)


def test_precompiled_code_of_other_source_or_libraries_is_not_used(shipped, monkeypatch):
    assert shipped(source=SOURCE.replace("2", "3")) == (6, True)
    monkeypatch.setattr(disk, "_VERSIONS", "0.1 0.1 ['1', '0']")
    assert shipped() == (4, True)


def test_a_damaged_or_foreign_record_or_file_is_not_used(shipped):
    record = precompiled.FOLDER / precompiled.RECORD
    whole = record.read_text()
    for text in ("", "[1]", json.dumps(HOST.generic()._replace(platform="another"))):
        record.write_text(text)
        assert shipped() == (4, True)
    record.write_text(whole)
    (file,) = precompiled.FOLDER.glob("*.nbc")
    file.write_bytes(file.read_bytes()[:-10])
    assert shipped() == (4, True)


@pytest.mark.parametrize(
    ("host", "suits"),
    [
        (Processor("x86", "new", "+avx,+avx2,+avx512f,+bmi,+bmi2,+fma"), True),
        (Processor("x86", "old", "+avx,-avx2,+bmi,+bmi2,+fma"), False),
        (Processor("x86", "generic", ""), False),
        (Processor("arm", "new", "+avx,+avx2,+bmi,+bmi2,+fma"), False),
    ],
)
def test_a_processor_needs_every_instruction_that_the_code_may_hold(host, suits, monkeypatch):
    made = Processor("x86", "new", "+avx,+avx2,+avx512f,+bmi,+bmi2,+fma").generic()
    monkeypatch.setattr(precompiled, "made_for", lambda: made)
    assert precompiled.usable_on.__wrapped__(host) == (made if suits else None)


def graphs():
    """Some that differ in one small thing each."""
    x, y = pt.dmatrices("x", "y")

    def loop(factor):
        return pytensor.scan(lambda a: a * factor, [x], return_updates=False)

    def wrapped(factor):
        return pytensor.OpFromGraph([x], [x * factor])(y)

    outputs = [x - y, y - x, x + y, x.sum(0), x.sum(1), x[1:], x[:1], x.T, x.astype("int64")]
    outputs += [x.astype("int32"), x + 1.5, x + np.nextafter(1.5, 2), pt.exp(x), pt.log(x)]
    outputs += [pt.linalg.cholesky(x, lower=True), pt.linalg.cholesky(x, lower=False)]
    outputs += [pytensor.gradient.grad_scale(x, factor) for factor in (2, 3)]
    return [graph_digest([x, y], [z]) for z in (*outputs, loop(2), loop(3), wrapped(2), wrapped(3))]


def test_a_graph_s_digest_is_its_own_and_the_same_when_it_is_built_again():
    digests = graphs()
    assert None not in digests
    assert len(set(digests)) == len(digests)
    assert graphs() == digests


def test_a_graph_with_the_user_s_own_code_or_a_hidden_input_has_no_digest():
    x = pt.dvector()
    own = wrap_py([pt.dvector], [pt.dvector])(lambda values: values)
    sloped = pytensor.OpFromGraph([x], [2 * x], pullback=lambda _, __, pulls: pulls)
    for output in (own(x), sloped(x), x + pytensor.shared(1.0)):
        assert graph_digest([x], [output]) is None


def test_a_graph_is_compiled_once_and_says_so_once(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(_progress._DISPLAY, "said_compiling", False)
    matrix, made = np.arange(6.0).reshape(2, 3), []

    def code(factor):
        A, v = pt.dmatrix(), pt.dvector()
        graph = [A, v], [factor * (A @ v) @ A]
        found = machine_code.derived_code(graph, "", lambda: made.append(factor) or graph)
        return found.function(matrix, np.ones(3))[0]

    for factor in (2.0, 2.0, 3.0):
        np.testing.assert_allclose(code(factor), factor * matrix.sum(1) @ matrix)
    assert made == [2.0, 3.0]
    assert capsys.readouterr().err == _progress.COMPILING + "\n"

    monkeypatch.setattr(native, "source_digest", lambda _: "a kernel that has been edited")
    monkeypatch.setattr(native, "_stand_in", native._stand_in.__wrapped__)
    np.testing.assert_allclose(code(2.0), 2 * matrix.sum(1) @ matrix)
    assert made == [2.0, 3.0, 2.0]


def test_source_that_changes_under_a_running_process_gets_no_lasting_digest(monkeypatch):
    assert cache.package_digest.__wrapped__() == cache.package_digest.__wrapped__()
    monkeypatch.setattr(cache, "_IMPORTED", 0)
    assert cache.package_digest.__wrapped__() != cache.package_digest.__wrapped__()
