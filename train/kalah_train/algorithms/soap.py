"""SOAP: Adam in the eigenbasis of each layer's gradients (Vyas et al., 2024).

On a CPU the samples are what costs, and this learns more from each than Adam does.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _SQUARE_DECAY, _COVARIANCE_DECAY = 0.9, 0.99, 0.95
_STEPS_PER_BASIS = 20
_LARGEST_ROTATED = 10_000  # A basis takes the square of this in memory.


class Soap(torch.optim.Optimizer):
    """The optimizer of our networks: Adam in the eigenbasis of each layer's gradients.

    Args:
        parameters: As for any torch optimizer.
        lr: The learning rate.
        weight_decay: Decoupled, as in AdamW.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update each parameter that has a gradient."""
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

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Torch would cast the state to each parameter's precision, but ours is always float32."""
        super().load_state_dict(state_dict)
        parameters = [parameter for group in self.param_groups for parameter in group["params"]]
        for index, state in state_dict["state"].items():
            for name in state.keys() - {"count"}:
                self.state[parameters[index]][name] = state[name].to(parameters[index].device)


def _direction(state: dict[str, Any], gradient: Tensor) -> Tensor:
    if not state:
        state.update(count=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        for side, size in zip(("left", "right"), gradient.shape, strict=True):
            if size <= _LARGEST_ROTATED:
                state[side] = torch.eye(size, device=gradient.device)
                state[f"{side}_covariance"] = torch.zeros_like(state[side])
    sides = {s: g for s, g in (("left", gradient), ("right", gradient.T)) if s in state}
    if state["count"] % 2 == 0:
        for side, rows in sides.items():
            state[f"{side}_covariance"].addmm_(rows, rows.T, beta=_COVARIANCE_DECAY)
    if state["count"] % _STEPS_PER_BASIS == 0:
        mean = _rotated(state, state["mean"], back=True)
        for side in sides:
            covariance = state[f"{side}_covariance"]
            if covariance.is_mps:  # It has no double precision.
                covariance = covariance.cpu()
            state[side] = torch.linalg.eigh(covariance.double())[1].float().to(gradient.device)
        state["mean"] = _rotated(state, mean)
    state["count"] += 1

    rotated = _rotated(state, gradient)
    mean = state["mean"].lerp_(rotated, 1 - _MOMENTUM) / (1 - _MOMENTUM ** state["count"])
    square = state["square"].lerp_(rotated.square(), 1 - _SQUARE_DECAY)
    spread = (square / (1 - _SQUARE_DECAY ** state["count"])).sqrt_().add_(1e-8)
    # After a change of basis the two averages no longer match, and their ratio has no bound.
    return _rotated(state, (mean / spread).clamp_(-1, 1), back=True)


def _rotated(state: dict[str, Any], matrix: Tensor, back: bool = False) -> Tensor:
    """`matrix` in the eigenbasis, or `back` out of it. A side with no basis stays as it is."""
    if "left" in state:
        matrix = (state["left"] if back else state["left"].T) @ matrix
    if "right" in state:
        matrix = matrix @ (state["right"].T if back else state["right"])
    return matrix
