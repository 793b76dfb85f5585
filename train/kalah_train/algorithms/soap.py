"""SOAP: Adam in the eigenbasis of each layer's gradients (Vyas et al., 2024).

On a CPU the samples are what costs, and this learns more from each than Adam does.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_COVARIANCE_DECAY = 0.95
_STEPS_PER_BASIS, _STEPS_PER_TRACKED_BASIS = 20, 10
_SIDES = "left", "right"
_LARGEST_ROTATED = 10_000  # A basis takes the square of this in memory.


class Soap(torch.optim.Optimizer):
    """The optimizer of our networks: Adam in the eigenbasis of each layer's gradients.

    Args:
        parameters: As for any torch optimizer.
        lr: The learning rate.
        weight_decay: Decoupled, as in AdamW.
        betas: The decay of the gradient's mean and of its square, as in Adam.
        light: Whether to rotate matrices only, by bases that follow by power iteration and are not
            computed anew. That costs less, and never waits for a GPU.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        weight_decay: float,
        betas: tuple[float, float] = (0.9, 0.99),
        light: bool = False,
    ) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        self.defaults |= {"betas": betas, "light": light}  # Kept by copies, but not stored.

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update each parameter that has a gradient."""
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                gradient = torch.atleast_1d(parameter.grad)
                update = self._direction(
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

    def _direction(self, state: dict[str, Any], gradient: Tensor) -> Tensor:
        light, (momentum, square_decay) = self.defaults["light"], self.defaults["betas"]
        if not state:
            zeros = torch.zeros_like(gradient)
            state.update(count=0, mean=zeros, square=zeros.clone())
            for side, size in zip(_SIDES, gradient.shape, strict=True):
                if size <= _LARGEST_ROTATED and not (light and 1 in gradient.shape):
                    state[side] = torch.eye(size, device=gradient.device)
                    state[f"{side}_covariance"] = torch.zeros_like(state[side])
        sides = [side for side in _SIDES if side in state]
        if state["count"] % 2 == 0:
            for side in sides:
                rows = gradient if side == "left" else gradient.T
                state[f"{side}_covariance"].addmm_(rows, rows.T, beta=_COVARIANCE_DECAY)
        if state["count"] % (_STEPS_PER_TRACKED_BASIS if light else _STEPS_PER_BASIS) == 0:
            mean = _rotated(state, state["mean"], back=True)
            for side in sides:
                (_track_basis if light else _compute_basis)(state, side)
            state["mean"] = _rotated(state, mean)
        state["count"] += 1

        rotated = _rotated(state, gradient)
        mean = state["mean"].lerp_(rotated, 1 - momentum) / (1 - momentum ** state["count"])
        square = state["square"].lerp_(rotated.square(), 1 - square_decay)
        spread = (square / (1 - square_decay ** state["count"])).sqrt_().add_(1e-8)
        # After a change of basis the two averages no longer match, and their ratio has no bound.
        return _rotated(state, (mean / spread).clamp_(-1, 1), back=True)


def _compute_basis(state: dict[str, Any], side: str) -> None:
    covariance = state[f"{side}_covariance"]
    if covariance.is_mps:  # It has no double precision.
        covariance = covariance.cpu()
    state[side] = torch.linalg.eigh(covariance.double())[1].to(state[side])


def _track_basis(state: dict[str, Any], side: str) -> None:
    """One step of power iteration, from the direction of greatest variance down."""
    stretched = state[f"{side}_covariance"] @ state[side]
    order = (stretched * state[side]).sum(0).argsort(descending=True, stable=True)
    state["square"] = state["square"].index_select(_SIDES.index(side), order)
    state[side] = torch.linalg.qr(stretched[:, order])[0]


def _rotated(state: dict[str, Any], matrix: Tensor, back: bool = False) -> Tensor:
    """`matrix` in the eigenbasis, or `back` out of it. A side with no basis stays as it is."""
    if "left" in state:
        matrix = (state["left"] if back else state["left"].T) @ matrix
    if "right" in state:
        matrix = matrix @ (state["right"].T if back else state["right"])
    return matrix
