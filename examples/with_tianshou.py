"""Collect games through Tianshou's PettingZooEnv and make a DQN update against a random player.

Tianshou bootstraps from the next sowing, whoever makes it. A horizon longer than any game avoids
that: each target is the learner's own return to the end.
"""

from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.multiagent.marl import MultiAgentOffPolicyAlgorithm
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.algorithm.random import MARLRandomDiscreteMaskedOffPolicyAlgorithm as RandomPlayer
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, PettingZooEnv
from tianshou.utils.net.common import Net
from tianshou.utils.torch_utils import policy_within_training_step

from kalah_env import kalah_v0


def make_env() -> PettingZooEnv:
    return PettingZooEnv(kalah_v0.env(reward="seeds", illegal_move="raise"))


env = make_env()
network = Net(state_shape=14, action_shape=6, hidden_sizes=[64])
policy = DiscreteQLearningPolicy(model=network, action_space=env.action_space, eps_training=0.2)
learner = DQN(policy=policy, optim=AdamOptimizerFactory(), gamma=1.0, n_step_return_horizon=200)
both = MultiAgentOffPolicyAlgorithm(algorithms=[learner, RandomPlayer(env.action_space)], env=env)

buffer = VectorReplayBuffer(10_000, 4)
collector = Collector(both, DummyVectorEnv([make_env] * 4), buffer, exploration_noise=True)
before = next(network.parameters()).clone()
with policy_within_training_step(both.policy):
    games = collector.collect(n_episode=16, reset_before_collect=True)
    both.update(buffer, sample_size=128)

assert (games.returns.sum(axis=1) == 0).all()
assert not next(network.parameters()).equal(before)
print(f"Tianshou: {games.n_collected_episodes} legal games and one update")
