"""The `bench` command."""

from kalah_cli.options import Json, show
from kalah_cli.speed.runner import PARTS, run_benchmark
from kalah_env.checks import one_of, positive_number, whole_number


def bench(
    *parts: str, repeats: int = 7, seconds: float = 0.3, device: str = "cpu", json: Json = False
) -> None:
    """Measure random play and search, beside OpenSpiel if it is installed.

    Args:
        parts: Any of envs, search, sizes, solver and torch. By default the first three.
        repeats: Samples that each median is taken over.
        seconds: Length of a sample.
        device: Where the torch part runs: cpu or cuda.
    """
    chosen = [one_of("part", part, PARTS) for part in parts or PARTS[:3]]
    whole_number("repeats", repeats, 1, 1000)
    device = one_of("device", device, ("cpu", "cuda"))
    show(run_benchmark(chosen, repeats, positive_number("seconds", seconds), device), json)
