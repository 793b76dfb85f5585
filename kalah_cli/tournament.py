"""The `tournament` command."""

import sys
from pathlib import Path

import kalah_agents
from kalah_agents.players.spec import make_agent
from kalah_cli import options
from kalah_cli.options import NO_RULES, AllowPickle, Json, RulesFlags, Seed, show


def tournament(
    *agents: str,
    out: Path | None = None,
    games: int = 200,
    positions: int | None = None,
    seed: Seed = 0,
    anchor: str | None = None,
    openings: options.Openings = "4",
    suite: options.SuiteFile = None,
    workers: options.WorkerCount = None,
    ray: options.Ray = None,
    rules: RulesFlags = NO_RULES,
    allow_pickle: AllowPickle = False,
    json: Json = False,
) -> int:
    """Rate agents in a round robin. Run it again with the same folder to resume or add agents.

    Args:
        agents: Agent strings.
        out: Folder for the games and the report.
        games: Games in each pairing.
        positions: Grade each agent on only this many positions; 0 skips grading.
        anchor: The agent rated 0. By default a ladder rung, which joins if none is entered.
    """
    entrants = [
        make_agent(spec, allow_pickle=allow_pickle) if spec.lower().endswith(".zip") else spec
        for spec in agents
    ]
    standings = kalah_agents.run_tournament(
        entrants,
        out,
        games,
        seed,
        rules=rules.given(),
        openings=options.read_openings(openings),
        anchor=anchor,
        suite=suite,
        positions=positions,
        workers=workers,
        ray=ray,
    )
    show(standings, json)
    if out is not None:
        print(f"Report: {out / 'report.html'}", file=sys.stderr)
    return 1 if standings.failures else 0
