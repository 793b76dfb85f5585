"""Small tables for the terminal, notebooks and pages. Cells are always plain text."""

import html
import io
from collections.abc import Sequence
from typing import NamedTuple

from rich import console, rule, table, text

RESULT_VERSION = 1
"""The format version of a result's `to_dict()`, which `--json` prints."""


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
        figures = (table.Column(justify="right") for _ in self.header[1:])
        grid = table.Table.grid(table.Column(), *figures, padding=(0, 2))
        grid.add_row(*map(text.Text, self.header))
        grid.add_row(*(rule.Rule(characters="-") for _ in self.header))
        for row in self.rows:
            grid.add_row(*(text.Text(str(cell)) for cell in row))
        lines = io.StringIO()
        console.Console(file=lines, width=10**6, color_system=None, force_jupyter=False).print(grid)
        return "\n".join([self.title, *map(str.rstrip, lines.getvalue().splitlines())])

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

    def _style(self, column: int, cell: str) -> str:
        return ""


class HeatMap(Table):
    """A table of scores from 0 to 1. On a page, wins are shaded blue and losses orange."""

    def _style(self, column: int, cell: str) -> str:
        if column == 0 or cell == "-":
            return ""
        lead = 2 * float(cell) - 1
        colour = "43 123 186" if lead > 0 else "230 120 30"
        return f' style="background: rgb({colour} / {0.7 * abs(lead):.2f})"'


class Tabular:
    """A result that prints, and shows in Jupyter, as tables and remarks."""

    def sections(self) -> Sequence[Table | str]:
        """Its tables and remarks, in order."""
        raise NotImplementedError

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.sections()))

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return "".join(
            part.html() if isinstance(part, Table) else f"<p>{html.escape(part)}</p>"
            for part in self.sections()
        )
