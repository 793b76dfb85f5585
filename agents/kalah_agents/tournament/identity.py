"""Telling whether a name still means the agent that played a folder's games."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from kalah_agents.jobs.folder import ResultFolder
from kalah_agents.jobs.walk import warn_of_unknown_origin
from kalah_agents.jobs.workers import Workers
from kalah_agents.tournament.entrants import Entrant
from kalah_agents.tournament.ledger import GAME_KEYS, GAMES_FILE
from kalah_agents.tournament.referee import Fault, Questions, blame, perform
from kalah_env import Board, GameRecord, Positions, Rules

_MOVES_AT_ONCE = 500
_ROUNDING = 0.01  # In another batch, a network can break this share of its ties another way.
_RELEASE_0_1 = re.compile(r"(code|object) .*|user code|weights \w+")


def has_changed(folder: ResultFolder, entrant: Entrant, pool: Workers) -> bool:
    """Whether `entrant` is no longer the agent of its name in `folder`.

    One that repeats its answers is asked for its stored moves again: for all of them if its
    identity has changed, and otherwise for the first few hundred, in case it reads a file that has.
    Of any other, only the identity can tell.
    """
    stored = folder.stored["entrants"][entrant.name]
    is_same = stored == entrant.identity
    if entrant.payload is None:
        return not is_same
    moves, seeds = _stored_moves(folder, entrant.name), range(2)
    while part := list(itertools.islice(moves, _MOVES_AT_ONCE)):
        boards, played = zip(*part, strict=True)
        task = Questions((entrant,), Positions(boards), seeds, folder.stored.get("move_seconds"))
        ((_, rows),) = pool.run(perform, [task], if_lost=blame)
        if isinstance(rows, Fault) or not rows or rows[0] != rows[-1]:
            if _RELEASE_0_1.fullmatch(stored):
                warn_of_unknown_origin(folder.path, entrant.name)
                return False
            return not is_same
        differing = float(np.not_equal(rows[0]["actions"], played).mean())
        if is_same:
            return differing > _ROUNDING
        if differing:
            return True
        seeds = range(1)
    return False


def _stored_moves(folder: ResultFolder, name: str) -> Iterator[tuple[Board, int]]:
    rules = Rules(**folder.stored["rules"])
    for row in folder.rows(GAMES_FILE, GAME_KEYS):
        if name in (seats := (row["south"], row["north"])):
            game = GameRecord(row["moves"], Board.parse(row["start"], rules))
            for board, action in zip(game.boards, game.actions, strict=False):
                if seats[board.player] == name:
                    yield board, action
