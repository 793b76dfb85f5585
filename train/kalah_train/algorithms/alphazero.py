"""AlphaZero for Kalah: search improves on the network, and the network learns the search."""

from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import huber_loss

from kalah_agents import SearchSettings, TreeSearch
from kalah_env import BatchEnv, Board, Positions, Rules
from kalah_train import AlphaZeroConfig, model_outputs
from kalah_train.algorithms.valued import ValuedTrainer

_WARM_UP_UPDATES = 30
_HUBER_SEEDS = 2.0
_SEEDS_PER_UNIT = {"margin": 1.0, "outcome": 8.0}  # Targets are in seeds, for either kind of value.


class AlphaZero(ValuedTrainer):
    """Self-play under `TreeSearch`, from the rules alone. To train your own network, subclass it:

    >>> class Mine(AlphaZero):
    ...     value = "outcome"  # Or "margin", the default.
    ...     def build_network(self):
    ...         return MyNetwork(self.config.pits, self.config.width)
    """

    Config, name, revision, auto_device = AlphaZeroConfig, "alphazero", 2, "cpu"
    saved: ClassVar[tuple[str, ...]] = ("model", "optimizer", "replay", "updates")
    config: AlphaZeroConfig

    def __init__(self, config: AlphaZeroConfig) -> None:
        super().__init__(config)
        settings = SearchSettings(config.exploration, backup="mean")
        kind: Any = self.value
        self._search = TreeSearch(self.module, config.simulations, kind, settings=settings)
        self.replay = Replay(config.rules, config.replay)
        shares = np.array_split(np.arange(config.games), config.actors)
        self.games = [new_games(share.size, config, self.rng) for share in shares]
        self._search.search(self.games[0][:2])  # A network of the wrong shape fails here.

    def starts(self) -> Positions | None:
        """Positions that new games are drawn from, asked each iteration. None: random openings."""
        return None

    def iterate(self, fraction: float) -> tuple[int, dict[str, float]]:
        """Play `rollout` moves in every game, then learn from the replay buffer."""
        config, starts = self.config, self.starts()
        if starts is not None:  # This refuses finished games, and those of other rules.
            checking = BatchEnv(len(starts), config.rules)
            checking.reset(boards=starts)
            starts = checking.positions
        shares = [(games, int(self.rng.integers(2**63))) for games in self.games]
        rollouts = self.share_out(partial(play, config, self._search, starts), shares)
        for actor, rollout in enumerate(rollouts):
            observations, targets, self.games[actor] = rollout
            self.replay.add(observations, targets)
        positions, losses = config.games * config.rollout, {}
        for _ in range(max(1, round(positions * config.reuse / config.batch_size))):
            self._schedule(fraction, _WARM_UP_UPDATES)
            losses = self._learn()
        return positions, losses

    def _learn(self) -> dict[str, float]:
        config, unit = self.config, _SEEDS_PER_UNIT[self._search.value]
        observations, searched = self.replay.sample(config.batch_size, self.rng)
        targets = torch.from_numpy(searched).to(self.device)
        legal = targets.isfinite()

        seen = torch.from_numpy(observations).to(next(self.module.parameters()))
        logits, value, *action_values = (each.float() for each in model_outputs(self.module, seen))
        wanted = (targets / config.policy_temperature).softmax(1)
        policy_loss = -(wanted * logits.masked_fill(~legal, -1e9).log_softmax(1)).sum(1).mean()
        errors = {"value_loss": (value, targets.amax(1))}
        if action_values:
            errors["action_value_loss"] = action_values[0][legal], targets[legal]
        losses = {k: huber_loss(unit * a, b, delta=_HUBER_SEEDS) for k, (a, b) in errors.items()}

        if not (loss := policy_loss + config.value_weight * sum(losses.values())).isfinite():
            raise ValueError("training diverged; lower learning_rate")
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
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


class Ply(NamedTuple):
    """One move in every game."""

    observation: NDArray[Any]
    action_values: NDArray[Any]
    """What the search found, in seeds; -inf where illegal."""
    actions: NDArray[Any]
    reward: NDArray[Any]
    sign: NDArray[Any]
    """Of the next position's value: 1 after an extra turn, 0 after the end, and otherwise -1."""


