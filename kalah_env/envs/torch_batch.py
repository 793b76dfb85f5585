"""`BatchEnv` in tensors. Importing this module loads torch."""

import functools
from types import FunctionType
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from kalah_env.board import Board
from kalah_env.checks import whole_number
from kalah_env.engine.elementwise import ArrayRules
from kalah_env.envs.batch import Batch, Step, game_flags
from kalah_env.envs.common import Reward, Scoring
from kalah_env.positions import Positions, used_starts
from kalah_env.rules import Rules
from kalah_env.usage import count_sowings

_WHOLE_NUMBERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_MOST_OPENINGS, _STEPS_PER_STOCK = 65_536, 64


class TorchBatchEnv(Batch[Tensor]):
    """Self-play games that stay on their device.

    `step` never reads a value back, so it cannot raise on one: an empty pit or a number that is
    no pit forfeits, and shows in `step.illegal`. The games are kept in place, so `step`,
    `sample_actions` and `restart` can be captured in a CUDA graph: register `generator` with the
    graph, and tell `replayed` of the steps that it has run.

    Args:
        num_envs: The number of games.
        rules: By default, Kalah(6,4).
        reward: "outcome" pays +1, 0 or -1 at the end; "seeds" pays each change in store difference.
        device: Any that torch knows, such as "cuda:1" or "mps".
        compile: Whether to fuse the step into one graph with `torch.compile`.
        opening_sowings: Random moves before each game, as in `BatchEnv`. Games that restart draw
            from a stock of openings on the device, which is renewed every 64 steps.

    >>> batch = TorchBatchEnv(2)
    >>> batch.step(torch.tensor([2, 0])).player.tolist()
    [0, 1]
    """

    generator: torch.Generator
    """The source of random actions and openings on the device."""

    def __init__(
        self,
        num_envs: int,
        rules: Rules | None = None,
        *,
        reward: Reward = "outcome",
        device: str | torch.device = "cpu",
        compile: bool = False,
        opening_sowings: int | tuple[int, int] = 0,
    ) -> None:
        super().__init__(num_envs, rules, opening_sowings)
        self._array_rules = ArrayRules.of(self.rules, torch.where)
        self._dense = Scoring(reward).dense
        try:
            self.device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError) as error:
            raise ValueError(f"torch cannot use the device {device!r}: {error}") from None
        self._compile = compile
        self.generator = torch.Generator("cpu" if self.device.type == "meta" else self.device)
        self.generator.seed()

        zeros = functools.partial(torch.zeros, dtype=torch.int32, device=self.device)
        self._cells = [zeros(self.num_envs) for _ in range(2 * self.rules.pits + 2)]
        self._player, self._paid = zeros(self.num_envs, dtype=torch.int8), zeros(self.num_envs)
        openings = min(16 * self.num_envs, _MOST_OPENINGS) if self._opening[1] else 0
        self._stock = zeros(len(self._cells) + 1, openings, dtype=torch.uint8)
        self.reset()

    def _begin(self, starts: Positions, seed: int | None) -> Step[Tensor]:
        if seed is not None:
            self.generator.manual_seed(int(seed))
        self._renew_stock()
        return self.restart(np.ones(self.num_envs, np.bool_), starts)

    def restart(
        self, which: Tensor | ArrayLike, starts: Tensor | Positions | ArrayLike
    ) -> Step[Tensor]:
        """Begin some games anew, with the arguments of `BatchEnv.restart`.

        If `starts` is a tensor, nothing is read back, and so its seed counts are not checked.
        """
        count, player = self.num_envs, torch.zeros_like(self._player)
        if not isinstance(starts, Tensor):
            which = game_flags(which.cpu() if isinstance(which, Tensor) else which, count)
            chosen = used_starts(starts, which, self.rules)
            rows = np.zeros((len(self._cells) + 1, count), np.uint8)
            rows[:, which] = _rows(chosen)
            on_device = torch.as_tensor(rows, device=self.device)
            starts, player = on_device[:-1].T, on_device[-1].to(torch.int8)
        which = torch.as_tensor(which, device=self.device)
        shape = count, len(self._cells)
        if which.dtype != torch.bool or which.shape != (count,) or starts.shape != shape:
            raise ValueError(
                f"expected {count} booleans and starts of shape {shape}, not {which.dtype} of "
                f"shape {tuple(which.shape)} and starts of shape {tuple(starts.shape)}"
            )
        begun = [*starts.to(self.device, torch.int32).T, player, 0]
        for kept, new in zip([*self._cells, self._player, self._paid], begun, strict=True):
            kept.copy_(torch.where(which, new, kept))
        observation, mask = _observe(self._cells)
        reward, no = torch.zeros_like(which, dtype=torch.float32), torch.zeros_like(which)
        return Step(observation, mask, self._player.clone(), reward, no, no.clone())

    def sample_actions(self) -> Tensor:
        """A uniformly random legal action for each game, shape (num_envs,)."""
        shape = self.num_envs, self.rules.pits
        luck = torch.rand(shape, generator=self.generator, device=self.device)
        actions: Tensor = self._maybe_compiled(_luckiest)(self._cells[: self.rules.pits], luck)
        return actions

    def step(self, actions: Tensor) -> Step[Tensor]:
        """Play one sowing in every game: `actions` has shape (num_envs,), on the same device."""
        if not isinstance(actions, Tensor) or actions.dtype not in _WHOLE_NUMBERS:
            raise TypeError("actions must be a tensor of whole pit numbers")
        if actions.shape != (self.num_envs,) or actions.device != self.device:
            raise ValueError(
                f"expected {self.num_envs} actions on {self.device}, "
                f"not shape {tuple(actions.shape)} on {actions.device}"
            )
        games = self._cells, self._player, self._paid
        results = self._maybe_compiled(_advance)(
            self._array_rules, self._dense, *games, actions.long(), self._successors()
        )
        if not (self.device.type == "cuda" and torch.cuda.is_current_stream_capturing()):
            self.replayed(1)
        observation, mask = self._maybe_compiled(_observe)(self._cells)
        return Step(observation, mask, self._player.clone(), *results)

    def replayed(self, steps: int) -> None:
        """Take note that a captured graph has run `step` this many times.

        A graph runs no Python, so this counts its moves and renews the stock of openings.
        """
        count_sowings(whole_number("steps", steps, 0, 2**40) * self.num_envs)
        self._stock_age += steps
        if self._stock_age >= _STEPS_PER_STOCK:
            self._renew_stock()

    def _renew_stock(self) -> None:
        self._stock_age = 0
        if size := self._stock.shape[1]:
            stock = Positions.openings(size, self.rules, self._opening, self._rng)
            self._stock.copy_(torch.from_numpy(_rows(stock)))

    def _successors(self) -> list[Any]:
        """The cells, and then the mover, with which each game begins again if it now ends."""
        if not (size := self._stock.shape[1]):
            return [*Board(self.rules).cells, 0]
        drawn = torch.randint(size, (self.num_envs,), generator=self.generator, device=self.device)
        return list(self._stock[:, drawn])

    def _maybe_compiled(self, function: Any) -> Any:
        if not self._compile:
            return function
        return _compiled(
            function, self.rules, self._dense, self._opening, self.num_envs, self.device
        )


