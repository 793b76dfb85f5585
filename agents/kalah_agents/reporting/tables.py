"""Results as small tables and as JSON. A table's cells are always plain text."""

import html
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from tabulate import LATEX_ESCAPE_RULES, tabulate

from kalah_env import Rules

RESULT_VERSION = 1
"""The format version of a result's `to_dict()`, which `--json` prints."""
_MORE_LATEX = {"|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "–": "--"}
_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def plain(content: Any) -> Any:
    """`content` for JSON, at any depth. What has no other form, such as a board, becomes text.

    >>> plain({"rules": Rules(4, 3), "seats": (np.int64(0), None)})
    {'rules': {'pits': 4, 'seeds': 3, 'capture': 'empty'}, 'seats': [0, None]}
    """
    if hasattr(content, "to_dict"):
        return content.to_dict()
    if isinstance(content, Rules):
        return asdict(content)
    if isinstance(content, np.generic | np.ndarray):
        return content.tolist()
    if hasattr(content, "_asdict"):
        content = content._asdict()
    if isinstance(content, Mapping):
        return {name: plain(value) for name, value in content.items()}
    if isinstance(content, list | tuple):
        return list(map(plain, content))
    return content if isinstance(content, int | float | None) else str(content)


def counted(count: int, noun: str) -> str:
    """Such as "1 run" or "2,000 runs"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


class Table(NamedTuple):
    """A `title`, a `header` of column names, and `rows` whose first cell names them.

    >>> print(Table("Scores", ["agent", "score"], [["greedy", "0.50"]]))
    Scores
    agent   score
    ------  -----
    greedy   0.50
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __str__(self) -> str:
        # As a row, the header gets no padding of its own.
        rule, header, *rows, _ = self._laid_out("simple", [self.header, *self.rows]).splitlines()
        return "\n".join([self.title, header, rule, *rows])

    def latex(self) -> str:
        """The table as a float, with its title as the caption. It needs booktabs and graphicx."""
        caption = self.title.translate(str.maketrans(LATEX_ESCAPE_RULES))
        grid = self._laid_out("latex_booktabs", self.rows, self.header)
        body = f"\\caption{{{caption}}}\n{_SHRINK_TO_FIT}\n{grid}}}"
        body = body.translate(str.maketrans(_MORE_LATEX))
        return f"\\begin{{table}}[htbp]\n\\centering\n{body}\n\\end{{table}}"

    def markdown(self) -> str:
        """The table under its title."""
        header, *rows = (list(map(_as_markdown, row)) for row in (self.header, *self.rows))
        return f"**{_as_markdown(self.title)}**\n\n{self._laid_out('pipe', rows, header)}"

    def html(self) -> str:
        """The table, escaped. Each cell carries its column's name, for narrow screens."""
        header = list(map(html.escape, self.header))

        def cells(row: Sequence[object]) -> str:
            pairs = zip(header, map(html.escape, map(str, row)), strict=True)
            return "".join(
                f'<td data-column="{column}"{self._style(place, cell)}>{cell}</td>'
                for place, (column, cell) in enumerate(pairs)
            )

        return (
            f"<p><b>{html.escape(self.title)}</b></p><table>"
            f"<thead><tr>{''.join(f'<th>{column}</th>' for column in header)}</tr></thead>"
            f"<tbody>{''.join(f'<tr>{cells(row)}</tr>' for row in self.rows)}</tbody></table>"
        )

    def _laid_out(self, form: str, rows: Sequence[Any], header: Sequence[str] = ()) -> str:
        cells = [[re.sub(r"[\x00-\x1f]", " ", str(cell)) for cell in row] for row in rows]
        sides = ["left", *["right"] * (len(self.header) - 1)]
        return str(tabulate(cells, header, form, disable_numparse=True, colalign=sides))

    def _style(self, column: int, cell: str) -> str:
        return ""


def _as_markdown(cell: object) -> str:
    """Brackets stay as they are in an interval, as only `](` makes a link."""
    text = str(cell).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(r"[\\`*_|$~]|\](?=\()", r"\\\g<0>", text)


class HeatMap(Table):
    """A table of scores from 0 to 1. On a page, wins are shaded blue and losses orange."""

    def _style(self, column: int, cell: str) -> str:
        if column == 0 or cell == "-":
            return ""
        lead = 2 * float(cell) - 1
        colour = "43 123 186" if lead > 0 else "230 120 30"
        return f' style="background: rgb({colour} / {0.7 * abs(lead):.2f})"'


def at_step(name: str, steps: int | None) -> str:
    """An agent's name, and for a run which of its checkpoints it is."""
    return name if steps is None else f"{name} at step {steps:,}"


class Tabular:
    """A result that prints, and shows in Jupyter, as tables and remarks."""

    def sections(self) -> Sequence[Table | str]:
        """Its tables and remarks, in order."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready values, which `--json` prints."""
        names = getattr(self, "__dataclass_fields__", ())
        public = {name: getattr(self, name) for name in names if name[0] != "_"}
        return {"format_version": RESULT_VERSION, **plain(public)}

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.sections()))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return "".join(
            part.html() if isinstance(part, Table) else f"<p>{html.escape(part)}</p>"
            for part in self.sections()
        )
