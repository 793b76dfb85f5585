"""Drawing positions from games, and making a suite of them."""

import itertools
import threading
from collections.abc import Collection

import numpy as np

from kalah_agents.jobs.workers import Workers
from kalah_agents.players.agent import Agent, RandomAgent
from kalah_agents.players.minimax import MinimaxAgent
from kalah_agents.players.perfect import shared_solver
from kalah_agents.solver.shallow import minimax_values, seeds_in_play
from kalah_agents.solver.watch import watched
from kalah_agents.suites.suite import SolvedPositions, Suite
from kalah_env import Board, Positions, Rules
from kalah_env.checks import MAX_SEED, whole_number
from kalah_env.engine.batch import OTHER_STORE, OWN_STORE, Ints
from kalah_env.positions import draw_key, positions_of
from kalah_env.progress import progress_bar
from kalah_env.rules import MAX_SEEDS, rules_or_default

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
    most_in_play: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
) -> Suite:
    """Sample and solve a suite. A board too small to have that many positions gives fewer.

    Args:
        rules: The game; by default Kalah(6,4).
        positions: How many test positions, for reported figures.
        validation: How many further ones, for choosing checkpoints and settings.
        openings: How many openings that perfect play draws.
        most_in_play: Take only positions with at most this many seeds in pits, for games whose
            early positions cannot be solved. Openings are such positions, so ask for none.
        seed: The same seed gives the same suite.
        workers: Local processes; by default one a core.
        ray: The address of a Ray cluster to work on instead, or "auto".
        progress: Show progress on long work.

    >>> suite = make_suite(Rules(4, 3), positions=20, validation=10, openings=0, workers=1)
    >>> suite.test.margins.shape
    (20, 4)
    """
    rules = rules_or_default(rules)
    whole_number("positions", positions, 1, MAX_POSITIONS)
    whole_number("validation", validation, 1, MAX_POSITIONS)
    whole_number("openings", openings, 0, MAX_POSITIONS)
    most = checked_most_in_play(most_in_play, rules)
    if openings and most < rules.total_seeds:
        raise ValueError(
            f"openings have more than most_in_play={most} seeds in pits; set openings to 0"
        )
    rng, opening_rng = np.random.default_rng(whole_number("seed", seed, 0, MAX_SEED)).spawn(2)
    boards = sample_boards(rules, positions + validation, rng, most)
    if len(boards) < 2:
        raise ValueError(f"{rules} has too few positions with a choice of moves for a suite")
    with Workers(workers, ray) as pool:
        chunks = _chunks(boards)
        margins = dict(pool.run(solve_positions, chunks, "Solving positions", progress))
        solved = SolvedPositions(
            Positions(boards), np.concatenate([margins[i] for i in range(len(chunks))])
        )
        drawn = _drawn_openings(rules, openings, opening_rng, pool, progress)
    split = max(1, len(boards) * positions // (positions + validation))
    return Suite(seed, solved[:split], solved[split:], drawn)


def checked_most_in_play(most_in_play: int | None, rules: Rules) -> int:
    """A user's limit on the seeds in pits; all of the game's seeds if there is none."""
    if most_in_play is None:
        return rules.total_seeds
    return min(whole_number("most_in_play", most_in_play, 3, MAX_SEEDS), rules.total_seeds)


def sample_boards(
    rules: Rules, count: int, rng: np.random.Generator, most_in_play: int = MAX_SEEDS
) -> list[Board]:
    """Up to `count` positions with different pits, each from a game of its own."""
    found: dict[tuple[int, int], Board] = {}
    while len(found) < count:
        before = len(found)
        positions, games = positions_from_games(
            rules, _GAMES_AT_ONCE, rng, range(most_in_play + 1), play_to_end=True
        )
        _, firsts, sizes = np.unique(games, return_index=True, return_counts=True)
        for first, size in zip(firsts, sizes, strict=True):
            board = positions[int(first + rng.integers(size))]
            found.setdefault(board.packed[:2], board)
        if len(found) - before < _GAMES_AT_ONCE // 100:
            break
    return list(found.values())[:count]


def positions_from_games(
    rules: Rules,
    count: int,
    rng: np.random.Generator,
    wanted_in_play: Collection[int],
    *,
    play_to_end: bool = False,
) -> tuple[Positions, Ints]:
    """The positions worth grading in `count` games, in order, and the game that each is from.

    Each side is minimax of depth 2 to 8 or a random player, with some random moves. A position is
    worth grading if it is past the first sowings, has a choice of moves and no store with more
    than half of the seeds, and the number of seeds in its pits is in `wanted_in_play`.

    `play_to_end` goes on with games that have no more to give. That changes only the random
    numbers, but suites were drawn so.
    """
    players: list[Agent] = [RandomAgent(draw_key(rng))]
    players += [MinimaxAgent(depth, draw_key(rng)) for depth in (2, 4, 6, 8)]
    seating = rng.integers(len(players), size=(count, 2))
    games, positions = np.arange(count), Positions.openings(count, rules)
    is_wanted = np.isin(np.arange(rules.total_seeds + 1), list(wanted_in_play))
    found, sources = [positions.packed[:, :0]], [games[:0]]
    for sowing in itertools.count():
        stores, in_play = positions.packed[[OWN_STORE, OTHER_STORE]], seeds_in_play(positions)
        undecided = 2 * stores.max(axis=0) <= rules.total_seeds
        if sowing >= _SKIPPED_SOWINGS:
            kept = undecided & is_wanted[in_play] & (positions.action_mask.sum(axis=1) > 1)
            found.append(positions.packed[:, kept])
            sources.append(games[kept])
        at_random = rng.random(games.size) < _RANDOM_MOVE_RATE
        movers = np.where(at_random, 0, seating[games, positions.player])
        actions = np.empty(games.size, np.int64)
        for index, player in enumerate(players):
            actions[movers == index] = player.act_batch(positions[movers == index])
        positions = positions.play(actions)
        goes_on = ~positions.is_over & (play_to_end | undecided & (in_play >= is_wanted.argmax()))
        games, positions = games[goes_on], positions[goes_on]
        if not games.size:
            break
    games = np.concatenate(sources)
    order = np.argsort(games, kind="stable")
    return positions_of(rules, np.concatenate(found, axis=1))[order], games[order]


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
            chunks, at_once = _chunks(fresh), 2 * pool.count
            while chunks and len(drawn) < count:
                results = dict(pool.run(_keep_draws, chunks[:at_once]))
                drawn += [board for index in sorted(results) for board in results[index]]
                bar.update(min(len(drawn), count) - bar.n)
                del chunks[:at_once]
    return tuple(drawn[:count])


def _chunks(boards: list[Board]) -> list[Positions]:
    size = _POSITIONS_PER_TASK
    return [Positions(boards[first : first + size]) for first in range(0, len(boards), size)]


def solve_positions(positions: Positions) -> Ints:
    """A worker's task: the margin after each action, shape (n, pits)."""
    solver = shared_solver(positions.rules)
    with watched(threading.Event(), lambda *_: None):  # The job has a progress bar of its own.
        return solver.action_values_batch(positions)


def _keep_draws(boards: Positions) -> list[Board]:
    solver = shared_solver(boards.rules)
    return [board for board in boards if solver.reaches(board, 0) and not solver.reaches(board, 1)]
