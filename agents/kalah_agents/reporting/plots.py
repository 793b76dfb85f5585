"""Plots as matplotlib figures. They touch no global state and need no display."""

from __future__ import annotations

import io
import json
import os
import re
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from kalah_agents.statistics import interquartile_mean
from kalah_env.checks import one_of
from kalah_env.files import PathLike, read_text, write_atomically

_UPRIGHT = {"rotation": 90, "ha": "right", "va": "top", "color": "grey"}
METRICS_FILE = "metrics.jsonl"
REVISED_AFTER = "end_of_revision"
"""In a run's metrics, it marks the last grading before its trainer's revision changed."""
CURVES = {
    "ladder_score": "Score against minimax (depths 2, 4, 6)",
    "regret": "Regret, seeds a move",
    "blunder_rate": "Blunder rate",
    "exploitability": "Exploitability",
    "sampled_exploitability": "Exploitability when it samples",
}
"""The measures that learning curves show, with their titles."""
_EAST_ASIAN_FONT = re.compile("Sans CJK|PingFang|Hiragino Sans|YaHei|Malgun|WenQuanYi|Unicode MS")
_RIGHT_TO_LEFT, _LEFT_TO_RIGHT = re.compile("[\u0590-\u08ff]"), "\u200e"

Runs = PathLike | Iterable[PathLike]
Log = Sequence[Mapping[str, float]]
"""One run's gradings through training, as `read_metrics` gives them."""


class Intervals(NamedTuple):
    """A chart with a dot and a bar for each of `estimates`; the axis has the format `spec`.

    Its decimals are those that the ticks need. The rows in `own` are bold. If there is a
    `palette`, a name's place in it gives its colour, so that all charts of a report agree.
    """

    title: str
    estimates: Mapping[str, Any]
    spec: str = "g"
    own: Collection[str] = ()
    palette: Sequence[str] = ()

    def colour(self, name: str) -> str:
        """Of the row `name`."""
        return _line_style(self.palette.index(name) if self.palette else 0)[0]


class Curves(NamedTuple):
    """Learning curves against `x`, with a panel for each of `measures`.

    Each label in `logs` gets its runs' interquartile mean, in a band that is its 95% interval.
    The `palette` is as in `Intervals`, and by default the labels in their order.
    """

    title: str
    logs: Mapping[str, Sequence[Log]]
    x: str = "steps"
    measures: Sequence[str] = tuple(CURVES)
    palette: Sequence[str] = ()

    def measured(self) -> list[str]:
        """Those of the `measures` that some run has logged."""
        rows = [row for logs in self.logs.values() for log in logs for row in log]
        return [measure for measure in self.measures if any(measure in row for row in rows)]

    def style(self, name: str) -> tuple[str, Any]:
        """The colour and dashes of the curve `name`."""
        return _line_style(list(self.palette or self.logs).index(name))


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


def _literal(text: str) -> str:
    """Keep matplotlib from reading a name as mathematics, or as a right-to-left sentence."""
    lines = text.replace("$", r"\$").split("\n")
    return "\n".join(_LEFT_TO_RIGHT * bool(_RIGHT_TO_LEFT.search(line)) + line for line in lines)


def label(name: str, width: int = 40) -> str:
    """A `name` for a picture: two lines of `width` at most, with an ellipsis if it is cut."""
    width = width * len(name) // max(_width(name), 1)
    lines = textwrap.wrap(name, max(width, 2))
    if len(lines) > 2:  # Names tend to differ at their ends.
        lines = [lines[0], "…" + name[1 - width :]]
    return _literal("\n".join(lines))


def _width(text: str) -> int:
    """In Latin letters. East Asian characters take two."""
    return len(text) + sum(character >= "\u2e80" for character in text)


def _line_style(index: int) -> tuple[str, Any]:
    """The colour and dashes of curve `index`: ten solid, then ten more colours dashed, and on."""
    lap, place = divmod(index, 10)
    colour = colormaps["tab20b"](2 * (7 * place % 10)) if lap % 2 else colormaps["tab10"](place)
    return to_hex(colour), ("solid", "dashed", "dotted", "dotted")[lap % 4]


def read_metrics(run: PathLike) -> list[dict[str, float]]:
    """The gradings through training of the folder `run`, one dictionary each."""
    path, rows = Path(run) / METRICS_FILE, []
    for number, line in enumerate(read_text(path).splitlines(), 1):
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
            curve is then their interquartile mean, in a band that is its 95% interval.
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
    return chart(Curves("", logs, x, measures or tuple(CURVES)))


def _folders(runs: Runs) -> list[Path]:
    return [Path(runs)] if isinstance(runs, str | os.PathLike) else list(map(Path, runs))


