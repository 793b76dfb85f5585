"""The commands that run long jobs on workers: tournament, dataset and suite."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import kalah_agents
from kalah_cli import options
from kalah_cli.options import NO_RULES, AllowPickle, Json, Result, RulesFlags, Seed, check_output


def tournament(
    *agents: str,
    out: Path | None = None,
    games: int | None = None,
    positions: int | None = None,
    seed: int | None = None,
    anchor: str | None = None,
    openings: str | None = None,
    suite: options.SuiteFile = None,
    move_seconds: float | None = None,
    forbid_built_ins: bool | None = None,
    workers: options.WorkerCount = None,
    ray: options.Ray = None,
    rules: RulesFlags = NO_RULES,
    allow_pickle: AllowPickle = False,
    unchanged: options.Unchanged = False,
    json: Json = False,
) -> Result:
    """Rate agents in a round robin. Run it again with the same folder to resume or add agents.

    A flag that is left out is then the folder's.

    Args:
        agents: Agent strings.
        out: Folder for the games and the report.
        games: Games in each pairing (default 200).
        positions: Grade each agent on only this many positions; 0 skips grading.
        seed: The same seed gives the same result (default 0).
        anchor: The agent rated 0. By default a ladder rung, which joins if none is entered.
        openings: Random sowings before each game (default 4), 'drawn', or a suite file.
        move_seconds: A bot that takes longer over a move, or never returns, is out.
        forbid_built_ins: A bot that uses the solver or a built-in agent is out.
    """
    from kalah_agents.tournament.ledger import open_folder, rules_in

    stored = rules_in(open_folder(out)) if out else None
    return kalah_agents.run_tournament(
        agents,
        out,
        games,
        seed,
        rules=None if rules == NO_RULES else rules.over(stored),
        openings=openings and options.read_openings(openings),
        anchor=anchor,
        suite=suite,
        positions=positions,
        move_seconds=move_seconds,
        forbid_built_ins=forbid_built_ins,
        allow_pickle=allow_pickle,
        unchanged=unchanged,
        workers=workers,
        ray=ray,
    )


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
    """Make solved positions to train on.

    Each move is labelled with its final margin under perfect play. Test and validation positions
    are kept out. If you stop the command, run it again with the same --out to continue.
    Example: kalah dataset 10000 --out data

    Args:
        count: How many positions to make.
        out: The folder to write.
        stages: Keep only these stages of the game: opening, middle or endgame.
        most_in_play: Keep only positions with at most this many seeds left in the pits.
        per_game: The most positions to take from one game. The default is 1, or all of them if
            --most-in-play is 20 or less.
        exclude: A suite file of your own, whose positions are kept out too.
        seed: The random seed, by default 0. The same one gives the same data.
    """
    data = kalah_agents.make_dataset(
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
