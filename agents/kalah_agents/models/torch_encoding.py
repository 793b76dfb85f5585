"""The encodings as a torch module. Importing this module loads torch."""

import torch
from torch import Tensor, nn

from kalah_agents.models.encoding import (
    PITS_ONLY,
    WITH_STORES,
    Encoding,
    check_cells,
    encode,
    feature_count,
)
from kalah_env import Rules
from kalah_env.rules import rules_or_default


class Encoder(nn.Module):
    """`encode` as a network's first layer: `[n, 2 * pits + 2]` observations to `[n, features]`.

    It has no weights, stays on its input's device, and can be exported to ONNX.

    Args:
        rules: The game's rules; by default Kalah(6,4).
        encoding: "pits-stores-v1" or "pits-v1", as for `encode`.

    >>> from kalah_env import Positions
    >>> encoder = Encoder()
    >>> network = nn.Sequential(encoder, nn.Linear(encoder.features, 6))
    >>> network(torch.from_numpy(Positions.openings(3).observation)).shape
    torch.Size([3, 6])
    """

    def __init__(self, rules: Rules | None = None, encoding: Encoding = WITH_STORES) -> None:
        super().__init__()
        self.rules, self.encoding = rules_or_default(rules), encoding
        self.features = feature_count(rules, encoding)

    def forward(self, observation: Tensor) -> Tensor:
        """The features of each observation."""
        is_recorded = torch.jit.is_tracing() or torch.compiler.is_compiling()  # type: ignore[attr-defined, no-untyped-call]
        if is_recorded or not observation.is_cpu:
            return self.in_tensors(observation)
        features = encode(observation.detach().float().numpy(), self.encoding, self.rules)
        return torch.from_numpy(features).to(torch.result_type(observation, 1.0))

    def in_tensors(self, observation: Tensor) -> Tensor:
        """`forward` without the engine, which is many times faster but runs only on a CPU."""
        pits, lap = self.rules.pits, 2 * self.rules.pits + 1
        if not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            check_cells(observation.shape, self.rules)
        cells = observation.long().reshape(-1, 2, pits + 1)
        own, pit = cells[:, :, :pits], torch.arange(pits, device=observation.device)
        laps, last = (pit + own) // lap, (pit + own) % lap
        landing = last.clamp(max=pits - 1)
        landed = own.gather(2, landing) * (last != pit) + laps + (last > pit).long()
        prize = own.flip(1).gather(2, pits - 1 - landing) + laps
        least_prize = 0 if self.rules.captures_lone_seed else 1
        captures = (own > 0) & (last < pits) & (landed == 1) & (prize >= least_prize)

        slots = torch.arange(2 * pits + 5, device=observation.device)
        one_hot = own.clamp(max=2 * pits + 4)[..., None] == slots
        numbers = torch.stack([own / 8, captures.float(), (prize + 1) * captures / 4], dim=3)
        features = torch.cat([one_hot.float(), numbers], dim=3).flatten(1)
        if self.features > feature_count(self.rules, PITS_ONLY):
            features = torch.cat([features, cells[:, :, pits] * (4 / self.rules.total_seeds)], 1)
        return features.to(observation.dtype) if observation.is_floating_point() else features
