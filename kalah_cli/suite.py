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
    """Make solved positions and drawn openings.

    Args:
        out: The JSON file to write.
        positions: Positions for reported figures.
        validation: Further positions, for choosing checkpoints and settings.
        openings: Openings that perfect play draws.
        most_in_play: Take only positions with at most this many seeds in pits. Needs --openings 0.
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
