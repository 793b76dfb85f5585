"""Measure the wait for compiling: `python scripts/first_use.py [CHECKOUT...]`.

Three short commands are run in turn with empty caches, and then again. The wait is the CPU time
that they take beyond the second time. Give the folder of another release to compare with it.
"""

import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

KALAH = Path(sysconfig.get_path("scripts"), "kalah")
ROUNDS = 3
COMMANDS = (
    "train td --steps 20000 --threads 1 --out {out}",
    "match minimax:depth=4 random --games 100",
    "solve --pits 4 --seeds 3",
)


def cpu_seconds(command: str, checkout: Path, folder: str) -> float:
    """The time of `kalah COMMAND`, run from the sources in `checkout` with caches in `folder`."""
    sources = os.pathsep.join(str(checkout / part) for part in (".", "agents", "train"))
    settings = {"PYTHONPATH": sources, "NUMBA_CACHE_DIR": folder, "KALAH_CACHE": folder}
    before = os.times()
    subprocess.run(
        [KALAH, *command.split()],
        cwd=folder,
        env=os.environ | settings,
        capture_output=True,
        check=True,
    )
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])  # The children's user and system time.


def main(checkouts: list[Path]) -> None:
    """Print the waits. The checkouts take turns, as a machine's speed can drift."""
    waits: dict[Path, list[float]] = {checkout: [] for checkout in checkouts}
    for _ in range(ROUNDS):
        for checkout in checkouts:
            with tempfile.TemporaryDirectory() as folder:
                first, second = (
                    sum(cpu_seconds(each.format(out=out), checkout, folder) for each in COMMANDS)
                    for out in ("first", "second")
                )
            waits[checkout].append(first - second)
            print(f"{checkout}: {first:.1f} s at first, then {second:.1f} s", flush=True)
    for checkout, seconds in waits.items():
        print(f"{checkout}: the median wait is {statistics.median(seconds):.1f} s")


if __name__ == "__main__":
    main([Path(name).resolve() for name in sys.argv[1:] or [Path(__file__).parents[1]]])
