"""The `match` and `compare` commands."""

import kalah_agents
from kalah_agents.grading import comparison
from kalah_agents.loading.spec import make_agent
from kalah_cli import options
from kalah_cli.options import NO_RULES, AllowPickle, Json, Result, RulesFlags, Seed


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
) -> Result:
    """Play two agents against each other, each opening once from each seat.

    Args:
        agent: An agent string, such as random, minimax:depth=6, a run folder or module:policy.
        opponent: Another one.
        games: An even number.
    """
    starts = options.read_openings(openings)
    first, second = (make_agent(spec, allow_pickle=allow_pickle) for spec in (agent, opponent))
    played = rules.over(first.rules or second.rules)
    return kalah_agents.play_match(first, second, games, seed, rules=played, openings=starts)


def compare(
    first: str,
    second: str,
    /,
    *,
    split: str = "test",
    positions: int | None = None,
    seed: Seed = 0,
    suite: options.SuiteFile = None,
    rules: RulesFlags = NO_RULES,
    allow_pickle: AllowPickle = False,
    json: Json = False,
) -> Result:
    """Grade two agents on the same solved positions, and give the paired differences.

    Args:
        first: An agent string.
        second: Another one. Differences are the first's figure minus the second's.
        split: test, for a reported figure, or validation, for choosing between the two.
        positions: Use only this many positions.
    """
    solved = kalah_agents.Suite.load(suite) if suite else None
    one, other = (make_agent(spec, allow_pickle=allow_pickle) for spec in (first, second))
    played = rules.over(solved.rules if solved else one.rules or other.rules)
    result = comparison.compare(
        one, other, seed, rules=played, split=split, suite=solved, positions=positions
    )
    return result
