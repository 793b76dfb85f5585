"""Plots as matplotlib figures. They touch no global state and need no display."""

from __future__ import annotations

import io
import json
import os
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from kalah_env.checks import one_of
from kalah_env.files import PathLike, read_text, write_atomically

METRICS_FILE = "metrics.jsonl"
CURVES = {
    "ladder_score": "Score against minimax (depths 2, 4, 6)",
    "regret": "Regret, seeds a move",
    "blunder_rate": "Blunder rate",
    "exploitability": "Exploitability",
}
"""The measures that learning curves show, with their titles."""
_USUAL_CURVES = ("ladder_score", "regret", "blunder_rate")
_EAST_ASIAN_FONT = re.compile("Sans CJK|PingFang|Hiragino Sans|YaHei|Malgun|WenQuanYi|Unicode MS")
_MOST_WITH_SEEDS = 4  # With more curves than this, each seed's thin line would only be clutter.

Runs = PathLike | Iterable[PathLike]
Log = Sequence[Mapping[str, float]]
"""One run's gradings through training, as `read_metrics` gives them."""


class _Figure(Figure):
    """Shows in Jupyter even if pyplot was never imported, and finds fonts for East Asian names."""

    def draw(self, renderer: Any) -> None:
        for text in self.findobj(Text):
            if not text.get_text().isascii():
                fonts = filter(_EAST_ASIAN_FONT.search, sorted(fontManager.get_font_names()))
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *fonts])))
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        return figure_bytes(self, "png")


def new_figure(columns: int, width: float, height: float) -> tuple[Figure, Any]:
    """A figure of this `width` and `height` in inches, and its row of `columns` panels."""
    figure = _Figure((width, height), layout="constrained")
    panels = figure.subplots(1, columns, squeeze=False)[0]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        panel.set_axisbelow(True)
    return figure, panels


