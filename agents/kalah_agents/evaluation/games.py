"""Playing pairs of games between two agents, many at once."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from kalah_agents.agent import Agent, AgentError
from kalah_agents.evaluation.suite import suite_for
from kalah_env import Board, Positions, Rules
from kalah_env.checks import one_of, whole_number
from kalah_env.engine.batch import Ints
from kalah_env.positions import checked_actions, live_positions

MAX_GAMES = 1_000_000
PAIRS_AT_ONCE = 50

Openings = int | str | Positions | Iterable[Board]
"""A number of random sowings, "drawn" for the suite's drawn openings, or your own boards."""


class PlayedGames(NamedTuple):
    """Games 2k and 2k + 1 share opening k. The first agent is South in the even one."""

    margins: Ints  # The first agent's.
    moves: list[str]
    seconds: tuple[float, float]
    decisions: tuple[int, int]


def pair_count(games: object) -> int:
    count = whole_number("games", games, 2, MAX_GAMES)
    if count % 2:
        raise ValueError(f"games must be even, not {count}: each opening is played from both seats")
    return count // 2


def draw_openings(openings: Openings, pairs: int, rules: Rules, seed: int) -> Positions:
    """One opening per pair. More pairs under the same seed begin with the same openings."""
    rng = np.random.default_rng(seed)
    if isinstance(openings, str) and openings.strip().isdecimal():
        openings = int(openings)
    if isinstance(openings, int):
        return Positions.openings(pairs, rules, openings, rng)
    if isinstance(openings, str):
        one_of("openings (give a number of sowings, or a name)", openings, ("drawn",))
        suite = suite_for(rules, None)
        if suite is None:
            raise ValueError(f"no drawn openings ship for {rules}; make a suite and pass its own")
        boards = Positions(suite.drawn_openings)
        boards = boards[rng.permutation(len(boards))]
    else:
        boards = live_positions(openings, rules)
    return boards[np.arange(pairs) % len(boards)]


def ask(agent: Agent, positions: Positions) -> Ints:
    """The agent's legal actions, or an `AgentError` with its name and the position."""
    try:
        return _legal_answer(agent, positions)
    except AgentError:
        raise
    except Exception as batch_error:
        for index, board in enumerate(positions):
            try:
                _legal_answer(agent, positions[index : index + 1])
            except Exception as error:
                raise AgentError.at(agent.name, board, error) from error
        raise AgentError.at(agent.name, positions[0], batch_error) from batch_error


def _legal_answer(agent: Agent, positions: Positions) -> Ints:
    answer = agent.act_batch(positions)
    return checked_actions(positions.rules, positions.packed, answer, allow_empty=False)[0]


def play_pairs(
    agents: tuple[Agent, Agent], openings: Positions, on_finished: Callable[[int], object] = int
) -> PlayedGames:
    count = 2 * len(openings)
    games = np.arange(count)
    positions = openings[games // 2]
    margins = np.zeros(count, np.int64)
    letters = []
    seconds, decisions = [0.0, 0.0], [0, 0]
    while games.size:
        movers = positions.player ^ (games & 1)
        actions = np.empty(games.size, np.int64)
        for index, agent in enumerate(agents):
            theirs = np.flatnonzero(movers == index)
            if theirs.size:
                started = time.perf_counter()
                actions[theirs] = ask(agent, positions[theirs])
                seconds[index] += time.perf_counter() - started
                decisions[index] += theirs.size
        letters.append(np.full(count, ord(" "), np.uint8))
        letters[-1][games] = actions + np.where(positions.player, ord("A"), ord("a"))
        positions = positions.play(actions)
        margins[games] = positions.margin(games & 1)
        going_on = ~positions.is_over
        on_finished(games.size - int(going_on.sum()))
        games, positions = games[going_on], positions[going_on]
    moves = [row.tobytes().decode().rstrip() for row in np.stack(letters, axis=1)]
    return PlayedGames(margins, moves, (seconds[0], seconds[1]), (decisions[0], decisions[1]))