def play(
    config: AlphaZeroConfig,
    search: TreeSearch,
    starts: Positions | None,
    share: tuple[Positions, int],
) -> tuple[NDArray[Any], NDArray[Any], Positions]:
    """A rollout of searched moves: (observations, targets for each action, the games after it)."""
    (games, seed), is_outcome = share, search.value == "outcome"
    rng, unit, plies = np.random.default_rng(seed), _SEEDS_PER_UNIT[search.value], []
    env = BatchEnv(len(games), config.rules, reward="outcome" if is_outcome else "seeds")
    for _ in range(config.rollout):
        before = env.reset(boards=games)
        values = search.search(games).action_values * unit
        noise = rng.gumbel(size=values.shape)
        at_random = rng.random((len(games), 1)) < config.random_moves
        appeal = np.where(at_random & np.isfinite(values), 0, values / config.move_temperature)
        actions = (appeal + noise).argmax(axis=1)
        seen, _, player, reward, ended, _ = env.step(actions)
        # The first move after a reset is also paid the lead so far, which a margin leaves out.
        reward = unit * reward if is_outcome else reward - games.margin(games.player)
        sign = np.where(player == before.player, 1, -1) * ~ended
        plies.append(Ply(before.observation, values, actions, reward, sign))
        if ended.any():
            fresh = new_games(int(ended.sum()), config, rng, starts)
            seen[ended], player[ended] = fresh.observation, fresh.player
        games = Positions.from_observations(seen, config.rules, player)
    observations = np.concatenate([ply.observation for ply in plies])
    return observations, np.concatenate(value_targets(plies, config.trace)), games


def value_targets(plies: list[Ply], trace: float) -> list[NDArray[Any]]:
    """Correct each played move's searched value with what the later searches found.

    A position is worth its best action, whichever was played, so exploring biases nothing.
    """
    targets = [ply.action_values.copy() for ply in plies]
    for index in reversed(range(len(plies) - 1)):
        ply = plies[index]
        played = np.arange(len(ply.actions)), ply.actions
        later = ply.reward + ply.sign * targets[index + 1].max(axis=1)
        targets[index][played] += trace * (later - targets[index][played])
    return targets


def new_games(
    count: int, config: AlphaZeroConfig, rng: np.random.Generator, starts: Positions | None = None
) -> Positions:
    if starts is not None:
        return starts[rng.integers(len(starts), size=count)]
    return Positions.openings(count, config.rules, (0, config.opening_sowings), rng)


class Replay:
    """A ring buffer of the most recent searched positions."""

    def __init__(self, rules: Rules, capacity: int) -> None:
        self._rules, self._added = rules, 0
        self._observations = np.zeros((capacity, 2 * rules.pits + 2), np.uint8)
        self._targets = np.zeros((capacity, rules.pits), np.float32)

    def __len__(self) -> int:
        return min(self._added, len(self._targets))

    def add(self, observations: NDArray[Any], targets: NDArray[Any]) -> None:
        slots = (self._added + np.arange(len(targets))) % len(self._targets)
        self._observations[slots], self._targets[slots] = observations, targets
        self._added += len(targets)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[NDArray[Any], NDArray[Any]]:
        chosen = rng.integers(len(self), size=count)
        return self._observations[chosen], self._targets[chosen]

    def state_dict(self) -> dict[str, Any]:
        observations, targets = self._observations[: len(self)], self._targets[: len(self)]
        return {"observations": observations, "targets": targets, "added": self._added}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._added, seen = state["added"], state.get("observations")
        self._targets[: len(self)] = np.asarray(state["targets"])
        self._observations[: len(self)] = self._unpacked(state["rows"]) if seen is None else seen

    def _unpacked(self, rows: torch.Tensor) -> NDArray[Any]:
        """Up to version 3, a position was two words with a byte for each pit, and its stores."""
        words = rows.numpy()
        pits = words[:, :2].copy().view(np.uint8).reshape(-1, 2, 8)[:, :, : self._rules.pits]
        # Before version 3 no stores were kept. Our network reads none, but they must add up.
        made_up = np.outer(self._rules.total_seeds - pits.sum(axis=(1, 2), dtype=int), [1, 0])
        stores = words[:, 2:] if words.shape[1] > 2 else made_up
        return np.dstack([pits, stores]).reshape(-1, self._observations.shape[1])
