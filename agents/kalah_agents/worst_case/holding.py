"""The hold rate: how often an agent keeps a won or drawn start against every reply."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from kalah_agents.loading.spec import AgentLike, make_agent
from kalah_agents.matches import rules_of
from kalah_agents.reporting.tables import RESULT_VERSION, Table, Tabular
from kalah_agents.statistics import Estimate, rate
from kalah_agents.suites.suite import SolvedPositions, Suite, split_name, suite_and_rules, suite_for
from kalah_agents.worst_case.certificate import certify
from kalah_env import Board, Rules
from kalah_env.checks import whole_number
from kalah_env.engine.batch import OTHER_STORE, OWN_STORE
from kalah_env.files import PathLike
from kalah_env.progress import progress_bar

MAX_STARTS = 10_000
_MOST_BANKED = 1 / 4
_GOALS: dict[str, Literal["win", "draw"]] = {"won": "win", "drawn": "draw"}


class Held(NamedTuple):
    """How the proofs from some starts ended."""

    held: int
    """Starts from which the agent is proved to keep the result."""
    refuted: int
    """Starts from which some reply takes it away."""
    undecided: int
    """Starts whose proof ran out of budget."""

    @property
    def rate(self) -> Estimate | None:
        """The share of all starts that is proved held, with its 95% interval."""
        return rate(np.arange(sum(self)) < self.held)


@dataclass(frozen=True, repr=False)
class HoldRate(Tabular):
    """What `hold_rate` found."""

    agent: str
    """The agent's name."""
    split: str
    """The part of the suite that the starts are from."""
    won: Held
    """Starts that perfect play wins, and that the agent must win."""
    drawn: Held
    """Starts that perfect play draws, and that the agent must not lose."""

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON-ready values."""
        counts = {
            kind: held._asdict() | {"rate": held.rate and held.rate._asdict()}
            for kind, held in (("won", self.won), ("drawn", self.drawn))
        }
        return {"format_version": RESULT_VERSION, "agent": self.agent, "split": self.split} | counts

    def sections(self) -> list[Table | str]:
        """One table, with a row for each kind of start."""
        rows = [
            (kind, *held, "-" if held.rate is None else format(held.rate, ".0%"))
            for kind, held in (("won", self.won), ("drawn", self.drawn))
        ]
        title = f"Early {self.split} starts held against every reply [95% interval]"
        return [Table(title, ("starts", *Held._fields, "hold rate"), rows)]


def hold_rate(
    agent: AgentLike,
    *,
    rules: Rules | None = None,
    suite: Suite | PathLike | None = None,
    split: Literal["test", "validation"] = "test",
    starts: int = 30,
    budget: int = 1_000_000,
    progress: bool = True,
) -> HoldRate:
    """Run `certify` from a fixed set of won and drawn early positions, with the agent to move.

    The starts are the suite's first positions of each kind with at most a quarter of the seeds in
    the stores.

    Args:
        agent: Anything that `certify` takes.
        rules: The game, if neither the suite nor the agent implies it.
        suite: Solved positions, or their file; by default the shipped ones.
        split: "test" for reported figures, or "validation" for making choices.
        starts: How many won starts, and how many drawn ones, if the suite has that many.
        budget: The positions that each proof may keep.
        progress: Whether to show a bar once it takes long.
    """
    player = make_agent(agent)
    suite, rules = suite_and_rules(suite, rules)
    rules = rules_of(rules, player)
    if (solved := suite_for(rules, suite)) is None:
        raise ValueError(f"the hold rate needs a suite for {rules}; `kalah suite` makes one")
    part = split_name(split)
    chosen = early_starts(getattr(solved, part), whole_number("starts", starts, 1, MAX_STARTS))
    verdicts: dict[str, list[bool | None]] = {kind: [] for kind in chosen}
    with progress_bar("Holding", sum(map(len, chosen.values())), progress, unit=" starts") as bar:
        for kind, boards in chosen.items():
            for board in boards:
                goal = _GOALS[kind]
                proof = certify(player, board.player, goal, board, budget=budget, progress=progress)
                verdicts[kind].append(proof.holds)
                bar.update()
    won, drawn = (Held(*map(verdicts[kind].count, (True, False, None))) for kind in _GOALS)
    return HoldRate(player.name, part, won, drawn)


def early_starts(solved: SolvedPositions, count: int) -> dict[str, list[Board]]:
    """The first `count` "won" and "drawn" positions with at most a quarter of the seeds banked."""
    positions, values = solved.positions, solved.margins.max(axis=1)
    banked = positions.packed[[OWN_STORE, OTHER_STORE]].sum(axis=0)
    is_early = banked <= _MOST_BANKED * positions.rules.total_seeds
    kinds = {"won": values > 0, "drawn": values == 0}
    return {
        kind: list(positions[np.flatnonzero(is_early & fits)[:count]])
        for kind, fits in kinds.items()
    }
