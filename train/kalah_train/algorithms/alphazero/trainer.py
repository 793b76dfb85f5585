"""AlphaZero for Kalah: search improves on the network, and the network learns the search."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch.nn.functional import huber_loss

from kalah_agents.loading.imports import dumps_by_value
from kalah_agents.models.torch_model import TorchModel
from kalah_agents.players.puct import SEEDS_PER_OUTCOME, SearchSettings
from kalah_agents.players.tree_search import TreeSearch
from kalah_env import Board, Positions
from kalah_env.positions import draw_key, live_positions
from kalah_env.usage import count_sowings
from kalah_train.algorithms.alphazero import selfplay
from kalah_train.algorithms.alphazero.replay import Replay
from kalah_train.algorithms.configs import AlphaZeroConfig
from kalah_train.algorithms.valued import ValuedTrainer

_WARM_UP_UPDATES = 30
_HUBER_SEEDS = 2.0


class AlphaZero(ValuedTrainer):
    """Self-play under `TreeSearch`, from the rules alone. To train your own network, subclass it:

    >>> class Mine(AlphaZero):
    ...     value = "outcome"  # Or "margin", the default.
    ...     def build_network(self):
    ...         return MyNetwork(self.config.pits, self.config.width)
    """

    Config = AlphaZeroConfig
    name = "alphazero"
    saved: ClassVar[tuple[str, ...]] = ("model", "optimizer", "replay", "updates")
    config: AlphaZeroConfig

    def __init__(self, config: AlphaZeroConfig) -> None:
        super().__init__(config)
        settings = SearchSettings(config.exploration, backup="mean")
        self._search = TreeSearch(self._module, config.simulations, self.value, settings=settings)
        self.replay = Replay(config.rules, config.replay)
        shares = np.array_split(np.arange(config.games), config.actors)
        self.games = [selfplay.new_games(share.size, config, self.rng) for share in shares]
        self._search.search(self.games[0][:2])  # A network of the wrong shape fails here.

    def starts(self) -> Positions | None:
        """Positions that new games are drawn from, asked each iteration. None: random openings."""
        return None

    def iterate(self, fraction: float) -> tuple[int, dict[str, float]]:
        """Play `rollout` moves in every game, then learn from the replay buffer."""
        config = self.config
        self._play()
        positions = config.games * config.rollout
        count_sowings(positions)
        losses: dict[str, float] = {}
        for _ in range(max(1, round(positions * config.reuse / config.batch_size))):
            self._schedule(fraction, _WARM_UP_UPDATES)
            losses = self._learn() if len(self.replay) else {}
        return positions, losses

    def _play(self) -> None:
        starts = self.starts()
        starts = None if starts is None else live_positions(starts, self.config.rules)
        assignments = [
            selfplay.Assignment(self.config, self._search, games, draw_key(self.rng), starts)
            for games in self.games
        ]
        if self.cluster:
            tasks = list(map(dumps_by_value, assignments))
            rollouts = dict(self.cluster.run(selfplay.play_pickled, tasks))
        else:
            rollouts = dict(enumerate(map(selfplay.play, assignments)))
        for actor in sorted(rollouts):
            rows, targets, self.games[actor] = rollouts[actor]
            self.replay.add(rows, targets)

    def _learn(self) -> dict[str, float]:
        config, unit = self.config, SEEDS_PER_OUTCOME if self.value == "outcome" else 1.0
        positions, searched = self.replay.sample(config.batch_size, self.rng)
        targets = torch.from_numpy(searched).to(self.device)
        legal = targets.isfinite()

        observation = TorchModel(self._module).as_tensor(positions.observation)
        logits, value, *action_values = (head.float() for head in self._module(observation))
        wanted = (targets / config.policy_temperature).softmax(1)
        policy_loss = -(wanted * logits.masked_fill(~legal, -1e9).log_softmax(1)).sum(1).mean()
        errors = {"value_loss": (value.reshape(-1), targets.amax(1))}
        if action_values:
            errors["action_value_loss"] = action_values[0][legal], targets[legal]
        losses = {k: huber_loss(unit * a, b, delta=_HUBER_SEEDS) for k, (a, b) in errors.items()}

        self._descend(policy_loss + config.value_weight * sum(losses.values()))
        return {k: each.item() for k, each in ({"policy_loss": policy_loss} | losses).items()}

    def state_dict(self) -> dict[str, Any]:
        """The network, optimizer, replay buffer and games, so that a run continues exactly."""
        return super().state_dict() | {"games": [list(map(str, games)) for games in self.games]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from a checkpoint."""
        super().load_state_dict(state)
        rules = self.config.rules
        self.games = [Positions(Board.parse(t, rules) for t in part) for part in state["games"]]
        if "rng" in state:  # Before version 3 it was kept here.
            self.rng.bit_generator.state = state["rng"]
