"""From a record's lines to its games. Text that could mean two games is never guessed at."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product, takewhile
from typing import NamedTuple, cast

from kalah_env.board import Board
from kalah_env.checks import IllegalMoveError, one_of
from kalah_env.files import check_version
from kalah_env.notation import lines as heading
from kalah_env.notation.lines import FIRST_PLAYER, NAME_KEYS, Line
from kalah_env.notation.moves import (
    MOVE_WORD,
    NUMBERINGS,
    Numbering,
    Reading,
    describe,
    readings,
    split_words,
)
from kalah_env.rules import CAPTURES, MAX_PITS, Rules

RECORD_VERSION = 1


class Game(NamedTuple):
    """A game whose moves are not yet settled. `rules_assumed` if nobody named a capture rule."""

    lines: list[Line]
    start: Board
    header: dict[str, str]
    numbering: Numbering | None
    rules_assumed: bool

    def readings(self) -> list[Reading]:
        """Every way to take the moves, legal or not."""
        moves = [(line.number, line.text) for line in self.lines if line.kind == "moves"]
        return readings(moves, self.start, self.numbering)

    def legal(self, rules: Rules | None = None) -> list[Reading]:
        """The legal ways to take the moves, under the game's own rules or else under `rules`."""
        start = self.start
        if rules and (rules.pits, rules.seeds) == (start.rules.pits, start.rules.seeds):
            start = Board.from_cells(start.cells, start.player, rules)
        elif rules:
            start = Board(rules).swapped() if start.player else Board(rules)
        return [each for each in self._replace(start=start).readings() if not each.error]

    def actions(self) -> tuple[int, ...]:
        """The one legal way to take the moves."""
        legal = {reading.actions: reading for reading in reversed(self.legal())}
        if len(legal) > 1:
            raise ValueError(_ambiguity(list(legal.values())[::-1], self.start.rules.pits))
        if not legal:
            raise IllegalMoveError(self._failure())
        (reading,) = legal.values()
        if wrong := self._contradicted(reading):
            raise ValueError(
                f"the record says {wrong!r}, but its moves give '{reading.final.status()}' in "
                f"{self.start.rules}. {self._rules_that_fit()}"
            )
        if not reading.final.is_over and any(r.final.is_over for r in self._if_standard()):
            raise ValueError(
                "these moves finish a game with standard capture, but not with empty capture; "
                "add a line 'capture: standard' or 'capture: empty'"
            )
        return reading.actions

    def _if_standard(self) -> list[Reading]:
        standard = replace(self.start.rules, capture="standard")
        return self.legal(standard) if self.rules_assumed else []

    def _failure(self) -> str:
        furthest = max(self.readings(), key=lambda each: len(each.actions))
        message, pits = furthest.error, self.start.rules.pits
        if furthest.numbering:
            message += f", with the numbers read as {describe(furthest.numbering, pits)}"
            message += "" if self.numbering else "; no other numbering gets further"
        if self._if_standard():
            message += ". The moves are legal with standard capture: add a line 'capture: standard'"
        elif len(_paragraphs(self.lines)) > 1:
            message += ". Nor are the parts between blank lines all legal as games of their own"
        return message

    def _contradicted(self, reading: Reading) -> str:
        """A stated result that the end of the game belies. An unfinished one may be given up."""
        stated = [reading.result, *(line.text for line in self.lines if line.kind == "result")]
        wrong = (text for text in stated if _contradicts(text, reading.final))
        return next(wrong, "") if reading.final.is_over else ""

    def _rules_that_fit(self) -> str:
        others = [replace(self.start.rules, capture=capture) for capture in CAPTURES]
        if "start" not in self.header:
            others += [Rules(*r) for r in product(range(1, MAX_PITS + 1), range(1, 13), CAPTURES)]
        for rules in others:
            if any(r.final.is_over and not self._contradicted(r) for r in self.legal(rules)):
                return f"The result fits {rules}: name those rules in the record"
        return "No other rules fit it: correct the moves or the result"


def read_games(text: str, rules: Rules | None, numbering: str | None) -> list[Game]:
    """The games of a text, at least one. `rules` and `numbering` hold where it names none."""
    games: list[Game] = []
    for section in _sections(heading.read_lines(text)):
        game = _game(section, rules, numbering)
        usual = games and game.rules_assumed and game.start.cells == Board().cells
        if usual and games[-1].start.rules != game.start.rules:
            raise ValueError(
                f"the game at line {first_line(game)} names no rules, but the one before it is "
                f"{games[-1].start.rules}; give each game a 'rules:' line"
            )
        games += _parted_by_blank_lines(game)
    return games


def first_line(game: Game) -> int:
    """Where its moves begin."""
    return next((line.number for line in game.lines if line.kind == "moves"), 1)


def _sections(lines: Iterable[Line]) -> Iterator[list[Line]]:
    """A new game follows a heading or a result, or starts to number its moves again."""
    section: list[Line] = []
    gap: list[Line] = []  # What has come since the last moves.
    last_number = 0
    for line in lines:
        if line.kind == "title" and section and all(each.kind == "comment" for each in gap):
            line = line._replace(kind="moves")  # Prose among moves is an error, not a heading.
        if section and not gap and line.kind == "comment" and FIRST_PLAYER.search(line.text):
            continue  # Right below moves, "# North to move" tells how that game stands.
        if line.kind != "moves":
            gap.append(line)
            continue
        numbers = _move_numbers(line.text)
        restarts = bool(numbers) and numbers[0] == 1 < last_number
        if section and (restarts or {"header", "title", "result"} & {each.kind for each in gap}):
            below = takewhile(lambda each: each.kind not in ("header", "title"), gap)
            ending = next((i for i, each in enumerate(below, 1) if each.kind == "result"), 0)
            yield section + gap[:ending]
            section, gap, last_number = [], gap[ending:], 0
        section += [*gap, line]
        gap, last_number = [], numbers[-1] if numbers else last_number
    keys = [line.key for line in gap]
    if section and "kalah-record" in keys:  # A saved game with no moves comes last.
        yield section + gap[: keys.index("kalah-record")]
        section, gap = [], gap[keys.index("kalah-record") :]
    yield section + gap


