"""Our side of each measurement. A workload does a little work and returns how much.

Torch and JAX are loaded only by the workloads that need them.
"""

import os
import random
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import gymnasium
import numpy as np

from kalah_agents import Solver, make_agent
from kalah_env import BatchEnv, Board, GameRecord, Positions, Rules, kalah_v0
from kalah_env.checks import needing_extra

Workload = Callable[[], int]

SEARCH_DEPTH = 8
SIMULATIONS = 5000
_STEPS = 16  # For each wait on a device.


def search_openings(count: int = 8, sowings: int = 6) -> list[GameRecord]:
    """The positions that both sides search from."""
    rng, records, start = random.Random(0), [], Board(Rules(capture="standard"))
    for _ in range(count):
        board, actions = start, []
        for _ in range(sowings):
            actions.append(rng.choice(board.legal_actions))
            board = board.play(actions[-1])
        records.append(GameRecord(actions, start))
    return records


def random_steps(games: Any) -> Workload:
    """One random step in each game of a `BatchEnv`, or of a vector form of `Kalah-v0`."""
    games.reset()
    return lambda: len(games.step(games.sample_actions())[1])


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


def torch_play(games: int, device: str, compile: bool) -> Workload:
    """Some random sowings in each game of a `TorchBatchEnv`."""
    import torch

    from kalah_env import TorchBatchEnv

    torch.set_num_threads(1)
    env = TorchBatchEnv(games, device=device, compile=compile)

    def run() -> int:
        for _ in range(_STEPS):
            step = env.step(env.sample_actions())
        step.reward[0].item()  # Wait for the device.
        return _STEPS * games

    return run


def jax_device(name: str) -> Any:
    """The JAX device that torch would call `name`, or a `ValueError` that gives the cause."""
    os.environ.setdefault("PJRT_NPROC", "1")  # One thread, like everything else that is measured.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Torch needs memory too.
    kind, _, index = name.partition(":")
    try:
        with needing_extra("jax"):
            import jax

            import kalah_env.pgx  # noqa: F401
        return jax.devices(kind)[int(index or 0)]
    except (ImportError, RuntimeError, IndexError, ValueError) as error:
        raise ValueError(f"JAX cannot use the device {name!r}: {error}") from None


def pgx_play(game: str, games: int, device: Any) -> Workload:
    """Random moves in each game of a Pgx environment, under `auto_reset`, `vmap` and `scan`."""
    import jax
    import pgx
    from pgx.experimental import auto_reset

    from kalah_env.pgx import Kalah

    env = Kalah() if game == "kalah" else pgx.make(game)
    step = jax.vmap(auto_reset(env.step, env.init))

    def move(carried: Any, _: None) -> tuple[Any, None]:
        states, (key, for_actions, for_steps) = carried[0], jax.random.split(carried[1], 3)
        # One random number a game. Pgx's `act_randomly` draws one an action, and outweighs a move.
        legal_so_far = list(accumulate(legal * 1 for legal in states.legal_action_mask.T))
        choice = jax.random.uniform(for_actions, (games,)) * legal_so_far[-1]
        actions = sum((count <= choice) * 1 for count in legal_so_far[:-1])
        return (step(states, actions, jax.random.split(for_steps, games)), key), None

    play = jax.jit(lambda carried: jax.lax.scan(move, carried, length=_STEPS)[0])
    key = jax.device_put(jax.random.key(0), device)
    carried = jax.device_put(
        (jax.jit(jax.vmap(env.init))(jax.random.split(key, games)), key), device
    )

    def run() -> int:
        nonlocal carried
        carried = jax.block_until_ready(play(carried))  # type: ignore[no-untyped-call]
        return _STEPS * games

    return run


def selfplay_training(device: str) -> Workload:
    """The sowings of one iteration of `kalah train selfplay`, with its default settings."""
    from kalah_train import SelfPlay

    trainer = SelfPlay(SelfPlay.Config(device=device))
    return lambda: trainer.iterate(0.5)[0]


def tree_search(device: str) -> Workload:
    """The simulations of a `TreeSearch` over many positions, with two hidden layers of 256."""
    from torch import nn

    from kalah_agents import Encoder, TreeSearch

    layers = nn.Linear(242, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 7)
    network = nn.Sequential(Encoder(), *layers).to(device)
    network.register_forward_hook(lambda _, seen, heads: (heads[:, :6], heads[:, 6]))
    search = TreeSearch(network, 16, "margin")
    positions = Positions.openings(4096, sowings=(0, 10), seed=0)
    return lambda: int(search.search(positions).visits.sum())
