"""Run the Python blocks of the README and of each page of docs/, in order, a page at a time."""

import contextlib
import io
import re
import sys
import tempfile
import time
import warnings
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt

ROOT = Path(__file__).resolve().parents[1]

if __name__ == "__main__":
    matplotlib.use("Agg")
    pages = [Path(name).resolve() for name in sys.argv[1:]]
    for page in pages or [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        began, names = time.perf_counter(), {"__name__": "example"}
        blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),
            contextlib.redirect_stdout(io.StringIO()),
            warnings.catch_warnings(action="error"),
        ):
            for block in blocks:
                exec(compile(block, page.name, "exec"), names)
        plt.close("all")
        print(
            f"{page.name}: {len(blocks)} block(s), {time.perf_counter() - began:.0f} s", flush=True
        )
