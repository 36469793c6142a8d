"""Run notebooks from a clean kernel and save their outputs.

./run python notebooks/run.py [--check] [NOTEBOOK ...]
"""

import argparse
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

MOST_BYTES = 1_000_000


def run(path: Path, save: bool) -> bool:
    notebook = nbformat.read(path, as_version=4)
    began = time.perf_counter()
    NotebookClient(notebook, timeout=600, kernel_name="python3", record_timing=False).execute()
    for cell in notebook.cells:
        # A progress bar leaves an empty output behind.
        if cell.cell_type == "code":
            cell.outputs = [out for out in cell.outputs if out.get("data") != {}]
    notebook.metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook.metadata["language_info"] = {"name": "python"}
    text = nbformat.writes(nbformat.from_dict(notebook)) + "\n"
    size = len(text.encode())
    print(f"{path.name}: {time.perf_counter() - began:.0f} s, {size / 1000:.0f} kB", flush=True)
    problems = [f"is over {MOST_BYTES:,} bytes"] * (size > MOST_BYTES)
    places = (Path.home(), Path(__file__).resolve().parents[1])
    problems += ["shows a local path, as a warning does"] * any(f"{p}/" in text for p in places)
    for problem in problems:
        print(f"{path.name} {problem}", file=sys.stderr)
    if save and not problems:
        path.write_text(text, encoding="utf-8")
    return not problems


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run notebooks and save their outputs.")
    parser.add_argument("paths", nargs="*", type=Path, help="default: all")
    parser.add_argument("--check", action="store_true", help="run without saving")
    options = parser.parse_args()
    paths = options.paths or sorted(Path(__file__).parent.glob("*.ipynb"))
    sys.exit(0 if all([run(path, not options.check) for path in paths]) else 1)  # noqa: C419
