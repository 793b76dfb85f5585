"""The notebooks run."""

import re

import nbformat
import pytest

from notebooks.refresh import execute
from tests.reference import ROOT

SMALL_BUDGETS = """
minutes, games, budget = 0.02, 20, 2000
start = "0,2,0,3,1,4/12/1,0,5,2,0,3/15 S"
"""


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebook(path):
    notebook = nbformat.read(path, as_version=4)
    assert path.stat().st_size < 1_000_000
    for cell in notebook.cells:
        assert cell.cell_type != "code" or cell.execution_count, "run notebooks/refresh.py"
        assert not re.search(r"from kalah_\w+\.", cell.source), "use only the public API"
        if "parameters" in cell.metadata.get("tags", []):
            cell.source += SMALL_BUDGETS
    execute(notebook)
    printed = [
        output.get("text", "") for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    assert "Not quite" not in "".join(printed)
