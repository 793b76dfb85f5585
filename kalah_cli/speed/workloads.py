"""Our side of each measurement. A workload does a little work and returns how much."""

import random
from collections.abc import Callable
from typing import Any, Literal

import gymnasium
import numpy as np

from kalah_agents import Solver, make_agent
from kalah_env import BatchEnv, Board, GameRecord, Rules, kalah_v0

Workload = Callable[[], int]

OPENSPIEL_RULES = Rules(capture="standard")
SEARCH_DEPTH = 8
SIMULATIONS = 5000


def search_openings(count: int = 8, sowings: int = 6) -> list[GameRecord]:
    """The positions that both sides search from."""
    rng, records = random.Random(0), []
    for _ in range(count):
        board, actions = Board(OPENSPIEL_RULES), []
        for _ in range(sowings):
            actions.append(rng.choice(board.legal_actions))
            board = board.play(actions[-1])
        records.append(GameRecord(actions, Board(OPENSPIEL_RULES)))
    return records


def batch_play(games: int, threads: int = 1) -> Workload:
    """One random sowing in each game of a `BatchEnv`."""
    env = BatchEnv(games, threads=threads)
    env.reset(seed=0)
    return lambda: len(env.step(env.sample_actions()).reward)


def write_outputs(games: int) -> Workload:
    """The limit: fill the arrays of a step, already allocated, and compute nothing."""
    env = BatchEnv(games)
    arrays = [array.reshape(-1).view(np.uint8) for array in (*env.reset(), env.sample_actions())]

    def run() -> int:
        for array in arrays:
            array.fill(1)
        return games

    return run


def aec_play() -> Workload:
    """The sowings of one random game in the PettingZoo environment."""
    env, rng = kalah_v0.env(), random.Random(0)

    def run() -> int:
        env.reset()
        steps = 0
        for _ in env.agent_iter():
            seen, _, terminated, _, _ = env.last()
            env.step(None if terminated else rng.choice(seen["action_mask"].nonzero()[0].tolist()))
            steps += not terminated
        return steps

    return run


def gymnasium_learner() -> Workload:
    """A random learner's steps in one game of `Kalah-v0` against `random`."""
    env, rng = gymnasium.make("kalah_env:Kalah-v0"), random.Random(0)
    env.reset(seed=0)

    def run() -> int:
        (_, info), steps, over = env.reset(), 0, False
        while not over:
            _, _, over, _, info = env.step(rng.choice(info["action_mask"].nonzero()[0].tolist()))
            steps += 1
        return steps

    return run


def vector_learner(games: int) -> Workload:
    """A random learner's step in each game of the Gymnasium vector environment."""
    envs: Any = gymnasium.make_vec("kalah_env:Kalah-v0", games)
    envs.reset(seed=0)
    return lambda: len(envs.step(envs.sample_actions())[1])


def sb3_learner(games: int, infos: Literal["empty", "shared"]) -> Workload:
    """A random learner's step in each game of a `KalahVecEnv`."""
    from kalah_env import KalahVecEnv

    envs = KalahVecEnv(games, infos=infos)
    envs.seed(0)
    envs.reset()
    return lambda: len(envs.step(envs.sample_actions())[1])


def solve_from_scratch(threads: int = 1, whole: bool = False) -> Workload:
    """Kalah(6,4) from the start, with an empty transposition table and no book.

    It finds the value alone, or with `whole` every move's value and a best line too.
    """
    keeps_table_open = Solver(progress=False)

    def run() -> int:
        solver = Solver(keeps_table_open.rules, threads=threads, progress=False)
        (solver.solve if whole else solver.value)(Board())
        return 1

    return run


def moves(spec: str, work_per_move: int = 1) -> Workload:
    """An agent's move in each of the search openings."""
    agent, boards = make_agent(spec, seed=0), [record.final for record in search_openings()]
    return lambda: work_per_move * len([agent.act(board) for board in boards])
