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
    """Play two agents against each other.

    Each opening is played twice, so that both agents get each seat. The score is the first
    agent's: a win counts 1 and a draw 1/2. Example: kalah match pretrained minimax:depth=4

    Args:
        agent: An agent, such as random, minimax:depth=6, a run folder or my_module:my_policy.
        opponent: The agent that it plays against.
        games: How many games to play. It must be an even number.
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
    """Find which of two agents is nearer to perfect play.

    Both are graded on the same solved positions. Example: kalah compare pretrained runs/mine

    Args:
        first: An agent, such as minimax:depth=6, a run folder or my_module:my_policy.
        second: Another agent. Each difference is the first's figure minus the second's.
        split: Use validation to choose between agents, and test for a figure that you report.
        positions: Use only this many positions.
    """
    solved = kalah_agents.Suite.load(suite) if suite else None
    one, other = (make_agent(spec, allow_pickle=allow_pickle) for spec in (first, second))
    played = rules.over(solved.rules if solved else one.rules or other.rules)
    return comparison.compare(
        one, other, seed, rules=played, split=split, suite=solved, positions=positions
    )
