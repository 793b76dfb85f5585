"""A report's tables as LaTeX and Markdown, and its figures as PDF."""

import re
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from kalah_agents.reporting import plots
from kalah_agents.reporting.page import Curves, Intervals, Section
from kalah_agents.reporting.tables import Table
from kalah_env.files import write_atomically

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
