"""Making a suite from a seed."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from kalah_agents.agent import Agent, RandomAgent
from kalah_agents.evaluation.suite import ILLEGAL, SolvedPositions, Suite
from kalah_agents.jobs.workers import Workers
from kalah_agents.reporting.progress import progress_bar
from kalah_agents.search.minimax import MinimaxAgent, minimax_values
from kalah_agents.solver.perfect import shared_solver
from kalah_agents.solver.solver import Solver
from kalah_env import Board, Positions, Rules
from kalah_env.checks import MAX_SEED, whole_number
from kalah_env.positions import draw_key
from kalah_env.rules import rules_or_default

MAX_POSITIONS = 500_000
_GAMES_AT_ONCE = 500
_RANDOM_MOVE_RATE = 0.15
_SKIPPED_SOWINGS = 4
_OPENING_SOWINGS = (5, 8)
_POSITIONS_PER_TASK = 50


def make_suite(
    rules: Rules | None = None,
    *,
    positions: int = 5000,
    validation: int = 2500,
    openings: int = 250,
    seed: int = 0,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
) -> Suite:
    """Sample and solve a suite. A board too small to have that many positions gives fewer."""
    rules = rules_or_default(rules)
    whole_number("positions", positions, 1, MAX_POSITIONS)
    whole_number("validation", validation, 1, MAX_POSITIONS)
    whole_number("openings", openings, 0, MAX_POSITIONS)
    rng, opening_rng = np.random.default_rng(whole_number("seed", seed, 0, MAX_SEED)).spawn(2)
    boards = sample_boards(rules, positions + validation, rng)
    if len(boards) < 2:
        raise ValueError(f"{rules} has too few positions with a choice of moves for a suite")
    with Workers(workers, ray) as pool:
        chunks = _chunks(boards)
        margins = dict(pool.run(_solve, chunks, "Solving positions", progress))
        solved = SolvedPositions(
            Positions(boards), np.concatenate([margins[i] for i in range(len(chunks))])
        )
        drawn = _drawn_openings(rules, openings, opening_rng, pool, progress)
    split = max(1, len(boards) * positions // (positions + validation))
    return Suite(seed, solved[:split], solved[split:], drawn)


def sample_boards(
    rules: Rules, count: int, rng: np.random.Generator, most_in_play: int = 255
) -> list[Board]:
    """Up to `count` positions with different pits, each from a game of its own."""
    found: dict[tuple[int, int], Board] = {}
    while len(found) < count:
        before = len(found)
        for board in _one_from_each_game(rules, rng, most_in_play):
            found.setdefault(board.packed[:2], board)
        if len(found) - before < _GAMES_AT_ONCE // 100:
            break
    return list(found.values())[:count]


def _one_from_each_game(
    rules: Rules, rng: np.random.Generator, most_in_play: int
) -> Iterator[Board]:
    """Games between minimax of depth 2 to 8 and random players, with some random moves."""
    players: list[Agent] = [RandomAgent(draw_key(rng))]
    players += [MinimaxAgent(depth, draw_key(rng)) for depth in (2, 4, 6, 8)]
    seating = rng.integers(len(players), size=(_GAMES_AT_ONCE, 2))
    candidates: list[list[Board]] = [[] for _ in range(_GAMES_AT_ONCE)]
    games, positions = np.arange(_GAMES_AT_ONCE), Positions.openings(_GAMES_AT_ONCE, rules)
    for sowing in itertools.count():
        for game, board in zip(games, positions, strict=True):
            undecided = 2 * max(board.scores) <= rules.total_seeds
            solvable = rules.total_seeds - sum(board.scores) <= most_in_play
            has_choice = len(board.legal_actions) > 1
            if sowing >= _SKIPPED_SOWINGS and undecided and solvable and has_choice:
                candidates[game].append(board)
        movers = seating[games, positions.player] * (rng.random(games.size) >= _RANDOM_MOVE_RATE)
        actions = np.empty(games.size, np.int64)
        for index, player in enumerate(players):
            actions[movers == index] = player.act_batch(positions[movers == index])
        positions = positions.play(actions)
        games, positions = games[~positions.is_over], positions[~positions.is_over]
        if not games.size:
            break
    return (boards[rng.integers(len(boards))] for boards in candidates if boards)


def _drawn_openings(
    rules: Rules, count: int, rng: np.random.Generator, pool: Workers, progress: bool
) -> tuple[Board, ...]:
    drawn: list[Board] = []
    seen: set[Board] = set()
    with progress_bar("Finding drawn openings", count, progress) as bar:
        while len(drawn) < count:
            openings = Positions.openings(2000, rules, _OPENING_SOWINGS, rng)
            looks_close = np.abs(minimax_values(openings, 10).max(axis=1)) <= 2
            fresh = [board for board in dict.fromkeys(openings[looks_close]) if board not in seen]
            if not fresh:
                break
            seen.update(fresh)
            results = dict(pool.run(_keep_draws, _chunks(fresh)))
            drawn += [board for index in sorted(results) for board in results[index]]
            bar.update(min(len(drawn), count) - bar.n)
    return tuple(drawn[:count])


def _chunks(boards: list[Board]) -> list[list[Board]]:
    size = _POSITIONS_PER_TASK
    return [boards[first : first + size] for first in range(0, len(boards), size)]


def _solve(boards: Sequence[Board]) -> list[list[int]]:
    return margins_of(boards, shared_solver(boards[0].rules))


def margins_of(boards: Sequence[Board], solver: Solver) -> list[list[int]]:
    values = map(solver.action_values, boards)
    return [[ILLEGAL if value is None else value for value in row] for row in values]


def _keep_draws(boards: Sequence[Board]) -> list[Board]:
    solver = shared_solver(boards[0].rules)
    return [board for board in boards if solver.reaches(board, 0) and not solver.reaches(board, 1)]
