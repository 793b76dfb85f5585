"""Frozen copies of a learner, for it to play against."""

import copy
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from torch import nn

from kalah_agents import Agent, make_agent
from kalah_agents.loading.adapters import is_sb3
from kalah_agents.models.torch_model import frozen_copy
from kalah_env.checks import one_of, whole_number
from kalah_env.positions import Seed, draw_key, generator

_GAMES_REMEMBERED = 200
_LEAST_WEIGHT = 0.01  # A beaten snapshot is still met, or its score could never change.


@dataclass
class _Snapshot:
    module: nn.Module
    statistics: Any
    """A copy of an SB3 model's `VecNormalize`, if it has one."""
    score: float = 0.5
    games: int = 1


class OpponentPool:
    """The latest snapshots of a learner. Each is an agent that no later training changes.

    Name the pool in a `Trainer`'s `saved`, and checkpoints keep it.

    Args:
        learner: A torch module from observations to logits, or an SB3 model.
        size: How many snapshots are kept. The oldest makes way.
        draw: "uniform", or "hard", which weights a snapshot by the square of its score against the
            learner, as prioritised fictitious self-play does (Vinyals et al., 2019).
        temperature: As in `make_agent`: at 1 a snapshot samples, and at 0 it plays its best move.
        seed: Of the draws and of the snapshots' moves.

    >>> pool = OpponentPool(nn.Linear(14, 6), draw="hard")
    >>> first, second = pool.snapshot(), pool.snapshot()
    >>> pool.record(first, score=0.9, games=100)  # The learner scored 0.9 against it.
    >>> [round(chance, 2) for chance in pool.mix().values()]
    [0.04, 0.96]
    """

    learner: Any
    """What `snapshot` copies. Set it anew if you reload your model."""

    def __init__(
        self,
        learner: Any,
        size: int = 10,
        *,
        draw: Literal["uniform", "hard"] = "uniform",
        temperature: float = 1.0,
        seed: Seed = None,
    ) -> None:
        self.learner = learner
        if not (is_sb3(learner) or isinstance(learner, nn.Module)):
            raise TypeError(
                f"a pool copies a torch module or an SB3 model, not a {type(learner).__name__}; "
                "give it the model itself"
            )
        self._size = whole_number("size", size, 1, 2**31)
        self._draw, self._temperature = one_of("draw", draw, ("uniform", "hard")), temperature
        make_agent(learner, temperature=temperature)  # What cannot play is refused now.
        self._rng = generator(seed)
        self._snapshots: dict[Agent, _Snapshot] = {}

    def __len__(self) -> int:
        return len(self._snapshots)

    def snapshot(self) -> Agent:
        """Add a frozen copy of the learner as it is now, and return it."""
        learner = self.learner
        rules = make_agent(learner).rules  # It also checks what an SB3 model observes by now.
        if len(self) == self._size:
            del self._snapshots[next(iter(self._snapshots))]
        statistics = getattr(learner, "get_vec_normalize_env", lambda: None)()
        module = getattr(learner, "policy", learner) if is_sb3(learner) else learner
        frozen = _Snapshot(frozen_copy(module), copy.deepcopy(statistics))
        agent = make_agent(
            frozen.module,
            draw_key(self._rng),
            rules,
            normalize=(frozen.statistics or False) if is_sb3(frozen.module) else None,
            temperature=self._temperature,
        )
        self._snapshots[agent] = frozen
        return agent

    def mix(self) -> dict[Agent, float]:
        """Each snapshot, oldest first, with its chance of being drawn. `set_opponent` takes it."""
        if not self._snapshots:
            raise ValueError("the pool is empty; call snapshot() first")
        weights = np.ones(len(self))
        if self._draw == "hard":
            scores = np.array([each.score for each in self._snapshots.values()])
            weights = np.maximum((1 - scores) ** 2, _LEAST_WEIGHT)
        return dict(zip(self._snapshots, (weights / weights.sum()).tolist(), strict=True))

    def sample(self) -> Agent:
        """One snapshot, drawn as `mix` says."""
        mix = self.mix()
        return list(mix)[self._rng.choice(len(mix), p=list(mix.values()))]

    def record(self, snapshot: Agent, score: float, games: int = 1) -> None:
        """Note the learner's mean `score` in some `games` against `snapshot`: a win is 1, a loss 0.

        About the last 200 games count. A snapshot that has since made way is ignored.
        """
        if not 0 <= score <= 1:
            raise ValueError(f"score must be from 0 (lost) to 1 (won), not {score}")
        games = whole_number("games", games, 1, 2**63)
        if known := self._snapshots.get(snapshot):
            known.score += (float(score) - known.score) * games / (known.games + games)
            known.games = min(known.games + games, _GAMES_REMEMBERED)

    def module(self, snapshot: Agent) -> nn.Module:
        """The frozen torch module of `snapshot`, on the learner's device."""
        return self._snapshots[snapshot].module

    def state_dict(self) -> dict[str, Any]:
        """The snapshots' weights and scores, and the state of the draws."""
        snapshots = [
            {
                "weights": each.module.state_dict(),
                "moments": [vars(moments) for moments in _moments(each.statistics)],
                "score": each.score,
                "games": each.games,
            }
            for each in self._snapshots.values()
        ]
        return {"snapshots": snapshots, "rng": self._rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Replace the snapshots by those in `state`, which a pool of a like learner gave."""
        self._snapshots.clear()
        for stored in state["snapshots"]:
            agent = self.snapshot()
            snapshot = self._snapshots[agent]
            snapshot.module.load_state_dict(stored["weights"])
            for moments, values in zip(
                _moments(snapshot.statistics), stored["moments"], strict=True
            ):
                vars(moments).update(values)
            snapshot.score, snapshot.games = stored["score"], stored["games"]
        self._rng.bit_generator.state = state["rng"]


def _moments(statistics: Any) -> list[Any]:
    # A copied `VecNormalize` has no environment, and recurses when asked for what it lacks.
    moments = {} if statistics is None else vars(statistics).get("obs_rms", {})
    return list(moments.values()) if isinstance(moments, dict) else [moments]
