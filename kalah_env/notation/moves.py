"""Moves written as letters or numbers, and every game that they could mean."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from kalah_env.board import Board
from kalah_env.checks import IllegalMoveError
from kalah_env.rules import SIDES

Numbering = Literal["actions", "pits", "board", "cells"]
NUMBERINGS: tuple[Numbering, ...] = ("actions", "pits", "board", "cells")

MOVE_WORD = re.compile(r"(\d*)([a-hA-H]*)[!?]*", re.A)
_WORD = re.compile(r"""((?:(?<![^\s,;\[])-(?=\d))?[^\s,;|"'`“”.:)>\[\]*+=→—–-]+)([.:)]?)""")
_SCORE = re.compile(r"(?<![^\s,;])(\d{1,3}) ?[-–:] ?(\d{1,3})[.,; ]*$")


class Word(NamedTuple):
    """Digits or letters. `marked` digits are followed by `.`, `)` or `:`, as move numbers are."""

    line: int
    text: str
    marked: bool = False


class Reading(NamedTuple):
    """One way to take the moves. If `error` is set, `actions` are those before it."""

    actions: tuple[int, ...]
    letters: str
    final: Board
    numbering: Numbering | None = None
    result: str = ""
    error: str = ""


def split_words(line: str) -> list[str]:
    """The words of a line, without separators or the label "moves"."""
    return [word for word, _ in _WORD.findall(line) if word.lower() not in ("move", "moves")]


def describe(numbering: Numbering, pits: int) -> str:
    """A numbering's name and meaning."""
    meanings = {
        "actions": f"each side 0-{pits - 1}",
        "pits": f"each side 1-{pits}",
        "board": f"South 1-{pits}, North {pits + 2}-{2 * pits + 1}",
        "cells": f"South 0-{pits - 1}, North {pits + 1}-{2 * pits}",
    }
    return f"{numbering} ({meanings[numbering]})"


def readings(
    lines: Sequence[tuple[int, str]], start: Board, numbering: Numbering | None
) -> list[Reading]:
    """Every way to take numbered lines of moves, legal or not; there is at least one."""
    if lines and (score := _SCORE.search(lines[-1][1])):
        total = int(score[1]) + int(score[2])
        rest = [*lines[:-1], (lines[-1][0], lines[-1][1][: score.start()])]
        if total in (1, start.rules.total_seeds) and _words(rest):
            ended = [r._replace(result=score[0]) for r in _readings(_words(rest), start, numbering)]
            return [*ended, *_readings(_words(lines), start, numbering)]
    return list(_readings(_words(lines), start, numbering))


def _words(lines: Sequence[tuple[int, str]]) -> list[Word]:
    words = []
    for number, line in lines:
        for text, mark in _WORD.findall(line):
            if text.lower() in ("move", "moves"):
                continue
            found = MOVE_WORD.fullmatch(text)
            if found is None or len(found[1]) > 500:
                raise ValueError(
                    f"line {number}: {text[:20]!r} is not a move. Moves are pit letters or "
                    "numbers, a title has a line of its own, comments start with #, and header "
                    "lines with rules, start, numbering, south or north"
                )
            digits, letters = found.groups()
            if digits:
                words.append(Word(number, digits, bool(mark) and not letters))
            if letters:
                words.append(Word(number, letters))
    return words


def _readings(words: list[Word], start: Board, numbering: Numbering | None) -> Iterator[Reading]:
    has_letters = not all(word.text.isdecimal() for word in words)
    if words and not has_letters and not any(word.marked for word in words[:-1]):
        words = [*words[:-1], words[-1]._replace(marked=False)]  # A full stop ends the moves.
    if error := _misplaced_number(words, has_letters):
        yield Reading((), "", start, error=error)
    elif has_letters or not words:
        yield _play([word for word in words if not word.text.isdecimal()], start, None)
    else:
        for moves in _without_move_numbers(words):
            for each in NUMBERINGS if numbering is None else (numbering,):
                yield _play(moves, start, each)


def _misplaced_number(words: list[Word], has_letters: bool) -> str:
    """A number that is no move must count the moves, or a move would be lost with it."""
    last, sowings = None, 0
    for index, word in enumerate(words):
        if not word.text.isdecimal() or not (has_letters or word.marked):
            sowings += len(word.text) if has_letters else 1
            continue
        number, ends = int(word.text), index == len(words) - 1
        if last is None:
            in_turn = index == 0 and (word.marked or number <= 1)
        else:
            in_turn = number in (last + 1, sowings + 1) or (word.marked and number == last)
        if has_letters and word.marked and number >= (last or 0):
            in_turn, ends = True, False
        if ends or not in_turn:
            cause = (
                "stands among letters, and is not the next move number; write all moves as "
                "letters or all as numbers"
                if has_letters and not word.marked
                else "is written as a move number, but is out of turn or has no move"
            )
            return f"line {word.line}: {word.text[:20]!r} {cause}"
        last = number
    return ""


def _without_move_numbers(words: list[Word]) -> Iterator[list[Word]]:
    """Twice if the lines start with 1, 2, 3..., which may or may not be moves."""
    if any(word.marked for word in words):
        yield [word for word in words if not word.marked]
        return
    rows: dict[int, list[Word]] = {}
    for word in words:
        rows.setdefault(word.line, []).append(word)
    column = [int(row[0].text) for row in rows.values() if len(row) > 1]
    if len(rows) > 1 and column in (list(range(len(rows))), list(range(1, len(rows) + 1))):
        yield [word for row in rows.values() for word in row[1:]]
    yield words


def _play(words: list[Word], board: Board, numbering: Numbering | None) -> Reading:
    text = "".join(word.text for word in words)
    has_sides = not (text.islower() or text.isupper())  # One case says nothing of turns.
    actions: list[int] = []
    letters = ""
    for word in words:
        mover = board.player
        for move in [word.text] if numbering in ("board", "cells") else word.text:
            try:
                if numbering is None:
                    in_case = str.upper if board.player else str.lower
                    action = board.action(move if has_sides else in_case(move))
                elif board.player != mover and len(words) > 1:
                    raise IllegalMoveError("digits that run together must be one player's turn")
                else:
                    action = _numbered_action(board, int(move), numbering)
            except IllegalMoveError as error:
                where = f"line {word.line}, move {len(actions) + 1} ({move[:20]})"
                return Reading(tuple(actions), letters, board, numbering, error=f"{where}: {error}")
            actions.append(action)
            letters += board.letter(action)
            board = board.play(action)
    return Reading(tuple(actions), letters, board, numbering)


def first_number(board: Board, numbering: Numbering) -> int:
    """The number of the mover's first pit."""
    north = board.player * (board.rules.pits + 1)
    return {"actions": 0, "pits": 1, "board": 1 + north, "cells": north}[numbering]


def _numbered_action(board: Board, number: int, numbering: Numbering) -> int:
    first, pits = first_number(board, numbering), board.rules.pits
    if board.is_over:
        raise IllegalMoveError("the game is over")
    if not first <= number < first + pits:
        raise IllegalMoveError(
            f"{SIDES[board.player]} is to move, from {first} to {first + pits - 1}"
        )
    if number - first not in board.legal_actions:
        raise IllegalMoveError(f"pit {board.letter(number - first)} is empty")
    return number - first
