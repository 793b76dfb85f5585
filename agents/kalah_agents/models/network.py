"""A trained network, and its weights file."""

from __future__ import annotations

import functools
import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from threadpoolctl import ThreadpoolController

from kalah_agents.models.architectures import ARCHITECTURES, GATED, PLAIN, forward, layer_shapes
from kalah_agents.models.compiled import CompiledGated
from kalah_agents.models.encoding import ENCODINGS, encode, feature_count
from kalah_env import Positions, Rules
from kalah_env.checks import one_of
from kalah_env.engine.batch import Floats
from kalah_env.envs.common import ENV_VERSION
from kalah_env.files import PathLike, check_size, check_version, write_atomically

WEIGHTS_VERSION = 2
WEIGHTS_FILE = "weights.safetensors"
MAX_WEIGHTS_BYTES = 1 << 30
SEEDS_PER_UNIT = 8.0
_FEW_POSITIONS = 8


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _linear(weight: Floats, bias: Floats, inputs: Floats) -> Floats:
    outputs = inputs @ weight
    outputs += bias
    return outputs


def split_heads(outputs: Any, pits: int) -> tuple[Any, Any, Any]:
    """(logits, action values, value) from an array or tensor of `2 * pits + 1` columns."""
    value = outputs[:, -1] * SEEDS_PER_UNIT
    return outputs[:, :pits], outputs[:, pits:-1] * SEEDS_PER_UNIT + value[:, None], value


@dataclass(frozen=True, eq=False)
class Network:
    """`layers` holds (weight [in, out], bias) pairs, wired as `architecture` says.

    The outputs are a logit per pit and, for a network that can search, an advantage per pit
    and a value.
    """

    rules: Rules
    encoding: str
    layers: tuple[tuple[Floats, Floats], ...]
    architecture: str = PLAIN

    def __post_init__(self) -> None:
        one_of("encoding", self.encoding, ENCODINGS)
        one_of("architecture", self.architecture, ARCHITECTURES)
        widths = [bias.size for _, bias in self.layers] or [0]
        wanted = layer_shapes(self.architecture, feature_count(self.rules, self.encoding), widths)
        shapes = [(weight.shape, bias.shape) for weight, bias in self.layers]
        has_heads = widths[-1] in (self.rules.pits, 2 * self.rules.pits + 1)
        if not has_heads or shapes != [(shape, shape[1:]) for shape in wanted]:
            raise ValueError(f"the layers' shapes do not fit {self.rules}")
        for array in (array for layer in self.layers for array in layer):
            if array.dtype != np.float32 or not np.isfinite(array).all():
                raise ValueError("the weights are not all finite float32 numbers")

    @property
    def has_values(self) -> bool:
        return self.layers[-1][1].size > self.rules.pits

    def __call__(self, positions: Positions) -> Floats:
        features = encode(positions, self.encoding)
        if self.architecture == GATED and len(features) <= _FEW_POSITIONS:
            return self._compiled(features)
        layers = [functools.partial(_linear, *layer) for layer in self.layers]
        # On a busy machine, threads that wait on each other make small products many times slower.
        with _blas().limit(limits=1):
            outputs: Floats = forward(self.architecture, layers, features)
        return outputs

    @functools.cached_property
    def _compiled(self) -> CompiledGated:
        return CompiledGated(self.layers)

    def tensors(self) -> dict[str, Floats]:
        return {
            f"{depth}.{part}": array
            for depth, layer in enumerate(self.layers)
            for part, array in zip(("weight", "bias"), layer, strict=True)
        }

    @classmethod
    def from_tensors(
        cls, rules: Rules, encoding: str, tensors: dict[str, Any], architecture: str
    ) -> Network:
        layers = [(tensors[f"{i}.weight"], tensors[f"{i}.bias"]) for i in range(len(tensors) // 2)]
        return cls(rules, encoding, tuple(layers), architecture)

    def save(self, path: PathLike) -> None:
        about = {
            "format_version": WEIGHTS_VERSION,
            "environment": ENV_VERSION,
            "rules": asdict(self.rules),
            "encoding": self.encoding,
            "architecture": self.architecture,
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
            wiring = PLAIN if about["format_version"] == 1 else about["architecture"]
            return cls.from_tensors(Rules(**about["rules"]), about["encoding"], tensors, wiring)
        except safetensors.SafetensorError as error:
            raise ValueError(f"{path} is truncated or not a safetensors file ({error})") from None
        except (KeyError, TypeError, json.JSONDecodeError):
            raise ValueError(f"{path} is a safetensors file, but not kalah-env weights") from None
