"""Cached machine code gives what a fresh compilation gives, and Ctrl-C stays Ctrl-C."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from numba.core.codegen import JITCodeLibrary

import bayesmodels as bm
from bayesmodels._backend import machine_code
from bayesmodels.exact import jit
from bayesmodels.exact.cache import _CheckedFiles

# Both helpers have one name, and are too large to be merged into their callers.
CLOSURES = """
import numpy as np
from bayesmodels.exact.jit import kernel, part

def build(factor):
    def scaled(x):
        for _ in range(int(x)):
            {padding}
        return factor * x
    aid = part(scaled, "_any")
    def run(x):
        return aid(x) + aid(x / 2)
    return kernel(run, f"_{{factor}}")
""".format(padding="; ".join(f"x = np.sin(x + {k})" for k in range(40)))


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


def test_a_closure_needs_a_name_of_its_own():
    size = 3
    with pytest.raises(TypeError, match="needs a variant"):
        jit.part(lambda: size)


def test_the_sampler_s_density_calls_no_code_but_its_own():
    """Otherwise its rounding, and so a seed's draws, would depend on what was compiled before."""
    import pytensor.tensor as pt

    x = pt.dvector()
    made = machine_code.machine_code([x], [pt.logsumexp(x)])
    assert made.function(np.zeros(4))[0] == pytest.approx(np.log(4))
    (compiled,) = made.function.vm.jit_fn.overloads.values()
    module = compiled.library._get_module_for_linking()
    shared = [f.name for f in module.functions if f.linkage.name == "linkonce_odr"]
    assert compiled.fndesc.mangled_name in shared
    assert len(shared) <= 3  # the function, and its wrappers for Python and C


@pytest.mark.parametrize("suffix", ["nbc", "nbi"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: b"",
        lambda content: bytes(len(content)),
        lambda content: content[:-40] + bytes(20) + content[-20:],
    ],
)
def test_a_damaged_file_counts_as_absent_and_is_written_again(tmp_path, suffix, damage):
    files, code = _CheckedFiles(str(tmp_path), "kernel", "digest"), b"machine code" * 20
    files.save("key", code)
    assert files.load("key") == code
    (path,) = tmp_path.glob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert files.load("key") is None
    files.save("key", code)
    assert files.load("key") == code


def test_a_file_that_another_process_wrote_for_other_types_is_not_used(tmp_path):
    files = _CheckedFiles(str(tmp_path), "kernel", "digest")
    files.save("floats", "for floats")
    files.save("integers", "for integers")
    (tmp_path / "kernel.2.nbc").replace(tmp_path / "kernel.1.nbc")
    assert files.load("floats") is None


def test_cut_off_files_in_pytensor_s_cache_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(machine_code, "NUMBA_CACHE_PATH", tmp_path)
    whole = pickle.dumps(b"." * 100)
    for name, content in {"a.nbc": whole, "a.nbi": 2 * whole, "b.nbc": whole[:50]}.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "b.nbi").write_bytes(whole)

    def load():
        return [pickle.loads(path.read_bytes()) for path in tmp_path.glob("*.nbc")]

    assert len(machine_code.despite_damaged_cache(load)) == 1
    assert sorted(map(Path.as_posix, tmp_path.iterdir())) == [
        f"{tmp_path}/a.nb{end}" for end in "ci"
    ]
    with pytest.raises(EOFError):  # no file is to blame
        machine_code.despite_damaged_cache(lambda: pickle.loads(b""))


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
