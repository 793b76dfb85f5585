"""The `certify` and `verify` commands."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import kalah_agents
from kalah_agents.loading.spec import make_agent
from kalah_agents.reporting.tables import RESULT_VERSION
from kalah_cli.options import NO_RULES, AllowPickle, Json, Result, RulesFlags, check_output
from kalah_env.rules import SIDES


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
        start, seat, goal = self.strategy.start, self.strategy.seat, self.strategy.goal
        return {
            "format_version": RESULT_VERSION,
            "holds": True,
            "agent": self.strategy.agent,
            "rules": asdict(start.rules),
            "start": str(start),
            "seat": seat,
            "goal": goal,
            "positions": self.positions,
        }

    def __str__(self) -> str:
        start, seat, goal = self.strategy.start, self.strategy.seat, self.strategy.goal
        return (
            f"Verified: with these moves {SIDES[seat]} gets at least a {goal} against "
            f"every reply, from {start} in {start.rules} ({self.positions:,} positions)."
        )
