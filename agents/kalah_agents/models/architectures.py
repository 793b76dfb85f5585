"""How a network's linear layers are wired. Stored weights depend on this."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from kalah_env.engine.batch import Floats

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
