"""Kalah written plainly, one seed at a time, and positions to test with."""

import functools
import shutil
import sysconfig
from pathlib import Path

import numpy as np

from kalah_env import Board, Rules

DATA = Path(__file__).with_name("data")
ROOT = Path(__file__).parents[1]
KALAH = shutil.which("kalah", path=sysconfig.get_path("scripts"))
TRAP = Board.parse("0,0,0,1,2,0/21/0,2,1,0,0,0/21 S")
SIZES = [(1, 1), (1, 127), (2, 63), (3, 2), (4, 3), (5, 25), (6, 4), (7, 18), (8, 1), (8, 15)]
ALL_RULES = [Rules(*size, capture) for size in SIZES for capture in ("empty", "standard")]


def play(cells, player, pit, capture):
    """(cells, next player) after a move."""
    cells, pits = list(cells), len(cells) // 2 - 1
    first = player * (pits + 1)
    store, skipped = first + pits, (first + 2 * pits + 1) % len(cells)
    cell = first + pit
    hand, cells[cell] = cells[cell], 0
    while hand:
        cell = (cell + 1) % len(cells)
        if cell != skipped:
            cells[cell] += 1
            hand -= 1
    facing = 2 * pits - cell
    if first <= cell < store and cells[cell] == 1 and (capture == "empty" or cells[facing]):
        cells[store] += 1 + cells[facing]
        cells[cell] = cells[facing] = 0
    south, north = cells[: pits + 1], cells[pits + 1 :]
    if not any(south[:-1]) or not any(north[:-1]):
        return (*[0] * pits, sum(south), *[0] * pits, sum(north)), 1 - player
    return tuple(cells), player if cell == store else 1 - player


@functools.cache
def best_margin(cells, player, capture, depth=-1):
    """Full minimax for `player`; to the end of the game if `depth` is negative."""
    values = [v for v in move_margins(cells, player, capture, depth) if v is not None]
    half = len(cells) // 2
    return max(values, default=(cells[half - 1] - cells[-1]) * (1 - 2 * player))


def move_margins(cells, player, capture, depth=-1):
    half, margins = len(cells) // 2, []
    for pit in range(half - 1):
        if depth == 0 or not cells[player * half + pit]:
            margins.append(None)
            continue
        after, mover = play(cells, player, pit, capture)
        value = best_margin(after, mover, capture, max(depth - 1, -1))
        margins.append(value if mover == player else -value)
    return tuple(margins)


def scattered_boards(rules, count, seed=0):
    """Unfinished positions with the seeds anywhere, huge heaps included."""
    rng, boards = np.random.default_rng(seed), []
    while len(boards) < count:
        shares = rng.dirichlet(np.full(2 * rules.pits + 2, rng.choice([0.1, 0.5, 3])))
        board = Board.from_cells(rng.multinomial(rules.total_seeds, shares), rng.integers(2), rules)
        if not board.is_over:
            boards.append(board)
    return boards


def view(board, player):
    return np.roll(board.cells, player * (board.rules.pits + 1)).tolist()
