"""Advantages in a game whose players do not simply take turns."""

from typing import Any

import numpy as np

from kalah_agents.models.model import is_instance


def advantages(
    rewards: Any,
    values: Any,
    players: Any,
    terminated: Any,
    gamma: float = 1.0,
    gae_lambda: float = 0.95,
) -> Any:
    """Generalised advantage estimates (Schulman et al., 2016) for the moves of both seats.

    What follows a move counts for its mover after an extra turn, against it otherwise, and not at
    all once the game has ended. Add `values[:-1]` to get targets for the values.

    Args:
        rewards: `[T, n]`, each for whoever moved: T moves in each of n games. `[T]` is one game.
        values: `[T + 1, n]`, each position's value for its own mover. The last row is for the
            positions after the last move.
        players: `[T + 1, n]`, who is to move in those positions.
        terminated: `[T, n]`, whether the move ended its game. The next row is then another game's.
        gamma: The discount for each move, whoever makes it.
        gae_lambda: 0 trusts the next value alone, and 1 the rewards that follow.

    Returns:
        `[T, n]`, each for whoever moved. If `values` is a tensor, so is this, on its device and
        with no gradient. Otherwise it is a NumPy array.

    >>> # South moves twice, and then North makes the last move and loses.
    >>> advantages([0, 0, -1], [0, 0, 0, 0], [0, 0, 1, 0], [False, False, True], 1, 1).tolist()
    [1.0, 1.0, -1.0]
    """
    for name, share in (("gamma", gamma), ("gae_lambda", gae_lambda)):
        if not 0 <= share <= 1:
            raise ValueError(f"{name} must be from 0 to 1, not {share}")
    library: Any = np
    given = rewards, values, players, terminated
    if is_instance(values, "torch", "Tensor"):
        import torch

        library = torch
        arrays = [library.as_tensor(each, device=values.device).detach() for each in given]
    else:
        arrays = [np.asarray(each) for each in given]
    _check_shapes(*(tuple(array.shape) for array in arrays))
    rewards, values, players, terminated = arrays

    values = values * 1.0  # Whole numbers would cut the results short.
    ended, same_mover = terminated != 0, players[1:] == players[:-1]

    def for_the_mover(following: Any, moves: Any) -> Any:
        signed = library.where(same_mover[moves], following, -following)
        return library.where(ended[moves], 0, signed)

    found = rewards + gamma * for_the_mover(values[1:], slice(None)) - values[:-1]
    for move in reversed(range(len(found) - 1)):
        found[move] += gamma * gae_lambda * for_the_mover(found[move + 1], move)
    return found


def _check_shapes(rewards: tuple[int, ...], *others: tuple[int, ...]) -> None:
    if not rewards:
        raise ValueError("rewards must have a row for each move, not be one number")
    longer = (rewards[0] + 1, *rewards[1:])
    wanted = {"values": longer, "players": longer, "terminated": rewards}
    for (name, right), shape in zip(wanted.items(), others, strict=True):
        if shape != right:
            raise ValueError(
                f"with rewards of shape {rewards}, {name} must have shape {right}, not {shape}; "
                "values and players have one more row, for the positions after the last move"
            )
