"""Games between two agents, many at once: matches, and the minimax ladder."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from kalah_agents.loading.spec import AgentLike, BuiltIn, make_agent
from kalah_agents.players.agent import Agent
from kalah_agents.reporting.tables import RESULT_VERSION, Table, Tabular, at_step, plain
from kalah_agents.statistics import Estimate, evidence_units, paired_score
from kalah_agents.suites.suite import suite_for
from kalah_env import Board, GameRecord, Positions, Rules
from kalah_env.checks import MAX_SEED, one_of, whole_number
from kalah_env.engine.batch import Ints
from kalah_env.positions import live_positions
from kalah_env.progress import progress_bar
from kalah_env.rules import rules_or_default, seated

MAX_GAMES = 1_000_000
PAIRS_AT_ONCE = 50

Openings = int | str | Positions | Iterable[Board]
"""A number of random sowings, "drawn" for the suite's drawn openings, or your own boards."""


class PlayedGames(NamedTuple):
    """Games 2k and 2k + 1 share opening k. The first agent is South in the even one."""

    margins: Ints
    """The first agent's final margin in each game, shape (games,)."""
    moves: list[str]
    """The letters of each game's moves."""


def pair_count(games: object) -> int:
    """Half of `games`, which must be an even number."""
    count = whole_number("games", games, 2, MAX_GAMES)
    if count % 2:
        raise ValueError(f"games must be even, not {count}: each opening is played from both seats")
    return count // 2


def draw_openings(openings: Openings, pairs: int, rules: Rules, seed: int) -> Positions:
    """An opening for each of `pairs`. More pairs under the same `seed` begin with the same ones."""
    rng = np.random.default_rng(seed)
    if isinstance(openings, str) and openings.strip().isdecimal():
        openings = int(openings)
    if isinstance(openings, int):
        return Positions.openings(pairs, rules, openings, rng)
    if isinstance(openings, str):
        one_of("openings (give a number of sowings, or a name)", openings, ("drawn",))
        suite = suite_for(rules, None)
        if suite is None:
            raise ValueError(f"no drawn openings ship for {rules}; make a suite and pass its own")
        boards = Positions(suite.drawn_openings)
        boards = boards[rng.permutation(len(boards))]
    else:
        boards = live_positions(openings, rules)
    return boards[np.arange(pairs) % len(boards)]


def play_pairs(
    agents: tuple[Agent, Agent], openings: Positions, on_finished: Callable[[int], object] = int
) -> PlayedGames:
    """Play each of `openings` from both seats, and call `on_finished` with the games that end.

    The games advance together, unless one of the `agents` remembers its game.
    """
    games = np.arange(2 * len(openings))
    batches = games[:, None] if any(agent._remembers for agent in agents) else [games]
    parts = [
        _play_together(agents, openings[batch // 2], batch & 1, on_finished) for batch in batches
    ]
    return joined(parts)


def joined(parts: list[PlayedGames]) -> PlayedGames:
    """The games of all `parts`, in order."""
    margins = np.concatenate([part.margins for part in parts])
    return PlayedGames(margins, [game for part in parts for game in part.moves])


def _play_together(
    agents: tuple[Agent, Agent], positions: Positions, seats: Ints, finish: Callable[[int], object]
) -> PlayedGames:
    """A game from each position, with the first agent in `seats`."""
    for agent in agents:
        agent._begin_game()
    games = np.arange(seats.size)
    margins = np.zeros(seats.size, np.int64)
    letters = []
    while games.size:
        movers = positions.player ^ seats[games]
        actions = np.empty(games.size, np.int64)
        for index, agent in enumerate(agents):
            if (theirs := np.flatnonzero(movers == index)).size:
                actions[theirs] = agent._answer(positions[theirs])
        letters.append(np.full(seats.size, ord(" "), np.uint8))
        letters[-1][games] = actions + np.where(positions.player, ord("A"), ord("a"))
        positions = positions.play(actions)
        margins[games] = positions.margin(seats[games])
        going_on = ~positions.is_over
        finish(games.size - int(going_on.sum()))
        games, positions = games[going_on], positions[going_on]
    return PlayedGames(margins, [row.tobytes().decode().rstrip() for row in np.stack(letters, 1)])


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
        steps: If the agent is a run, the step of the checkpoint that played.
    """

    agent: str
    opponent: str
    seed: int
    openings: Positions
    margins: Ints
    moves: tuple[str, ...]
    steps: int | None = None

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
        """The figures, without the games. It is what `--json` prints."""
        names = "agent", "steps", "opponent", "seed", "games", "score", "interval", *Tally._fields
        distinct = "distinct_games", "distinct_openings"
        figures = {name: getattr(self, name) for name in (*names, *distinct)}
        figures |= {"as_south": self.tally(0), "as_north": self.tally(1)}
        figures |= {"rules": self.openings.rules, "mean_margin": self.margins.mean()}
        return {"format_version": RESULT_VERSION, **plain(figures)}

    def row(self) -> tuple[object, ...]:
        """Its cells in a table of matches, under `MATCH_COLUMNS`."""
        tallies = self.tally(), self.tally(0), self.tally(1)
        return self.opponent, f"{self.estimate:.3f}", *tallies, self.distinct_games

    def sections(self) -> list[Table | str]:
        """Its table, and a note if repeats leave less evidence than there are games."""
        title = f"{at_step(self.agent, self.steps)}, {self.games:,} games of {self.openings.rules}"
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
    ours = make_agent(agent, int(seeds[0]), rules)
    theirs = make_agent(opponent, int(seeds[1]), rules)
    starts = draw_openings(openings, pairs, rules_of(rules, ours, theirs), int(seeds[2]))
    with progress_bar(f"Against {theirs.name}", games, progress, unit=" games") as bar:
        parts = [
            play_pairs((ours, theirs), starts[first : first + PAIRS_AT_ONCE], bar.update)
            for first in range(0, pairs, PAIRS_AT_ONCE)
        ]
    margins, moves = joined(parts)
    return MatchResult(ours.name, theirs.name, seed, starts, margins, tuple(moves), ours._steps)


LADDER = tuple(map(BuiltIn, ("random", "greedy", *(f"minimax:depth={n}" for n in (2, 4, 6, 8)))))
"""The opponents of a report card."""
SCORED_RUNGS = LADDER[2:5]
"""The opponents whose mean score is the ladder score."""


def score_name(rung: str) -> str:
    """What the score against `rung` is called in a run's metrics."""
    return "score_" + rung.replace("minimax:depth=", "depth_")


class Ladder(NamedTuple):
    """Fixed games against fixed opponents. The defaults are for reported figures."""

    games: int
    opening_sowings: int = 4
    seed: int = 0
    rungs: tuple[str, ...] = SCORED_RUNGS

    def scores(self, agent: Agent, rules: Rules) -> dict[str, float]:
        """`ladder_score`, which is the mean, and a score such as `score_depth_4` for each rung."""
        play = functools.partial(play_match, rules=rules, openings=self.opening_sowings)
        scores = {
            score_name(rung): play(agent, rung, self.games, self.seed, progress=False).score
            for rung in self.rungs
        }
        return {"ladder_score": fmean(scores.values()), **scores}
