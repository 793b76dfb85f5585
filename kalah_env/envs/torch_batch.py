"""`BatchEnv` in tensors. Importing this module loads torch.

The compiled engine cannot run on an accelerator, so this file restates the rules and the rewards
as tensor arithmetic. Tests hold it equal to the engine, move for move.
"""

import functools
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from kalah_env.checks import optional_seed, suggesting_settings, whole_number
from kalah_env.envs.batch import Starts, Step, starting_positions
from kalah_env.envs.common import Reward, Scoring
from kalah_env.positions import MAX_GAMES, Positions, generator, sowing_range
from kalah_env.rules import Rules, rules_or_default
from kalah_env.usage import count_sowings

_WHOLE_NUMBERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_MOST_OPENINGS, _STEPS_PER_STOCK = 65_536, 64


class TorchBatchEnv:
    """Self-play games that stay on their device.

    `step` never reads a value back, so it cannot raise on one: an empty pit or a number that is
    no pit forfeits, and shows in `step.illegal`.

    Args:
        num_envs: The number of games.
        rules: By default, Kalah(6,4).
        reward: "outcome" pays +1, 0 or -1 at the end; "seeds" pays each change in store difference.
        device: Any that torch knows, such as "cuda:1" or "mps". Only the CPU has been measured.
        compile: Whether to fuse the step into one graph with `torch.compile`.
        opening_sowings: Random moves before each game, as in `BatchEnv`. Games that restart draw
            from a stock of openings on the device, which is renewed every 64 steps.

    >>> batch = TorchBatchEnv(2)
    >>> batch.step(torch.tensor([2, 0])).player.tolist()
    [0, 1]
    """

    @suggesting_settings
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
        self.num_envs = whole_number("num_envs", num_envs, 1, MAX_GAMES)
        self.rules = rules_or_default(rules)
        self._dense = Scoring(reward).dense
        try:
            self.device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError) as error:
            raise ValueError(f"torch cannot use the device {device!r}: {error}") from None
        self._compile = compile
        self._opening, self._host_rng = sowing_range(opening_sowings), generator(None)
        self._rng = torch.Generator(self.device)
        self._rng.seed()
        self.reset()

    def reset(
        self,
        seed: int | None = None,
        options: dict[str, Any] | None = None,
        *,
        boards: Starts = None,
    ) -> Step[Tensor]:
        """Restart every game, with the arguments of `BatchEnv.reset`."""
        rng = self._host_rng if seed is None else generator(seed)
        starts = starting_positions(self.num_envs, self.rules, options, boards, self._opening, rng)
        self._host_rng, self._steps = rng, 0
        if (seed := optional_seed(seed)) is not None:
            self._rng.manual_seed(seed)
        observation = torch.as_tensor(starts.observation, device=self.device)
        self._cells = observation.to(torch.int32)
        self._player = torch.as_tensor(starts.player, device=self.device)
        self._paid = torch.zeros_like(self._cells[:, 0])
        mask, no = self._cells[:, : self.rules.pits] > 0, self._paid.bool()
        return Step(observation, mask, self._player.clone(), self._paid.float(), no, no.clone())

    def sample_actions(self) -> Tensor:
        """A uniformly random legal action for each game, shape (num_envs,)."""
        mask = self._cells[:, : self.rules.pits] > 0
        return (torch.rand(mask.shape, generator=self._rng, device=self.device) + mask).argmax(1)

    def step(self, actions: Tensor) -> Step[Tensor]:
        """Play one sowing in every game: `actions` has shape (num_envs,), on the same device."""
        if not isinstance(actions, Tensor) or actions.dtype not in _WHOLE_NUMBERS:
            raise TypeError("actions must be a tensor of whole pit numbers")
        if actions.shape != (self.num_envs,) or actions.device != self.device:
            raise ValueError(
                f"expected {self.num_envs} actions on {self.device}, "
                f"not shape {tuple(actions.shape)} on {actions.device}"
            )
        configuration = self.rules, self._dense, self.num_envs, self.device
        advance = _compiled_advance(*configuration) if self._compile else _advance
        self._cells, self._player, self._paid, step = advance(
            self.rules, self._dense, self._cells, self._player, self._paid, actions.long()
        )
        count_sowings(self.num_envs)
        return self._open_restarted(step) if self._opening[1] else step

    def _open_restarted(self, step: Step[Tensor]) -> Step[Tensor]:
        size = min(16 * self.num_envs, _MOST_OPENINGS)
        if self._steps % _STEPS_PER_STOCK == 0:
            stock = Positions.openings(size, self.rules, self._opening, self._host_rng)
            self._stock_cells = torch.as_tensor(stock.observation, device=self.device).int()
            self._stock_player = torch.as_tensor(stock.player, device=self.device)
        self._steps += 1
        drawn = torch.randint(size, (self.num_envs,), generator=self._rng, device=self.device)
        self._cells = torch.where(step.terminated[:, None], self._stock_cells[drawn], self._cells)
        self._player = torch.where(step.terminated, self._stock_player[drawn], self._player)
        mask = self._cells[:, : self.rules.pits] > 0
        return Step(self._cells.float(), mask, self._player.clone(), *step[3:])


@functools.cache
def _compiled_advance(*configuration: object) -> Any:
    """torch compiles one code object at most eight ways, so each configuration gets a copy."""
    copy = FunctionType(_advance.__code__.replace(), globals())
    return torch.compile(copy, fullgraph=True, dynamic=False)


def _advance(
    rules: Rules, dense: bool, cells: Tensor, player: Tensor, paid: Tensor, actions: Tensor
) -> tuple[Tensor, Tensor, Tensor, Step[Tensor]]:
    """`cells` and `paid` (the margin rewarded so far) are from the mover's side."""
    pits, lap = rules.pits, 2 * rules.pits + 1
    cell = torch.arange(lap + 1, device=cells.device, dtype=torch.int32)
    own_row, other_row = cell < pits, (cell > pits) & (cell < lap)

    def total(counts: Tensor, where: Tensor) -> Tensor:
        return (counts * where).sum(1, keepdim=True, dtype=torch.int32)

    pit = actions.clamp(-1, pits).int()[:, None]
    lifted = (cell == pit) & own_row
    seeds = total(cells, lifted)
    illegal = seeds == 0
    laps, last = (pit + seeds) // lap, (pit + seeds) % lap
    cells = cells * ~lifted + (laps + (cell <= last).int() - (cell <= pit).int()) * (cell < lap)

    landing, facing = (cell == last) & own_row, cell == 2 * pits - last
    captures = total(cells, landing) == 1
    if not rules.captures_lone_seed:
        captures = captures & (total(cells, facing) > 0)
    taken = captures & (landing | facing)
    cells = cells * ~taken + total(cells, taken) * (cell == pits)

    own, other = total(cells, own_row), total(cells, other_row)
    over = (own == 0) | (other == 0) | illegal
    margin = cells[:, pits, None] - cells[:, lap, None] + (own - other) * over
    margin = torch.where(illegal, -rules.total_seeds, margin)
    reward = margin - paid[:, None] if dense else margin.sign() * over

    again = last == pits
    cells = torch.where(again, cells, cells.roll(pits + 1, 1))
    cells = torch.where(over, (own_row | other_row).int() * rules.seeds, cells)
    paid = (torch.where(again, margin, -margin) * ~over)[:, 0]
    player = torch.where(again[:, 0], player, 1 - player) * ~over[:, 0]
    mask, reward = cells[:, :pits] > 0, reward[:, 0].float()
    step = Step(cells.float(), mask, player.clone(), reward, over[:, 0], illegal[:, 0])
    return cells, player, paid, step
