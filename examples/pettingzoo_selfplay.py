"""Learn Kalah by self-play, in PettingZoo's own loop. Copy this file to start a method of yours."""

import numpy as np
import torch
from torch import nn

from kalah_agents import Encoder, play_match
from kalah_env import kalah_v0
from kalah_train import OpponentPool, advantages

SEEDS_PER_UNIT = 4  # Rewards are seeds. In these units they suit a small network.


class Policy(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        encoder = Encoder(encoding="pits-v1")
        hidden = nn.Linear(encoder.features, 256), nn.ReLU()
        self.layers = nn.Sequential(encoder, *hidden, nn.Linear(256, 7))

    def forward(self, observation: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = self.layers(observation)
        return outputs[:, :6].masked_fill(observation[:, :6] == 0, -1e9), outputs[:, 6]


@torch.inference_mode()
def play(env, policy, rivals, rng):
    """One game, with a row for each move. The policy plays any seat that has no rival."""
    env.reset(seed=int(rng.integers(2**32)))
    for name in env.agent_iter():
        seen, _, terminated, truncated, _ = env.last()
        if terminated or truncated:
            env.step(None)
            continue
        if name in rivals:
            action = rivals[name].act(env.board)
        else:
            logits, _ = policy(torch.from_numpy(seen["observation"][None]))
            action = int(np.argmax(logits[0].numpy() + rng.gumbel(size=6)))  # This samples.
        env.step(action)
        seat, is_ours = env.possible_agents.index(name), name not in rivals
        yield seen["observation"], action, seat, env.rewards[name], env.terminations[name], is_ours


def train(updates: int = 1200, seed: int = 0) -> Policy:
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    env = kalah_v0.env(reward="seeds", opening_sowings=(0, 10))
    policy, rng = Policy(), np.random.default_rng(seed)
    optimizer, pool = torch.optim.Adam(policy.parameters()), OpponentPool(policy, seed=seed)
    for update in range(updates):
        if update % 50 == 0:
            pool.snapshot()
            print(f"update {update} of {updates}")
        # Six games against itself, and one in each seat against an earlier self.
        games = [{}] * 6 + [{name: pool.sample()} for name in env.possible_agents]
        rows = [row for rivals in games for row in play(env, policy, rivals, rng)]
        columns = (torch.as_tensor(np.array(column)) for column in zip(*rows, strict=True))
        observations, actions, seats, rewards, ended, is_ours = columns

        logits, values = policy(observations)
        # A move can earn another, so the seats decide the signs. The last row is never used.
        after = [*range(len(rows)), 0]
        gains = advantages(rewards / SEEDS_PER_UNIT, values[after], seats[after], ended, 1, 0.5)
        moves = torch.distributions.Categorical(logits=logits)
        losses = (values - (values.detach() + gains)).square() / 2
        losses = losses - is_ours * (gains * moves.log_prob(actions) + 0.25 * moves.entropy())

        optimizer.param_groups[0]["lr"] = 0.008 * (1 - update / updates)
        optimizer.zero_grad()
        losses.mean().backward()
        optimizer.step()
    return policy


if __name__ == "__main__":
    print(play_match(train(), "minimax:depth=2", games=400))
