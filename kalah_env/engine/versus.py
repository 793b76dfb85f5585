"""Kernels for one learner against opponents.

`games` has a column for each game: its `State`, then the rows named below. Each game draws from
a random stream of its own, so it goes the same way alone and in any batch.
"""

import numpy as np

from kalah_env.engine.batch import (
    DENSE,
    START_ROW,
    TOTAL_SEEDS,
    Bools,
    Bytes,
    Floats,
    Ints,
    earned,
    observe_one,
    opened,
    read,
    unpacked_rules,
    unsigned,
    write,
)
from kalah_env.engine.chance import below, mix, mix32, random_pit
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.sowing import (
    OWN,
    PLAYER,
    PackedRules,
    lead,
    pick,
    play,
    play_if_ordinary,
    seeds_in,
)

ROWS = 11
SEAT = 5  # The learner's.
PAID = 6  # What the learner has earned so far.
FORFEITED = 7
STREAM = 8  # The state of the game's random numbers.
MIX = 9  # The column of the roster at which the game's mix of opponents begins.
OPPONENT = 10  # The roster's entry for the game's opponent.

# A roster has a column for each opponent: the running share of its mix, out of 2**32, and its
# entry, which is its column or `RANDOM`.
SHARE, ENTRY = range(2)
RANDOM = -1

# Here a `setup` goes on with these. A `FIXED_SEAT` of `RANDOM` is drawn for each game.
FIXED_SEAT, FEWEST_SOWINGS, MOST_SOWINGS = range(7, 10)


@inline
def next_key(games: Ints, game: int) -> int:
    """63 random bits from a game's own stream."""
    games[STREAM, game] += 1
    return mix(games[STREAM, game], 0)


@inline
def opponent_to_move(games: Ints, game: int) -> bool:
    """Whether a game is unfinished and waits for the learner's opponent."""
    waits: bool = (games[PLAYER, game] != games[SEAT, game]) & (games[OWN, game] != 0)
    return waits


@inline
def sow_in(rules: PackedRules, games: Ints, game: int, pit: int) -> None:
    """Play a legal move in one game."""
    write(games, game, play(rules, read(games, game), pit))


@inline
def _random_to_move(games: Ints, game: int) -> bool:
    waits: bool = (games[OPPONENT, game] == RANDOM) & opponent_to_move(games, game)
    return waits


@kernel
def _answer_randomly(rules: PackedRules, games: Ints, waiting: Ints, count: int) -> int:
    """Play the random opponent's turn in the first `count` games `waiting`; counts the sowings.

    It goes in rounds of one sowing, shortening the list in place, so no branch depends on a game.
    """
    sowings = 0
    while count:
        sowings, left = sowings + count, 0
        for index in range(count):
            game = waiting[unsigned(left)] = unsigned(waiting[index])
            games[STREAM, game] += 1
            sow_in(rules, games, game, random_pit(games[OWN, game], mix32(games[STREAM, game], 0)))
            left += opponent_to_move(games, game)
        count = left
    return sowings


@inline
def _has_ended(games: Ints, game: int) -> bool:
    ended: bool = (games[OWN, game] == 0) | (games[FORFEITED, game] != 0)
    return ended


@kernel
def _move_learner(rules: PackedRules, games: Ints, game: int, pit: int) -> int:
    """Sow or forfeit, and count 1; in a finished game, do nothing and count 0."""
    if _has_ended(games, game):
        return 0
    if seeds_in(games[OWN, game], pit):
        sow_in(rules, games, game, pit)
    else:
        games[FORFEITED, game] = 1
    return 1


@inline
def _pay(dense: bool, total_seeds: int, games: Ints, game: int) -> int:
    """The learner's reward since it was last paid."""
    over, forfeited = games[OWN, game] == 0, games[FORFEITED, game] != 0
    margin = lead(read(games, game), games[SEAT, game])
    earnings = earned(dense, total_seeds, margin, over, forfeited)
    reward: int = earnings - games[PAID, game]
    games[PAID, game] = earnings
    return reward


@kernel
def show(games: Ints, game: int, cells: Floats, mask: Bytes) -> None:
    """Fill one observation and mask from the learner's side. An ended game has no legal action."""
    state = read(games, game)
    own, other, own_store, other_store, player = state
    turned = player != games[SEAT, game]
    observe_one((other, own, other_store, own_store, player) if turned else state, cells, mask)
    if games[FORFEITED, game]:
        for pit in range(mask.size):
            mask[pit] = 0


@kernel
def show_ended(games: Ints, which: Ints, rows: Ints, cells: Floats) -> None:
    """Write the learner's last observation of the games `which` over zeros, in these `rows`."""
    pits = cells.shape[1] // 2 - 1
    for index in range(which.size):
        row, (own, other, own_store, other_store, player) = rows[index], read(games, which[index])
        turned = player != games[SEAT, which[index]]
        cells[row, pits] = pick(turned, other_store, own_store)
        cells[row, 2 * pits + 1] = pick(turned, own_store, other_store)
        for pit in range(pits if own else 0):  # Only a forfeit leaves seeds in the pits.
            cells[row, pit], cells[row, pits + 1 + pit] = seeds_in(own, pit), seeds_in(other, pit)