def _game(lines: list[Line], rules: Rules | None, numbering: str | None) -> Game:
    header: dict[str, str] = {}
    for line in lines:
        if line.key and header.setdefault(line.key, line.text) != line.text:
            hint = "; write moves without the side's name" if line.key in NAME_KEYS else ""
            raise ValueError(f"the record has two different '{line.key}' lines{hint}")
    check_version("this record", heading.header_number("kalah-record", header, 1), RECORD_VERSION)
    if "kalah-record" not in header:  # A saved record's names are names, whatever they look like.
        for line in lines:
            _check_name(line)
    moves = [line for line in lines if line.kind == "moves"]
    titles = [line for line in lines if line.kind == "title"]
    if titles and not moves and not header:
        readings([(titles[0].number, titles[0].text)], Board(), None)  # Names what is no move.
        raise ValueError("the record has a title but no moves")
    above = [line for line in lines if line.key or not moves or line.number < moves[0].number]
    header = heading.settings_of(header, above + [line for line in titles if line not in above])
    start = heading.starting_board(header, above, rules or Rules())
    named = {one_of("numbering", n, NUMBERINGS) for n in (numbering, header.get("numbering")) if n}
    if len(named) > 1:
        raise ValueError(f"the record's numbering is {header['numbering']}, not {numbering}")
    chosen = cast(Numbering | None, next(iter(named), None))
    return Game(lines, start, header, chosen, rules is None and "capture" not in header)


def _check_name(line: Line) -> None:
    """Refuse `South: c f`, which may be a turn as well as a name. `Ed` is no turn."""
    words = split_words(line.text) if line.key in NAME_KEYS else []
    if words and all(map(MOVE_WORD.fullmatch, words)) and not re.match("[A-H][a-h]", line.text):
        raise ValueError(
            f"line {line.number}: '{line.key}:' gives a player's name, but {line.text[:20]!r} "
            "looks like moves. Write moves without the side's name; if it is a name, put a "
            "line 'kalah-record: 1' above it"
        )


def _move_numbers(line: str) -> list[int]:
    """The numbers in a line that are written as in `1.` or `1)`."""
    return [int(number) for number in re.findall(r"(?<![\w.-])(\d{1,4})[.):](?!\s*$)", line)]


def _paragraphs(lines: list[Line]) -> list[list[Line]]:
    paragraphs: list[list[Line]] = [[]]
    after_blank = False
    for line in lines:
        if line.kind == "moves":
            continues = _move_numbers(line.text)[:1] > [1]
            if after_blank and paragraphs[-1] and not continues:
                paragraphs.append([])
            after_blank = False
        after_blank |= line.kind == "blank"
        if line.kind == "moves" or (line.kind == "result" and paragraphs[-1]):
            paragraphs[-1].append(line)
    return paragraphs


def _parted_by_blank_lines(game: Game) -> list[Game]:
    """Paragraphs are games of their own if each can be one."""
    paragraphs = _paragraphs(game.lines)
    parts = [game._replace(lines=lines) for lines in paragraphs]
    is_double_spaced = all(len(p) == 1 and len(p[0].text) == 1 for p in paragraphs[:-1])
    if is_double_spaced or not all(part.legal() for part in parts):
        return [game]
    # Where case shows the side, a paragraph that opens with the wrong side's move is no new game.
    firsts = "".join(
        re.findall("[a-hA-H]|$", " ".join(split_words(p[0].text)))[0] for p in paragraphs
    )
    return [game] if firsts not in (firsts.lower(), firsts.upper()) and game.legal() else parts


def _ambiguity(legal: list[Reading], pits: int) -> str:
    ways = []
    for reading in legal:
        moves = " ".join(reading.letters[:8]) + (" ..." if len(reading.letters) > 8 else "")
        ending = f" with the result {reading.result}" if reading.result else ""
        ways.append(f"'{moves}'{ending} as {describe(reading.numbering or 'pits', pits)}")
    numberings = [reading.numbering for reading in legal]
    fixes = []
    if len(set(numberings)) > 1:
        fixes.append(
            f"Choose one with --numbering {numberings[0]}, numbering='{numberings[0]}' in Python, "
            f"or a line 'numbering: {numberings[0]}'"
        )
    if len(set(numberings)) < len(numberings):
        fixes.append("Write move numbers like '1.', and a result like 'Result: 1-0'")
    return f"the numbers are ambiguous: they are {' or '.join(ways)}. {'. '.join(fixes)}"


def _contradicts(result: str, final: Board) -> bool:
    text = re.sub(r"1/2|0\.5", "draw", result.lower())
    if score := re.search(r"(\d{1,3}) ?[-–:] ?(\d{1,3})", text):
        south, north = int(score[1]), int(score[2])
        if south + north == 1:
            return final.winner != north
        if sorted((south, north)) != sorted(final.scores):
            return True
    if winner := re.search(r"(south|north) w", text):
        return final.winner != NAME_KEYS.index(winner[1])
    return "draw" in text and final.winner is not None
