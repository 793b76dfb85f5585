"""The rules once more, for array libraries, which cannot call the compiled engine.

A position is a list of arrays, one for each cell of an observation: the mover's pits and store,
then the opponent's. Nothing here indexes, sums or shifts across an array, so XLA and
`torch.compile` can run each operation on many games at once. The arrays may have any shape and any
integer type, bytes included. Tests hold all of this equal to the engine.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Array = Any


class Move(NamedTuple):
    """The result of a move, still from the side of whoever made it."""

    cells: list[Array]
    again: Array
    """The same player moves next."""
    over: Array
    forfeited: Array
    """The pit was empty, or no pit at all. The game is over, and `cells` are as they were."""


class ArrayRules(NamedTuple):
    """The rules of one game in one array library."""

    pits: int
    total_seeds: int
    captures_lone_seed: bool
    where: Callable[[Array, Array, Array], Array]
    """The library's `where`. All else is done with operators."""
    once: Callable[[Any], Any] = tuple
    """Returns its arrays unchanged. A compiler is not to compute them again for each use."""

    @classmethod
    def of(cls, rules: Any, *functions: Any) -> "ArrayRules":
        """From a `Rules`, the library's `where` and, if it needs one, its `once`."""
        return cls(rules.pits, rules.total_seeds, rules.captures_lone_seed, *functions)

    def foresee(self, cells: Sequence[Array], pit: Array) -> tuple[Array, Array, Array, Array]:
        """What sowing `pit` would do: (laps, last cell, seeds captured, the pit is empty)."""
        pits, where = self.pits, self.where
        seeds = self._chosen(cells[:pits], pit)
        laps, last = self._reach(pit, seeds)
        landed = where(last == pit, 0, self._chosen(cells[:pits], last)) + laps
        prize = self._chosen(cells[2 * pits : pits : -1], last) + laps
        captures = (last < pits) & (where(last > pit, landed + 1, landed) == 1)
        if not self.captures_lone_seed:
            captures = captures & (prize > 0)
        return laps, last, where(captures, prize + 1, 0), seeds == 0

    def play(self, cells: Sequence[Array], pit: Array) -> Move:
        """A whole move. `pit` is from 0 to `pits`, which stands for any number that is no pit."""
        pits, where = self.pits, self.where
        laps, last, captured, forfeited = self.once(self.foresee(cells, pit))
        after = list(self.once(self._sown(cells, pit, laps, last, captured)))
        own, other = sum(after[1:pits], after[0]), sum(after[pits + 2 : -1], after[pits + 1])
        ends = (own == 0) | (other == 0)
        over, again = ends | forfeited, (last == pits) & ~ends & ~forfeited
        ends, over, again = self.once((ends, over, again))
        for store, left in ((pits, own), (2 * pits + 1, other)):
            after[store] = where(ends, after[store] + left, after[store])
            for cell in range(store - pits, store):
                after[cell] = where(ends, 0, after[cell])
        return Move(after, again, over, forfeited)

    def seen_next(self, move: Move) -> list[Array]:
        """The cells after `move`, from the side of whoever moves next."""
        half = self.pits + 1
        turned = move.cells[half:] + move.cells[:half]
        return [self.where(move.again, *pair) for pair in zip(move.cells, turned, strict=True)]

    def earned(self, dense: bool, margin: Array, move: Move) -> Array:
        """As `batch.earned`, for the mover, whose `margin` needs a type with a sign."""
        margin = self.where(move.forfeited, -self.total_seeds, margin)
        return margin if dense else self.where(move.over, margin.clip(-1, 1), 0)

    def _sown(
        self, cells: Sequence[Array], pit: Array, laps: Array, last: Array, captured: Array
    ) -> list[Array]:
        """The cells after sowing and capturing.

        As in `sowing.sow`, the track is covered from its first cell to the last seed, and the
        cells up to the lifted pit are taken back.
        """
        pits, lap, where = self.pits, 2 * self.pits + 1, self.where
        after, one_more = list(cells), laps + 1
        for cell in range(lap):
            after[cell] = after[cell] + where(last >= cell, one_more, laps)
            if cell <= pits:
                after[cell] = where(pit >= cell, after[cell] - 1, after[cell])
        emptied = where(captured > 0, last, lap)
        for cell in range(pits):
            after[cell] = where(pit == cell, after[cell] - cells[cell], after[cell])
            for each in (cell, 2 * pits - cell):
                after[each] = where(emptied == cell, 0, after[each])
        after[pits] = after[pits] + captured
        return after

    def _chosen(self, row: Sequence[Array], place: Array) -> Array:
        """`row[place]`, or 0 beyond its end."""
        chosen: Array = 0
        for cell, seeds in enumerate(row):
            chosen = self.where(place == cell, seeds, chosen)
        return chosen

    def _reach(self, pit: Array, seeds: Array) -> tuple[Array, Array]:
        """`divmod(pit + seeds, lap)` by long division, as vector units cannot divide.

        The pit is added late, because the sum might not fit in a byte.
        """
        lap, laps, where = 2 * self.pits + 1, seeds * 0, self.where
        for bit in reversed(range((self.total_seeds // lap).bit_length())):
            fits = seeds >= lap << bit
            laps = where(fits, laps + (1 << bit), laps)
            seeds = where(fits, seeds - (lap << bit), seeds)
        last = pit + seeds
        return where(last >= lap, laps + 1, laps), where(last >= lap, last - lap, last)
