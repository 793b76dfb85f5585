"""SOAP: Adam in the eigenbasis of each layer's gradients (Vyas et al., 2024).

On a CPU the samples are what costs, and this learns more from each than Adam does.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _SQUARE_DECAY, _COVARIANCE_DECAY = 0.9, 0.99, 0.95
_STEPS_PER_BASIS = 20


class Soap(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                gradient = torch.atleast_1d(parameter.grad)
                update = _direction(
                    self.state[parameter], gradient.reshape(len(gradient), -1).float()
                )
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(update.view_as(parameter), alpha=group["lr"])


def _direction(state: dict[str, Any], gradient: Tensor) -> Tensor:
    if not state:
        state.update(count=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        for side, size in zip(("left", "right"), gradient.shape, strict=True):
            state[side] = torch.eye(size, device=gradient.device)
            state[f"{side}_covariance"] = torch.zeros_like(state[side])
    if state["count"] % 2 == 0:
        state["left_covariance"].addmm_(gradient, gradient.T, beta=_COVARIANCE_DECAY)
        state["right_covariance"].addmm_(gradient.T, gradient, beta=_COVARIANCE_DECAY)
    if state["count"] % _STEPS_PER_BASIS == 0:
        mean = state["left"] @ state["mean"] @ state["right"].T
        for side in ("left", "right"):
            covariance = state[f"{side}_covariance"]
            if covariance.is_mps:  # It has no double precision.
                covariance = covariance.cpu()
            state[side] = torch.linalg.eigh(covariance.double())[1].float().to(gradient.device)
        state["mean"] = state["left"].T @ mean @ state["right"]
    state["count"] += 1

    rotated = state["left"].T @ gradient @ state["right"]
    mean = state["mean"].lerp_(rotated, 1 - _MOMENTUM) / (1 - _MOMENTUM ** state["count"])
    square = state["square"].lerp_(rotated.square(), 1 - _SQUARE_DECAY)
    spread = (square / (1 - _SQUARE_DECAY ** state["count"])).sqrt_().add_(1e-8)
    # After a change of basis the two averages no longer match, and their ratio has no bound.
    direction: Tensor = state["left"] @ (mean / spread).clamp_(-1, 1) @ state["right"].T
    return direction
