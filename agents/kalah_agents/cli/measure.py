"""Commands that measure agents."""

import sys
from pathlib import Path
from typing import Any

import kalah_agents
from kalah_agents.cli import options
from kalah_agents.cli.options import NO_RULES, AllowPickle, Json, RulesFlags, Seed, show
from kalah_agents.spec import make_agent


def _openings(text: str) -> Any:
    return kalah_agents.Suite.load(text).drawn_openings if text.endswith(".json") else text


def match(
    agent: str,
    opponent: str,
    /,
    *,
    games: int = 1000,
    seed: Seed = 0,
    openings: options.Openings = "4",
    rules: RulesFlags = NO_RULES,
    allow_pickle: AllowPickle = False,
    json: Json = False,
) -> None:
    """Play two agents against each other, each opening once from each seat.

    Args:
        agent: An agent string, such as random, minimax:depth=6, a run folder or module:policy.
        opponent: Another one.
        games: An even number.
    """
    first, second = (make_agent(spec, allow_pickle=allow_pickle) for spec in (agent, opponent))
    played = rules.over(first.rules or second.rules)
    starts = _openings(openings)
    show(kalah_agents.play_match(first, second, games, seed, rules=played, openings=starts), json)


def evaluate(
    agent: str,
    /,
    *,
    games: int = 1000,
    positions: int | None = None,
    seed: Seed = 0,
    against: tuple[str, ...] = (),
    openings: options.Openings = "4",
    suite: options.SuiteFile = None,
    rules: RulesFlags = NO_RULES,
    allow_pickle: AllowPickle = False,
    json: Json = False,
) -> None:
    """Grade an agent against perfect play, and play it against the minimax ladder.

    Args:
        agent: An agent string, such as random, minimax:depth=6, a run folder or module:policy.
        games: Games against each rung; 0 skips the ladder.
        positions: Grade only this many of the suite's positions.
        against: An opponent to use in place of the ladder. Repeat it for more.
    """
    player = make_agent(agent, allow_pickle=allow_pickle)
    solved = kalah_agents.Suite.load(suite) if suite else None
    card = kalah_agents.evaluate(
        player,
        games,
        seed,
        rules=rules.over(solved.rules if solved else player.rules),
        ladder=[make_agent(spec, allow_pickle=allow_pickle) for spec in against]
        or kalah_agents.LADDER,
        openings=_openings(openings),
        suite=solved,
        positions=positions,
    )
    show(card, json)


def exploit(
    agent: str,
    /,
    *,
    seat: str = "south",
    start: str | None = None,
    budget: int = 1_000_000,
    seed: Seed = 0,
    rules: RulesFlags = NO_RULES,
    allow_pickle: AllowPickle = False,
    json: Json = False,
) -> None:
    """Find the game that beats a deterministic policy by most.

    Args:
        agent: An agent string.
        seat: Where the policy sits: south or north.
        start: A position such as "4,4,4,4,4,4/0/4,4,4,4,4,4/0 S".
        budget: Positions to search before settling for a bound.
    """
    policy = make_agent(agent, allow_pickle=allow_pickle)
    board = rules.board(start, policy.rules)
    show(kalah_agents.exploit(policy, seat, board, budget=budget, seed=seed), json)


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
        openings=_openings(openings),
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
