"""Settings, spaces and rendering that the environments share."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from kalah_env.board import Board, checked_board
from kalah_env.checks import one_of
from kalah_env.rules import Rules

ENV_VERSION = "kalah_v0"
RENDER_MODES = ["ansi", "human", "rgb_array"]


@dataclass
class Scoring:
    """How moves are paid, and what lifting an empty pit does."""

    reward: str = "outcome"
    illegal_move: str = "forfeit"

    def __post_init__(self) -> None:
        self.dense = one_of("reward", self.reward, ("outcome", "seeds")) == "seeds"
        self.forfeits = one_of("illegal_move", self.illegal_move, ("forfeit", "raise")) == "forfeit"
        self._warned = False

    def warn_of_forfeit(self, who: str) -> None:
        if not self._warned:
            self._warned = True
            warnings.warn(
                f"{who} lifted an empty pit and forfeits. Use the action mask, or pass "
                "illegal_move='raise' to get an error. Further forfeits are only flagged.",
                stacklevel=3,
            )


def cells_space(rules: Rules) -> Any:
    return spaces.Box(0, rules.total_seeds, (2 * rules.pits + 2,), np.float32)


def requested_board(options: dict[str, Any] | None, rules: Rules) -> Board | None:
    """The start that `reset` was asked for, as a Board or as position text."""
    board = (options or {}).get("board")
    if isinstance(board, str):
        board = Board.parse(board, rules)
    return None if board is None else checked_board(board, rules, live=True)


def checked_render_mode(mode: object) -> str | None:
    return None if mode is None else one_of("render_mode", mode, RENDER_MODES)


def render(board: Board, mode: str | None) -> str | NDArray[np.uint8] | None:
    if mode == "ansi":
        return board.picture()
    if mode == "rgb_array":
        from kalah_env.pictures.raster import draw_image

        return np.array(draw_image(board.cells, board.status()))
    if mode == "human":
        print(board.picture(), end="\n\n")
    else:
        warnings.warn(f"render() needs a render_mode: {', '.join(RENDER_MODES)}", stacklevel=3)
    return None