@kernel
def step_one(
    setup: Ints, games: Ints, scratch: Ints, cells: Floats, mask: Bytes, game: int, pit: int
) -> tuple[int, bool, int, bool]:
    """Step one game: (sowings, whether another opponent must answer, reward, game ended).

    Once that opponent has answered, call again with a `pit` of -1 for the rest.
    """
    rules, sowings = unpacked_rules(setup), 0
    if pit >= 0:
        sowings, scratch[0] = _move_learner(rules, games, game, pit), game
        sowings += _answer_randomly(rules, games, scratch, int(_random_to_move(games, game)))
    if opponent_to_move(games, game):
        return sowings, True, 0, False
    reward = _pay(setup[DENSE] != 0, setup[TOTAL_SEEDS], games, game)
    show(games, game, cells, mask)
    return sowings, False, reward, _has_ended(games, game)


@kernel
def sow_all(setup: Ints, games: Ints, actions: Ints, left: Ints) -> int:
    """The learner's sowing and the random opponent's turn in every game; counts the sowings.

    One vectorised pass for each side plays its ordinary moves, and flags in `left` the games that
    need more. Those are then played singly.
    """
    rules, sowings, waiting = unpacked_rules(setup), 0, 0
    for game in range(actions.size):
        running = games[FORFEITED, game] == 0
        after, played = play_if_ordinary(rules, read(games, game), actions[game], running)
        write(games, game, after)
        left[game] = not played
        sowings += played
    for game in range(actions.size):
        stream, seat, state = games[STREAM, game], games[SEAT, game], read(games, game)
        due = (games[OPPONENT, game] == RANDOM) & (state[PLAYER] != seat)
        pit = random_pit(state[OWN], mix32(stream + 1, 0))
        after, played = play_if_ordinary(rules, state, pit, due)
        write(games, game, after)
        games[STREAM, game] = stream + played
        left[game] |= due & (after[PLAYER] != seat)
        sowings += played
    for index in range(_gather(left, actions.size, left)):
        game = left[waiting] = left[index]
        if opponent_to_move(games, game):
            waiting += 1
        else:  # The learner's move ends the game, or it had ended.
            sowings += _move_learner(rules, games, game, actions[game])
    return sowings + _answer_randomly(rules, games, left, waiting)


@inline
def _gather(flags: Ints | Bools, size: int, flagged: Ints) -> int:
    """List the flagged games, with no branch, and count them. `flagged` may be `flags` itself."""
    count = 0
    for game in range(size):
        flag, flagged[unsigned(count)] = flags[game], game
        count += flag
    return count


@kernel
def pay_all(
    setup: Ints, games: Ints, rewards: Floats, ended: Bools, forfeited: Bools, listed: Ints
) -> int:
    """Fill in each learner's reward and how its game has ended; list and count the ended games."""
    dense, total_seeds = setup[DENSE] != 0, setup[TOTAL_SEEDS]
    for game in range(rewards.size):
        ended[game], forfeited[game] = _has_ended(games, game), games[FORFEITED, game] != 0
        rewards[game] = np.int32(_pay(True, total_seeds, games, game) if dense else 0)
    count = _gather(ended, ended.size, listed)
    for index in range(0 if dense else count):
        rewards[listed[index]] = _pay(False, total_seeds, games, listed[index])
    return count


@kernel
def list_waiting(games: Ints, count: int, opponent: int, waiting: Ints) -> int:
    """Write to `waiting` the games that wait for this opponent, and count them."""
    for game in range(count):
        waiting[game] = (games[OPPONENT, game] == opponent) & opponent_to_move(games, game)
    return _gather(waiting, count, waiting)


@kernel
def seed_streams(games: Ints, which: Ints, seeds: Ints) -> None:
    """Start the random streams of the games `which`, each from its seed."""
    for index in range(which.size):
        games[STREAM, which[index]] = mix(seeds[index], 1)


@inline
def _draw_opponent(roster: Ints, games: Ints, game: int, bits: int) -> None:
    column = games[MIX, game]
    while bits & 0xFFFFFFFF >= roster[SHARE, column]:
        column += 1
    games[OPPONENT, game] = roster[ENTRY, column]


@kernel
def draw_opponents(roster: Ints, games: Ints, which: Ints) -> None:
    """Give each of the games `which` an opponent from its mix."""
    for game in which:
        _draw_opponent(roster, games, game, next_key(games, game))


@kernel
def restart(
    setup: Ints, roster: Ints, games: Ints, which: Ints, starts: Ints, scratch: Ints
) -> int:
    """Begin the games `which` anew, with a random opponent's first turn; counts its sowings.

    `starts` has a `State` for each of them, all zeros for the usual opening; or none at all.
    """
    rules, row, waiting = unpacked_rules(setup), setup[START_ROW], 0
    fewest, most = setup[FEWEST_SOWINGS], setup[MOST_SOWINGS]
    for index in range(which.size):
        game = which[index]
        key = next_key(games, game)
        if starts.size and starts[OWN, index]:
            write(games, game, read(starts, index))
        else:
            length = fewest + below(most + 1 - fewest, mix(key, -1))
            write(games, game, opened(rules, (row, row, 0, 0, 0), length, key))
        games[SEAT, game] = pick(setup[FIXED_SEAT] == RANDOM, key >> 62, setup[FIXED_SEAT])
        games[PAID, game] = games[FORFEITED, game] = 0
        _draw_opponent(roster, games, game, key)
        scratch[waiting] = game
        waiting += _random_to_move(games, game)
    return _answer_randomly(rules, games, scratch, waiting)
