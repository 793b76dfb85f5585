"""Collect games through TorchRL's PettingZooWrapper and make a policy-gradient update."""

import torch
from tensordict import TensorDictBase
from torchrl.envs import PettingZooWrapper
from torchrl.modules import MaskedCategorical

from kalah_env import kalah_v0

AGENTS = ("player_0", "player_1")
network = torch.nn.Sequential(torch.nn.Linear(14, 64), torch.nn.ReLU(), torch.nn.Linear(64, 6))


def moves(seen: TensorDictBase) -> MaskedCategorical:
    mask = seen["action_mask"] | ~seen["mask"].unsqueeze(-1)  # A waiting agent may pick anything.
    return MaskedCategorical(network(seen["observation", "observation"] / 8), mask=mask)


def act(step: TensorDictBase) -> TensorDictBase:
    for agent in AGENTS:
        step[agent, "action"] = moves(step[agent]).sample()
    return step


env = PettingZooWrapper(kalah_v0.env(illegal_move="raise"), use_mask=True, categorical_actions=True)
games = [env.rollout(500, act) for _ in range(8)]

loss = torch.zeros(())
for game in games:
    assert game["next", "done"][-1].all()
    results = [game["next", agent, "reward"].sum() for agent in AGENTS]
    assert sum(results) == 0
    for agent, result in zip(AGENTS, results, strict=True):
        seen = game[agent]  # Each seat learns from its own moves and its own result.
        loss = loss - result * moves(seen).log_prob(seen["action"])[seen["mask"]].sum()

before = network[0].weight.clone()
loss.backward()
torch.optim.Adam(network.parameters(), 1e-3).step()
assert not network[0].weight.equal(before)
print(f"TorchRL: {len(games)} legal games and one update")
