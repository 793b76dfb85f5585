"""Playing pairs of games between two agents, many at once."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from kalah_agents.agent import Agent
from kalah_agents.suites.suite import suite_for
from kalah_env import Board, Positions, Rules
from kalah_env.checks import one_of, whole_number
from kalah_env.engine.batch import Ints
from kalah_env.positions import live_positions

MAX_GAMES = 1_000_000
PAIRS_AT_ONCE = 50

Openings = int | str | Positions | Iterable[Board]
"""A number of random sowings, "drawn" for the suite's drawn openings, or your own boards."""


class PlayedGames(NamedTuple):
    """Games 2k and 2k + 1 share opening k. The first agent is South in the even one."""

    margins: Ints
    """The first agent's final margin in each game, shape (games,)."""
    moves: list[str]
    """The letters of each game's moves."""


def pair_count(games: object) -> int:
    """Half of `games`, which must be an even number."""
    count = whole_number("games", games, 2, MAX_GAMES)
    if count % 2:
        raise ValueError(f"games must be even, not {count}: each opening is played from both seats")
    return count // 2


def draw_openings(openings: Openings, pairs: int, rules: Rules, seed: int) -> Positions:
    """An opening for each of `pairs`. More pairs under the same `seed` begin with the same ones."""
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
    """Legal actions, shape (n,), or an `AgentError` with the agent's name and the position."""
    return agent.answer(positions)


def play_pairs(
    agents: tuple[Agent, Agent], openings: Positions, on_finished: Callable[[int], object] = int
) -> PlayedGames:
    """Play each of `openings` from both seats, and call `on_finished` with the games that end.

    The games advance together, unless one of the `agents` remembers its game.
    """
    games = np.arange(2 * len(openings))
    batches = games[:, None] if any(agent.remembers for agent in agents) else [games]
    parts = [
        _play_together(agents, openings[batch // 2], batch & 1, on_finished) for batch in batches
    ]
    return joined(parts)


def joined(parts: list[PlayedGames]) -> PlayedGames:
    """The games of all `parts`, in order."""
    margins = np.concatenate([part.margins for part in parts])
    return PlayedGames(margins, [game for part in parts for game in part.moves])


def _play_together(
    agents: tuple[Agent, Agent], positions: Positions, seats: Ints, finish: Callable[[int], object]
) -> PlayedGames:
    """A game from each position, with the first agent in `seats`."""
    for agent in agents:
        agent.begin_game()
    games = np.arange(seats.size)
    margins = np.zeros(seats.size, np.int64)
    letters = []
    while games.size:
        movers = positions.player ^ seats[games]
        actions = np.empty(games.size, np.int64)
        for index, agent in enumerate(agents):
            if (theirs := np.flatnonzero(movers == index)).size:
                actions[theirs] = agent.answer(positions[theirs])
        letters.append(np.full(seats.size, ord(" "), np.uint8))
        letters[-1][games] = actions + np.where(positions.player, ord("A"), ord("a"))
        positions = positions.play(actions)
        margins[games] = positions.margin(seats[games])
        going_on = ~positions.is_over
        finish(games.size - int(going_on.sum()))
        games, positions = games[going_on], positions[going_on]
    return PlayedGames(margins, [row.tobytes().decode().rstrip() for row in np.stack(letters, 1)])
