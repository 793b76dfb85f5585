"""From a record's lines to its games. Text that could mean two games is never guessed at."""

import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, cast

from kalah_env.board import Board
from kalah_env.checks import IllegalMoveError, one_of
from kalah_env.files import check_version
from kalah_env.notation.heading import (
    FIRST_PLAYER,
    NAME_KEYS,
    commented_headers,
    header_number,
    named_rules,
    starting_board,
    with_first_player,
)
from kalah_env.notation.lines import Line, might_name_players, read_lines
from kalah_env.notation.moves import (
    MOVE_WORD,
    NUMBERINGS,
    Numbering,
    Reading,
    describe,
    move_numbers,
    readings,
    split_words,
)
from kalah_env.rules import Rules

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

    def is_legal(self) -> bool:
        """Whether there is a legal way to take the moves."""
        return any(not reading.error for reading in self.readings())

    def actions(self) -> tuple[int, ...]:
        """The one legal way to take the moves."""
        tried = self.readings()
        legal = {reading.actions: reading for reading in reversed(tried) if not reading.error}
        if len(legal) > 1:
            raise ValueError(_ambiguity(list(legal.values())[::-1], self.start.rules.pits))
        if not legal:
            raise IllegalMoveError(self._failure(max(tried, key=lambda each: len(each.actions))))
        (reading,) = legal.values()
        self._warn_of_other_rules(reading)
        return reading.actions

    def _with_standard_capture(self) -> list[Reading]:
        if not self.rules_assumed:
            return []
        start = Board.parse(str(self.start), replace(self.start.rules, capture="standard"))
        return [each for each in self._replace(start=start).readings() if not each.error]

    def _failure(self, furthest: Reading) -> str:
        message = furthest.error
        if furthest.numbering:
            message += (
                f", with the numbers read as {describe(furthest.numbering, self.start.rules.pits)}"
            )
            message += "" if self.numbering else "; no other numbering gets further"
        if self._with_standard_capture():
            message += ". The moves are legal with standard capture: add a line 'capture: standard'"
        elif len(_paragraphs(self.lines)) > 1:
            message += ". Nor are the parts between blank lines all legal as games of their own"
        return message

    def _warn_of_other_rules(self, reading: Reading) -> None:
        final = reading.final
        results = [reading.result, *(line.text for line in self.lines if line.kind == "result")]
        if final.is_over and (wrong := [text for text in results if _contradicts(text, final)]):
            doubt = f"the record says {wrong[0]!r}, but its moves give '{final.status()}'"
        elif not final.is_over and any(r.final.is_over for r in self._with_standard_capture()):
            doubt = "these moves would finish a game with standard capture, but leave it unfinished"
        else:
            return
        warnings.warn(f"{doubt} in {final.rules}; check the rules", stacklevel=5)


def read_games(text: str, rules: Rules | None, numbering: str | None) -> list[Game]:
    """The games of a text, at least one. `rules` and `numbering` hold where it names none."""
    games: list[Game] = []
    for section in _sections(read_lines(text)):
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
        if line.kind == "title" and section and not any(each.kind != "comment" for each in gap):
            line = line._replace(kind="moves")  # Prose among moves is an error, not a heading.
        if section and not gap and line.kind == "comment" and FIRST_PLAYER.search(line.text):
            continue  # Right below moves, "# North to move" tells how that game stands.
        is_heading = might_name_players(line) and any(each.kind != "comment" for each in gap)
        if line.kind != "moves":
            gap.append(line)
            continue
        numbers = move_numbers(line.text)
        restarts = bool(numbers) and numbers[0] == 1 < last_number
        kinds = [each.kind for each in gap]
        if section and (is_heading or restarts or {"header", "title", "result"} & {*kinds}):
            ending = kinds.index("result") + 1 if "result" in kinds else 0
            if "header" in kinds[:ending]:  # That result stands in the next game's heading.
                ending = 0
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
    check_version("this record", header_number("kalah-record", header, 1), RECORD_VERSION)
    moves = [line for line in lines if line.kind == "moves"]
    titles = [line for line in lines if line.kind == "title"]
    if titles and not moves and not header:
        readings([(titles[0].number, titles[0].text)], Board(), None)  # Names what is no move.
        raise ValueError("the record has a title but no moves")
    above = [line for line in lines if not moves or line.number < moves[0].number]
    comments = [line.text for line in above if line.kind == "comment"]
    settings = named_rules(header, [line.text for line in titles], comments)
    turn_texts = [line.text for line in above if line.kind == "title"]
    if "start" not in header:
        turn_texts += comments
    header = commented_headers(comments) | header
    start = starting_board(settings, header.get("start"), rules or Rules())
    start = with_first_player(start, turn_texts, is_given="start" in header)
    named = {one_of("numbering", n, NUMBERINGS) for n in (numbering, header.get("numbering")) if n}
    if len(named) > 1:
        raise ValueError(f"the record's numbering is {header['numbering']}, not {numbering}")
    chosen = cast(Numbering | None, next(iter(named), None))
    game = Game(lines, start, header, chosen, rules is None and "capture" not in settings)
    if "kalah-record" in header:  # It was saved, so its names are names and its moves moves.
        return game
    return _without_players(_with_real_names(game))


