"""A match between two agents."""

import functools
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from kalah_agents.agent import Agent
from kalah_agents.loading.spec import AgentLike, make_agent
from kalah_agents.matches.games import (
    PAIRS_AT_ONCE,
    Openings,
    draw_openings,
    joined,
    pair_count,
    play_pairs,
)
from kalah_agents.reporting.tables import RESULT_VERSION, Table, Tabular
from kalah_agents.statistics import Estimate, evidence_units, paired_score
from kalah_env import GameRecord, Positions, Rules
from kalah_env.checks import MAX_SEED, whole_number
from kalah_env.engine.batch import Ints
from kalah_env.progress import progress_bar
from kalah_env.rules import rules_or_default, seated

MATCH_COLUMNS = ("opponent", "score [95% interval]", "W-D-L", "as South", "as North", "distinct")


class Tally(NamedTuple):
    """How many games were won, drawn and lost."""

    wins: int
    draws: int
    losses: int

    def __str__(self) -> str:
        return f"{self.wins}-{self.draws}-{self.losses}"


@dataclass(frozen=True, eq=False, repr=False)
class MatchResult(Tabular):
    """From the side of `agent`, which is South in the even games and North in the odd ones.

    Attributes:
        agent: The name of the agent whose side the figures take.
        opponent: The other's name.
        seed: Of the openings and both agents' random choices.
        openings: Where games 2k and 2k + 1 started, for each k.
        margins: The agent's final margin in each game, shape (games,).
        moves: The letters of each game's moves.
    """

    agent: str
    opponent: str
    seed: int
    openings: Positions
    margins: Ints
    moves: tuple[str, ...]

    @property
    def games(self) -> int:
        """How many games were played."""
        return self.margins.size

    @functools.cached_property
    def estimate(self) -> Estimate:
        """The score with its 95% interval. A repeated opening counts as evidence once."""
        units = evidence_units(self.openings, zip(self.moves[::2], self.moves[1::2], strict=True))
        return paired_score((np.sign(self.margins).reshape(-1, 2).mean(axis=1) + 1) / 2, units)

    @property
    def score(self) -> float:
        """Points per game: 1 for a win and a half for a draw."""
        return self.estimate.value

    @property
    def interval(self) -> tuple[float, float]:
        """The score's 95% interval."""
        return self.estimate[1:]

    @property
    def wins(self) -> int:
        """Games that the agent won."""
        return self.tally().wins

    @property
    def draws(self) -> int:
        """Games that were drawn."""
        return self.tally().draws

    @property
    def losses(self) -> int:
        """Games that the agent lost."""
        return self.tally().losses

    @property
    def distinct_games(self) -> int:
        """How many games differ in their opening or their moves."""
        return len(
            set(zip(list(self.openings) * 2, self.moves[::2] + self.moves[1::2], strict=True))
        )

    @property
    def distinct_openings(self) -> int:
        """How many different positions the games started from."""
        return len(set(self.openings))

    def tally(self, seat: int | None = None) -> Tally:
        """Wins, draws and losses in all games, or in those played as South (0) or North (1)."""
        margins = self.margins if seat is None else self.margins[seat::2]
        return Tally(int((margins > 0).sum()), int((margins == 0).sum()), int((margins < 0).sum()))

    def record(self, game: int) -> GameRecord:
        """The record of one `game`, counted from 0."""
        game = whole_number("game", game, 0, self.games - 1)
        names = seated(game % 2, self.agent, self.opponent)
        return GameRecord(self.moves[game], self.openings[game // 2], *names)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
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
            "distinct_openings": self.distinct_openings,
        }

    def row(self) -> tuple[object, ...]:
        """Its cells in a table of matches, under `MATCH_COLUMNS`."""
        tallies = self.tally(), self.tally(0), self.tally(1)
        return self.opponent, f"{self.estimate:.3f}", *tallies, self.distinct_games

    def sections(self) -> list[Table | str]:
        """Its table, and a note if repeats leave less evidence than there are games."""
        title = f"{self.agent}, {self.games:,} games of {self.openings.rules}"
        parts: list[Table | str] = [Table(title, MATCH_COLUMNS, [self.row()])]
        openings, pairs = self.distinct_openings, len(self.openings)
        if openings == 1 and self.distinct_games < self.games:
            parts.append(
                f"Only {self.distinct_games:,} of the games are distinct, and the interval counts "
                "those alone. More openings would give more evidence."
            )
        elif 1 < openings < pairs:
            parts.append(
                f"The interval counts the {openings:,} distinct openings of these {pairs:,} pairs."
            )
        return parts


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
    """Play each of `games / 2` seeded openings once from each seat.

    Args:
        agent: Anything that `make_agent` takes. The result is from its side.
        opponent: Another one.
        games: An even number.
        seed: Of the openings and both agents' random choices.
        rules: By default those that an agent was trained for, or else Kalah(6,4).
        openings: A number of random sowings, "drawn", or your own boards.
        progress: Whether a long match shows a bar.

    >>> match = play_match("minimax:depth=4", "random", games=20)
    >>> match.games, match.score > 0.8
    (20, True)
    """
    pairs = pair_count(games)
    seeds = np.random.SeedSequence(whole_number("seed", seed, 0, MAX_SEED)).generate_state(3)
    players = make_agent(agent, int(seeds[0])), make_agent(opponent, int(seeds[1]))
    starts = draw_openings(openings, pairs, rules_of(rules, *players), int(seeds[2]))
    with progress_bar(f"Against {players[1].name}", games, progress, unit=" games") as bar:
        parts = [
            play_pairs(players, starts[first : first + PAIRS_AT_ONCE], bar.update)
            for first in range(0, pairs, PAIRS_AT_ONCE)
        ]
    margins, moves = joined(parts)
    return MatchResult(players[0].name, players[1].name, seed, starts, margins, tuple(moves))
