"""The board in a terminal."""

from collections.abc import Iterable, Sequence

from kalah_env.rules import LETTERS


def draw_text(cells: Sequence[int], caption: str) -> str:
    """`Board.cells` as six lines, North on top, ending with `caption`."""
    pits = len(cells) // 2 - 1

    def row(items: Iterable[object]) -> str:
        return " " * 5 + "".join(f"{item:>4}" for item in items)

    return "\n".join(
        [
            row(reversed(LETTERS[1][:pits])) + "         North",
            row(reversed(cells[pits + 1 : -1])),
            f"[{cells[-1]:>3}]{' ' * (4 * pits + 2)}[{cells[pits]:>3}]",
            row(cells[:pits]),
            row(LETTERS[0][:pits]) + "         South",
            caption,
        ]
    )
