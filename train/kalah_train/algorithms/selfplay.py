"""An actor-critic that plays both seats, and goes back to where its values were most wrong."""

import copy
from typing import Any, ClassVar

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor, nn
from torch.nn.functional import huber_loss

from kalah_agents import exploitability
from kalah_env import BatchEnv, Positions, TorchBatchEnv
from kalah_train import Archive, OpponentPool, Rollout, SelfPlayConfig, Soap
from kalah_train.algorithms.rollout import NO_RIVAL, Games, judge, play
from kalah_train.algorithms.valued import ValuedTrainer

_WARM_UP_UPDATES = 10
_HUBER_SEEDS = 2.0
_OPENING_DRAWS = 1 << 15
_LEAST_SNAPSHOTS = 10
_EXPLOITED_POSITIONS = 3000
_ADVERSARY: dict[str, Any] = {"games": 100, "budget": 20_000, "weaknesses": 0, "progress": False}


class SelfPlay(ValuedTrainer):
    """Self-play with no search, teacher or solver.

    A subclass may replace `starts`, `build_network`, `build_optimizer` and `loss`:

    >>> class FromOpenings(SelfPlay):
    ...     def starts(self, count):
    ...         return self.openings.draw(count)
    """

    Config = SelfPlayConfig
    name = "selfplay"
    revision = 2
    useful_threads, auto_device = 2, "cpu"
    saved: ClassVar[tuple[str, ...]] = (
        *("model", "optimizer", "updates", "games", "openings", "archive", "exploited"),
        *("pool", "rival", "rival_number", "magnet", "snapshots"),
    )
    config: SelfPlayConfig
    openings: Archive
    """Distinct positions after up to `opening_sowings` random moves, to be drawn evenly."""
    archive: Archive
    """The latest positions of its games, to be drawn by `priorities`."""
    entropy_weight: Tensor
    """That of this iteration, in seeds."""

    def __init__(self, config: SelfPlayConfig) -> None:
        super().__init__(config)
        if self.value != "margin":
            raise ValueError(f'selfplay learns margins, so value is "margin", not {self.value!r}')
        rules, count, device = config.rules, config.games, self.device
        self.env: Any = BatchEnv(count, rules, reward="seeds")
        if device.type != "cpu":
            self.env = TorchBatchEnv(count, rules, reward="seeds", device=device)
        drawn = Positions.openings(_OPENING_DRAWS, rules, (0, config.opening_sowings), self.rng)
        distinct = np.unique(drawn.observation, axis=0)
        sizes = len(distinct), config.archive, _EXPLOITED_POSITIONS
        self.openings, self.archive, self.exploited = (
            Archive(rules, size, device, self._seed()) for size in sizes
        )
        self.openings.add(distinct)
        numbers = torch.arange(count, device=device)
        against_pool = count * config.pool_share if config.opponent == "pool" else 0
        seats = torch.where(numbers < against_pool, numbers % 2, NO_RIVAL)
        self.games = Games(self.openings.draw(count), seats, torch.zeros(2, device=device))
        judge(self.module.eval(), self.games.observations)  # A wrong shape fails here.

        draw: Any = config.pool_draw
        self.pool = OpponentPool(self.module, config.pool_size, draw=draw, seed=self._seed())
        self.rival = copy.deepcopy(self.module) if config.opponent == "pool" else None
        self.magnet = copy.deepcopy(self.module) if config.magnet else None
        self.snapshots, self.rival_number = 0, 0
        self.entropy_weight = torch.zeros((), device=device)
        self._generator = torch.Generator("cpu" if device.type == "meta" else device)
        self._graph: tuple[torch.cuda.CUDAGraph, list[Tensor], Any] | None = None
        self._is_warm, self._is_bfloat16 = False, config.bfloat16 and _has_bfloat16(device)

    def build_network(self) -> nn.Module:
        """A torch `Model` of margins: `(logits, value)`, and better with action values too."""
        network: nn.Module = super().build_network()
        head: Any = network.get_submodule("layers")
        head[-1].weight.data *= 0.1  # The first policy is then nearly uniform.
        return network

    def build_optimizer(self) -> torch.optim.Optimizer:
        """The optimizer of `self.model`: SOAP. Its rate is set before each update."""
        rate, decay = self.config.learning_rate, self.config.weight_decay
        return Soap(self.model.parameters(), rate, decay, betas=(0.85, 0.95), light=True)

    def starts(self, count: int) -> Tensor:
        """`count` observations of unfinished games, on `self.device`, for games that restart."""
        config, starts = self.config, self.openings.draw(count)
        shares = (self.archive, config.archive_share), (self.exploited, config.best_response)
        for archive, share in shares:
            if len(archive):
                starts = torch.where(self._luck(count, 1) < share, archive.draw(count), starts)
        return starts

    def priorities(self, rollout: Rollout) -> Tensor:
        """How much each position deserves another game: its error, if the game is close."""
        seen = rollout.observations
        margin = seen[:, self.config.pits] - seen[:, -1] + rollout.greedy_values
        return rollout.errors.abs() / (1 + (margin / self.config.close_margin) ** 2)

    def loss(self, rollout: Rollout) -> Tensor:
        """What an update descends, in seeds."""
        # The action values give the gradient for every action, played or not. The policy gradient
        # adds what they got wrong about the one that was played.
        known = rollout.action_values.detach() - self.entropy_weight * rollout.log_policy
        missed = rollout.played(rollout.log_policy) * rollout.errors * rollout.sampled
        loss = -(rollout.expected(known) + missed).mean()
        if self.magnet is not None:
            loss = loss + self.config.magnet * rollout.divergence(self.magnet)

        played = rollout.played(rollout.action_values)
        error = huber_loss(played, played.detach() + rollout.errors, delta=_HUBER_SEEDS)
        for_search = huber_loss(rollout.values, rollout.greedy_values, delta=_HUBER_SEEDS)
        return loss + self.config.value_weight * (error + 0.1 * for_search)

    def iterate(self, fraction: float) -> tuple[int, dict[str, Any]]:
        """Play `rollout` moves in every game, and update the network once."""
        config = self.config
        due = self.updates // config.snapshot_every + int(fraction * _LEAST_SNAPSHOTS) + 1
        if self.snapshots != due:
            self.snapshots = due
            self._take_snapshot()
        self._generator.manual_seed(self._seed())
        self.entropy_weight.fill_(config.entropy * (1 - fraction) + config.final_entropy * fraction)
        starts = torch.as_tensor(self.starts(config.games), device=self.device).float()
        is_cut = self._luck(config.games, 1) < config.restart_share
        observations = torch.where(is_cut, starts, self.games.observations)

        inputs = starts, self._luck(config.rollout, config.games), observations, *self.games[1:]
        # A graph runs no Python, and a subclass's loss may need to.
        is_fixed = self.device.type == "cuda" and type(self) is SelfPlay and self._is_warm
        self.games, seen, priorities, figures = (self._replay if is_fixed else self._learn)(*inputs)
        self._is_warm = True
        self.archive.add(seen, priorities)
        self._schedule(fraction, _WARM_UP_UPDATES)
        self.optimizer.step()
        return len(seen), figures

    def _learn(self, starts: Tensor, luck: Tensor, *games: Tensor) -> Any:
        """Play, and leave the gradients in the network. It learns from the pass that acts."""
        self.optimizer.zero_grad()
        players = self.module.train(), self.rival
        with torch.autocast("cuda" if luck.is_cuda else "cpu", torch.bfloat16, self._is_bfloat16):
            rollout, after = play(self.config, self.env, *players, Games(*games), starts, luck)
        self.loss(rollout).backward()
        with torch.no_grad():
            entropy = -rollout.expected(rollout.log_policy).mean()
            figures = {"value_error": rollout.errors.abs().mean(), "entropy": entropy}
            return after, rollout.observations, self.priorities(rollout), figures

    def _replay(self, *inputs: Tensor) -> Any:
        """`_learn` as a CUDA graph, which reads its inputs and writes its results in place."""
        with torch.cuda.device(self.device):
            if self._graph is None:
                graph, kept = torch.cuda.CUDAGraph(), [each.clone() for each in inputs]
                with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
                    self._graph = graph, kept, self._learn(*kept)
            graph, kept, results = self._graph
            for home, given in zip(kept, inputs, strict=True):
                home.copy_(given)
            graph.replay()
        self.env.replayed(self.config.rollout)
        return results

    def _take_snapshot(self) -> None:
        """Renew the magnet, the rival and the best response, if the settings ask for them."""
        if self.magnet is not None:
            self.magnet.load_state_dict(self.module.state_dict())
        if self.rival is not None:
            points, games = self.games.tally.tolist()
            if games:
                met = list(self.pool.mix())[self.rival_number]
                self.pool.record(met, 1 - points / games, int(games))
            self.games.tally.zero_()
            self.pool.snapshot()
            self.rival_number = list(self.pool.mix()).index(rival := self.pool.sample())
            self.rival.load_state_dict(self.pool.module(rival).state_dict())
        if self.config.best_response:
            found = exploitability(
                self.policy(), self.config.rules, seed=self._seed(), **_ADVERSARY
            )
            self.exploited.add(found.exploited_positions)

    def _luck(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self._generator, device=self.device)

    def _seed(self) -> int:
        return int(self.rng.integers(2**63))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint. One of revision 1 gives only its network."""
        if "archive" in state:
            super().load_state_dict(state)
        else:
            self.model.load_state_dict(state["model"])


def _has_bfloat16(device: torch.device) -> bool:
    """Whether its hardware multiplies them. Emulating that is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and bool(get_host_cpu_features().get("avx512bf16"))
