"""The `suite` command."""

from pathlib import Path

import kalah_agents
from kalah_cli import options
from kalah_cli.options import NO_RULES, RulesFlags, Seed, refuse_existing


def suite(
    *,
    out: Path,
    positions: int = 5000,
    validation: int = 2500,
    openings: int = 250,
    seed: Seed = 0,
    workers: options.WorkerCount = None,
    ray: options.Ray = None,
    rules: RulesFlags = NO_RULES,
) -> None:
    """Make solved positions and drawn openings. The defaults make the suite that ships.

    Args:
        out: The JSON file to write.
        positions: Positions for reported figures.
        validation: Further positions, for choosing checkpoints and settings.
        openings: Openings that perfect play draws.
    """
    refuse_existing(out)
    made = kalah_agents.make_suite(
        rules.over(),
        positions=positions,
        validation=validation,
        openings=openings,
        seed=seed,
        workers=workers,
        ray=ray,
    )
    made.save(out)
    print(
        f"{out}: {len(made.test):,} test positions, {len(made.validation):,} for validation "
        f"and {len(made.drawn_openings):,} drawn openings"
    )
