"""A match between two agents."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from kalah_agents.agent import Agent
from kalah_agents.evaluation.games import (
    PAIRS_AT_ONCE,
    Openings,
    draw_openings,
    pair_count,
    play_pairs,
)
from kalah_agents.evaluation.statistics import Estimate, paired_score
from kalah_agents.players.spec import AgentLike, make_agent
from kalah_agents.reporting.progress import progress_bar
from kalah_agents.reporting.tables import RESULT_VERSION, Table, Tabular
from kalah_env import GameRecord, Positions, Rules
from kalah_env.checks import MAX_SEED, whole_number
from kalah_env.engine.batch import Ints
from kalah_env.rules import rules_or_default

MATCH_COLUMNS = ("opponent", "score [95% interval]", "W-D-L", "as South", "as North", "distinct")


class Tally(NamedTuple):
    wins: int
    draws: int
    losses: int

    def __str__(self) -> str:
        return f"{self.wins}-{self.draws}-{self.losses}"


@dataclass(frozen=True, eq=False, repr=False)
class MatchResult(Tabular):
    """From the side of `agent`, which is South in the even games and North in the odd ones."""

    agent: str
    opponent: str
    seed: int
    openings: Positions
    margins: Ints
    moves: tuple[str, ...]

    @property
    def games(self) -> int:
        return self.margins.size

    @property
    def estimate(self) -> Estimate:
        return paired_score((np.sign(self.margins).reshape(-1, 2).mean(axis=1) + 1) / 2)

    @property
    def score(self) -> float:
        """Points per game: 1 for a win and a half for a draw."""
        return self.estimate.value

    @property
    def interval(self) -> tuple[float, float]:
        """The score's 95% interval, over opening pairs."""
        return self.estimate[1:]

    @property
    def wins(self) -> int:
        return self.tally().wins

    @property
    def draws(self) -> int:
        return self.tally().draws

    @property
    def losses(self) -> int:
        return self.tally().losses

    @property
    def distinct_games(self) -> int:
        return len(
            set(zip(list(self.openings) * 2, self.moves[::2] + self.moves[1::2], strict=True))
        )

    def tally(self, seat: int | None = None) -> Tally:
        """Wins, draws and losses in all games, or in those played as South (0) or North (1)."""
        margins = self.margins if seat is None else self.margins[seat::2]
        return Tally(int((margins > 0).sum()), int((margins == 0).sum()), int((margins < 0).sum()))

    def record(self, game: int) -> GameRecord:
        game = whole_number("game", game, 0, self.games - 1)
        names = (self.opponent, self.agent) if game % 2 else (self.agent, self.opponent)
        return GameRecord(self.moves[game], self.openings[game // 2], *names)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": RESULT_VERSION,
            "agent": self.agent,
            "opponent": self.opponent,
            "rules": asdict(self.openings.rules),
            "seed": self.seed,
            "games": self.games,
            "score": self.score,
            "interval": list(self.interval),
            **self.tally()._asdict(),
            "as_south": self.tally(0)._asdict(),
            "as_north": self.tally(1)._asdict(),
            "mean_margin": float(self.margins.mean()),
            "distinct_games": self.distinct_games,
        }

    def row(self) -> tuple[object, ...]:
        tallies = self.tally(), self.tally(0), self.tally(1)
        return self.opponent, f"{self.estimate:.3f}", *tallies, self.distinct_games

    def sections(self) -> list[Table]:
        title = f"{self.agent}, {self.games:,} games of {self.openings.rules}"
        return [Table(title, MATCH_COLUMNS, [self.row()])]


def rules_of(rules: Rules | None, *agents: Agent) -> Rules:
    """The given rules, or else those an agent was trained for. Every agent must play them."""
    rules = rules_or_default(rules or next((agent.rules for agent in agents if agent.rules), None))
    for agent in agents:
        make_agent(agent, rules=rules)
    return rules


def play_match(
    agent: AgentLike,
    opponent: AgentLike,
    games: int = 1000,
    seed: int = 0,
    *,
    rules: Rules | None = None,
    openings: Openings = 4,
    progress: bool = True,
) -> MatchResult:
    """Play each of `games / 2` seeded openings once from each seat."""
    pairs = pair_count(games)
    seeds = np.random.SeedSequence(whole_number("seed", seed, 0, MAX_SEED)).generate_state(3)
    players = make_agent(agent, int(seeds[0])), make_agent(opponent, int(seeds[1]))
    starts = draw_openings(openings, pairs, rules_of(rules, *players), int(seeds[2]))
    with progress_bar(f"Against {players[1].name}", games, progress, unit=" games") as bar:
        parts = [
            play_pairs(players, starts[first : first + PAIRS_AT_ONCE], bar.update)
            for first in range(0, pairs, PAIRS_AT_ONCE)
        ]
    margins = np.concatenate([part.margins for part in parts])
    moves = tuple(game for part in parts for game in part.moves)
    return MatchResult(players[0].name, players[1].name, seed, starts, margins, moves)
