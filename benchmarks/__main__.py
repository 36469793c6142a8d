"""Run benchmarks and print their table.

./run uv pip install --group benchmarks --constraints constraints.txt
./run python -m benchmarks [--toy] [TOPIC ...]
"""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.timing import Row

TOPICS = sorted(
    path.stem for path in Path(__file__).parent.glob("*.py") if "\ndef run(toy" in path.read_text()
)


def amount(value: float, unit: str) -> str:
    if unit == "s" and value < 0.5:
        value, unit = (value * 1e3, "ms") if value >= 1e-3 else (value * 1e6, "µs")
    return f"{float(f'{value:.3g}'):,g} {unit}".strip()


def line(row: Row) -> str:
    verdict = (
        ""
        if row.target is None
        else f"{row.target:g}×: {'met' if row.ratio >= row.target else '**missed**'}"
    )
    cells = [row.what, row.peer, amount(row.ours, row.unit), amount(row.theirs, row.unit)]
    return f"| {' | '.join(cells)} | {amount(row.ratio, '')}× | {verdict} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"of {', '.join(TOPICS)}")
    parser.add_argument("--toy", action="store_true", help="tiny sizes, to see that they work")
    options = parser.parse_args()
    print("| what | beside | ours | theirs | ratio | target |\n|---|---|--:|--:|--:|---|")
    for topic in options.topics or TOPICS:
        for row in import_module(f"benchmarks.{topic}").run(options.toy):
            print(line(row), flush=True)


if __name__ == "__main__":
    main()
