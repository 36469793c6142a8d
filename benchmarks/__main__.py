"""Run the benchmarks, and write their tables into docs/benchmarks.md.

./run uv pip install --group benchmarks --constraints constraints.txt
./run python -m benchmarks [--toy] [TOPIC ...]
"""

import argparse
import os
import platform
import re
from importlib import import_module, metadata
from pathlib import Path

from benchmarks.timing import Row

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "benchmarks.md"
# A topic has `run`, which gives comparisons, or `table`, which gives the lines of its own table.
TOPICS = sorted(
    path.stem
    for path in HERE.glob("*.py")
    if re.search(r"^def (run|table)\(toy", path.read_text(), re.M)
)
PACKAGES = (
    "pymc pytensor nutpie numba numpy scipy jax dynamax statsmodels statsforecast hmmlearn "
    "scikit-learn bambi"
)


def amount(value: float, unit: str) -> str:
    if unit == "s" and value < 0.5:
        value, unit = (value * 1e3, "ms") if value >= 1e-3 else (value * 1e6, "µs")
    return f"{float(f'{value:.3g}'):,g} {unit}".strip()


def line(row: Row) -> str:
    verdict = ""
    if row.target is not None:
        verdict = f"{row.target:g}×: {'met' if row.ratio >= row.target else '**missed**'}"
    cells = [row.what, row.peer, amount(row.ours, row.unit), amount(row.theirs, row.unit)]
    return f"| {' | '.join(cells)} | {amount(row.ratio, '')}× | {verdict} |"


def measure(topic: str, toy: bool) -> list[str]:
    module = import_module(f"benchmarks.{topic}")
    if not hasattr(module, "run"):
        return module.table(toy)
    rows = [line(row) for row in module.run(toy)]
    return rows and [
        "| what | beside | ours | theirs | ratio | target |",
        "|---|---|--:|--:|--:|---|",
        *rows,
    ]


def processor() -> str:
    """Its name, its widest vector instructions, and its number of cores."""
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    found = re.search(r"model name\s*: (.*)", text)
    vectors = " with AVX-512" if " avx512f" in text else " with AVX2" if " avx2" in text else ""
    return f"{found[1] if found else platform.machine()}{vectors}, {os.cpu_count()} cores"


def versions() -> list[str]:
    listed = ", ".join(f"{name} {metadata.version(name)}" for name in PACKAGES.split())
    return [f"Python {platform.python_version()}, {listed}."]


def write(name: str, lines: list[str]) -> None:
    """Replace what stands between the page's two marks for `name`."""
    opening, closing = f"<!-- {name} -->\n", f"<!-- end of {name} -->\n"
    before, found, rest = PAGE.read_text("utf-8").partition(opening)
    if found:
        after = rest.partition(closing)[2]
        PAGE.write_text("\n".join([before + opening, *lines, "", closing + after]), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"of {', '.join(TOPICS)}")
    parser.add_argument("--toy", action="store_true", help="tiny sizes, and nothing is written")
    options = parser.parse_args()
    for topic in options.topics or TOPICS:
        lines = measure(topic, options.toy)
        print(topic, *(lines or ["skipped"]), "", sep="\n", flush=True)
        if lines and not options.toy:
            write(topic, [*lines, "", f"Processor: {processor()}."])
            write("versions", versions())


if __name__ == "__main__":
    main()
