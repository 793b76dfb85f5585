"""The `suite` command."""

from pathlib import Path

import kalah_agents
from kalah_cli import options
from kalah_cli.options import NO_RULES, RulesFlags, Seed, check_output


def suite(
    *,
    out: Path,
    positions: int = 5000,
    validation: int = 2500,
    openings: int = 250,
    most_in_play: int | None = None,
    seed: Seed = 0,
    workers: options.WorkerCount = None,
    ray: options.Ray = None,
    rules: RulesFlags = NO_RULES,
) -> None:
    """Make solved positions to grade agents on.

    You need this only for a game that comes with no suite. Pass the file to 'kalah eval --suite'.
    Example: kalah suite --pits 5 --seeds 3 --out suite.json

    Args:
        out: The JSON file to write.
        positions: How many test positions to make. They are for the figures that you report.
        validation: How many more to make, for choosing checkpoints and settings.
        openings: How many openings to find that perfect play draws.
        most_in_play: Keep only positions with at most this many seeds left in the pits. Use it,
            with --openings 0, for a game whose first moves cannot be solved.
    """
    check_output(out)
    made = kalah_agents.make_suite(
        rules.over(),
        positions=positions,
        validation=validation,
        openings=openings,
        most_in_play=most_in_play,
        seed=seed,
        workers=workers,
        ray=ray,
    )
    made.save(out)
    print(
        f"{out}: {len(made.test):,} test positions, {len(made.validation):,} for validation "
        f"and {len(made.drawn_openings):,} drawn openings"
    )
