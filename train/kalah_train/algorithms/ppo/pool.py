"""Frozen snapshots of the learner, to play against."""

from collections import deque

import numpy as np

from kalah_agents.agent import Agent
from kalah_agents.loading.networks import NetworkAgent
from kalah_agents.loading.spec import make_agent
from kalah_agents.models.network import Network
from kalah_env import Positions
from kalah_env.engine.batch import Ints
from kalah_train.algorithms.ppo.config import SELF, PPOConfig


class Snapshot(NetworkAgent):
    """Samples from the policy, as the learner did, so that its games vary."""

    deterministic = False

    def choose(self, positions: Positions) -> Ints:
        logits = self.legal_logits(positions)
        noise = np.random.default_rng(self._key()).gumbel(size=logits.shape)
        return np.asarray((logits + noise).argmax(axis=1))


class OpponentPool:
    """The fixed opponents and the latest snapshots."""

    def __init__(self, config: PPOConfig) -> None:
        others = [spec for spec in config.opponents if spec.strip().lower() != SELF]
        self._fixed = [make_agent(spec, rules=config.rules) for spec in others]
        self.self_share = len(config.opponents) - len(others)
        self.snapshots: deque[Network] = deque(maxlen=config.pool_size)

    def mix(self) -> dict[Agent, float]:
        frozen = {Snapshot(net): self.self_share / len(self.snapshots) for net in self.snapshots}
        return dict.fromkeys(self._fixed, 1.0) | frozen
