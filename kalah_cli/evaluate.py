"""The `eval` command."""

from typing import Annotated, Any, cast

from cyclopts import Parameter

import kalah_agents
from kalah_agents.loading.spec import make_agent
from kalah_agents.suites.suite import Split
from kalah_cli import options
from kalah_cli.options import NO_RULES, AllowPickle, Json, Result, RulesFlags, Seed


def evaluate(
    agent: str,
    /,
    *,
    games: int = 1000,
    positions: int | None = None,
    split: str = "test",
    hold: bool = False,
    exploitability: Annotated[bool | None, Parameter(negative="--no-exploitability")] = None,
    value: str | None = None,
    seed: Seed = 0,
    against: tuple[str, ...] = (),
    openings: options.Openings = "4",
    suite: options.SuiteFile = None,
    rules: RulesFlags = NO_RULES,
    allow_pickle: AllowPickle = False,
    json: Json = False,
) -> Result:
    """Grade an agent against perfect play, and play it against the minimax ladder.

    Args:
        agent: An agent string, such as random, minimax:depth=6, a run folder or module:policy.
        games: Games against each rung; 0 skips the ladder.
        positions: Grade only this many of the suite's positions.
        split: test, for figures that you report, or validation, for choosing between agents.
        hold: Also try to prove that it keeps 30 won and 30 drawn starts. It takes minutes.
        exploitability: Add what a best response gains. By default, only on small boards.
        value: What a torch or ONNX model's values are: outcome or margin. By default, guessed.
        against: An opponent to use in place of the ladder. Repeat it for more.
    """
    player = make_agent(agent, allow_pickle=allow_pickle)
    solved = kalah_agents.Suite.load(suite) if suite else None
    return kalah_agents.evaluate(
        player,
        games,
        seed,
        rules=rules.over(solved.rules if solved else player.rules),
        ladder=[make_agent(spec, allow_pickle=allow_pickle) for spec in against]
        or kalah_agents.LADDER,
        openings=options.read_openings(openings),
        suite=solved,
        positions=positions,
        split=cast(Split, split),
        hold=hold,
        exploitability=exploitability,
        value=cast(Any, value),
    )