def _with_real_names(game: Game) -> Game:
    """Refuse `South: c f`, which may be a turn as well as a name."""
    names = [line for line in game.lines if line.key in NAME_KEYS and split_words(line.text)]
    like_moves = [
        line
        for line in names
        if all(map(MOVE_WORD.fullmatch, split_words(line.text)))
        and not re.fullmatch("[A-H][a-h]+", line.text)
    ]
    lines = [line._replace(kind="moves") if line in like_moves else line for line in game.lines]
    for line in like_moves:
        words = split_words(line.text)
        is_spelt_out = len(words) > 1 and not any(word[1:].isalpha() for word in words)
        turns = readings([(line.number, line.text)], game.start, game.numbering)
        one_turn = [turn.letters for turn in turns if not turn.error and turn.letters.islower()]
        could_open = line == names[0] and one_turn and line.text == line.text.lower()
        if is_spelt_out or could_open or game._replace(lines=lines).is_legal():
            raise ValueError(
                f"line {line.number}: '{line.key}:' gives a player's name, but {line.text[:20]!r} "
                "looks like moves. Write moves without the side's name; if it is a name, put a "
                "line 'kalah-record: 1' above it"
            )
    return game


def _without_players(game: Game) -> Game:
    """Drop a title such as `Ed - Abe`, unless it could be the first moves."""
    moves = [line for line in game.lines if line.kind == "moves"]
    if len(moves) < 2:
        return game
    first = moves[0]
    rest = game._replace(lines=[line for line in game.lines if line != first])
    if might_name_players(first) and not game._replace(lines=[first]).is_legal():
        return rest
    is_pair = re.fullmatch(r"[a-h]{2,} [-–—] [a-h]{2,}", first.text, re.I)
    if is_pair and not re.search("[-–—]", moves[1].text) and rest.is_legal():
        raise ValueError(
            f"line {first.number}: {first.text[:40]!r} may be the players or moves; start the "
            "line with # if it is the players, and remove the dash if it is moves"
        )
    return game


def _paragraphs(lines: list[Line]) -> list[list[Line]]:
    paragraphs: list[list[Line]] = [[]]
    after_blank = False
    for line in lines:
        if line.kind == "moves":
            continues = move_numbers(line.text)[:1] > [1]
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
    if is_double_spaced or not all(part.is_legal() for part in parts):
        return [game]
    # Where case shows the side, a paragraph that opens with the wrong side's move is no new game.
    firsts = "".join(
        re.findall("[a-hA-H]|$", " ".join(split_words(p[0].text)))[0] for p in paragraphs
    )
    return [game] if firsts not in (firsts.lower(), firsts.upper()) and game.is_legal() else parts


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
    text = re.sub(r"1[/\u2044]2|0\.5", "draw", result.lower())
    if score := re.search(r"(\d{1,3}) ?[-–:] ?(\d{1,3})", text):
        south, north = int(score[1]), int(score[2])
        if south + north == 1:
            return final.winner != north
        if sorted((south, north)) != sorted(final.scores):
            return True
    if winner := re.search(r"(south|north) w", text):
        return final.winner != NAME_KEYS.index(winner[1])
    return "draw" in text and final.winner is not None
