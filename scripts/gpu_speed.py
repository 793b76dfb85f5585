"""Measure compiled `TorchBatchEnv` and `selfplay` on a GPU, beside our targets.

    python scripts/gpu_speed.py
    python scripts/gpu_speed.py --device cpu --games 1024 --steps 20000  # Just to try it.

The learning rate falls over a run, so each budget gets a run of its own, until one blunders seldom
enough on the test set. A run's time leaves out its gradings, and a first run warms up for the rest.
"""

import argparse
import tempfile
import time

import torch
from tabulate import tabulate

from kalah_agents import evaluate
from kalah_env import TorchBatchEnv
from kalah_train import Run, train

BLUNDER_RATE = 0.083
BUDGETS = [1_000_000 * 2**doublings for doublings in range(6)]


def environment_rate(device: str, games: int) -> float:
    """Steps a second of random play, in the first burst that lasts a second."""
    env = TorchBatchEnv(games, device=device, compile=True)
    env.reset(seed=0)

    def seconds_for(steps: int) -> float:
        started = time.perf_counter()
        for _ in range(steps):
            step = env.step(env.sample_actions())
        step.reward[0].item()  # Wait for the device.
        return time.perf_counter() - started

    seconds_for(steps := 16)  # This compiles.
    while (seconds := seconds_for(steps)) < 1:
        steps *= 2
    return steps * games / seconds


def graded_run(steps: int, **settings: object) -> tuple[Run, float]:
    """A run of `selfplay`, and the test blunder rate of its last policy."""
    with tempfile.TemporaryDirectory() as out:
        run = train("selfplay", out, steps=steps, evaluations=1, progress=False, **settings)
        card = evaluate(run.path / "last.safetensors", games=0, progress=False)
    return run, card.overall.blunder_rate.value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--games", type=int, default=1 << 22, help="of the environment, at once")
    parser.add_argument("--steps", type=int, nargs="+", default=BUDGETS, help="selfplay's budgets")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    settings = {"device": given.device, "seed": given.seed}
    try:
        graded_run(min(*given.steps, 100_000), **settings)
        rate = environment_rate(given.device, given.games)
    except ValueError as error:
        parser.error(str(error))

    reached = "not reached"
    for steps in sorted(given.steps):
        run, blunders = graded_run(steps, **settings)
        print(f"selfplay: {run.steps:,} steps in {run.seconds:.1f} s, {blunders:.1%} blunders")
        if blunders <= BLUNDER_RATE:
            reached = f"{run.seconds:.1f}"
            break
    rows = [
        ("Compiled TorchBatchEnv, steps a second", f"{rate:,.0f}", "1,000,000,000"),
        ("selfplay, moves learnt from a second", f"{run.steps / run.seconds:,.0f}", "2,000,000"),
        (f"selfplay, seconds to {BLUNDER_RATE:.1%} test blunders", reached, "10"),
    ]
    is_cuda = given.device.startswith("cuda")
    name = torch.cuda.get_device_name(given.device) if is_cuda else given.device
    header = "", name, "target"
    print(tabulate(rows, header, disable_numparse=True, colalign=("left", "right", "right")))


if __name__ == "__main__":
    main()
