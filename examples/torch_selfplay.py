"""Self-play on TorchBatchEnv in one file: actor-critic with every tensor on one device."""

import torch
from torch import nn

from kalah_agents import play_match
from kalah_env import TorchBatchEnv

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Policy(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(12 * 16, 128), nn.ReLU(), nn.Linear(128, 7))

    def forward(self, observation: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        pits = observation.view(-1, 2, 7)[:, :, :6].long().clamp(max=15)
        outputs = self.layers(nn.functional.one_hot(pits, 16).flatten(1).float())
        return outputs[:, :6], outputs[:, 6]


def train(updates: int = 500, games: int = 512) -> Policy:
    torch.manual_seed(0)
    policy = Policy().to(DEVICE)
    optimizer = torch.optim.Adam(policy.parameters(), 5e-3)
    env = TorchBatchEnv(games, reward="seeds", device=DEVICE)
    step = env.reset(seed=0)
    forfeits = torch.zeros((), device=DEVICE)
    for _ in range(updates):
        logits, value = policy(step.observation)
        moves = torch.distributions.Categorical(logits=logits.masked_fill(~step.action_mask, -1e9))
        actions, mover = moves.sample(), step.player
        step = env.step(actions)
        forfeits += step.illegal.sum()
        with torch.no_grad():
            # The next value is the next mover's: it keeps its sign only after an extra turn.
            sign = torch.where(step.player == mover, 1.0, -1.0) * ~step.terminated
            target = step.reward / 8 + sign * policy(step.observation)[1]
        error = target - value
        loss = error.square() - error.detach() * moves.log_prob(actions) - 0.08 * moves.entropy()
        optimizer.zero_grad()
        loss.mean().backward()
        optimizer.step()
    assert forfeits == 0
    return policy


if __name__ == "__main__":
    match = play_match(train(), "random", games=400)
    print(match)
    assert match.score > 0.8
