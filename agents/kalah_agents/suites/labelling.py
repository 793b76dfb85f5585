"""Making a data set in a result folder: first all positions are drawn, then they are solved.

Each piece of work is a small zip, whose own checksums are tested as it is read. One that is missing
or damaged is done again. The arrays are joined from the pieces only when all of them are there.
"""

import contextlib
import copy
import io
import math
import shutil
import tempfile
import warnings
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kalah_agents.jobs.folder import ResultFolder
from kalah_agents.jobs.workers import Workers
from kalah_agents.suites.dataset import (
    DATASET_VERSION,
    HEADER_FILE,
    HEADER_KEYS,
    Dataset,
    array_forms,
)
from kalah_agents.suites.sampling import checked_most_in_play, positions_from_games, solve_positions
from kalah_agents.suites.suite import STAGES, Suite, stage_of, suite_for
from kalah_env import Board, Positions, Rules
from kalah_env.checks import one_of, optional_number, optional_seed
from kalah_env.engine.batch import OTHER, OWN, Bools, Ints
from kalah_env.engine.chance import mix
from kalah_env.engine.jit import kernel
from kalah_env.files import PathLike, replacing, write_atomically
from kalah_env.progress import progress_bar
from kalah_env.rules import rules_or_default

GAMES_PER_ROUND = 2000
_SEEN_BITS = 1 << 29
_STREAM = 0xDA7A  # Keeps a data set's random numbers apart from those of a suite with its seed.


def stage_names(stages: str | Iterable[str]) -> list[str]:
    """A user's choice of stages, checked and in the order of a game."""
    given = stages.split(",") if isinstance(stages, str) else list(stages)
    spelt = [STAGES[1] if str(s).strip().lower().startswith("middle") else s for s in given]
    chosen = {one_of("stage", stage, STAGES) for stage in spelt}
    return [stage for stage in STAGES if stage in chosen]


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
            self.sift(Positions(_boards_of(suite)))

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


MAX_COUNT = 100_000_000
_MAX_PER_GAME = 1000
_LOOKED_UP_SEEDS = 20  # Up to here a label costs less than the game that its position is from.
_SEARCHED_PER_TASK, _LOOKED_UP_PER_TASK = 50, 20_000
_ROUNDS_PER_WORKER = 16  # Drawn before any is stored.
_FEWEST_NEW = GAMES_PER_ROUND // 100  # If two rounds give fewer, the positions have run out.
_TINY = Rules(3, 2)  # Its suite holds nearly all that games meet, and so is not kept out.
_PIECES = "unfinished"


