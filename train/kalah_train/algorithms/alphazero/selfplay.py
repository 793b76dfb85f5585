"""Self-play: searched moves in many games, turned into value targets."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from kalah_agents.models.architectures import forward
from kalah_agents.models.encoding import encode
from kalah_agents.models.network import Network, split_heads
from kalah_agents.search import puct
from kalah_env import Positions
from kalah_env.engine.batch import OTHER, OWN, Floats, Ints
from kalah_train.algorithms.alphazero.config import AlphaZeroConfig
from kalah_train.algorithms.layers import normalised


class Assignment(NamedTuple):
    """All that an actor needs, so that it can run on another machine."""

    config: AlphaZeroConfig
    network: Network
    games: Positions
    seed: int
    device: str


class Rollout(NamedTuple):
    rows: Ints
    """[position, 2]: the mover's row and the other row."""
    targets: Floats
    """[position, action]: the mover's future margin after each action; -inf where illegal."""
    games: Positions
    """Where the games stand afterwards."""


class Ply(NamedTuple):
    """One move in every game."""

    before: Positions
    action_values: Floats
    actions: Ints
    after: Positions


def play(assignment: Assignment) -> Rollout:
    config, network, games, seed, device = assignment
    rng = np.random.default_rng(seed)
    evaluate, style = _evaluator(network, device), puct.Style(config.exploration)
    plies = []
    for _ in range(config.rollout):
        values = puct.search(games, evaluate, config.simulations, style).action_values
        noise = rng.gumbel(size=values.shape)
        at_random = rng.random((len(games), 1)) < config.random_moves
        appeal = np.where(at_random & np.isfinite(values), 0, values / config.move_temperature)
        actions = (appeal + noise).argmax(axis=1)
        plies.append(Ply(games, values, actions, games.play(actions)))
        games = _restarted(plies[-1].after, config, rng)
    rows = np.concatenate([ply.before.packed[[OWN, OTHER]].T for ply in plies])
    return Rollout(rows, np.concatenate(value_targets(plies, config.trace)), games)


def value_targets(plies: list[Ply], trace: float) -> list[Floats]:
    """Correct each played move's searched value with what the later searches found.

    A position is worth its best action, whichever was played, so exploring biases nothing.
    """
    targets = [ply.action_values.copy() for ply in plies]
    games = np.arange(len(plies[0].before))
    for index in reversed(range(len(plies) - 1)):
        before, _, actions, after = plies[index]
        mover = before.player
        sign = np.where(after.is_over, 0, np.where(after.player == mover, 1, -1))
        later = after.margin(mover) - before.margin(mover) + sign * targets[index + 1].max(axis=1)
        targets[index][games, actions] += trace * (later - targets[index][games, actions])
    return targets


def new_games(count: int, config: AlphaZeroConfig, rng: np.random.Generator) -> Positions:
    return Positions.openings(count, config.rules, (0, config.opening_sowings), rng)


def _restarted(games: Positions, config: AlphaZeroConfig, rng: np.random.Generator) -> Positions:
    over = games.is_over
    if over.any():
        games = games[np.arange(len(games))]
        games.packed[:, over] = new_games(int(over.sum()), config, rng).packed
    return games


def _evaluator(network: Network, device: str) -> puct.Evaluator:
    tensors = [[torch.tensor(array, device=device) for array in layer] for layer in network.layers]
    layers = [partial(torch.addmm, bias, mat2=weight) for weight, bias in tensors]

    def evaluate(positions: Positions) -> puct.Guess:
        features = torch.from_numpy(encode(positions, network.encoding)).to(device)
        outputs = forward(network.architecture, layers, features, normalised)
        heads = split_heads(outputs.cpu().numpy(), network.rules.pits)
        return puct.Guess(*map(np.ascontiguousarray, heads))

    return evaluate
