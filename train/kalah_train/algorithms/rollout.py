"""Playing both seats of many games, and estimating what each move was worth, in seeds.

All shapes are fixed, and nothing is read back from a device. Whatever has an entry for each pit
lies in memory as `[pits, n]`: on a CPU, torch's softmax and sums are several times as fast so.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from kalah_env import Step
from kalah_train import SelfPlayConfig, model_outputs

NO_RIVAL = 2
_ILLEGAL_LOGIT = -1e4  # Not infinite, as its probability times its logarithm must be 0.


class Rollout(NamedTuple):
    """The moves of one iteration of `SelfPlay`, a row each. The network's outputs have gradients.

    Values are the seeds that the mover will still gain, less those that the opponent will.
    """

    observations: Tensor
    """`[n, 2 * pits + 2]`: what the mover saw."""
    log_policy: Tensor
    """`[n, pits]`: the network's log-probabilities."""
    action_values: Tensor
    """`[n, pits]`: its value for each action."""
    values: Tensor
    """`[n]`: its value for the position."""
    greedy_values: Tensor
    """`[n]`: what the action values come to under nearly greedy play."""
    actions: Tensor
    """`[n]`: the pits that were played."""
    sampled: Tensor
    """`[n]`: whether the action was drawn from the policy, and not chosen by a rival."""
    errors: Tensor
    """`[n]`: how much better the action turned out than its value said."""

    def played(self, by_pit: Tensor) -> Tensor:
        """From `[n, pits]`, the entries `[n]` of the actions that were played."""
        return by_pit.T.gather(0, self.actions[None])[0]

    def expected(self, by_pit: Tensor) -> Tensor:
        """The mean `[n]` of `[n, pits]` under the policy."""
        return (self.log_policy.T.exp() * by_pit.T).sum(0)

    def divergence(self, network: nn.Module) -> Tensor:
        """The policy's mean KL divergence from that of `network`, which gets no gradient."""
        with torch.no_grad():
            other = judge(network, self.observations)[0]
        return self.expected(self.log_policy - other.T).mean()


class Games(NamedTuple):
    """Where the games stand between iterations."""

    observations: Tensor
    rival_seats: Tensor
    """0 if the rival is to move, 1 if it waits, and `NO_RIVAL` or more if there is none."""
    tally: Tensor
    """The rival's points and its games that have ended, since it was chosen."""


def judge(network: nn.Module, observation: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Log-probabilities `[pits, n]`, action values `[pits, n]` and values `[n]`.

    A network with no action values has its value for each action: a plain actor-critic.
    """
    logits, value, *others = (each.float() for each in model_outputs(network, observation))
    pits = logits.shape[1]
    is_empty = observation[:, :pits].T.contiguous() == 0
    log_policy = logits.T.contiguous().masked_fill(is_empty, _ILLEGAL_LOGIT).log_softmax(0)
    return log_policy, others[0].T.contiguous() if others else value.expand(pits, -1), value


def play(
    config: SelfPlayConfig,
    env: Any,
    network: nn.Module,
    rival: nn.Module | None,
    games: Games,
    starts: Tensor,
    luck: Tensor,
) -> tuple[Rollout, Games]:
    """Play a move in each game for each row of `luck`, which is uniform on [0, 1).

    A game that ends goes on from a row of `starts`.
    """
    pits, seats, tally = config.pits, games.rival_seats, games.tally
    step = _in_tensors(env.restart(torch.ones_like(seats, dtype=torch.bool), games.observations))
    is_new = torch.ones_like(step.terminated)
    judged, moves = [], []
    for number, drawn in enumerate(luck, 1):
        seen, mover = step.observation, step.player
        judged.append(judge(network, seen))
        with torch.no_grad():
            log_policy, action_values, _ = judged[-1]
            greedy = (log_policy / config.value_temperature).softmax(0)
            if rival is not None:
                log_policy = torch.where(mover == seats, judge(rival, seen)[0], log_policy)
            totals = log_policy.exp().cumsum(0)
            actions = (totals < (1 - drawn) * totals[-1]).sum(0)
        step = _in_tensors(env.step(actions))
        # The environment pays a game's first lead with its first move. Values leave that out.
        lead = seen[:, pits] - seen[:, -1]
        gain, is_new = step.reward - is_new * lead, step.terminated
        sign = torch.where(step.player == mover, 1.0, -1.0) * ~is_new
        if rival is not None:
            points = (1 + (lead + gain).sign() * torch.where(mover == seats, 1, -1)) / 2
            counted = is_new & (seats < NO_RIVAL)
            tally = tally + torch.stack([(points * counted).sum(), counted.sum()])
        of_action = (each.gather(0, actions[None])[0] for each in (action_values.detach(), greedy))
        worth = (greedy * action_values.detach()).sum(0)
        moves.append((seen, actions, mover != seats, worth, gain, sign, *of_action))
        step = _in_tensors(env.restart(is_new, starts.roll(number, 0)))

    seen, actions, sampled, worths, gains, signs, expected, greediness = zip(*moves, strict=True)
    with torch.no_grad():
        log_policy, action_values, _ = judge(network, step.observation)
        target = ((log_policy / config.value_temperature).softmax(0) * action_values).sum(0)
    # Expected SARSA: a later move's error counts most if greedy play would have chosen that move.
    errors: list[Tensor] = []
    for move in reversed(range(len(moves))):
        errors.insert(0, gains[move] + signs[move] * target - expected[move])
        trace = config.gae_lambda + config.greedy_trace * greediness[move]
        target = worths[move] + trace.clamp(max=1) * errors[0]
    outputs = (torch.cat(each, -1).t() for each in zip(*judged, strict=True))
    rows = (torch.cat(each) for each in (worths, actions, sampled, tuple(errors)))
    rollout = Rollout(torch.cat(seen), *outputs, *rows)
    return rollout, Games(step.observation, seats ^ step.player, tally)


def _in_tensors(step: Step[Any]) -> Step[Tensor]:
    return Step(*map(torch.as_tensor, step))
