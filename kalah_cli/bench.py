"""The `bench` command."""

from kalah_cli.options import Json, Result
from kalah_cli.speed.runner import PARTS, run_benchmark
from kalah_env.checks import one_of, positive_number, whole_number


def bench(
    *parts: str, repeats: int = 7, seconds: float = 0.3, device: str = "cpu", json: Json = False
) -> Result:
    """Measure random play and search, beside OpenSpiel if it is installed.

    Args:
        parts: Any of envs, learner, search, sizes, solver and torch. By default the first four.
        repeats: Samples that each median is taken over.
        seconds: Length of a sample.
        device: Where the torch part runs: cpu, or any that torch knows, such as cuda:1 or mps.
    """
    chosen = [one_of("part", part, PARTS) for part in parts or PARTS[:4]]
    whole_number("repeats", repeats, 1, 1000)
    device = device.strip().lower()
    return run_benchmark(chosen, repeats, positive_number("seconds", seconds), device)
