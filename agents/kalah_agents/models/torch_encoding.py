"""The encodings as a torch module. Importing this module loads torch."""

from functools import partial

import torch
from torch import Tensor, nn

from kalah_agents.models.encoding import (
    WITH_STORES,
    Encoding,
    check_cells,
    encode,
    encode_arrays,
    feature_count,
    games_of,
)
from kalah_agents.models.model import as_floats
from kalah_env import Rules
from kalah_env.rules import rules_or_default


class Encoder(nn.Module):
    """`encode` as a network's first layer: `[n, 2 * pits + 2]` observations to `[n, features]`.

    It has no weights, stays on its input's device, and can be exported to ONNX. Observations
    that are not plain seed counts are an error. On a GPU only the first batch is checked in that
    way; later ones give NaN, as they do in an exported model.

    Args:
        rules: The game's rules; by default Kalah(6,4).
        encoding: "pits-stores-v1" or "pits-v1", as for `encode`.

    >>> from kalah_env import Positions
    >>> encoder = Encoder()
    >>> network = nn.Sequential(encoder, nn.Linear(encoder.features, 6))
    >>> network(torch.from_numpy(Positions.openings(3).observation)).shape
    torch.Size([3, 6])
    """

    _has_checked = False

    def __init__(self, rules: Rules | None = None, encoding: Encoding = WITH_STORES) -> None:
        super().__init__()
        self.rules, self.encoding = rules_or_default(rules), encoding
        self.features = feature_count(rules, encoding)

    def forward(self, observation: Tensor) -> Tensor:
        """The features of each observation."""
        is_recorded = torch.jit.is_tracing() or torch.compiler.is_compiling()  # type: ignore[attr-defined, no-untyped-call]
        if is_recorded or observation.is_meta:
            return self.in_tensors(observation)
        if not observation.is_cpu:
            if not self._has_checked:  # Only once, as it waits for the device.
                games_of(as_floats(observation), self.rules)
                self._has_checked = True
            return self.in_tensors(observation)
        features = encode(observation.detach().float().numpy(), self.encoding, self.rules)
        return torch.from_numpy(features).to(torch.result_type(observation, 1.0))

    def in_tensors(self, observation: Tensor) -> Tensor:
        """`forward` without the engine, which is many times faster but runs only on a CPU."""
        if not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            check_cells(observation.shape, self.rules)
        arange = partial(torch.arange, dtype=torch.float32, device=observation.device)
        cells = observation.detach().float()
        features: Tensor = encode_arrays(torch, arange, cells, self.rules, self.encoding)
        return features.to(observation.dtype) if observation.is_floating_point() else features