def chart(part: Curves | Intervals, *beside: Intervals) -> Figure:
    """The figure of `part`. Intervals may have others `beside` them, with the same rows."""
    if isinstance(part, Intervals):
        size = 7 + 3 * len(beside), 0.9 + 0.34 * len(part.estimates)
        figure, panels = new_figure(1 + len(beside), *size)
        for panel, each in zip(panels, (part, *beside), strict=True):
            draw_intervals(panel, each)
            panel.tick_params(labelleft=each is part)
        return figure
    measures, labels = part.measured() or part.measures[:1], [label(n, 130) for n in part.logs]
    columns = min(3, max(1, 40 * len(measures) // (max(map(_width, labels), default=0) + 8)))
    lines = -(-len(labels) // columns) + "".join(labels).count("\n")
    figure, panels = new_figure(len(measures), max(6, 3.7 * len(measures)), 3.3 + 0.22 * lines)
    for panel, measure in zip(panels, measures, strict=True):
        draw_curves(panel, part, measure)
    keys = [Line2D([], [], color=c, linestyle=s, lw=2) for c, s in map(part.style, part.logs)]
    figure.legend(keys, labels, loc="outside lower center", ncols=columns, frameon=False)
    if part.title:
        figure.suptitle(part.title)
    return figure


def draw_curves(panel: Any, part: Curves, measure: str) -> None:
    """On `panel`, the curves of `part` for one `measure`."""
    x, bands = part.x, []
    for name, logs in part.logs.items():
        points = ([(r[x], r[measure]) for r in log if {x, measure} <= r.keys()] for log in logs)
        if not (curves := [np.array(curve).T for curve in points if curve]):
            continue
        grid = np.unique(np.concatenate([curve[0] for curve in curves]))
        grid = grid[grid <= min(curve[0, -1] for curve in curves)]
        runs = np.transpose([np.interp(grid, *curve) for curve in curves])
        middle, low, high = np.reshape(list(map(interquartile_mean, runs)), (-1, 3)).T
        colour, dashes = part.style(name)
        panel.plot(grid, middle, color=colour, linestyle=dashes, linewidth=2)
        for at in {r[x] for log in logs for r in log if {x, REVISED_AFTER} <= r.keys()}:
            panel.axvline(at, color="grey", linestyle="dotted")
            panel.text(at, 1, "new revision ", transform=panel.get_xaxis_transform(), **_UPRIGHT)
        if len(curves) > 1:  # Where all runs agree, the band closes.
            ends = (np.where(np.isfinite(end), end, middle) for end in (low, high))
            bands.append((colour, grid, *ends))
    panel.set(title=CURVES.get(measure, _literal(measure)), xlabel=_literal(x))
    bottom, top = panel.get_ylim()  # The wide band of a few runs must not flatten the curves.
    if measure in CURVES:
        bottom, top = 0, 1 if measure == "ladder_score" else 1.05 * top
    panel.set_ylim(bottom, top)
    for shade, *band in bands:
        panel.fill_between(*band, color=shade, alpha=0.15, linewidth=0)
    panel.xaxis.set_major_locator(MaxNLocator(5))
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))
    if measure == "blunder_rate":
        panel.yaxis.set_major_formatter(PercentFormatter(1))


def draw_intervals(panel: Any, part: Intervals) -> None:
    """On `panel`, the dots and bars of `part`. An arrow marks an open end."""
    known = [(row, name, e) for row, (name, e) in enumerate(part.estimates.items()) if e]
    least, most = finite_range(estimate for *_, estimate in known)
    for row, name, (value, low, high) in known:
        colour = part.colour(name)
        panel.hlines(row, max(low, least), min(high, most), color=colour, linewidth=2)
        panel.plot(value, row, "o", color=colour)
        for end, edge, arrow in ((low, least, "<"), (high, most, ">")):
            if np.isinf(end):
                panel.plot(edge, row, arrow, color=colour)
    panel.set_yticks(range(len(part.estimates)), list(map(label, part.estimates)))
    for name, tick in zip(part.estimates, panel.get_yticklabels(), strict=True):
        tick.set_fontweight("bold" if name in part.own else "normal")
    panel.set(title=part.title, ylim=(max(len(part.estimates), 1) - 0.5, -0.5))
    if part.spec.endswith("%"):
        panel.xaxis.set_major_formatter(PercentFormatter(1))


def finite_range(estimates: Iterable[Sequence[float]]) -> tuple[float, float]:
    """An axis that holds the finite numbers of `estimates`, with room to spare for open ends."""
    numbers = [x for estimate in estimates for x in estimate if np.isfinite(x)] or [0]
    spare = 0.06 * (max(numbers) - min(numbers) or 1)
    return min(numbers) - spare, max(numbers) + spare
