"""Run the notebooks and store their outputs: `python notebooks/refresh.py [NOTEBOOK...]`.

Progress bars and live widgets are left out, so that a reader without a kernel sees static boards.
"""

import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def execute(notebook: nbformat.NotebookNode) -> None:
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            notebook, timeout=300, record_timing=False, store_widget_state=False
        )
        client.execute(cwd=folder)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for output in cell.outputs:
                output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)


if __name__ == "__main__":
    for path in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
        notebook, started = nbformat.read(path, as_version=4), time.perf_counter()
        execute(notebook)
        nbformat.write(notebook, path)
        print(f"{path}: {time.perf_counter() - started:.0f} s")
