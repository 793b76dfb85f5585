"""The report card: the minimax ladder, and the distance from perfect play."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from kalah_agents.evaluation.games import Openings, pair_count
from kalah_agents.evaluation.grading import Grade, Mistake, examine
from kalah_agents.evaluation.match import (
    MATCH_COLUMNS,
    MatchResult,
    play_match,
    rules_of,
)
from kalah_agents.evaluation.sampling import MAX_POSITIONS
from kalah_agents.evaluation.statistics import Estimate
from kalah_agents.evaluation.suite import Suite, suite_for
from kalah_agents.players.spec import AgentLike, make_agent
from kalah_agents.reporting.tables import RESULT_VERSION, Table, Tabular
from kalah_env import Rules
from kalah_env.checks import whole_number
from kalah_env.files import PathLike

LADDER = ("random", "greedy", *(f"minimax:depth={depth}" for depth in (2, 4, 6, 8)))


@dataclass(frozen=True, eq=False, repr=False)
class ReportCard(Tabular):
    """`ladder` is keyed by opponent. `overall` is None if there was no suite for the rules."""

    agent: str
    rules: Rules
    ladder: Mapping[str, MatchResult]
    overall: Grade | None = None
    by_stage: Mapping[str, Grade] = field(default_factory=dict)
    by_kind: Mapping[str, Grade] = field(default_factory=dict)
    mistakes: tuple[Mistake, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": RESULT_VERSION,
            "agent": self.agent,
            "rules": asdict(self.rules),
            "ladder": {name: match.to_dict() for name, match in self.ladder.items()},
            "overall": self.overall and self.overall.to_dict(),
            "by_stage": {name: grade.to_dict() for name, grade in self.by_stage.items()},
            "by_kind": {name: grade.to_dict() for name, grade in self.by_kind.items()},
            "mistakes": [each._asdict() | {"board": str(each.board)} for each in self.mistakes],
        }

    def sections(self) -> list[Table | str]:
        parts: list[Table | str] = [f"Report card of {self.agent}, {self.rules}"]
        if self.overall is None:
            parts.append("Not graded against perfect play: `kalah suite` makes a suite for this.")
        else:
            kinds = {f"best move: {kind}": grade for kind, grade in self.by_kind.items()}
            groups = {"all": self.overall, **self.by_stage, **kinds}
            header = ("positions", "count", "optimal moves", "regret, seeds", "blunders")
            rows = [_grade_row(name, grade) for name, grade in groups.items()]
            parts.append(Table("Against perfect play [95% interval]", header, rows))
        if self.mistakes:
            rows = list(map(_mistake_row, self.mistakes))
            parts.append(Table("Worst mistakes", ("position", "played", "best"), rows))
        if self.ladder:
            rows = [match.row() for match in self.ladder.values()]
            parts.append(Table("The ladder", MATCH_COLUMNS, rows))
        return parts


def evaluate(
    agent: AgentLike,
    games: int = 1000,
    seed: int = 0,
    *,
    rules: Rules | None = None,
    ladder: Iterable[AgentLike] = LADDER,
    openings: Openings = 4,
    suite: Suite | PathLike | None = None,
    positions: int | None = None,
    mistakes: int = 5,
    progress: bool = True,
) -> ReportCard:
    """Play `games` against each rung (0 skips the ladder) and grade the agent on solved positions.

    `positions` grades only that many, which helps with slow agents.
    """
    player = make_agent(agent, seed)
    rules = rules_of(rules, player)
    specs = [ladder] if isinstance(ladder, str) else ladder
    rungs = [make_agent(spec, rules=rules) for spec in specs] if games and pair_count(games) else []
    solved = suite_for(rules, suite)
    whole_number("mistakes", mistakes, 0, MAX_POSITIONS)
    count = None if positions is None else whole_number("positions", positions, 1, MAX_POSITIONS)
    answers = examine(player, solved.test[:count], progress) if solved else None
    starts = openings if isinstance(openings, int | str) else list(openings)
    matches = {
        rung.name: play_match(
            player, rung, games, seed, rules=rules, openings=starts, progress=progress
        )
        for rung in rungs
    }
    if answers is None:
        return ReportCard(player.name, rules, matches)
    details = answers.by_stage(), answers.by_kind(), answers.worst_mistakes(mistakes)
    return ReportCard(player.name, rules, matches, answers.grade(), *details)


def shown(estimate: Estimate | None, spec: str) -> str:
    return "-" if estimate is None else format(estimate, spec)


def _grade_row(name: str, grade: Grade) -> tuple[object, ...]:
    measures = shown(grade.optimal_rate, ".1%"), shown(grade.regret, ".2f")
    return name, grade.positions, *measures, shown(grade.blunder_rate, ".1%")


def _mistake_row(mistake: Mistake) -> tuple[object, ...]:
    board, played, played_margin, best, best_margin = mistake
    return (
        board,
        f"{board.letter(played)} {played_margin:+}",
        f"{board.letter(best)} {best_margin:+}",
    )