def make_dataset(
    count: int | None = None,
    seed: int | None = None,
    *,
    rules: Rules | None = None,
    stages: str | Iterable[str] | None = None,
    most_in_play: int | None = None,
    per_game: int | None = None,
    exclude: Suite | PathLike | None = None,
    out: PathLike | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
) -> Dataset:
    """Draw positions as a suite's are drawn, and solve every move in each.

    No two have the same pits, and none has the pits of a position in a shipped suite. Where the
    games run out of new positions, it warns and gives fewer. Settings that are left out come from
    `out`, if that was begun before.

    Args:
        count: How many positions.
        seed: The same seed (by default 0) gives the same data, however the work is spread.
        rules: The game; by default Kalah(6,4).
        stages: Any of "opening", "middle game" and "endgame"; by default all.
        most_in_play: Take only positions with at most this many seeds in pits.
        per_game: The most positions to take from one game. By default 1, as in a suite, or all
            where at most 20 seeds are in play.
        exclude: A suite of your own, or its file, to keep out as well.
        out: A folder to keep the data in. Run again, it goes on where it was stopped.
        workers: Local processes; by default one a core.
        ray: The address of a Ray cluster to work on instead, or "auto".
        progress: Show progress on long work.

    >>> data = make_dataset(100, seed=0, rules=Rules(4, 3), workers=1)
    >>> len(data.positions), data.margins.shape
    (100, (100, 4))
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = ResultFolder(out or scratch, HEADER_FILE, DATASET_VERSION, HEADER_KEYS)
        if rules is None and folder.stored:
            rules = Rules(**folder.stored["rules"])
        rules = Board(rules_or_default(rules)).rules
        if count is None and not folder.stored:
            raise ValueError("say how many positions the data set is to have")
        own_suite = None if exclude is None else suite_for(rules, exclude)
        most = checked_most_in_play(most_in_play, rules)
        given = {
            "rules": asdict(rules),
            "count": optional_number("count", count, 1, MAX_COUNT),
            "seed": optional_seed(seed),
            "stages": None if stages is None else stage_names(stages),
            "most_in_play": None if most_in_play is None else most,
            "per_game": optional_number("per_game", per_game, 1, _MAX_PER_GAME),
            "exclude": own_suite and _fingerprint(own_suite),
        }
        job, pool = _Job(folder, rules, given, own_suite, progress), Workers(workers, ray)
        if "size" not in folder.header:
            with folder.writing(), pool:
                job.draw(pool)
                job.label(pool)
                job.finish()
        data = Dataset.load(folder.path)
        if len(data) < folder.header["count"]:
            warnings.warn(f"the games gave only {len(data):,} such positions", stacklevel=2)
        return data if out else copy.deepcopy(data)  # The scratch folder goes.


def _boards_of(suite: Suite) -> list[Board]:
    return [*suite.test.positions, *suite.validation.positions, *suite.drawn_openings]


def _fingerprint(suite: Suite) -> str:
    return f"suite {zlib.crc32(' '.join(map(str, _boards_of(suite))).encode()):08x}"


class _Job:
    def __init__(
        self,
        folder: ResultFolder,
        rules: Rules,
        given: dict[str, Any],
        own_suite: Suite | None,
        progress: bool,
    ) -> None:
        self._folder, self._rules, self._progress = folder, rules, progress
        defaults = {
            "seed": 0,
            "stages": STAGES,
            "most_in_play": rules.total_seeds,
            "exclude": "none",
        }
        per_game = given.pop("per_game")
        settings = folder.settle(given, defaults)
        if settings["exclude"] != "none" and not own_suite and "size" not in folder.header:
            raise ValueError(f"{folder.path} was begun with a suite to exclude; give it again")
        counts = range(1, settings["most_in_play"] + 1)
        in_play = [count for count in counts if stage_of(count, rules) in settings["stages"]]
        if not in_play:
            raise ValueError(
                f"no position of the stages {settings['stages']} has at most "
                f"{settings['most_in_play']} seeds in play"
            )
        is_cheap = max(in_play) <= _LOOKED_UP_SEEDS
        default = {"per_game": _MAX_PER_GAME if is_cheap else 1}
        per_game = folder.settle({"per_game": per_game}, default)["per_game"]
        self._count: int = settings["count"]
        self._first_round = Round(rules, settings["seed"], in_play, per_game, 0)
        self._per_task = _LOOKED_UP_PER_TASK if is_cheap else _SEARCHED_PER_TASK
        self._suites = [None if rules == _TINY else Suite.shipped(rules), own_suite]
        self._ends = [0]  # How many positions there are after each round.

    def draw(self, pool: Workers) -> None:
        """Store the new positions of each round, until there are enough or the games run out."""
        sieve, ends = Sieve(filter(None, self._suites)), self._ends
        while (stored := self._positions(len(ends) - 1)) is not None:
            ends.append(ends[-1] + len(sieve.sift(stored)))

        def is_done() -> bool:
            return ends[-1] == self._count or (len(ends) > 2 and ends[-1] - ends[-3] < _FEWEST_NEW)

        options = {"initial": ends[-1], "unit_scale": True}
        with progress_bar("Drawing positions", self._count, self._progress, **options) as bar:
            while not is_done():
                first = len(ends) - 1
                per_round = max(1, ends[-1] - ends[-2]) if first else GAMES_PER_ROUND * 10
                needed = math.ceil((self._count - ends[-1]) / per_round)
                numbers = range(first, first + min(needed, _ROUNDS_PER_WORKER * pool.count))
                rounds = [self._first_round._replace(number=number) for number in numbers]
                for index, drawn in sorted(pool.run(Round.draw, rounds), key=lambda pair: pair[0]):
                    if not is_done():
                        new = sieve.sift(drawn)[: self._count - ends[-1]]
                        self._save(first + index, observations=new.observation, players=new.player)
                        ends.append(ends[-1] + len(new))
                        bar.update(len(new))
        if not ends[-1]:
            raise ValueError(f"games of {self._rules} give no such position outside the suites")

    def label(self, pool: Workers) -> None:
        """Solve the positions whose margins are not stored."""
        places: list[str] = []

        def tasks() -> Iterator[Positions]:
            for number in range(len(self._ends) - 1):
                positions = self._positions(number)
                assert positions is not None
                for place, rows in self._parts(number).items():
                    if self._load(place):
                        bar.update(len(positions[rows]))
                    else:
                        places.append(place)
                        yield positions[rows]

        size = self._ends[-1]
        with progress_bar("Solving positions", size, self._progress, unit_scale=True) as bar:
            for index, margins in pool.run(solve_positions, tasks()):
                self._save(places[index], margins=margins)
                bar.update(len(margins))

    def finish(self) -> None:
        """Join the pieces, one at a time."""
        path, size, rounds = self._folder.path, self._ends[-1], range(len(self._ends) - 1)
        labels = [place for number in rounds for place in self._parts(number)]
        checksums: dict[str, int] = {}
        for name, (dtype, shape) in array_forms(self._rules).items():
            form = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (size, *shape)}
            with replacing(path / f"{name}.npy") as draft, draft.open("wb") as file:
                np.lib.format.write_array_header_1_0(file, form)
                for place in labels if name == "margins" else rounds:
                    file.write(content := self._load(place)[name].tobytes())
                    checksums[name] = zlib.crc32(content, checksums.get(name, 0))
        self._folder.header |= {"size": size, "checksums": checksums}
        self._folder.save()
        shutil.rmtree(path / _PIECES)

    def _parts(self, number: int) -> dict[str, slice]:
        """The rows of a round that are solved together, by the place of their margins."""
        starts = range(0, self._ends[number + 1] - self._ends[number], self._per_task)
        return {f"{number}-{start}": slice(start, start + self._per_task) for start in starts}

    def _positions(self, number: int) -> Positions | None:
        if not (piece := self._load(number)):
            return None
        return Positions.from_observations(piece["observations"], self._rules, piece["players"])

    def _save(self, place: int | str, **arrays: NDArray[Any]) -> None:
        forms, content = array_forms(self._rules), io.BytesIO()
        stored: dict[str, Any] = {name: a.astype(forms[name][0]) for name, a in arrays.items()}
        np.savez(content, **stored)
        write_atomically(self._folder.path / _PIECES / f"{place}.npz", content.getvalue())

    def _load(self, place: int | str) -> dict[str, NDArray[Any]]:
        """The arrays of a piece; none if it is missing or damaged."""
        with contextlib.suppress(Exception):  # Its kind depends on where the damage is.
            content = io.BytesIO((self._folder.path / _PIECES / f"{place}.npz").read_bytes())
            with np.load(content) as piece:
                return {} if piece.zip.testzip() else dict(piece)
        return {}
