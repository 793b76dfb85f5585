"""PPO that plays both seats of the two-agent game, and learns from every move."""

import copy
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import huber_loss

from kalah_agents import Suite
from kalah_env import Positions
from kalah_train import OpponentPool, SelfPlayConfig
from kalah_train.algorithms.selfplay import rollout
from kalah_train.algorithms.selfplay.rollout import Samples, judge, of_actions, position_values
from kalah_train.algorithms.valued import ValuedTrainer

_WARM_UP_UPDATES = 10
_HUBER_SEEDS = 2.0


class SelfPlay(ValuedTrainer):
    """Self-play PPO, with no search, teacher or solver. To train your own network, subclass it:

    >>> class Mine(SelfPlay):
    ...     def build_network(self):
    ...         return MyNetwork(self.config.pits, self.config.width)  # Its values are margins.
    """

    Config = SelfPlayConfig
    name = "selfplay"
    saved: ClassVar[tuple[str, ...]] = (
        *("model", "optimizer", "updates", "rollouts"),
        *("games", "pool", "pool_games", "magnet"),
    )
    config: SelfPlayConfig

    def __init__(self, config: SelfPlayConfig) -> None:
        super().__init__(config)
        if self.value != "margin":
            raise ValueError(f'selfplay learns margins, so value is "margin", not {self.value!r}')
        self.games = [
            Positions.openings(share.size, config.rules, (0, config.opening_sowings), self.rng)
            for share in np.array_split(np.arange(config.games), config.actors)
        ]
        seen = torch.as_tensor(self.games[0][:2].observation, device=self.device)
        judge(self._module.eval(), seen)  # A wrong shape fails here.
        draw: Any = config.pool_draw
        seed = int(self.rng.integers(2**63))
        self.pool = OpponentPool(self._module, config.pool_size, draw=draw, seed=seed)
        self.pool_games = [np.zeros(0, np.int64) for _ in self.games]
        self.magnet = copy.deepcopy(self._module).eval() if config.magnet else None
        self.rollouts = 0
        self._suite = Suite.shipped(config.rules)

    def build_network(self) -> nn.Module:
        """A torch `Model` of margins: `(logits, value)`, and better with action values too."""
        network: nn.Module = super().build_network()
        head: Any = network.get_submodule("layers")
        head[-1].weight.data *= 0.1  # The first policy is then nearly uniform.
        return network

    def iterate(self, fraction: float) -> tuple[int, dict[str, float]]:
        """Play `rollout` moves in every game, and then learn from them."""
        config = self.config
        if self.rollouts % config.snapshot_every == 0:
            self._take_snapshot()
        self.rollouts += 1
        samples = self._play()

        allowed = np.arange(len(samples.actions))
        if self._suite:
            allowed = allowed[~self._suite.contains(samples.observations)]
        entropy_weight = config.entropy + fraction * (config.final_entropy - config.entropy)
        batches = min(len(allowed), -(-len(samples.actions) // config.batch_size))
        figures: dict[str, Tensor] = {}
        for _ in range(config.epochs if batches else 0):
            order = torch.as_tensor(self.rng.permutation(allowed), device=self.device)
            for rows in order.tensor_split(batches):
                self._schedule(fraction, _WARM_UP_UPDATES)
                batch = Samples(*(column.index_select(0, rows) for column in samples))
                figures = self._learn(batch, entropy_weight)
        return len(samples.actions), {name: each.item() for name, each in figures.items()}

    def _take_snapshot(self) -> None:
        if self.magnet is not None:
            self.magnet.load_state_dict(self._module.state_dict())
        if self.config.opponent == "pool":
            self.pool.snapshot()
            chances = list(self.pool.mix().values())
            self.pool_games = [
                self.rng.multinomial(round(len(games) * self.config.pool_share), chances)
                for games in self.games
            ]

    def _play(self) -> Samples:
        snapshots = list(self.pool.mix()) if len(self.pool) else []
        networks = [self.pool.module(snapshot).eval() for snapshot in snapshots]
        learner = self._module.eval()
        if self.cluster and self.device.type != "cpu":  # An actor may have no GPU.
            learner, *networks = (copy.deepcopy(each).cpu() for each in (learner, *networks))
        assignments = [
            rollout.Assignment(
                self.config,
                learner,
                rollout.seat_rivals(networks, counts),
                games,
                int(self.rng.integers(2**63)),
            )
            for games, counts in zip(self.games, self.pool_games, strict=True)
        ]
        rollouts = self.share_out(rollout.play, assignments)
        self._module.train()

        parts = []
        for actor, played in enumerate(rollouts):
            samples, self.games[actor], results = played
            parts.append(samples)
            for snapshot, (points, games) in zip(snapshots, results, strict=True):
                if games:
                    self.pool.record(snapshot, points / games, games)
        return Samples(*(torch.cat(column).to(self.device) for column in zip(*parts, strict=True)))

    def _learn(self, batch: Samples, entropy_weight: float) -> dict[str, Tensor]:
        config = self.config
        log_policy, value, action_values = judge(self._module, batch.observations)
        policy, played_value = log_policy.exp(), of_actions(action_values, batch.actions)

        # The action values give the gradient for every action, played or not. PPO's clipped term
        # adds what they got wrong about the one that was played.
        known = action_values.detach()
        advantage = batch.returns - played_value.detach()
        ratio = (of_actions(log_policy, batch.actions) - batch.log_chances).exp()
        clipped = ratio.clamp(1 - config.clip_range, 1 + config.clip_range)
        gain = torch.where(batch.is_learners, torch.min(ratio * advantage, clipped * advantage), 0)
        entropy = -(policy * log_policy).sum(0)
        gain = gain + (policy * known).sum(0) + entropy_weight * entropy
        if self.magnet is not None:
            with torch.no_grad():
                log_magnet = judge(self.magnet, batch.observations)[0]
            gain = gain - config.magnet * (policy * (log_policy - log_magnet)).sum(0)

        implied = position_values(log_policy.detach(), known, config.value_temperature)
        value_loss = huber_loss(played_value, batch.returns, delta=_HUBER_SEEDS)
        agreement = huber_loss(value, implied, delta=_HUBER_SEEDS)  # A search reads this value.
        self._descend(config.value_weight * (value_loss + 0.1 * agreement) - gain.mean())
        return {"value_loss": value_loss, "entropy": entropy.mean()}
