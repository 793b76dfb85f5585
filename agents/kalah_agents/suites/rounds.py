"""Drawing a data set's positions, a round of games at a time."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from kalah_agents.suites.sampling import positions_from_games
from kalah_agents.suites.suite import STAGES, Suite
from kalah_env import Positions, Rules
from kalah_env.checks import one_of
from kalah_env.engine.batch import OTHER, OWN, Bools, Ints
from kalah_env.engine.chance import mix
from kalah_env.engine.jit import kernel

GAMES_PER_ROUND = 2000
_SEEN_BITS = 1 << 29
_STREAM = 0xDA7A  # Keeps a data set's random numbers apart from those of a suite with its seed.


def stage_names(stages: str | Iterable[str]) -> list[str]:
    """A user's choice of stages, checked and in the order of a game."""
    given = stages.split(",") if isinstance(stages, str) else list(stages)
    spellings = dict.fromkeys(("middle", "middlegame", "middle-game", "middle_game"), STAGES[1])
    chosen = {one_of("stage", spellings.get(str(s).strip().lower(), s), STAGES) for s in given}
    return [stage for stage in STAGES if stage in chosen]


def seeds_in_play(rules: Rules, stages: Sequence[str], most_in_play: int) -> list[int]:
    """The numbers of seeds in pits that fit. A stage is a third of the seeds going to stores."""
    total = rules.total_seeds
    return [n for n in range(1, most_in_play + 1) if STAGES[3 * (total - n) // total] in stages]


class Round(NamedTuple):
    """A worker's task: play the games of round `number`, and pick positions from them."""

    rules: Rules
    seed: int
    wanted_in_play: list[int]
    per_game: int
    number: int

    def draw(self) -> Positions:
        """Up to `per_game` positions of each game, shuffled."""
        rng = np.random.default_rng([_STREAM, self.number, self.seed])
        found, games = positions_from_games(self.rules, GAMES_PER_ROUND, rng, self.wanted_in_play)
        shuffled_within_games = np.lexsort((rng.random(games.size), games))
        rank = np.arange(games.size) - np.searchsorted(games, games)
        return found[rng.permutation(shuffled_within_games[rank < self.per_game])]


class Sieve:
    """Lets through only positions whose pits are new and in none of these `suites`.

    It keeps a bit for each hash value, so its size is fixed. It never lets a repeat through, and
    takes a new position for one about once in 500 after a million.
    """

    def __init__(self, suites: Iterable[Suite]) -> None:
        self._seen = np.zeros(_SEEN_BITS // 64, np.int64)
        for suite in suites:
            self.sift(suite.test.positions)
            self.sift(suite.validation.positions)
            if suite.drawn_openings:
                self.sift(Positions(suite.drawn_openings))

    def sift(self, positions: Positions) -> Positions:
        """Those of `positions` that pass. None of them will pass again."""
        is_new = np.empty(len(positions), np.bool_)
        _mark(self._seen, positions.packed, is_new)
        return positions[is_new]


@kernel
def _mark(seen: Ints, games: Ints, is_new: Bools) -> None:
    for game in range(is_new.size):
        bit = mix(mix(games[OWN, game], 0), games[OTHER, game]) % _SEEN_BITS
        is_new[game] = (seen[bit >> 6] >> (bit & 63)) & 1 == 0
        seen[bit >> 6] |= 1 << (bit & 63)
