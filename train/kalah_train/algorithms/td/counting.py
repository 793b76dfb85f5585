"""How many sowings self-play has tried without playing them."""

from kalah_env.engine.batch import OTHER, OWN, Ints
from kalah_env.engine.jit import kernel
from kalah_env.engine.sowing import PITS, PackedRules, move, occupied, row_total, seeds_in


@kernel
def look_aheads(rules: PackedRules, games: Ints, lengths: Ints) -> int:
    """For games as `play_games` notes them: each legal move, and each after an extra turn."""
    tried = 0
    for game in range(lengths.size):
        for step in range(lengths[game]):
            own, other = games[game, step, OWN], games[game, step, OTHER]
            tried += row_total(occupied(own))
            for pit in range(rules[PITS]):
                if seeds_in(own, pit):
                    next_own, _, _, _, again = move(rules, own, other, pit)
                    tried += row_total(occupied(next_own)) if again else 0
    return tried
