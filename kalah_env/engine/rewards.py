"""What the environments pay. `elementwise.py` restates it, for array libraries."""

from kalah_env.engine.jit import inline
from kalah_env.engine.sowing import pick


@inline
def earned(dense: bool, total_seeds: int, margin: int, over: bool, forfeited: bool) -> int:
    """All that a player has earned so far in a game. A reward is the change in this.

    It is the player's `margin` if `dense`, and otherwise its sign once the game is `over`.
    Forfeiting ends the game, and counts as losing every seed.
    """
    margin = pick(forfeited, -total_seeds, margin)
    return pick(dense, margin, pick(over | forfeited, max(-1, min(margin, 1)), 0))