@functools.cache
def _compiled(function: Any, *configuration: object) -> Any:
    """torch compiles one code object at most eight ways, so each configuration gets a copy."""
    copy = FunctionType(function.__code__.replace(), globals())
    # A game's few cells fill no vector register, and on a CPU plain code writes them twice as fast.
    options: Any = {"cpp.simdlen": 1} if function is _observe else None
    return torch.compile(copy, fullgraph=True, dynamic=False, options=options)


def _rows(positions: Positions) -> Any:
    """Bytes of shape (2 * pits + 3, n): the cells that each mover sees, and who that is."""
    return np.vstack([positions.observation.T, positions.player]).astype(np.uint8, order="C")


def _luckiest(row: list[Tensor], luck: Tensor) -> Tensor:
    """The non-empty pit with the highest of `luck`, shape (n, pits)."""
    best, actions = torch.zeros_like(luck[:, 0]), torch.zeros_like(row[0])
    for pit, seeds in enumerate(row):
        score = luck[:, pit] + seeds.clamp(max=1)
        best, actions = torch.maximum(score, best), torch.where(score > best, pit, actions)
    return actions.long()


def _advance(
    rules: ArrayRules,
    dense: bool,
    cells: list[Tensor],
    player: Tensor,
    paid: Tensor,
    actions: Tensor,
    restart: list[Any],
) -> tuple[Tensor, Tensor, Tensor]:
    """Move `cells`, `player` and `paid` on in place, and return a `Step`'s last three fields.

    `paid` is what the mover has been paid so far in the game.
    """
    pits = rules.pits
    move = rules.play(cells, torch.where(actions < 0, pits, actions.clamp(max=pits)).int())
    earned = rules.earned(dense, move.cells[pits] - move.cells[-1], move)
    going_on = [*rules.seen_next(move), player.int() ^ ~move.again]
    for kept, begun, continued in zip([*cells, player], restart, going_on, strict=True):
        kept.copy_(torch.where(move.over, begun, continued))
    reward = (earned - paid).float()
    paid.copy_(torch.where(move.over, 0, torch.where(move.again, earned, -earned)))
    return reward, move.over, move.forfeited


def _observe(cells: list[Tensor]) -> tuple[Tensor, Tensor]:
    mask = [seeds > 0 for seeds in cells[: len(cells) // 2 - 1]]
    return torch.stack(cells, 1).float(), torch.stack(mask, 1)
