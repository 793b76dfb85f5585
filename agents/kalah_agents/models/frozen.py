"""Copies of a torch module that no later training changes. Importing this module loads torch."""

import copy

from torch import nn


def frozen_copy(module: nn.Module) -> nn.Module:
    # An SB3 policy also holds its optimizer, and its last distribution, which cannot be copied.
    last = getattr(getattr(module, "action_dist", None), "distribution", None)
    left_out = {id(part): None for part in (getattr(module, "optimizer", None), last)}
    return copy.deepcopy(module, left_out).requires_grad_(False)
