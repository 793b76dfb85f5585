"""Our own networks, run without torch. Stored weights depend on how their layers are wired."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from kalah_agents.models.encoding import ENCODINGS, Encoding, encode, feature_count
from kalah_agents.models.weights import NETWORK, Weights
from kalah_env import Positions, Rules
from kalah_env.checks import one_of
from kalah_env.engine.batch import Floats
from kalah_env.engine.jit import inline, kernel
from kalah_env.files import PathLike

PLAIN = "plain"
"""ReLU between layers."""
GATED = "gated"
"""Between a first and a last layer, blocks of three. Each normalises the state to `x`, and adds
`back(relu(gate(x)) * signal(x))` to the state."""
ARCHITECTURES = (PLAIN, GATED)
VARIANCE_FLOOR = 1e-5

Layer = Callable[[Any], Any]


def _normalised(state: Floats) -> Floats:
    centred: Floats = state - state.mean(axis=1, keepdims=True)
    variance = np.einsum("ij,ij->i", centred, centred) / state.shape[1]
    centred /= np.sqrt(variance + VARIANCE_FLOOR)[:, None]
    return centred


def _relu(state: Floats) -> Floats:
    return np.maximum(state, 0, out=state)


def gated_block(
    layers: Sequence[Layer], state: Any, normalised: Layer = _normalised, relu: Layer = _relu
) -> Any:
    """One block on an array or, given torch's `normalised` and `relu`, on a tensor."""
    gate, signal, back = layers
    seen = normalised(state)
    change = back(relu(gate(seen)) * signal(seen))
    change += state
    return change


def forward(architecture: str, layers: Sequence[Layer], features: Floats) -> Floats:
    first, *rest = layers
    state: Floats = first(features)
    if architecture == PLAIN:
        for layer in rest:
            state = layer(_relu(state))
        return state
    for block in range(0, len(rest) - 1, 3):
        state = gated_block(rest[block : block + 3], state)
    outputs: Floats = rest[-1](state)
    return outputs


def layer_shapes(architecture: str, inputs: int, widths: Sequence[int]) -> list[tuple[int, int]]:
    """The weight shapes that go with layers of these output widths."""
    if architecture == PLAIN:
        return list(pairwise([inputs, *widths]))
    width, blocks = widths[0], (len(widths) - 2) // 3
    return [(inputs, width), *[(width, width)] * 3 * blocks, (width, widths[-1])]


@inline
def _add_layer(layer: Floats, inputs: Floats, total: Floats) -> None:
    """`layer` is a weight matrix with the bias as its last row."""
    for column in range(total.size):
        total[column] += layer[inputs.size, column]
    for row in range(inputs.size):
        scale, weights = inputs[row], layer[row]
        if scale != 0:  # Most features are zero, and most gates closed.
            for column in range(total.size):
                total[column] += scale * weights[column]


@kernel
def _forward(
    first: Floats, blocks: Floats, last: Floats, features: Floats, work: Floats, outputs: Floats
) -> None:
    """`work` and `outputs` start at zero."""
    for game in range(len(features)):
        state, seen, gate, signal = work[game, 0], work[game, 1], work[game, 2], work[game, 3]
        _add_layer(first, features[game], state)
        for block in range(0, len(blocks), 3):
            mean, variance = state.sum() / state.size, 0.0
            for unit in range(state.size):
                variance += (state[unit] - mean) ** 2 / state.size
            scale = 1 / math.sqrt(variance + VARIANCE_FLOOR)
            for unit in range(state.size):
                seen[unit], gate[unit], signal[unit] = (state[unit] - mean) * scale, 0, 0
            _add_layer(blocks[block], seen, gate)
            _add_layer(blocks[block + 1], seen, signal)
            for unit in range(state.size):
                signal[unit] *= max(gate[unit], 0)
            _add_layer(blocks[block + 2], signal, state)
        _add_layer(last, state, outputs[game])


class CompiledGated:
    def __init__(self, layers: Sequence[tuple[Floats, Floats]]) -> None:
        self._first, *blocks, self._last = map(np.vstack, layers)
        self._width = width = self._first.shape[1]
        self._blocks = np.array(blocks, np.float32).reshape(-1, width + 1, width)

    def __call__(self, features: Floats) -> Floats:
        work = np.zeros((len(features), 4, self._width), np.float32)
        outputs = np.zeros((len(features), self._last.shape[1]), np.float32)
        _forward(self._first, self._blocks, self._last, features, work, outputs)
        return outputs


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
    """One of our networks in NumPy, which plays without torch. `export_network` makes one.

    `layers` holds (weight [in, out], bias) pairs, wired as `architecture` says.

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
        """Whether it can search."""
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
        """Its arrays, by the names that a weights file gives them."""
        return {
            f"{depth}.{part}": array
            for depth, layer in enumerate(self.layers)
            for part, array in zip(("weight", "bias"), layer, strict=True)
        }

    def predict(self, positions: Positions) -> tuple[Floats, Floats, Floats]:
        """This network as a `Model` of margins."""
        return split_heads(self(positions), self.rules.pits)

    def weights(self) -> Weights:
        """It, as a weights file holds it."""
        about = {"encoding": self.encoding, "architecture": self.architecture}
        return Weights(NETWORK, self.rules, about, self.tensors())

    @classmethod
    def from_weights(cls, weights: Weights) -> Network:
        """The network that `weights` came from."""
        tensors, about = weights.tensors, weights.about
        try:
            depths = range(len(tensors) // 2)
            layers = tuple((tensors[f"{i}.weight"], tensors[f"{i}.bias"]) for i in depths)
            return cls(weights.rules, about["encoding"], layers, about["architecture"])
        except KeyError as error:
            raise ValueError(f"these are not a network's weights: {error} is missing") from None

    def save(self, path: PathLike) -> None:
        """Write a weights file, which is then an agent."""
        self.weights().save(path)

    @classmethod
    def load(cls, path: PathLike) -> Network:
        """Read a weights file."""
        return cls.from_weights(Weights.load(path))
