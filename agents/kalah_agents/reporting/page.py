"""A report as one self-contained HTML page, and as LaTeX, Markdown and PDF for a paper.

Names never go into pictures here: as text they wrap, and the reader's own fonts draw them.
"""

import base64
import math
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from kalah_agents.reporting import plots
from kalah_agents.reporting.tables import Table
from kalah_env import Rules
from kalah_env.files import write_atomically
from kalah_env.version import __version__

GRADE_MEANINGS = {
    "Blunder rate": (
        "A position is critical if some move there turns a win into a draw or loss, or a draw into "
        "a loss, under perfect play. The blunder rate is the share of the critical positions in "
        "which the agent picks such a move. Lower is better."
    ),
    "Regret": "The seeds that a move gives away against the best one, on average. Lower is better.",
    "Score": "Points a game: 1 for a win, a half for a draw and 0 for a loss.",
}
"""What the common measures mean, for a page's `Facts`."""
# In a name, these would turn round the text that follows it.
_DIRECTION_MARKS = re.compile("[\u202a-\u202e\u2066-\u2069]")


class Facts(NamedTuple):
    """A `title` over `entries`, which map terms to what is said of them."""

    title: str
    entries: Mapping[str, str]


class Intervals(NamedTuple):
    """A chart with a dot and a bar for each of `estimates`; the axis has the format `spec`.

    Its decimals are those that the ticks need. The rows in `own` stand out.
    """

    title: str
    estimates: Mapping[str, Any]
    spec: str
    own: Collection[str] = ()


class Curves(NamedTuple):
    """Learning curves against `x`: for each label in `logs`, its runs' interquartile mean."""

    title: str
    logs: Mapping[str, Sequence[plots.Log]]
    x: str = "steps"


Section = Table | Facts | Intervals | Curves | str


def write_page(path: Path, title: str, summary: str, sections: Sequence[Section]) -> None:
    """Replace `path` with a page: the `title`, a `summary` of what was found, and `sections`."""
    template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        title=title,
        summary=summary,
        sections=[(type(section).__name__, section) for section in sections if _is_filled(section)],
        chart=_chart,
        pictures=_pictures,
        line_style=plots.line_style,
        version=__version__,
    )
    write_atomically(path, _DIRECTION_MARKS.sub("\ufffd", page))


def describe_rules(rules: Rules) -> str:
    """The game of these `rules`, for a reader who does not know the notation."""
    lone = "is captured even if" if rules.captures_lone_seed else "is not captured if"
    return (
        f"{rules}: {rules.pits} pits a side and {rules.total_seeds} seeds in all. A last seed in "
        f"an empty pit of one's own {lone} the facing pit is empty."
    )


def _is_filled(section: Section) -> bool:
    return not isinstance(section, Table) or bool(section.rows)


def _chart(part: Intervals) -> dict[str, Any]:
    """Each row's value, low and high, and each tick, as percentages of the axis."""
    known = {name: estimate for name, estimate in part.estimates.items() if estimate}
    least, most = plots.finite_range(known.values())

    def place(number: float) -> float:
        return round(100 * (min(max(number, least), most) - least) / (most - least), 1)

    ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(least, most)
    step = (ticks[1] - ticks[0]) * (100 if part.spec.endswith("%") else 1)
    decimals = max(0, math.ceil(-math.log10(step) - 1e-9))
    spec = part.spec.replace(".0", f".{decimals}")
    return {
        "rows": {name: list(map(place, estimate)) for name, estimate in known.items()},
        "ticks": {format(t, spec): place(t) for t in ticks if least <= t <= most},
    }


def _pictures(part: Curves) -> dict[str, str]:
    """A small picture for each measure, so that on a phone they stack and do not shrink."""
    pictures, groups = {}, list(part.logs.values())
    for measure, title in plots.CURVES.items():
        if any(measure in row for logs in groups for log in logs for row in log):
            figure, (panel,) = plots.new_figure(1, 4, 3.2)
            plots.draw_curves(panel, groups, measure, part.x)
            pictures[title] = base64.b64encode(plots.figure_bytes(figure, "png", 180)).decode()
    return pictures


PAPER_FOLDER = "paper"
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "–": "--", "\n": " "}
)
_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def write_paper(folder: Path, sections: Sequence[Section]) -> None:
    """Write `tables.tex`, `tables.md` and a PDF of each figure into `paper` in `folder`."""
    folder /= PAPER_FOLDER
    tables = [part for part in sections if isinstance(part, Table) and part.rows]
    needs = "% Needs \\usepackage{booktabs,graphicx}"
    write_atomically(folder / "tables.tex", "\n\n".join([needs, *map(latex, tables)]) + "\n")
    write_atomically(folder / "tables.md", "\n\n".join(map(markdown, tables)) + "\n")
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # Many publishers refuse Type 3 fonts.
        for part in sections:
            if isinstance(part, Intervals | Curves) and (figure := _figure(part)):
                name = re.split(r"\W", part.title.lower())[0]
                plots.save_figure(figure, folder / f"{name}.pdf")


def latex(table: Table) -> str:
    """`table` as a float, with its title as the caption."""
    header, *rows = (
        " & ".join(str(cell).translate(_LATEX) for cell in row) + r" \\"
        for row in (table.header, *table.rows)
    )
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{table.title.translate(_LATEX)}}}",
        _SHRINK_TO_FIT,
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def markdown(table: Table) -> str:
    """`table` under its title."""
    header, *rows = (f"| {' | '.join(map(_as_text, row))} |" for row in (table.header, *table.rows))
    rule = "|---|" + "---:|" * (len(table.header) - 1)
    return "\n".join([f"**{_as_text(table.title)}**", "", header, rule, *rows])


def _as_text(cell: object) -> str:
    """Brackets stay as they are in an interval, as only `](` makes a link."""
    text = str(cell).replace("\n", " ").replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*_|$~]|\](?=\()", r"\\\g<0>", text)


def _figure(part: Intervals | Curves) -> Figure | None:
    if isinstance(part, Curves):
        return plots.plot_logs(part.logs, part.x) if part.logs else None
    figure, (panel,) = plots.new_figure(1, 7, 0.8 + 0.32 * len(part.estimates))
    plots.draw_estimates(panel, part.estimates, part.title)
    for name, tick in zip(part.estimates, panel.get_yticklabels(), strict=True):
        tick.set(fontsize=8, fontweight="bold" if name in part.own else "normal")
    if part.spec.endswith("%"):
        panel.xaxis.set_major_formatter(PercentFormatter(1))
    return figure
