"""The notebooks run, show their results to a reader without a kernel, and mark answers fairly."""

import re

import nbformat
import numpy as np
import pytest

from notebooks.refresh import execute
from tests.reference import ROOT

NOTEBOOKS = sorted(ROOT.glob("notebooks/[0-9]*.ipynb"))
SMALL_BUDGETS = """
steps, games, budget, sims, deepest, runs = 2000, 20, 2000, 8, 2, 2
start = "0,2,0,3,1,4/12/1,0,5,2,0,3/15 S"
"""


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook(path):
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", []):
            cell.source += SMALL_BUDGETS
    execute(notebook)
    assert any(cell.outputs for cell in code_cells(notebook))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_stored_outputs_show_in_an_untrusted_copy(path):
    assert path.stat().st_size < 1_000_000
    for cell in code_cells(nbformat.read(path, as_version=4)):
        assert cell.execution_count, "run notebooks/refresh.py"
        assert not re.search(r"from kalah_\w+\.", cell.source), "use only the public API"
        for line in re.findall(r"^from kalah_\w+ import (?:\([^)]*\)|.*)", cell.source, re.M):
            exec(line, {})
        for output in cell.outputs:
            kinds = output.get("data", {})
            assert output.get("name") != "stderr"
            assert output.output_type != "error"
            assert "image/png" in kinds or "image/svg+xml" not in kinds
            assert not any("widget" in kind for kind in kinds)


@pytest.fixture(scope="module")
def lessons():
    """The names in the first notebook, which is quick enough to be run here without a kernel."""
    names = {}
    for cell in code_cells(nbformat.read(NOTEBOOKS[0], as_version=4)):
        exec(cell.source, names)
    return names


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        (
            "score",
            [[23, 25], (23, 25), "23-25", "23–25", "North 25, South 23", np.array([23, 25])],
            "25 23",
        ),
        ("last move", ["no", "No.", "n", False, "no, it is over"], "yes"),
        ("full lap", [6, "6", "six", "6 seeds", 6.0], 5),
        ("lone seed", [1, "One"], "none"),
        ("capture", [7, "+7", "It captures seven seeds."], -7),
        ("skipping", ["b", "pit b", "South's B"], "a"),
        ("extra move", ["yes", "Y", True], False),
        ("sowing", ["B", " B.", "North's b"], "South's store"),
    ],
)
def test_exercises_take_answers_as_typed_and_keep_their_solutions(
    lessons, capsys, name, right, wrong
):
    def verdict(reply):
        lessons["answer"](name, reply)
        return capsys.readouterr().out

    assert verdict(wrong) == f"Not quite. Try again; solution({name!r}) shows it.\n"
    assert [verdict(reply) for reply in right] == ["Right!\n"] * len(right)
    assert verdict(...) == verdict("pardon?")
    assert verdict(...).startswith("Answer with")
    lessons["solution"](name)
    assert verdict(re.match("The answer: (.*)", capsys.readouterr().out)[1]) == "Right!\n"


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        (("score", 23, 25), "Right!"),
        (("score",), "Answer with two numbers"),
        (("capture", 6, 1), "Answer with a number"),
        (("capture", "minus 7"), "Not quite"),
        (("capture", "−7"), "Not quite"),
        (("capture", ".7"), "Not quite"),
        (("capture", "seven hundred"), "Answer with a number"),
        (("skipping", "not b"), "Answer with a pit"),
        ((" Extra_Move", "yes"), "Right!"),
        (("sowing", "b"), "small letters are South's pits, and capitals are North's"),
        (("skipping", "B"), "small letters are South's pits, and capitals are North's"),
    ],
)
def test_exercises_take_several_values_and_hint_at_the_side(lessons, capsys, arguments, verdict):
    lessons["answer"](*arguments)
    assert verdict in capsys.readouterr().out


def test_a_solution_is_found_in_any_case_or_the_names_are_listed(lessons, capsys):
    lessons["solution"]("Sowing")
    assert capsys.readouterr().out.startswith("The answer: B")
    with pytest.raises(ValueError, match="Choose from: sowing, extra move"):
        lessons["solution"]("sewing")
