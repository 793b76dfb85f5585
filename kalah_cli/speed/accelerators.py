"""The workloads that can run on an accelerator. Each loads its library only when it is built."""

import os
from itertools import accumulate
from typing import Any

from kalah_cli.speed.workloads import Workload
from kalah_env import Positions
from kalah_env.checks import needing_extra

_STEPS = 16
SEARCH_POSITIONS, SEARCH_SIMULATIONS = 4096, 16


def torch_play(games: int, device: str, compile: bool) -> Workload:
    """Some random sowings in each game of a `TorchBatchEnv`."""
    import torch

    from kalah_env import TorchBatchEnv

    torch.set_num_threads(1)
    env = TorchBatchEnv(games, device=device, compile=compile)
    env.reset(seed=0)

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
    search = TreeSearch(network, SEARCH_SIMULATIONS, "margin")
    positions = Positions.openings(SEARCH_POSITIONS, sowings=(0, 10), seed=0)
    return lambda: int(search.search(positions).visits.sum())
