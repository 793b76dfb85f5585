"""The board as text: a picture for terminals, and the two ways to write a position."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from kalah_env.rules import LETTERS

_LONGEST = 500
_ROW = r"(\d{1,3}(?:[,; ]+\d{1,3})*)"
_OURS = re.compile(
    rf"{_ROW} ?/ ?(\d{{1,3}}) ?/ ?{_ROW} ?/ ?(\d{{1,3}})[,;/ ]*(s|n|south|north)", re.I | re.A
)
_PROTOCOL = re.compile(rf"[<\u2039] ?{_ROW} ?[>\u203a]", re.A)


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


def read_position(text: str) -> tuple[list[int], int]:
    """The cells, in the order of `Board.cells`, and the mover."""
    if not isinstance(text, str):
        raise TypeError(f"a position's text must be a string, not {type(text).__name__}")
    if len(text) <= _LONGEST:
        plain = " ".join(unicodedata.normalize("NFKC", text).split()).strip("\ufeff\"'` ")
        if found := _PROTOCOL.fullmatch(plain):
            return _protocol_cells(_numbers(found[1])), 0
        if found := _OURS.fullmatch(plain):
            south, north = _numbers(found[1]), _numbers(found[3])
            if len(south) != len(north):
                raise ValueError(f"South has {len(south)} pits but North has {len(north)}")
            return [*south, int(found[2]), *north, int(found[4])], "sn".index(found[5][0].lower())
    raise ValueError(
        f"cannot read the position {text[:80]!r}. Write it like '4,4,4,4,4,4/0/4,4,4,4,4,4/0 S'. "
        "That is South's pits/South's store/North's pits/North's store, and then S or N for who "
        "is to move. The Kalah Game Protocol's form also works: "
        "<pits a side,South's store,North's store,South's pits,North's pits>"
    )


def _numbers(row: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", row)]


def _protocol_cells(numbers: list[int]) -> list[int]:
    """Both rows are in sowing order, as in ours (github.com/KWARC/kalah-game, spec/)."""
    pits = numbers[0]
    if len(numbers) != 2 * pits + 3:
        raise ValueError(
            f"a Kalah Game Protocol position with {pits} pits a side has {2 * pits + 3} numbers "
            f"(the size, two stores and the pits), not {len(numbers)}"
        )
    return [*numbers[3 : 3 + pits], numbers[1], *numbers[3 + pits :], numbers[2]]
