"""What each line of a record is, and the starting position that its heading gives."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Literal, NamedTuple

from kalah_env.board import Board
from kalah_env.checks import one_of, suggestion
from kalah_env.notation.moves import MOVE_WORD, split_words
from kalah_env.rules import Rules

RULE_KEYS = ("pits", "seeds", "capture")
NAME_KEYS = ("south", "north")
HEADER_KEYS = ("kalah-record", "rules", *RULE_KEYS, "start", "numbering", *NAME_KEYS)

_HEADER = re.compile(rf"({'|'.join(HEADER_KEYS)})\s*[:=](.*)", re.I | re.A)
_COMMENT = re.compile(r"\{[^{}]*\}|\([^()]*\)(?![ -]?kalah)|(?:#|//|```|\Asep=).*", re.I)
_POSITION = r"(?:[\d,; ]+/){3}[\d,;/ ]+(?:south|north|s|n)|<[\d, ]+>"
_RESULT = (
    r"result ?[:=].*|1/2 ?[-–] ?1/2|"
    r"(?:(?:south|north) (?:wins|won|resigns)|draw)(?:,? (?:by \d+(?: seeds?)?|\d+ ?[-–:] ?\d+))?"
)
# What a title or a comment can say: a setting as a header has it, or a phrase.
_SETTING = re.compile(
    r"\b(pits|seeds|capture|start|numbering)(?: rule| per \w+)? ?[:=] ?"
    rf"({_POSITION}|\d{{1,3}}\b|standard|empty|actions|pits|board|cells)"
)
_PHRASE = re.compile(
    r"\b(?:kalah +(?=\d ?[,x×] ?\d)|(?=\d pits,? \d+ seeds))(\d)\D+(\d{1,3})(?: seeds)?|"
    r"(?<!no )(?<!not )(?<!non-)(?<!without )\b(standard|empty)[- ]capture"
)
FIRST_PLAYER = re.compile(
    r"\b(south|north)(?: is)? (?:starts|begins|to move|to play|(?:\w+ )?first)\b(?! (?!and)\w)",
    re.I,
)
# A title that speaks of the rules or of North's turn in any other words is refused, not skipped.
_ABOUT_RULES = re.compile(
    r"\b(?:pits|holes|houses|seeds|stones|beans)\b|captur|standard|\d ?[x×] ?\d|\(\d,|"
    r"(?:kalaha?|mancala)\W*\d\b"
)
_ABOUT_NORTH = re.compile(r"(?=.*\bnorth\b).*\b(?:first|start|beg[ia]n|open|turn|move)")
_DATE = re.compile(r"\b(?:19|20)\d\d(?:[-/.]\d\d){2}\b|\b(?:\d\d?[-/.]){2}(?:19|20)\d\d\b")


class Line(NamedTuple):
    """A line without its comments. `key` is a header's."""

    number: int
    kind: Literal["blank", "comment", "header", "title", "moves", "result"]
    text: str
    key: str = ""


def read_lines(text: str) -> Iterator[Line]:
    """The lines in order. One that holds moves and a result, or a comment, comes as two."""
    raw = [line.strip("\ufeff\x1a \t") for line in text.splitlines()]
    headers = [_HEADER.fullmatch(line) for line in raw]
    # Headers are set aside first, as a name may hold anything.
    body = _plain("\n".join("" if key else line for line, key in zip(raw, headers, strict=True)))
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
        elif whole == line and not split_words(line):
            yield Line(number, "blank", "")
        else:
            if whole != line:
                yield Line(number, "comment", whole)
            if not re.fullmatch(r"\W*(?:[01]\W+[01]\W*)?", line):
                in_letters = re.search("[a-hA-H]", line) is not None
            yield from _classify(number, " ".join(line.split()), in_letters)


def _plain(text: str) -> str:
    """Wide digits, odd spaces and ½ become plain, and the brackets of Kalah(6,4) are no comment."""
    text = unicodedata.normalize("NFKC", text).replace("\u2044", "/")
    return re.sub(r"\b(?:kalaha?|mancala) ?\(([^()\n]*)\)", r"Kalah \1 ", text, flags=re.I)


def _classify(number: int, text: str, in_letters: bool) -> Iterator[Line]:
    win = "|1 ?[-–:] ?0|0 ?[-–:] ?1" if in_letters else ""  # Among numbers, it may be two moves.
    result = re.search(rf"(?<![^\s,;])(?:{_RESULT}{win})[.!,;]*$", text, re.I)
    rest = text[: result.start()] if result else text
    if re.fullmatch(_POSITION, text, re.I):
        yield Line(number, "header", text, "start")
    elif _is_title(rest):
        yield Line(number, "title", text)
    else:
        if split_words(rest):
            yield Line(number, "moves", rest.strip())
        if result:
            yield Line(number, "result", result[0])


