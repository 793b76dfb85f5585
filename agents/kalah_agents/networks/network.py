"""A trained multilayer perceptron, and its weights file."""

from __future__ import annotations

import functools
import json
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from threadpoolctl import ThreadpoolController

from kalah_agents.networks.encoding import ENCODINGS, encode, feature_count
from kalah_env import Positions, Rules
from kalah_env.checks import one_of
from kalah_env.engine.batch import Floats
from kalah_env.envs.common import ENV_VERSION
from kalah_env.files import PathLike, check_size, check_version, write_atomically

WEIGHTS_VERSION = 1
WEIGHTS_FILE = "weights.safetensors"
MAX_WEIGHTS_BYTES = 1 << 30
SEEDS_PER_UNIT = 8.0


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def split_heads(outputs: Any, pits: int) -> tuple[Any, Any, Any]:
    """(logits, action values, value) from an array or tensor of `2 * pits + 1` columns."""
    value = outputs[:, -1] * SEEDS_PER_UNIT
    return outputs[:, :pits], outputs[:, pits:-1] * SEEDS_PER_UNIT + value[:, None], value


@dataclass(frozen=True, eq=False)
class Network:
    """Linear layers with ReLU between them. `layers` holds (weight [in, out], bias) pairs.

    The outputs are a logit per pit and, for a network that can search, an advantage per pit
    and a value.
    """

    rules: Rules
    encoding: str
    layers: tuple[tuple[Floats, Floats], ...]

    def __post_init__(self) -> None:
        one_of("encoding", self.encoding, ENCODINGS)
        widths = [feature_count(self.rules, self.encoding), *(b.size for _, b in self.layers)]
        if widths[-1] not in (self.rules.pits, 2 * self.rules.pits + 1) or any(
            (weight.shape, bias.shape) != (shape, shape[1:])
            for (weight, bias), shape in zip(self.layers, pairwise(widths), strict=True)
        ):
            raise ValueError(f"the layers' shapes do not fit {self.rules}")
        for array in (array for layer in self.layers for array in layer):
            if array.dtype != np.float32 or not np.isfinite(array).all():
                raise ValueError("the weights are not all finite float32 numbers")

    @property
    def has_values(self) -> bool:
        return self.layers[-1][1].size > self.rules.pits

    def __call__(self, positions: Positions) -> Floats:
        activations = encode(positions, self.encoding)
        # On a busy machine, threads that wait on each other make small products many times slower.
        with _blas().limit(limits=1):
            for depth, (weight, bias) in enumerate(self.layers):
                if depth:
                    np.maximum(activations, 0, out=activations)
                activations = activations @ weight
                activations += bias
        return activations

    def tensors(self, prefix: str = "") -> dict[str, Floats]:
        return {
            f"{prefix}{depth}.{part}": array
            for depth, layer in enumerate(self.layers)
            for part, array in zip(("weight", "bias"), layer, strict=True)
        }

    @classmethod
    def from_tensors(
        cls, rules: Rules, encoding: str, tensors: dict[str, Any], prefix: str = ""
    ) -> Network:
        depth = sum(name.startswith(prefix) for name in tensors) // 2
        layers = [
            (tensors[f"{prefix}{i}.weight"], tensors[f"{prefix}{i}.bias"]) for i in range(depth)
        ]
        return cls(rules, encoding, tuple(layers))

    def save(self, path: PathLike) -> None:
        about = {
            "format_version": WEIGHTS_VERSION,
            "environment": ENV_VERSION,
            "rules": asdict(self.rules),
            "encoding": self.encoding,
        }
        write_atomically(path, safetensors.numpy.save(self.tensors(), {"kalah": json.dumps(about)}))

    @classmethod
    def load(cls, path: PathLike) -> Network:
        check_size(path, MAX_WEIGHTS_BYTES)
        try:
            with safetensors.safe_open(path, "numpy") as file:
                about = json.loads((file.metadata() or {})["kalah"])
            check_version(path, about["format_version"], WEIGHTS_VERSION)
            tensors = safetensors.numpy.load_file(path)
            return cls.from_tensors(Rules(**about["rules"]), about["encoding"], tensors)
        except safetensors.SafetensorError as error:
            raise ValueError(f"{path} is truncated or not a safetensors file ({error})") from None
        except (KeyError, TypeError, json.JSONDecodeError):
            raise ValueError(f"{path} is a safetensors file, but not kalah-env weights") from None
