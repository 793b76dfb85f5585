"""The `match` command."""

import kalah_agents
from kalah_agents.players.spec import make_agent
from kalah_cli import options
from kalah_cli.options import NO_RULES, AllowPickle, Json, RulesFlags, Seed, show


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
    starts = options.read_openings(openings)
    show(kalah_agents.play_match(first, second, games, seed, rules=played, openings=starts), json)
