"""Playing both seats of many games, and estimating what each move was worth, in seeds.

Whatever has an entry for each pit is laid out `[pits, n]`: on a CPU, torch's softmax and sums are
several times as fast that way round.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from kalah_env import BatchEnv, Positions, Step, TorchBatchEnv
from kalah_train import SelfPlayConfig, advantages, model_outputs

_ILLEGAL_LOGIT = -1e4  # Not infinite, as its probability times its logarithm must be 0.


class Rival(NamedTuple):
    """A snapshot, and the games in which it has a seat: South's if the game's number is even."""

    network: nn.Module
    games: slice


class Assignment(NamedTuple):
    """All that an actor needs, so that it can run on another machine."""

    config: SelfPlayConfig
    network: nn.Module
    rivals: list[Rival]
    games: Positions
    seed: int


class Samples(NamedTuple):
    """The moves of a rollout, with a row for each."""

    observations: Tensor
    actions: Tensor
    log_chances: Tensor
    """Of the action, when it was played."""
    returns: Tensor
    """The seeds that the mover goes on to gain, less the opponent's: an estimate."""
    is_learners: Tensor
    """False where a snapshot moved."""


class Rollout(NamedTuple):
    samples: Samples
    games: Positions
    """Where the games stand afterwards."""
    results: list[tuple[float, int]]
    """Against each rival, the learner's points and the games that ended."""


def judge(network: nn.Module, observation: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Log-probabilities `[pits, n]`, values `[n]` and action values `[pits, n]`.

    A network with no action values has its value for each action, which makes this plain PPO.
    """
    logits, value, *others = model_outputs(network, observation)
    pits = logits.shape[1]
    is_empty = observation[:, :pits].T.contiguous() == 0
    log_policy = logits.T.contiguous().masked_fill(is_empty, _ILLEGAL_LOGIT).log_softmax(0)
    return log_policy, value, others[0].T.contiguous() if others else value.expand(pits, -1)


def of_actions(by_pit: Tensor, actions: Tensor) -> Tensor:
    """From `[pits, n]`, the entries `[n]` of the actions played."""
    return by_pit.gather(0, actions[None])[0]


def position_values(log_policy: Tensor, action_values: Tensor, temperature: float) -> Tensor:
    """What each position is worth to a mover who explores less than the policy does."""
    return ((log_policy / temperature).softmax(0) * action_values).sum(0)


class _Games:
    """The two-agent games in tensors: on a CPU the compiled engine's, and elsewhere torch's."""

    def __init__(self, config: SelfPlayConfig, count: int, device: torch.device) -> None:
        settings: Any = {"reward": "seeds", "opening_sowings": (0, config.opening_sowings)}
        self._env: Any
        if _uses_engine(device):
            self._env = BatchEnv(count, config.rules, **settings)
        else:
            self._env = TorchBatchEnv(count, config.rules, device=device, **settings)

    def reset(self, seed: int, boards: Positions) -> Step[Tensor]:
        return Step(*map(torch.as_tensor, self._env.reset(seed, boards=boards)))

    def step(self, actions: Tensor) -> Step[Tensor]:
        return Step(*map(torch.as_tensor, self._env.step(actions)))


def _uses_engine(device: torch.device) -> bool:
    return device.type == "cpu"


@torch.no_grad()
def play(assignment: Assignment) -> Rollout:
    config, network, rivals, games, seed = assignment
    device, pits = next(network.parameters()).device, config.pits
    env, generator = _Games(config, len(games), device), torch.Generator(device).manual_seed(seed)
    numbers = torch.arange(len(games), device=device)
    steps, values = [env.reset(seed, games)], []
    moves: list[tuple[Tensor, ...]] = []
    while True:
        step = steps[-1]
        log_policy, _, action_values = judge(network, step.observation)
        is_learners = torch.ones_like(step.terminated)
        for rival in rivals:
            waiting = numbers[rival.games][step.player[rival.games] == numbers[rival.games] % 2]
            log_policy[:, waiting] = judge(rival.network, step.observation[waiting])[0]
            is_learners[waiting] = False
        values.append(position_values(log_policy, action_values, config.value_temperature))
        if len(moves) == config.rollout:
            break
        actions = _sample(log_policy, generator)
        played = of_actions(log_policy, actions), of_actions(action_values, actions)
        moves.append((actions, *played, is_learners))
        steps.append(env.step(actions))

    observations, _, players, rewards, ended, _ = map(torch.stack, zip(*steps, strict=True))
    actions, log_chances, expected, is_learners = map(torch.stack, zip(*moves, strict=True))
    # The environment pays a lead from before the first move with that move. Values leave it out.
    leads = observations[:-1, :, pits] - observations[:-1, :, -1]
    ended[0] = True
    gains = rewards[1:] - torch.where(ended[:-1], leads, 0)
    # The luck of drawing a better or worse action than usual is known, so it is taken out of the
    # return that earlier moves are credited with. This is expected SARSA(lambda).
    value = torch.stack(values)
    luck = expected - value[:-1]
    surprise = advantages(gains - luck, value, players, ended[1:], gae_lambda=config.gae_lambda)

    columns = observations[:-1], actions, log_chances, expected + surprise, is_learners
    outcomes = torch.where(is_learners, 1, -1) * (leads + gains).sign()
    return Rollout(
        Samples(*(column.flatten(0, 1) for column in columns)),
        Positions.from_observations(step.observation.cpu(), config.rules, step.player.cpu()),
        [_points(outcomes[:, each.games][ended[1:, each.games]]) for each in rivals],
    )


def _sample(log_policy: Tensor, generator: torch.Generator) -> Tensor:
    totals = log_policy.exp().cumsum(0)
    drawn = 1 - torch.rand(totals.shape[1], generator=generator, device=totals.device)
    return (totals < drawn * totals[-1]).sum(0)


def _points(outcomes: Tensor) -> tuple[float, int]:
    return float((outcomes + 1).sum()) / 2, len(outcomes)


def seat_rivals(networks: list[nn.Module], counts: np.ndarray) -> list[Rival]:
    """The first games are shared out, `counts` of them to each network."""
    ends = counts.cumsum().tolist()
    return [
        Rival(network, slice(end - count, end))
        for network, count, end in zip(networks, counts.tolist(), ends, strict=True)
    ]
