"""The course hangs together: its list, its links, and a solution to every exercise."""

import json
import re
from itertools import zip_longest
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
ORDER = re.findall(r"\]\(([\w-]+\.ipynb)\)", (FOLDER / "README.md").read_text("utf-8"))


def cells(path, kind):
    found = json.loads(path.read_text("utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in found if cell["cell_type"] == kind]


@pytest.mark.parametrize("folder", [FOLDER, FOLDER / "solutions"], ids=["lessons", "solutions"])
def test_the_list_has_each_notebook_once_and_their_links_lead_somewhere(folder):
    assert sorted(ORDER) == sorted(path.name for path in folder.glob("*.ipynb"))
    for name in ORDER:
        for link in re.findall(r"\]\(([^)]+)\)", "\n".join(cells(folder / name, "markdown"))):
            assert (folder / link).exists(), (name, link)


@pytest.mark.parametrize(("lesson", "following"), list(zip_longest(ORDER, ORDER[1:])))
def test_a_lesson_is_verified_solved_and_leads_to_the_next(lesson, following):
    assert any("bm.verify(" in code for code in cells(FOLDER / lesson, "code"))
    ending = cells(FOLDER / lesson, "markdown")[-1]
    assert f"(solutions/{lesson})" in ending
    assert following is None or f"({following})" in ending

    solutions = FOLDER / "solutions" / lesson
    assert cells(solutions, "code")[0] == f"%%capture\n%run ../{lesson}"
    asked = re.findall(r"^(\d+)\. ", ending, re.M)
    solved = re.findall(r"^## Exercise (\d+)", "\n".join(cells(solutions, "markdown")), re.M)
    assert solved == asked != []
