"""What each line of a record is: a header, a title, moves or a result."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Literal, NamedTuple

from kalah_env.checks import suggestion
from kalah_env.notation.heading import HEADER_KEYS, NAME_KEYS, RULE_PHRASES
from kalah_env.notation.moves import MOVE_WORD, split_words

Kind = Literal["blank", "comment", "header", "title", "moves", "result"]

_HEADER = re.compile(rf"({'|'.join(HEADER_KEYS)})\s*[:=](.*)", re.I | re.A)
_TAG = re.compile(r'^\[(\w+) "(.*)"\]$')  # As in chess's PGN.
_COMMENT = re.compile(r"\{[^{}]*\}|\([^()]*\)|(?:#|//|```|\Asep=).*")
_SIZE = re.compile(r"\b(kalaha?|mancala) ?\(([^()\n]*)\)|\((\d, ?\d+)\)(?=[ -]?kalah)", re.I)
_POSITION = re.compile(
    r"(?:[\d,; ]+/){3}[\d,;/ ]+(?:s|n|south|north)|[<\u2039][\d, ]+[>\u203a]", re.I
)
_SCORE = r"\d{1,3} ?[-–:] ?\d{1,3}"
_DRAW = r"(?:1[/\u2044]2|0\.5) ?[-–:] ?(?:1[/\u2044]2|0\.5)"
_RESULT = re.compile(
    rf"(?<![^\s,;])(?:(?:result|winner|(?:final )?score) ?[:=].*|{_DRAW}|(?:(?:south|north|^\w\w+) "
    rf"(?:wins|won|resigns|resigned)|draw)(?:,? (?:by \d+(?: seeds?)?|{_SCORE}))?)[.!,;]*$",
    re.I,
)
_WIN = re.compile(
    r"(?<![^\s,;])(?:1 ?[-–:] ?0|0 ?[-–:] ?1)[.!,;]*$"
)  # Among numbers, it may be two moves.
_DATE = r"\b(?:19|20)\d\d[-/.]\d\d[-/.]\d\d\b|\b\d\d?[-/.]\d\d[-/.](?:19|20)\d\d\b"
_MONTH = r"\b(?:\d\d? )?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ .,]+\d[\d, ]*"
_NUMBERED = r"\b(game|round|match|board|table|page|no|version|of)\b[ .:]*\d+"
_TITLE_NUMBERS = re.compile(rf"{_DATE}|{_MONTH}|\b\d\d?:\d\d\b|{_NUMBERED}", re.I)
_TAGS = ("event", "site", "place", "title", "white", "black", "annotator")
_PLAYERS = re.compile(r"[A-H][a-h]+(?:[-–—, ]+[A-H][a-h]+)+")


class Line(NamedTuple):
    """A line without its comments. `key` is a header's."""

    number: int
    kind: Kind
    text: str
    key: str = ""


def read_lines(text: str) -> Iterator[Line]:
    """The lines in order. One that holds moves and a result, or a comment, comes as two."""
    raw = [_TAG.sub(r"\1: \2", line.strip("\ufeff\x1a \t")) for line in text.splitlines()]
    headers = [_HEADER.fullmatch(line) for line in raw]
    # Headers are set aside first, as a name may hold anything.
    body = "\n".join("" if header else line for line, header in zip(raw, headers, strict=True))
    body = _plain(body)
    bare = _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), body)
    in_letters = False
    for number, (header, whole, line) in enumerate(
        zip(headers, body.split("\n"), bare.split("\n"), strict=False), 1
    ):
        if header:
            key, value = header[1].lower(), header[2].strip()
            if key not in NAME_KEYS:
                value = _COMMENT.sub("", _plain(value)).strip(" \t,;\"'")
            yield Line(number, "header", value, key)
        elif whole == line and not re.search(r"\w", line) and not split_words(line):
            yield Line(number, "blank", "")
        else:
            if whole != line:
                yield Line(number, "comment", whole)
            if split_words(_WIN.sub("", line.strip())):
                in_letters = re.search("[a-hA-H]", line) is not None
            yield from _classify(number, " ".join(line.split()), in_letters)


def might_name_players(line: Line) -> bool:
    """Whether it is like `Ed - Abe`, whose letters are all pits."""
    return _PLAYERS.fullmatch(line.text) is not None


def _plain(text: str) -> str:
    """Wide digits and odd spaces become plain, and the brackets of Kalah(6,4) are no comment."""
    return _SIZE.sub(r"\1 \2\3 ", unicodedata.normalize("NFKC", text))


def _classify(number: int, text: str, in_letters: bool) -> Iterator[Line]:
    result = _RESULT.search(text) or (_WIN.search(text) if in_letters else None)
    rest = text[: result.start()] if result else text
    if _POSITION.fullmatch(text):
        yield Line(number, "header", text, "start")
    elif _is_title(rest) or (result and _PLAYERS.fullmatch(rest.strip())):
        yield Line(number, "title", text)
    else:
        if split_words(rest):
            yield Line(number, "moves", rest.strip())
        if result:
            yield Line(number, "result", result[0])


def _is_title(line: str) -> bool:
    """Mostly real words. A line of moves with a typo, or a mistyped header, must not pass."""
    prose = _TITLE_NUMBERS.sub(" title ", RULE_PHRASES.sub(" title ", line))
    has_position = prose.count("/") >= 3 or re.search(r"[<\u2039] ?\d", prose)
    label, colon, value = prose.partition(":")
    if "=" in prose or has_position or (colon and suggestion(label, HEADER_KEYS)):
        return False
    words = split_words(prose.removeprefix("A "))
    is_sides_turn = re.match(r"(?:south|north)\b", prose, re.I)
    ending = words[-1:] if is_sides_turn else [] if label.lower() in _TAGS else split_words(value)
    if ending and all(MOVE_WORD.fullmatch(word) and not word.istitle() for word in ending):
        return False
    return sum(map(_is_real, words)) > sum(map(_is_like_a_move, words))


def _is_real(word: str) -> bool:
    is_long = len(word) > 2 or (len(word) == 2 and word.isalpha())
    return not MOVE_WORD.fullmatch(word) and (is_long or word == "v" or not word.isascii())


def _is_like_a_move(word: str) -> bool:
    return word != "v" and re.fullmatch(r"[a-z]|\d\d?", word, re.I | re.A) is not None
