"""Collect games through RLlib's PettingZooEnv and make a masked PPO update, in self-play."""

from typing import Any

import ray
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv
from ray.tune.registry import register_env

from kalah_env import kalah_v0


class MaskedPolicy(TorchRLModule, ValueFunctionAPI):
    def setup(self) -> None:
        self.body = torch.nn.Sequential(torch.nn.Linear(14, 64), torch.nn.ReLU())
        self.actor, self.critic = torch.nn.Linear(64, 6), torch.nn.Linear(64, 1)

    def _forward(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        seen = batch[Columns.OBS]
        logits = self.actor(self.body(seen["observation"] / 8))
        return {Columns.ACTION_DIST_INPUTS: logits.masked_fill(seen["action_mask"] == 0, -1e9)}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> torch.Tensor:
        return self.critic(self.body(batch[Columns.OBS]["observation"] / 8)).squeeze(-1)


ray.init("local", num_cpus=1, include_dashboard=False)
register_env("kalah", lambda _: PettingZooEnv(kalah_v0.env(illegal_move="raise")))
algorithm = (
    PPOConfig()
    .environment("kalah", disable_env_checking=True)  # RLlib's check plays masked actions.
    .env_runners(num_env_runners=0, batch_mode="complete_episodes")
    .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    .rl_module(rl_module_spec=RLModuleSpec(module_class=MaskedPolicy))
    .training(train_batch_size_per_learner=512, num_epochs=2, gamma=1.0)
    .build_algo()
)
before = algorithm.get_module("shared").actor.weight.clone()
games = algorithm.train()["env_runners"]["num_episodes"]
assert games > 0
assert not algorithm.get_module("shared").actor.weight.equal(before)
print(f"RLlib: {games:.0f} legal games and one update")
ray.shutdown()
