"""Plots as matplotlib figures. They touch no global state and need no display."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from kalah_env.checks import one_of
from kalah_env.files import PathLike, read_text, write_atomically

METRICS_FILE = "metrics.jsonl"
_CURVES = {
    "ladder_score": "Score against minimax (depths 2, 4, 6)",
    "regret": "Regret, seeds a move",
    "blunder_rate": "Blunder rate",
}

Runs = PathLike | Iterable[PathLike]


class _Figure(Figure):
    """Shows in Jupyter even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return figure_bytes(self, "png")


def new_figure(columns: int, width: float, height: float) -> tuple[Figure, Any]:
    figure = _Figure((width, height), layout="constrained")
    panels = figure.subplots(1, columns, squeeze=False)[0]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        panel.set_axisbelow(True)
    return figure, panels


def figure_bytes(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=110)
    return buffer.getvalue()


def save_figure(figure: Figure, path: PathLike) -> None:
    write_atomically(path, figure_bytes(figure, Path(path).suffix[1:]))


def literal(text: str) -> str:
    """Keep matplotlib from reading a name as mathematics."""
    return text.replace("$", r"\$")


def read_metrics(run: PathLike) -> list[dict[str, float]]:
    """A run's gradings through training, one dictionary each."""
    lines = read_text(Path(run) / METRICS_FILE, 100 << 20).splitlines()
    return [json.loads(line) for line in lines if line.strip()]


def plot_learning_curves(runs: Runs | Mapping[str, Runs], x: str = "steps") -> Figure:
    """Ladder score, regret and blunder rate on the validation set, against steps or seconds.

    Give a run folder, several, or a mapping from labels to the seeds of one recipe. Seeds are
    drawn thin, under their median.
    """
    x = one_of("x", x, ("steps", "seconds"))
    if not isinstance(runs, Mapping):
        folders = _folders(runs)
        names = [folder.name for folder in folders]
        labels = names if len(set(names)) == len(names) else list(map(str, folders))
        runs = dict(zip(labels, folders, strict=True))
    figure, panels = new_figure(len(_CURVES), 11, 3.4 + 0.1 * len(runs))
    handles = {}
    for index, (label, group) in enumerate(runs.items()):
        logs = list(map(read_metrics, _folders(group)))
        for panel, measure in zip(panels, _CURVES, strict=True):
            curves = [np.array([(r[x], r[measure]) for r in log if measure in r]).T for log in logs]
            if curves := [curve for curve in curves if curve.size]:
                handles[literal(str(label))] = _draw_seeds(panel, curves, f"C{index}")
    for panel, title in zip(panels, _CURVES.values(), strict=True):
        panel.set(title=title, xlabel=x)
        panel.set_ylim(bottom=0)
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    panels[0].set_ylim(top=1)
    panels[2].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _folders(runs: Runs) -> list[Path]:
    return [Path(runs)] if isinstance(runs, str | os.PathLike) else list(map(Path, runs))


def _draw_seeds(panel: Any, curves: list[Any], colour: str) -> Any:
    if len(curves) == 1:
        return panel.plot(*curves[0], color=colour, linewidth=2)[0]
    for curve in curves:
        panel.plot(*curve, color=colour, linewidth=0.8, alpha=0.4)
    grid = np.linspace(0, min(curve[0, -1] for curve in curves), 200)
    median = np.median([np.interp(grid, *curve) for curve in curves], axis=0)
    return panel.plot(grid, median, color=colour, linewidth=2)[0]


def draw_estimates(panel: Any, estimates: Mapping[str, Any], title: str) -> None:
    """A dot and its interval per row, first row on top."""
    for row, estimate in enumerate(estimates.values()):
        if estimate is not None:
            panel.hlines(row, estimate.low, estimate.high, color="C0", linewidth=2)
            panel.plot(estimate.value, row, "o", color="C0")
    panel.set_yticks(range(len(estimates)), list(map(literal, estimates)))
    panel.set(title=title, ylim=(max(len(estimates), 1) - 0.5, -0.5))
