"""Exactly labelled positions to learn from, and the folder that holds them."""

from __future__ import annotations

import functools
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kalah_agents.jobs.folder import read_header
from kalah_agents.solver.shallow import ILLEGAL
from kalah_env import Positions, Rules
from kalah_env.engine.batch import Bools
from kalah_env.files import PathLike
from kalah_env.usage import HoldsLabels

DATASET_VERSION = 2
HEADER_FILE = "dataset.json"
HEADER_KEYS = {"rules": dict, "count": int}


def array_forms(rules: Rules) -> dict[str, tuple[Any, tuple[int, ...]]]:
    """The type of each of a folder's arrays, and the shape of one position's part of it."""
    return {
        "observations": (np.uint8, (2 * rules.pits + 2,)),
        "players": (np.int8, ()),
        "margins": (np.int16, (rules.pits,)),
    }


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(HoldsLabels):
    """Positions with the exact margin of every move. `make_dataset` makes one."""

    rules: Rules
    """The game."""
    observations: NDArray[np.uint8]
    """[n, 2 * pits + 2]: the mover's pits and store, then the other's, as in the environments."""
    players: NDArray[np.int8]
    """[n]: who moves, 0 for South and 1 for North."""
    margins: NDArray[np.int16]
    """[n, pits]: the mover's final margin after each action, stores included; -1000 if illegal."""

    @classmethod
    def load(cls, path: PathLike) -> Dataset:
        """Open the folder that `kalah dataset` wrote. Its arrays are checked, and stay on disk."""
        folder = Path(path)
        if not (folder / HEADER_FILE).exists():
            raise FileNotFoundError(f"{folder} is not a data set; `kalah dataset` makes one")
        header = read_header(folder / HEADER_FILE, DATASET_VERSION, HEADER_KEYS)
        if "size" not in header:
            raise ValueError(f"{folder} is unfinished; run `kalah dataset --out {folder}` to go on")
        checksums = header.get("checksums", {})  # Version 1 has none.
        rules, arrays = Rules(**header["rules"]), {}
        for name, (dtype, shape) in array_forms(rules).items():
            file = folder / f"{name}.npy"
            try:
                arrays[name] = array = np.asarray(np.load(file, mmap_mode="c"))
            except (ValueError, EOFError):
                raise ValueError(f"{file} is damaged") from None
            if (array.dtype, array.shape) != (dtype, (header["size"], *shape)):
                raise ValueError(f"{file} does not belong to this data set: it has another shape")
            if name in checksums and zlib.crc32(array.data) != checksums[name]:
                raise ValueError(f"{file} is damaged; make the data set again in a new folder")
        return cls(rules, **arrays)

    @functools.cached_property
    def positions(self) -> Positions:
        """The positions, for agents and `encode`."""
        return Positions.from_observations(self.observations, self.rules, self.players)

    @property
    def action_mask(self) -> Bools:
        """[n, pits]: which actions are legal."""
        return np.asarray(self.margins != ILLEGAL)

    def to_columns(self) -> dict[str, NDArray[Any]]:
        """Named columns of length n, for `pandas.DataFrame`. An illegal action's margin is NaN."""
        pits = range(self.rules.pits)
        cells = [f"{side}_{cell}" for side in ("own", "other") for cell in (*pits, "store")]
        margins = np.where(self.action_mask, self.margins, np.float32("nan"))
        return {
            # Wider than they are stored, so that a difference of two does not wrap round.
            **dict(zip(cells, self.observations.T.astype(np.int16), strict=True)),
            "player": self.players,
            **{f"margin_{pit}": margins[:, pit] for pit in pits},
        }

    def __len__(self) -> int:
        return len(self.players)

    def __repr__(self) -> str:
        return f"<{len(self):,} labelled positions of {self.rules}>"
