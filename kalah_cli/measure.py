"""The commands that measure an agent: eval, match, compare, exploit, certify and verify."""

import sys
from pathlib import Path
from typing import Annotated, Any, NamedTuple, cast

from cyclopts import Parameter

import kalah_agents
from kalah_agents.loading.spec import make_agent
from kalah_agents.reporting.tables import RESULT_VERSION, plain
from kalah_agents.suites.suite import Split
from kalah_cli import options
from kalah_cli.options import NO_RULES, AllowPickle, Json, Result, RulesFlags, Seed, check_output
from kalah_env.rules import SIDES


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
        value: To grade a torch or ONNX model's values, say what they are: outcome or margin.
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
    return kalah_agents.compare(
        one, other, seed, rules=played, split=cast(Split, split), suite=solved, positions=positions
    )


def exploit(
    agent: str,
    /,
    *,
    seat: str | None = None,
    start: str | None = None,
    openings: int = 4,
    payoff: str = "outcome",
    games: int = 1000,
    budget: int | None = None,
    solve_seconds: float = 30,
    seed: Seed = 0,
    rules: RulesFlags = NO_RULES,
    allow_pickle: AllowPickle = False,
    json: Json = False,
) -> Result:
    """Measure what a best response gains against a policy, and show the policy's worst game.

    The figure is exact for a small game. For a large one it is a lower bound.

    Args:
        agent: An agent string.
        seat: south or north: show only the worst game in that seat.
        start: A position such as "4,4,4,4,4,4/0/4,4,4,4,4,4/0 S", in place of random openings.
        openings: Random sowings before each game.
        payoff: outcome (1 for a win, -1 for a loss), or margin (in seeds).
        games: Games for a lower bound.
        budget: Positions to search. By default 5 million for a lower bound, and 1 million for the
            worst game.
        solve_seconds: The solver's time for the value of the start; 0 leaves that out.
    """
    policy = make_agent(agent, allow_pickle=allow_pickle)
    board = rules.board(start, policy.rules)
    kind: Any = payoff  # `exploitability` checks it.
    options: dict[str, Any] = {"seed": seed} if budget is None else {"seed": seed, "budget": budget}
    seconds = solve_seconds or None
    if seat is not None:
        return kalah_agents.exploit(policy, seat, board, solve_seconds=seconds, **options)
    starts = openings if start is None else board
    found = kalah_agents.exploitability(policy, board.rules, starts, kind, games=games, **options)
    return _Both(found, kalah_agents.exploit(policy, 0, board, solve_seconds=seconds, **options))


class _Both(NamedTuple):
    exploitability: Result
    worst_game: Result

    def to_dict(self) -> dict[str, Any]:
        return self.worst_game.to_dict() | {"exploitability": self.exploitability.to_dict()}

    def __str__(self) -> str:
        return f"{self.exploitability}\n\n{self.worst_game}"


def certify(
    agent: str,
    /,
    *,
    seat: str = "south",
    goal: str = "win",
    start: str | None = None,
    save: Path | None = None,
    budget: int = 3_000_000,
    memory_mb: int = 750,
    rules: RulesFlags = NO_RULES,
    allow_pickle: AllowPickle = False,
    json: Json = False,
) -> Result:
    """Prove that a deterministic agent wins against every reply, or print a game that refutes it.

    Args:
        agent: An agent string.
        seat: Where the agent sits: south or north.
        goal: win, or draw for at least a draw.
        start: A position such as "4,4,4,4,4,4/0/4,4,4,4,4,4/0 S".
        save: A new file for the proved strategy, which 'kalah verify' checks.
        budget: Positions to keep before giving up as undecided.
        memory_mb: Megabytes to keep them in, likewise.
    """
    check_output(save)
    player = make_agent(agent, allow_pickle=allow_pickle)
    board = rules.board(start, player.rules)
    aim: Any = goal  # `certify` checks it, in any letter case.
    proof = kalah_agents.certify(player, seat, aim, board, budget=budget, memory_mb=memory_mb)
    if save is not None and proof.strategy is None:
        print(f"Nothing was proved, so {save} was not written.", file=sys.stderr)
    elif save is not None and proof.strategy is not None:
        proof.strategy.save(save)
    return proof


def verify(file: Path, /, *, json: Json = False) -> Result:
    """Check a strategy file from the rules alone. A strategy that fails is an error.

    Args:
        file: A file written by 'kalah certify --save'.
    """
    strategy = kalah_agents.Strategy.load(file)
    return _Verified(strategy, strategy.verify(progress=True))


class _Verified(NamedTuple):
    strategy: "kalah_agents.Strategy"
    positions: int

    def to_dict(self) -> dict[str, Any]:
        claim = {name: getattr(self.strategy, name) for name in ("agent", "start", "seat", "goal")}
        claim |= {"rules": self.strategy.start.rules, "positions": self.positions}
        return {"format_version": RESULT_VERSION, "holds": True, **plain(claim)}

    def __str__(self) -> str:
        start, seat, goal = self.strategy.start, self.strategy.seat, self.strategy.goal
        return (
            f"Verified: with these moves {SIDES[seat]} gets at least a {goal} against "
            f"every reply, from {start} in {start.rules} ({self.positions:,} positions)."
        )
