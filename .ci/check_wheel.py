"""Build the wheel, install it with only its own dependencies, and use it away from the checkout.

That is done twice: a plain wheel at the lowest versions that pyproject.toml allows, and at the
pinned versions a wheel that has the Nile's code precompiled.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENTRIES = ["coin", "longley", "nile"]

# Run by the installed package's Python.
DATA_SETS = """
import re, sys
import bayesmodels as bm

assert bm.__file__.startswith(sys.prefix), f"imported {bm.__file__}, not the installed package"
for name in bm.datasets.__all__:
    load = getattr(bm.datasets, name)
    assert len(load()), f"{name} is empty"
    assert re.search("public domain|licen[cs]e", load.__doc__, re.I), f"{name} has no credit"
"""

FIRST_FIT = """
import os, pathlib, sys
os.environ["NUMBA_CACHE_DIR"] = "empty"
import bayesmodels as bm

spec, flow = bm.LocalLevel(), bm.datasets.nile()
assert bm.verify(spec.sample(flow, random_seed=1), spec.posterior(flow)).passed
assert not list(pathlib.Path("empty").rglob("*.nbc")), "the precompiled code was not used"
"""

# Follows the README's examples: it saves their last forecast, and uses their `flow`.
SAVING = """
import arviz as az
import pandas as pd

ahead.to_netcdf("fit.nc")
again = spec.sample_forecast(az.from_netcdf("fit.nc"), steps=ahead["predictions/time"].size)
assert again["predictions/time"].equals(ahead["predictions/time"])

days = pd.date_range("2024-03-01", periods=len(flow), tz="Europe/Berlin")
states = bm.LocalLevel(level_sd=40, noise_sd=120).smooth(flow.set_axis(days))
bm.save(states, "states.nc")
assert bm.load("states.nc").identical(states)
"""


def check_contents(wheel: Path) -> None:
    """The wheel holds the package's files, the catalogue and the licence, and nothing else."""
    kinds = (".py", ".pyi", ".csv")
    sources = [path for path in (ROOT / "bayesmodels").rglob("*") if path.suffix in kinds]
    wanted = {path.relative_to(ROOT).as_posix() for path in sources}
    wanted |= {"bayesmodels/py.typed", "bayesmodels/models.yaml", "licenses/LICENSE"}
    with zipfile.ZipFile(wheel) as archive:
        held = {name.split(".dist-info/")[-1] for name in archive.namelist()}
    held -= {"METADATA", "RECORD", "WHEEL", "entry_points.txt"}
    if held != wanted:
        sys.exit(f"The wheel lacks {sorted(wanted - held)}; it has extra {sorted(held - wanted)}")


def other_python() -> str:
    """A Python 3.13 if there is one, since the tests run on 3.12; otherwise this one."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for python in (shutil.which("python3.13"), *sorted(pyenv.glob("versions/3.13.*/bin/python"))):
        # pyenv puts a shim on the path even for a version that is not selected, and that fails.
        if python and subprocess.run([python, "-V"], capture_output=True).returncode == 0:
            return str(python)
    return sys.executable


def lowest_versions() -> str:
    """Constraints with each dependency at its lower bound, and all else as it is pinned."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    pins = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / "constraints.txt").read_text("utf-8"), re.M))
    for requirement in project["dependencies"]:
        if not (bound := re.match(r"([\w-]+)\S*?>=([\d.]+)", requirement)):
            sys.exit(f"The dependency {requirement} has no lower bound")
        pins[bound[1]] = bound[2]
    return "".join(f"{name}=={version}\n" for name, version in pins.items())


def check_use(wheel: Path, folder: Path, lowest: bool) -> None:
    folder.mkdir()
    venv, constraints = folder / "venv", folder / "constraints.txt"
    pinned = (ROOT / "constraints.txt").read_text("utf-8")
    constraints.write_text(lowest_versions() if lowest else pinned, "utf-8")
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    environment["MPLBACKEND"] = "Agg"
    if lowest:  # another Numba would write over the cached code that the tests go on to use
        environment["PYTENSOR_FLAGS"] = f"base_compiledir={folder / 'pytensor'}"

    def run(*command: str | Path) -> None:
        subprocess.run(command, cwd=folder, env=environment, check=True)

    base = sys.executable if lowest else other_python()
    if not lowest:
        environment["BAYESMODELS_PRECOMPILE"] = "nile"
        (source,) = wheel.parent.glob("*.tar.gz")
        pins = ("--build-constraints", constraints)
        run("uv", "build", "--quiet", "--wheel", "--python", base, *pins, "-o", folder, source)
        (wheel,) = folder.glob("*.whl")
    run("uv", "venv", "--quiet", "--python", base, venv)
    run("uv", "pip", "install", "--quiet", "--python", venv, "--constraints", constraints, wheel)
    python = venv / "bin" / "python"
    run(python, "--version")
    run(python, "-c", DATA_SETS)
    if not lowest:
        run(python, "-c", FIRST_FIT)
        run(venv / "bin" / "bayesmodels", "verify", *ENTRIES)

    readme = (ROOT / "README.md").read_text("utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```", readme, re.S | re.M)
    (folder / "example.py").write_text(
        "\n".join([*blocks, "assert report.passed", SAVING]), "utf-8"
    )
    run(python, "-W", "error", "example.py")


if __name__ == "__main__":
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        # This makes the source archive first, and the wheel from that.
        subprocess.run(["uv", "build", "--quiet", "--out-dir", scratch, ROOT], check=True)
        (wheel,) = Path(scratch).glob("*.whl")
        check_contents(wheel)
        with ThreadPoolExecutor() as pool:
            folders = Path(scratch) / "pinned", Path(scratch) / "lowest"
            list(pool.map(partial(check_use, wheel), folders, (False, True)))
    print(f"{wheel.name}: works, {time.perf_counter() - began:.0f} s")
