"""The runners of the manual's examples and of the lessons fail when a page no longer holds."""

import runpy
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[1]
SHOWN = "\n```output\nPASSED, within 3.8\n```\n"


@pytest.fixture(scope="module")
def run_page():
    return runpy.run_path(str(ROOT / ".ci/examples.py"))["run_page"]


def page_of(folder, code, after):
    (page := folder / "page.md").write_text(f"```python\n{code}\n```\n{after}", "utf-8")
    return page


@pytest.mark.parametrize(
    ("code", "after", "message"),
    [
        ("print('FAILED')", SHOWN, "but its example prints"),
        ("pass", SHOWN, "prints nothing"),
        ("pass", "\n![A plot](plot.png)\n", "draws nothing"),
    ],
)
def test_a_page_that_shows_something_else_fails(run_page, tmp_path, code, after, message):
    with pytest.raises(SystemExit, match=message):
        run_page(page_of(tmp_path, code, after), save=False)


def test_other_numbers_pass_and_are_written_only_when_saving(run_page, tmp_path):
    page = page_of(tmp_path, "print('PASSED, within', 2 * 2)", SHOWN)
    run_page(page, save=False)
    assert page.read_text("utf-8").endswith(SHOWN)
    run_page(page, save=True)
    assert page.read_text("utf-8").endswith("```output\nPASSED, within 4\n```\n")


def test_a_lesson_whose_verdict_has_changed_fails():
    finish = runpy.run_path(str(ROOT / "notebooks/run.py"))["finish"]
    path = (ROOT / "notebooks/01-coin.ipynb").resolve()
    saved = path.read_text("utf-8")
    assert finish(path, nbformat.reads(saved, 4), 0, save=False)
    assert not finish(path, nbformat.reads(saved.replace("PASSED", "FAILED"), 4), 0, save=False)
