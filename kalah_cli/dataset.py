"""The `dataset` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from kalah_cli import options
from kalah_cli.options import NO_RULES, RulesFlags


def dataset(
    count: int | None = None,
    *,
    out: Path,
    stages: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    most_in_play: int | None = None,
    per_game: int | None = None,
    exclude: Path | None = None,
    seed: int | None = None,
    workers: options.WorkerCount = None,
    ray: options.Ray = None,
    rules: RulesFlags = NO_RULES,
) -> None:
    """Make positions with the exact margin of every move, apart from the shipped suites.

    Run again with the same folder, it goes on where it was stopped, with the folder's settings.

    Args:
        count: How many positions.
        out: The folder to write.
        stages: Any of opening, middle and endgame. By default all.
        most_in_play: Take only positions with at most this many seeds in pits.
        per_game: The most positions from one game. By default 1, or all up to 20 seeds in play.
        exclude: A suite of your own to keep out as well.
        seed: The same seed (by default 0) gives the same data.
    """
    from kalah_agents.suites.labelling import make_dataset

    data = make_dataset(
        count,
        seed,
        rules=rules.given(),
        stages=",".join(stages) if stages else None,
        most_in_play=most_in_play,
        per_game=per_game,
        exclude=exclude,
        out=out,
        workers=workers,
        ray=ray,
    )
    print(f"{out}: {len(data):,} labelled positions of {data.rules}")
