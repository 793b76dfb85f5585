"""Run the notebooks and store their outputs: `python notebooks/refresh.py [NOTEBOOK...]`.

Progress bars and live widgets are left out, so that a reader without a kernel sees still pictures.
"""

import re
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

_WIDGET = "application/vnd.jupyter.widget-view+json"


def execute(notebook: nbformat.NotebookNode) -> None:
    """Run the notebook in an empty folder, and keep the outputs that are worth storing."""
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            notebook,
            timeout=900,
            record_timing=False,
            store_widget_state=False,
            coalesce_streams=True,
        )
        client.execute(cwd=folder)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if _is_lasting(output)]


def _is_lasting(output: nbformat.NotebookNode) -> bool:
    if "data" in output:
        return bool(output.data) and _WIDGET not in output.data
    output.text = re.sub(".*\r", "", output.text)  # What a progress bar has written over.
    return bool(output.text) and output.name != "stderr"


if __name__ == "__main__":
    for path in sys.argv[1:] or sorted(Path(__file__).parent.glob("[0-9]*.ipynb")):
        notebook, started = nbformat.read(path, as_version=4), time.perf_counter()
        execute(notebook)
        nbformat.write(notebook, path)
        print(f"{path}: {time.perf_counter() - started:.0f} s")
