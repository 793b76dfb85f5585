"""A gated network in one compiled call. On a few positions, NumPy's calls cost more than their
arithmetic, and a tree search of one position makes hundreds of such passes: with
this copy of the forward pass a lone `pretrained:sims=400` move is over six times as fast.
"""

import math
from collections.abc import Sequence

import numpy as np

from kalah_agents.models.architectures import VARIANCE_FLOOR
from kalah_env.engine.batch import Floats
from kalah_env.engine.jit import inline, kernel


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
