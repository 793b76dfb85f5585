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


def forward(
    architecture: str, layers: Sequence[Layer], features: Any, normalised: Layer = _normalised
) -> Any:
    """The outputs for an array or, given torch's `layers` and `normalised`, for a tensor."""
    first, *rest = layers
    state = first(features)
    if architecture == PLAIN:
        for layer in rest:
            state = layer(state.clip(min=0))
        return state
    for gate, signal, back in zip(rest[::3], rest[1::3], rest[2::3], strict=False):
        seen = normalised(state)
        opened = gate(seen).clip(min=0)
        opened *= signal(seen)
        state += back(opened)
    return rest[-1](state)


def layer_shapes(architecture: str, inputs: int, widths: Sequence[int]) -> list[tuple[int, int]]:
    """The weight shapes that go with layers of these output widths."""
    if architecture == PLAIN:
        return list(pairwise([inputs, *widths]))
    width, blocks = widths[0], (len(widths) - 2) // 3
    return [(inputs, width), *[(width, width)] * 3 * blocks, (width, widths[-1])]
