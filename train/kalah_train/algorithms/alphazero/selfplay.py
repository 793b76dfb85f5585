"""Self-play: searched moves in many games, turned into value targets, which are in seeds."""

from typing import NamedTuple

import cloudpickle
import numpy as np

from kalah_agents.players.puct import SEEDS_PER_OUTCOME
from kalah_agents.players.tree_search import TreeSearch
from kalah_env import Positions
from kalah_env.engine.batch import PLAYER, Floats, Ints
from kalah_env.positions import after_moves
from kalah_train.algorithms.configs import AlphaZeroConfig


class Assignment(NamedTuple):
    """All that an actor needs, so that it can run on another machine."""

    config: AlphaZeroConfig
    search: TreeSearch
    games: Positions
    seed: int
    starts: Positions | None = None


class Rollout(NamedTuple):
    rows: Ints
    """[position, 4]: the mover's row, the other row, and their stores."""
    targets: Floats
    """[position, action]: the mover's value after each action; -inf where illegal."""
    games: Positions
    """Where the games stand afterwards."""


class Ply(NamedTuple):
    """One move in every game."""

    before: Positions
    action_values: Floats
    actions: Ints
    after: Positions


def play(assignment: Assignment) -> Rollout:
    config, search, games, seed, starts = assignment
    rng, is_outcome = np.random.default_rng(seed), search.value == "outcome"
    plies = []
    for _ in range(config.rollout):
        values = search.search(games).action_values * (SEEDS_PER_OUTCOME if is_outcome else 1)
        noise = rng.gumbel(size=values.shape)
        at_random = rng.random((len(games), 1)) < config.random_moves
        appeal = np.where(at_random & np.isfinite(values), 0, values / config.move_temperature)
        actions = (appeal + noise).argmax(axis=1)
        plies.append(Ply(games, values, actions, after_moves(games, actions)))
        games = plies[-1].after[np.arange(len(games))]
        if (over := games.is_over).any():
            games.packed[:, over] = new_games(int(over.sum()), config, rng, starts).packed
    rows = np.concatenate([ply.before.packed[:PLAYER].T for ply in plies])
    return Rollout(rows, np.concatenate(value_targets(plies, config.trace, is_outcome)), games)


def play_pickled(assignment: bytes) -> Rollout:
    return play(cloudpickle.loads(assignment))


def value_targets(plies: list[Ply], trace: float, is_outcome: bool = False) -> list[Floats]:
    """Correct each played move's searched value with what the later searches found.

    A position is worth its best action, whichever was played, so exploring biases nothing.
    """
    targets = [ply.action_values.copy() for ply in plies]
    games = np.arange(len(plies[0].before))
    for index in reversed(range(len(plies) - 1)):
        before, _, actions, after = plies[index]
        mover = before.player
        sign = np.where(after.is_over, 0, np.where(after.player == mover, 1, -1))
        outcome = SEEDS_PER_OUTCOME * np.sign(after.margin(mover)) * after.is_over
        reward = outcome if is_outcome else after.margin(mover) - before.margin(mover)
        later = reward + sign * targets[index + 1].max(axis=1)
        targets[index][games, actions] += trace * (later - targets[index][games, actions])
    return targets


def new_games(
    count: int, config: AlphaZeroConfig, rng: np.random.Generator, starts: Positions | None = None
) -> Positions:
    if starts is not None:
        return starts[rng.integers(len(starts), size=count)]
    return Positions.openings(count, config.rules, (0, config.opening_sowings), rng)