def _is_title(line: str) -> bool:
    """Mostly real words. Moves with a label or a typo, or a mistyped header, must not pass."""
    prose = FIRST_PLAYER.sub(" title ", _PHRASE.sub(" title ", _DATE.sub("date", line.lower())))
    label, colon, value = prose.partition(":")
    if "=" in prose or re.search(_POSITION, prose) or (colon and suggestion(label, HEADER_KEYS)):
        return False
    labelled = split_words(prose)[-1:] if prose.startswith(NAME_KEYS) else split_words(value)
    if labelled and all(map(MOVE_WORD.fullmatch, labelled)):
        return False
    words = split_words(re.sub(r"^a (?=\w\w)|(?<=[a-z]{4}) \d+", " ", prose))  # "A win in round 3"
    real = [w for w in words if not MOVE_WORD.fullmatch(w) and re.search(r"\D\D|^v$|[^ -~]", w)]
    return len(real) > sum(re.fullmatch(r"[a-uw-z]|\d\d?", word) is not None for word in words)


def header_number(key: str, header: dict[str, str], default: int) -> int:
    """The whole number under `key`."""
    if key in header and not re.fullmatch("[0-9]{1,9}", header[key]):
        raise ValueError(f"'{key}' must be a whole number, not {header[key][:20]!r}")
    return int(header.get(key, default))


def settings_of(header: dict[str, str], notes: list[Line]) -> dict[str, str]:
    """`header`, with what titles and comments among `notes` add. Comments only fill gaps."""
    pairs = list(header.items())
    if "rules" in header:
        pairs += _rules_line(header["rules"].lower())
    has_rules = any(key in RULE_KEYS for key, _ in pairs)
    for title in (line.text for line in notes if line.kind == "title"):
        rest = FIRST_PLAYER.sub("", _PHRASE.sub("", title.lower()))
        if (_ABOUT_RULES.search(rest) and not has_rules) or (
            _ABOUT_NORTH.match(rest) and "start" not in header
        ):
            raise ValueError(
                f"cannot tell which rules the title {title[:60]!r} means; reword it like "
                "'Kalah(6,4) with standard capture, North starts', or remove it"
            )
        pairs += _phrases(title.lower())
    comments = "\n".join(line.text.lower() for line in notes if line.kind == "comment")
    noted = _SETTING.findall(comments) + ([] if "rules" in header else _phrases(comments))
    given = dict(pairs)
    settings: dict[str, str] = {}
    for key, value in pairs + [pair for pair in noted if pair[0] not in given]:
        if settings.setdefault(key, value).lower() != value.lower():
            raise ValueError(f"the record gives {key} as both {settings[key]} and {value[:20]}")
    return settings


def _phrases(text: str) -> list[tuple[str, str]]:
    found = (zip(RULE_KEYS, groups, strict=True) for groups in _PHRASE.findall(text))
    return [(key, value) for pairs in found for key, value in pairs if value]


def _rules_line(text: str) -> list[tuple[str, str]]:
    words = re.findall(r"[^\s,;=:]+", _PHRASE.sub("", text).replace("with", ""))
    if len(words) % 2 or not text:
        raise ValueError("write the rules like 'rules: pits=6 seeds=4 capture=empty'")
    keys = [one_of("rule", key, RULE_KEYS) for key in words[::2]]
    return [*zip(keys, words[1::2], strict=True), *_phrases(text)]


def starting_board(settings: dict[str, str], notes: list[Line], default: Rules) -> Board:
    """The position before the first move, under `default` amended by `settings`."""
    text = settings.get("start")
    size = default if text is None else Board.parse(text).rules
    pits = header_number("pits", settings, size.pits)
    capture = settings.get("capture", default.capture)
    if "seeds" in settings or pits != size.pits:
        rules = Rules(pits, header_number("seeds", settings, size.seeds or default.seeds), capture)
    else:
        rules = Rules.for_total(size.total_seeds, pits, capture)
    start = Board(rules) if text is None else Board.parse(text, rules)

    is_given = any(line.key == "start" for line in notes)
    kinds = ("title",) if is_given else ("title", "comment")
    texts = (line.text for line in notes if line.kind in kinds)
    named = {side.lower() for each in texts for side in FIRST_PLAYER.findall(each)}
    if named <= {NAME_KEYS[start.player]}:
        return start
    if is_given or len(named) > 1:
        raise ValueError(
            "the record says both that South moves first and that North does; keep one of them. "
            "In a position, the last letter is the side to move"
        )
    return Board.from_cells(start.cells, 1 - start.player, rules)
