"""Small tables for the terminal and for notebooks. Cells are always plain text."""

import html
from collections.abc import Sequence
from typing import NamedTuple

RESULT_VERSION = 1
"""The format version of a result's `to_dict()`, which `--json` prints."""


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __str__(self) -> str:
        lines = [list(map(str, row)) for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        body = [
            "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
            for first, *rest in lines
        ]
        return "\n".join([self.title, *body])

    def html(self) -> str:
        def row(tag: str, cells: Sequence[object]) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(str(c))}</{tag}>' for c in cells)}</tr>"

        body = "".join(row("td", cells) for cells in self.rows)
        return (
            f"<p><b>{html.escape(self.title)}</b></p>"
            f"<table><thead>{row('th', self.header)}</thead><tbody>{body}</tbody></table>"
        )


class Tabular:
    """A result that prints, and shows in Jupyter, as tables and remarks."""

    def sections(self) -> Sequence[Table | str]:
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
