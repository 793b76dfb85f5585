"""A report as one self-contained HTML page, and as LaTeX, Markdown and PDF for a paper.

Names never go into pictures here: as text they wrap, and the reader's own fonts draw them.
"""

import base64
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.ticker import MaxNLocator

from kalah_agents.reporting import plots
from kalah_agents.reporting.plots import Curves, Intervals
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


Section = Table | Facts | Intervals | Curves | str


def write_page(path: Path, title: str, summary: str, sections: Sequence[Section]) -> None:
    """Replace `path` with a page: the `title`, a `summary` of what was found, and `sections`."""
    template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        title=title,
        summary=summary,
        sections=[(type(part).__name__, part) for part in _filled(sections)],
        places=_places,
        pictures=_pictures,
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


def _filled(sections: Sequence[Section]) -> list[Section]:
    """Without the tables and charts that have no rows."""
    return [
        part
        for part in sections
        if all(getattr(part, content, True) for content in ("rows", "estimates", "logs"))
    ]


def _places(part: Intervals) -> dict[str, Any]:
    """Each row's value, low and high, and each tick, as percentages of the axis."""
    known = {name: estimate for name, estimate in part.estimates.items() if estimate}
    least, most = plots.finite_range(known.values())

    def place(number: float) -> float:
        return round(100 * (min(max(number, least), most) - least) / (most - least), 1)

    ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(least, most)
    step = (ticks[1] - ticks[0]) * (100 if part.spec.endswith("%") else 1)
    decimals = max(0, math.ceil(-math.log10(step) - 1e-9))
    spec = part.spec.replace(".0", f".{decimals}")
    texts = {
        t: format(t, spec) if abs(t) > step / 1e6 else format(0, spec.lstrip("+")) for t in ticks
    }
    return {
        "rows": {name: list(map(place, estimate)) for name, estimate in known.items()},
        "ticks": {text: place(t) for t, text in texts.items() if least <= t <= most},
    }


def _pictures(part: Curves) -> dict[str, str]:
    """A small picture for each measure, so that on a phone they stack and do not shrink."""
    pictures = {}
    for measure in part.measured():
        figure, (panel,) = plots.new_figure(1, 4, 3.2)
        plots.draw_curves(panel, part, measure)
        picture = plots.figure_bytes(figure, "png", 180)
        pictures[plots.CURVES[measure]] = base64.b64encode(picture).decode()
    return pictures


def write_paper(folder: Path, sections: Sequence[Section]) -> None:
    """Write `tables.tex`, `tables.md` and a PDF of each chart into `paper` in `folder`."""
    folder, sections = folder / "paper", _filled(sections)
    tables = [part for part in sections if isinstance(part, Table)]
    floats = ["% Needs \\usepackage{booktabs,graphicx}", *map(Table.latex, tables)]
    write_atomically(folder / "tables.tex", "\n\n".join(floats) + "\n")
    write_atomically(folder / "tables.md", "\n\n".join(map(Table.markdown, tables)) + "\n")
    for part in sections:
        if isinstance(part, Intervals | Curves):
            _save_pdf(part, folder)


def _save_pdf(part: Intervals | Curves, folder: Path) -> None:
    name = "-".join(re.findall(r"\w+", part.title.partition(":")[0].lower()))
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # Many publishers refuse Type 3 fonts.
        plots.save_figure(plots.chart(part), folder / f"{name}.pdf")
