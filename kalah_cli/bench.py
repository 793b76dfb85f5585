"""The `speed` command."""

from kalah_cli.options import Json, Result
from kalah_cli.speed.runner import PARTS, run_benchmark
from kalah_env.checks import one_of, positive_number, whole_number


def bench(
    *parts: str, repeats: int = 7, seconds: float = 0.3, device: str = "cpu", json: Json = False
) -> Result:
    """Measure how fast the environments and searches run here, beside OpenSpiel and Pgx.

    Args:
        parts: What to measure: any of envs, learner, search, sizes, solver, torch, jax and
            accelerator. The default is the first four. accelerator is all that can run on a GPU:
            torch, jax, the selfplay trainer and TreeSearch.
        repeats: How many samples to take. The table shows their median.
        seconds: How long each sample lasts.
        device: Where torch, jax and accelerator run: cpu, or a GPU such as cuda, cuda:1 or mps.
    """
    chosen = [one_of("part", part, PARTS) for part in parts or PARTS[:4]]
    whole_number("repeats", repeats, 1, 1000)
    device = device.strip().lower()
    return run_benchmark(chosen, repeats, positive_number("seconds", seconds), device)