def figure_bytes(figure: Figure, kind: str, dpi: int = 110) -> bytes:
    """The content of a picture file of `figure`, of a `kind` such as "png"."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=dpi)
    return buffer.getvalue()


def save_figure(figure: Figure, path: PathLike) -> None:
    """Replace `path` with a picture of `figure`, of the kind that its suffix names."""
    write_atomically(path, figure_bytes(figure, Path(path).suffix[1:]))


def literal(text: str) -> str:
    """Keep matplotlib from reading a name as mathematics."""
    return text.replace("$", r"\$")


def label(name: str, width: int = 40) -> str:
    """A `name` for a picture: two lines of `width` at most, with an ellipsis if it is cut."""
    width = width * len(name) // max(_width(name), 1)
    lines = textwrap.wrap(name, max(width, 2))
    if len(lines) > 2:  # Names tend to differ at their ends.
        lines = [lines[0], "…" + name[1 - width :]]
    return literal("\n".join(lines))


def _width(text: str) -> int:
    """In Latin letters. East Asian characters take two."""
    return len(text) + sum(character >= "\u2e80" for character in text)


def line_style(index: int) -> tuple[str, Any]:
    """The colour and dashes of curve `index`: ten solid, then ten more colours dashed, and on."""
    lap, place = divmod(index, 10)
    colour = colormaps["tab20b"](2 * (7 * place % 10)) if lap % 2 else colormaps["tab10"](place)
    return to_hex(colour), ("solid", "dashed", "dotted", "dotted")[lap % 4]


def read_metrics(run: PathLike) -> list[dict[str, float]]:
    """The gradings through training of the folder `run`, one dictionary each."""
    path, rows = Path(run) / METRICS_FILE, []
    for number, line in enumerate(read_text(path, 100 << 20).splitlines(), 1):
        try:
            rows += [json.loads(line)] if line.strip() else []
        except ValueError:
            raise ValueError(f"line {number} of {path} is damaged") from None
    return rows


def plot_learning_curves(
    runs: Runs | Mapping[str, Runs], x: str = "steps", y: str | Sequence[str] | None = None
) -> Figure:
    """What was measured through training, with a panel for each figure.

    Args:
        runs: A run folder, several, or a mapping from labels to the seeds of one recipe, whose
            curve is then their interquartile mean.
        x: "steps", "sowings", "seconds", "cpu_seconds" or any other logged figure.
        y: One or more logged figures. By default the ladder score, regret and blunder rate on the
            validation set, and the exploitability if it was measured.
    """
    if not isinstance(runs, Mapping):
        folders = _folders(runs)
        names = [folder.name for folder in folders]
        runs = dict(
            zip(names if len(set(names)) == len(names) else map(str, folders), folders, strict=True)
        )
    logs = {str(name): list(map(read_metrics, _folders(group))) for name, group in runs.items()}
    rows = [row for group in logs.values() for log in group for row in log]
    logged = dict.fromkeys(["steps", *(name for row in rows for name in row)])
    asked = [x, y] if isinstance(y, str) else [x, *(y or ())]
    x, *measures = (name if name in logged else one_of("figure", name, logged) for name in asked)
    if not measures:
        measures = [*_USUAL_CURVES, *({"exploitability"} & logged.keys())]
    return plot_logs(logs, x, measures)


def plot_logs(
    logs: Mapping[str, Sequence[Log]], x: str, measures: Sequence[str] = _USUAL_CURVES
) -> Figure:
    """The learning curves against `x` of each label in `logs`: its runs' interquartile mean."""
    groups, labels = list(logs.values()), [label(str(name), 130) for name in logs]
    columns = min(3, max(1, 40 * len(measures) // (max(map(_width, labels), default=0) + 8)))
    lines = -(-len(labels) // columns) + "".join(labels).count("\n")
    figure, panels = new_figure(len(measures), max(6, 3.7 * len(measures)), 3.3 + 0.22 * lines)
    for panel, measure in zip(panels, measures, strict=True):
        draw_curves(panel, groups, measure, x)
    styles = map(line_style, range(len(labels)))
    keys = [Line2D([], [], color=c, linestyle=s, linewidth=2) for c, s in styles]
    figure.legend(keys, labels, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def _folders(runs: Runs) -> list[Path]:
    return [Path(runs)] if isinstance(runs, str | os.PathLike) else list(map(Path, runs))


def draw_curves(panel: Any, groups: Sequence[Sequence[Log]], measure: str, x: str) -> None:
    """On `panel`, the interquartile mean of `measure` against `x` for each of `groups` of runs."""
    for index, logs in enumerate(groups):
        colour, dashes = line_style(index)
        curves = [
            np.array([(r[x], r[measure]) for r in log if {x, measure} <= r.keys()]).T
            for log in logs
        ]
        if not (curves := [curve for curve in curves if curve.size]):
            continue
        if len(curves) > 1 and len(groups) <= _MOST_WITH_SEEDS:
            for curve in curves:
                panel.plot(*curve, color=colour, linewidth=0.8, alpha=0.4)
        grid = np.unique(np.concatenate([curve[0] for curve in curves]))
        grid = grid[grid <= min(curve[0, -1] for curve in curves)]
        ordered = np.sort([np.interp(grid, *curve) for curve in curves], axis=0)
        middle = ordered[len(curves) // 4 : len(curves) - len(curves) // 4].mean(axis=0)
        panel.plot(grid, middle, color=colour, linestyle=dashes, linewidth=2)
    panel.set(title=CURVES.get(measure, literal(measure)), xlabel=literal(x))
    if measure in CURVES:
        panel.set_ylim(0, 1 if measure == "ladder_score" else None)
    panel.xaxis.set_major_locator(MaxNLocator(5))
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    if measure == "blunder_rate":
        panel.yaxis.set_major_formatter(PercentFormatter(1))


def draw_estimates(panel: Any, estimates: Mapping[str, Any], title: str) -> None:
    """On `panel`, a dot and its interval for each of `estimates`. An arrow marks an open end."""
    known = [(row, estimate) for row, estimate in enumerate(estimates.values()) if estimate]
    least, most = finite_range(estimate for _, estimate in known)
    for row, (value, low, high) in known:
        panel.hlines(row, max(low, least), min(high, most), color="C0", linewidth=2)
        panel.plot(value, row, "o", color="C0")
        for end, edge, arrow in ((low, least, "<"), (high, most, ">")):
            if np.isinf(end):
                panel.plot(edge, row, arrow, color="C0")
    panel.set_yticks(range(len(estimates)), list(map(label, estimates)))
    panel.set(title=title, ylim=(max(len(estimates), 1) - 0.5, -0.5))


def finite_range(estimates: Iterable[Sequence[float]]) -> tuple[float, float]:
    """An axis that holds the finite numbers of `estimates`, with room to spare for open ends."""
    numbers = [number for estimate in estimates for number in estimate if np.isfinite(number)] or [
        0
    ]
    spare = 0.06 * (max(numbers) - min(numbers) or 1)
    return min(numbers) - spare, max(numbers) + spare
