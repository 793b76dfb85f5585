"""Settings, spaces and rendering that the environments share."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Literal, NoReturn

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from kalah_env.board import Board, checked_board
from kalah_env.checks import one_of, whole_number
from kalah_env.engine.batch import OWN, Ints
from kalah_env.pictures import draw_image
from kalah_env.rules import Rules

ENV_VERSION = "kalah_v0"
RENDER_MODES = ["ansi", "human", "rgb_array"]

RenderMode = Literal["ansi", "human", "rgb_array"]
Reward = Literal["outcome", "seeds"]
IllegalMove = Literal["forfeit", "raise"]
Seat = Literal["south", "north", "random", 0, 1]


class Scoring:
    """How moves are paid, and what lifting an empty pit does."""

    def __init__(self, reward: str, illegal_move: str = "forfeit") -> None:
        self.dense = one_of("reward", reward, ("outcome", "seeds")) == "seeds"
        self.forfeits = one_of("illegal_move", illegal_move, ("forfeit", "raise")) == "forfeit"
        self._warned = False

    def setup(self, rules: Rules, *more: int) -> Ints:
        """The `setup` that an environment's kernels take, followed by `more`."""
        start_row = Board(rules).packed[OWN]
        return np.array([*rules.packed, rules.total_seeds, self.dense, start_row, *more], np.int64)

    def warn_of_forfeit(self, who: str) -> None:
        """Say, the first time only, that `who` has forfeited."""
        if not self._warned:
            self._warned = True
            warnings.warn(
                f"{who} lifted an empty pit and forfeits. Use the action mask, or pass "
                "illegal_move='raise' to get an error. Further forfeits are only flagged. "
                "Stable-Baselines3's EvalCallback and evaluate_policy ignore masks: use "
                "MaskableEvalCallback and evaluate_policy from sb3_contrib.common.maskable.",
                stacklevel=3,
            )


def refuse_opponent(env: object, opponent: object) -> NoReturn:
    """The setter of every environment's `opponent`, as assigning to it would change nothing."""
    way = "call set_opponent" if hasattr(env, "set_opponent") else "only Kalah-v0 has set_opponent"
    raise AttributeError(f"opponent cannot be assigned; {way}")


def cells_space(rules: Rules) -> Any:
    """The space of observations. It carries the rules, so that a model saved with it knows them."""
    space: Any = spaces.Box(0, rules.total_seeds, (2 * rules.pits + 2,), np.float32)
    space.kalah_rules = asdict(rules)
    return space


def seed_list(seeds: Sequence[object], count: int) -> list[int | None]:
    """Check that there is a random seed, or None, for each of `count` games."""
    if len(seeds) != count:
        raise ValueError(f"expected {count} seeds, one a game, not {len(seeds)}")
    return [None if seed is None else whole_number("seed", seed, 0, 2**128) for seed in seeds]


def requested_board(options: dict[str, Any] | None, rules: Rules) -> Board | None:
    """The start that `reset` was asked for, as a Board or as position text."""
    board = (options or {}).get("board")
    if isinstance(board, str):
        board = Board.parse(board, rules)
    return None if board is None else checked_board(board, rules, live=True)


def checked_render_mode(mode: object) -> str | None:
    """One of `RENDER_MODES`, or None."""
    return None if mode is None else one_of("render_mode", mode, RENDER_MODES)


def render(board: Board, mode: str | None) -> str | NDArray[np.uint8] | None:
    """The board as text, as an image of shape (height, width, 3), or printed."""
    if mode == "ansi":
        return board.picture()
    if mode == "rgb_array":
        return np.array(draw_image(board.cells, board.status()))
    if mode == "human":
        print(board.picture(), end="\n\n")
    else:
        warnings.warn(f"render() needs a render_mode: {', '.join(RENDER_MODES)}", stacklevel=3)
    return None
