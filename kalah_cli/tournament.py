"""The `tournament` command."""

from pathlib import Path

import kalah_agents
from kalah_cli import options
from kalah_cli.options import NO_RULES, AllowPickle, Json, Result, RulesFlags
from kalah_env import Rules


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
    return kalah_agents.run_tournament(
        agents,
        out,
        games,
        seed,
        rules=None if rules == NO_RULES else rules.over(_rules_in(out)),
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


def _rules_in(folder: Path | None) -> Rules | None:
    from kalah_agents.tournament.ledger import open_folder

    header = open_folder(folder).stored if folder else {}
    return Rules(**header["rules"]) if header else None
