"""Run lessons from a clean kernel, each followed by its solutions, and save their outputs.

./run python notebooks/run.py [--check] [LESSON ...]
"""

import argparse
import re
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

HERE = Path(__file__).resolve().parent
MOST_BYTES = 1_000_000


def execute(client: NotebookClient, notebook: nbformat.NotebookNode, skip: str = "") -> None:
    """Run the notebook's code in the client's kernel, but for a cell whose source is `skip`."""
    client.nb, count = notebook, 0
    for index, cell in enumerate(notebook.cells):
        if cell.cell_type == "code":
            count += 1
            if cell.source != skip:
                client.execute_cell(cell, index)
            # A progress bar leaves an empty output behind.
            cell.outputs = [out for out in cell.outputs if out.get("data") != {}]
            for numbered in [cell, *(out for out in cell.outputs if "execution_count" in out)]:
                numbered.execution_count = count


def verdicts(notebook: nbformat.NotebookNode) -> list[str]:
    outputs = [out for cell in notebook.cells for out in cell.get("outputs", [])]
    printed = "".join(x.get("text") or x.get("data", {}).get("text/plain", "") for x in outputs)
    return re.findall(r"PASSED|FAILED|INCONCLUSIVE", printed)


def finish(path: Path, notebook: nbformat.NotebookNode, seconds: float, save: bool) -> bool:
    """Say whether the outputs are fit to keep, and save them if so."""
    notebook.metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook.metadata["language_info"] = {"name": "python"}
    text = nbformat.writes(nbformat.from_dict(notebook)) + "\n"
    name, size = path.relative_to(HERE), len(text.encode())
    print(f"{name}: {seconds:.0f} s, {size / 1000:.0f} kB", flush=True)
    problems = [f"is over {MOST_BYTES:,} bytes"] * (size > MOST_BYTES)
    places = (Path.home(), HERE.parent)
    problems += ["shows a local path, as a warning does"] * any(f"{p}/" in text for p in places)
    now, saved = verdicts(notebook), verdicts(nbformat.read(path, as_version=4))
    problems += [f"gives the verdicts {now}, not the saved {saved}"] * (now != saved and not save)
    for problem in problems:
        print(f"{name} {problem}", file=sys.stderr)
    if save and not problems:
        path.write_text(text, encoding="utf-8")
    return not problems


def run(lesson: Path, save: bool) -> bool:
    # The solutions begin by running their lesson. Here it has just run, in the same kernel, so that
    # cell is skipped. The quickest lesson does run again, to show that the cell works.
    opening = "" if lesson.name == "01-coin.ipynb" else f"%%capture\n%run ../{lesson.name}"
    client = NotebookClient(
        nbformat.v4.new_notebook(), timeout=600, kernel_name="python3", record_timing=False
    )
    sound = []
    with client.setup_kernel(cwd=HERE / "solutions"):
        for path in (lesson, HERE / "solutions" / lesson.name):
            notebook, began = nbformat.read(path, as_version=4), time.perf_counter()
            execute(client, notebook, skip=opening)
            sound.append(finish(path, notebook, time.perf_counter() - began, save))
    return all(sound)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run lessons and solutions, and save the outputs.")
    parser.add_argument("lessons", nargs="*", type=Path, help="default: all")
    parser.add_argument("--check", action="store_true", help="run without saving")
    options = parser.parse_args()
    lessons = [path.resolve() for path in options.lessons] or sorted(HERE.glob("*.ipynb"))
    sys.exit(0 if all([run(path, not options.check) for path in lessons]) else 1)  # noqa: C419
