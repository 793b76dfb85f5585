"""The weights file: arrays and a description in safetensors, so that reading it runs no code."""

from __future__ import annotations

import json
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from kalah_env import Rules
from kalah_env.envs.common import ENV_VERSION
from kalah_env.files import PathLike, check_version, write_atomically
from kalah_env.usage import count_oracle

WEIGHTS_VERSION = 4
WEIGHTS_FILE = "weights.safetensors"
LAST_WEIGHTS_FILE = "last.safetensors"

NETWORK, NTUPLE, USER = "network", "ntuple", "user"
SHIPPED = Path(__file__).resolve().parents[1] / "data"
SHIPPED_WEIGHTS = "shipped weights"


@dataclass(frozen=True, eq=False)
class Weights:
    """What a weights file holds."""

    kind: str
    """Whose arrays these are: our network's, our look-up tables' or a user's policy's."""
    rules: Rules
    about: dict[str, Any]
    """What that kind needs besides its arrays, as JSON."""
    tensors: dict[str, NDArray[Any]]

    def save(self, path: PathLike) -> None:
        """Write the file at `path`."""
        header = {
            "format_version": WEIGHTS_VERSION,
            "environment": ENV_VERSION,
            "kind": self.kind,
            "rules": asdict(self.rules),
            "crc32": _checksum(self.tensors),
        }
        metadata = {"kalah": json.dumps(header | self.about)}
        # Safetensors writes an array's memory as it lies, whatever the order of its axes.
        tensors = {name: np.asarray(array, order="C") for name, array in self.tensors.items()}
        write_atomically(path, safetensors.numpy.save(tensors, metadata))

    @classmethod
    def load(cls, path: PathLike) -> Weights:
        """Read the file at `path`."""
        if Path(path).resolve().parent == SHIPPED:
            count_oracle(SHIPPED_WEIGHTS)
        try:
            with safetensors.safe_open(path, "numpy") as file:
                about = json.loads((file.metadata() or {})["kalah"])
            version = about.pop("format_version")
            check_version(path, version, WEIGHTS_VERSION)
            about.pop("environment")
            if version == 1:
                about["architecture"] = "plain"
            kind = about.pop("kind") if version >= 3 else NETWORK
            tensors = safetensors.numpy.load_file(path)
            if version >= 4 and about.pop("crc32") != _checksum(tensors):
                raise ValueError(f"{path} is damaged: its weights do not match their checksum")
            return cls(kind, Rules(**about.pop("rules")), about, tensors)
        except safetensors.SafetensorError as error:
            raise ValueError(f"{path} is truncated or not a safetensors file ({error})") from None
        except (KeyError, TypeError, AttributeError, json.JSONDecodeError):
            raise ValueError(f"{path} is a safetensors file, but not kalah-env weights") from None


def _checksum(tensors: dict[str, NDArray[Any]]) -> int:
    return zlib.crc32(b"".join(np.asarray(tensors[name]).tobytes() for name in sorted(tensors)))
