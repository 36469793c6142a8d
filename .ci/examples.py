"""Run the Python blocks of the README and of each page of docs/, in order, a page at a time.

./run python .ci/examples.py [--save] [PAGE ...]

A block may be followed by an `output` block, by a picture, or by both in that order. It must then
print or draw something, and --save writes that into the page and the picture's file.
Without --save, its verdicts must be those on the page. Numbers differ between processors.
"""

import argparse
import contextlib
import io
import os
import re
import sys
import tempfile
import time
import warnings
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)^```\n"
    r"(?:\n```output\n(?P<output>.*?)^```\n)?"
    r"(?:\n!\[[^\]]+\]\((?P<picture>[^)]+)\))?",
    re.S | re.M,
)
VERDICT = re.compile(r"PASSED|FAILED|INCONCLUSIVE|True|False")


def run(example: re.Match[str], page: Path, names: dict[str, object], save: bool) -> str:
    """Run one block, and return its text with what it printed."""
    with contextlib.redirect_stdout(io.StringIO()) as stream:
        exec(compile(example["code"], page.name, "exec"), names)
    if example["picture"]:
        if not plt.get_fignums():
            sys.exit(f"{page.name}: the block before {example['picture']} draws nothing")
        if save:
            path = page.parent / example["picture"]
            plt.savefig(path, dpi=90, bbox_inches="tight", metadata={"Software": None})
    plt.close("all")
    if example["output"] is None:
        return example[0]
    if not (printed := re.sub(r" +$", "", stream.getvalue(), flags=re.M)):
        sys.exit(f"{page.name}: a block before an output prints nothing")
    if not save and VERDICT.findall(printed) != VERDICT.findall(example["output"]):
        sys.exit(f"{page.name} shows\n{example['output']}but its example prints\n{printed}")
    start, end = (place - example.start() for place in example.span("output"))
    return example[0][:start] + printed + example[0][end:]


def run_page(page: Path, save: bool) -> None:
    began, names = time.perf_counter(), {"__name__": "example"}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        warnings.catch_warnings(action="error"),
    ):
        text, count = EXAMPLE.subn(lambda x: run(x, page, names, save), page.read_text("utf-8"))
    if save:
        page.write_text(text, "utf-8")
    if count:
        seconds = time.perf_counter() - began
        print(f"{os.path.relpath(page)}: {count} block(s), {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run the manual's examples.")
    parser.add_argument("pages", nargs="*", type=Path, help="default: all")
    parser.add_argument("--save", action="store_true", help="keep their outputs and pictures")
    options = parser.parse_args()
    matplotlib.use("Agg")
    for page in options.pages or [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        run_page(page.resolve(), options.save)
