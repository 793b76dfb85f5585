"""Measure what the benchmark's counters cost `Board.play` and `BatchEnv.step`.

python scripts/counters.py

Each method is timed in turns with a copy of itself that lacks the counting line.
"""

import inspect
import re
import textwrap
import time
from statistics import median

from kalah_env import BatchEnv, Board

TURNS = 400


def without_counting(method):
    source = textwrap.dedent(inspect.getsource(method))
    source, removed = re.subn(r".*(TOTAL\.|count_sowings\().*\n", "", source)
    assert removed == 1
    names = dict(method.__globals__)
    exec(f"from __future__ import annotations\n{source}", names)
    return names[method.__name__]


def cost(method, work) -> float:
    """The median share by which `work(method)` is slower with the counter."""

    def seconds(version) -> float:
        started = time.perf_counter()
        work(version)
        return time.perf_counter() - started

    bare = without_counting(method)
    return median(seconds(method) / seconds(bare) for _ in range(TURNS)) - 1


def play(method) -> None:
    board = Board()
    for _ in range(1000):
        method(board, 2)


def stepping(games: int):
    env = BatchEnv(games)

    def work(method) -> None:
        for _ in range(100):
            method(env, env.sample_actions())

    return work


if __name__ == "__main__":
    print(f"Board.play: {cost(Board.play, play):+.1%}")
    for games in (1, 64, 4096):
        print(f"BatchEnv({games}).step: {cost(BatchEnv.step, stepping(games)):+.1%}")
