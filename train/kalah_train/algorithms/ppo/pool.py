"""Whom PPO plays against.

An `OpponentPool` would draw other moves from the same seed, and so change published runs.
"""

from collections import deque

import numpy as np

from kalah_agents.loading.spec import make_agent
from kalah_agents.models.network import Network
from kalah_agents.players.agent import Agent
from kalah_agents.players.networks import NetworkAgent
from kalah_env import Positions, Rules
from kalah_env.engine.batch import Ints
from kalah_train.algorithms.configs import SELF, PPOConfig


class Snapshot(NetworkAgent):
    """Samples from the policy, as the learner did, so that its games vary."""

    deterministic = False

    def choose(self, positions: Positions) -> Ints:
        logits = self.legal_logits(positions)
        noise = np.random.default_rng(self._key()).gumbel(size=logits.shape)
        return np.asarray((logits + noise).argmax(axis=1))


class Opponents:
    """The fixed opponents and the latest snapshots."""

    def __init__(self, config: PPOConfig) -> None:
        others = [spec for spec in config.opponents if spec.strip().lower() != SELF]
        self._fixed = [_fixed_opponent(spec, config.rules) for spec in others]
        self.self_share = len(config.opponents) - len(others)
        self.snapshots: deque[Network] = deque(maxlen=config.pool_size)

    def mix(self) -> dict[Agent, float]:
        frozen = {Snapshot(net): self.self_share / len(self.snapshots) for net in self.snapshots}
        return dict.fromkeys(self._fixed, 1.0) | frozen


def _fixed_opponent(spec: str, rules: Rules) -> Agent:
    try:
        return make_agent(spec, rules=rules)
    except ValueError as error:
        if "allow-pickle" not in str(error):
            raise
        raise ValueError(
            f"opening {spec} would run code, which a run's settings cannot permit. If you trust "
            f"it, put `old = make_agent({spec!r}, allow_pickle=True)` in my_module.py, and name "
            "the opponent my_module:old"
        ) from None
