"""Our PPO recipe in plain Stable-Baselines3, with validation curves as it learns."""

from sb3_contrib import MaskablePPO

from kalah_agents import evaluate
from kalah_train import GraderCallback, PPOConfig, ppo_env, ppo_settings

config = PPOConfig()
model = MaskablePPO("MlpPolicy", ppo_env(config), seed=0, **ppo_settings(config))
model.learn(config.steps, GraderCallback("runs/plain-ppo", every=500_000))
print(evaluate(model))
