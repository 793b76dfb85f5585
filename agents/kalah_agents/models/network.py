"""Our own networks, run without torch."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from kalah_agents.models.architectures import ARCHITECTURES, GATED, PLAIN, forward, layer_shapes
from kalah_agents.models.compiled import CompiledGated
from kalah_agents.models.encoding import ENCODINGS, Encoding, encode, feature_count
from kalah_agents.models.weights import NETWORK, Weights
from kalah_env import Positions, Rules
from kalah_env.checks import one_of
from kalah_env.engine.batch import Floats
from kalah_env.files import PathLike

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
    """(logits, value, action values) from an array or tensor of `2 * pits + 1` columns."""
    value = outputs[:, -1] * SEEDS_PER_UNIT
    return outputs[:, :pits], value, outputs[:, pits:-1] * SEEDS_PER_UNIT + value[:, None]


@dataclass(frozen=True, eq=False)
class Network:
    """`layers` holds (weight [in, out], bias) pairs, wired as `architecture` says.

    The outputs are a logit per pit and, for a network that can search, an advantage per pit
    and a value.
    """

    rules: Rules
    encoding: Encoding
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

    def predict(self, positions: Positions) -> tuple[Floats, Floats, Floats]:
        """This network as a `Model` of margins."""
        return split_heads(self(positions), self.rules.pits)

    def weights(self) -> Weights:
        about = {"encoding": self.encoding, "architecture": self.architecture}
        return Weights(NETWORK, self.rules, about, self.tensors())

    @classmethod
    def from_weights(cls, weights: Weights) -> Network:
        tensors, about = weights.tensors, weights.about
        try:
            depths = range(len(tensors) // 2)
            layers = tuple((tensors[f"{i}.weight"], tensors[f"{i}.bias"]) for i in depths)
            return cls(weights.rules, about["encoding"], layers, about["architecture"])
        except KeyError as error:
            raise ValueError(f"these are not a network's weights: {error} is missing") from None

    def save(self, path: PathLike) -> None:
        self.weights().save(path)

    @classmethod
    def load(cls, path: PathLike) -> Network:
        return cls.from_weights(Weights.load(path))
