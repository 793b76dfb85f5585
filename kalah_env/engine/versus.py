"""Kernels for one learner against opponents.

`games` has a column for each game: its `State`, then the rows named below. Each game draws from
a random stream of its own, so it goes the same way alone and in any batch.
"""

import numpy as np

from kalah_env.engine.batch import (
    BLOCK,
    Bools,
    Bytes,
    Floats,
    Ints,
    observe_one,
    opened,
    read,
    unpacked_rules,
    unsigned,
    write,
)
from kalah_env.engine.chance import below, mix, mix32, random_pit
from kalah_env.engine.jit import inline, kernel
from kalah_env.engine.rewards import earned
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

# `setup` holds the packed rules, then these. A `FIXED_SEAT` of `RANDOM` is drawn for each game.
TOTAL_SEEDS, DENSE, START_ROW, FIXED_SEAT, FEWEST_SOWINGS, MOST_SOWINGS = range(4, 10)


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
def _sow_randomly(rules: PackedRules, games: Ints, game: int) -> None:
    games[STREAM, game] += 1
    sow_in(rules, games, game, random_pit(games[OWN, game], mix32(games[STREAM, game], 0)))


@kernel
def _answer_randomly(rules: PackedRules, games: Ints, game: int) -> int:
    """Play the opponent's whole turn if it is the random one, and count the sowings."""
    sowings = 0
    while games[OPPONENT, game] == RANDOM and opponent_to_move(games, game):
        _sow_randomly(rules, games, game)
        sowings += 1
    return sowings


@kernel
def _move_learner(rules: PackedRules, games: Ints, game: int, pit: int) -> int:
    """Sow or forfeit, and count 1; in a finished game, do nothing and count 0."""
    if games[OWN, game] == 0 or games[FORFEITED, game]:
        return 0
    if seeds_in(games[OWN, game], pit):
        sow_in(rules, games, game, pit)
    else:
        games[FORFEITED, game] = 1
    return 1


@inline
def _pay(dense: bool, total_seeds: int, games: Ints, game: int) -> tuple[int, bool]:
    """The learner's reward since it was last paid, and whether the game has ended."""
    over, forfeited = games[OWN, game] == 0, games[FORFEITED, game] != 0
    margin = lead(read(games, game), games[SEAT, game])
    earnings = earned(dense, total_seeds, margin, over, forfeited)
    reward, games[PAID, game] = earnings - games[PAID, game], earnings
    return reward, over | forfeited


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
    setup: Ints, games: Ints, game: int, pit: int, cells: Floats, mask: Bytes
) -> tuple[int, bool, int, bool]:
    """Step one game: (sowings, whether another opponent must answer, reward, game ended).

    Once that opponent has answered, call again with a `pit` of -1 for the rest.
    """
    rules, sowings = unpacked_rules(setup), 0
    if pit >= 0:
        sowings = _move_learner(rules, games, game, pit) + _answer_randomly(rules, games, game)
    if opponent_to_move(games, game):
        return sowings, True, 0, False
    reward, ended = _pay(setup[DENSE] != 0, setup[TOTAL_SEEDS], games, game)
    show(games, game, cells, mask)
    return sowings, False, reward, ended


@kernel
def sow_all(setup: Ints, games: Ints, actions: Ints, left: Ints) -> int:
    """The learner's sowing and the random opponent's turn in every game; counts the sowings.

    One vectorised pass for each side plays its ordinary moves, and notes in `left`, of size
    `BLOCK`, the games that need more. Those are then played singly.
    """
    rules, sowings = unpacked_rules(setup), 0
    for block in range(0, actions.size, BLOCK):
        size = min(BLOCK, actions.size - block)
        for lane in range(size):
            game = unsigned(block + lane)
            running = games[FORFEITED, game] == 0
            after, played = play_if_ordinary(rules, read(games, game), actions[game], running)
            write(games, game, after)
            left[lane] = not played
        count = _gather(left, size, block)
        sowings += size - count
        for index in range(count):
            sowings += _move_learner(rules, games, left[index], actions[left[index]])
        for lane in range(size):
            game = unsigned(block + lane)
            stream, seat, state = games[STREAM, game], games[SEAT, game], read(games, game)
            due = (games[OPPONENT, game] == RANDOM) & (state[PLAYER] != seat)
            pit = random_pit(state[OWN], mix32(stream + 1, 0))
            after, played = play_if_ordinary(rules, state, pit, due)
            write(games, game, after)
            games[STREAM, game] = stream + played
            left[lane] = due & (after[PLAYER] != seat) & (after[OWN] != 0)
            sowings += played
        count = _gather(left, size, block)
        while count:  # In rounds, so that no branch depends on a game.
            sowings, waiting, count = sowings + count, count, 0
            for index in range(waiting):
                game = left[unsigned(count)] = unsigned(left[index])
                _sow_randomly(rules, games, game)
                count += opponent_to_move(games, game)
    return sowings


@inline
def _gather(flags: Ints, size: int, first_game: int) -> int:
    """Replace flags by the numbers of the flagged games, with no branch, and count them."""
    count = 0
    for lane in range(size):
        flag, flags[unsigned(count)] = flags[lane], first_game + lane
        count += flag
    return count


@kernel
def pay_all(setup: Ints, games: Ints, rewards: Floats, ended: Bools, forfeited: Bools) -> None:
    """Fill in each learner's reward, and whether and how its game has ended."""
    dense, total_seeds = setup[DENSE] != 0, setup[TOTAL_SEEDS]
    for game in range(rewards.size):
        reward, ended[game] = _pay(dense, total_seeds, games, game)
        rewards[game], forfeited[game] = np.int32(reward), games[FORFEITED, game] != 0


@kernel
def list_waiting(games: Ints, count: int, opponent: int, waiting: Ints) -> int:
    """Write to `waiting` the games that wait for this opponent, and count them."""
    for game in range(count):
        waiting[game] = (games[OPPONENT, game] == opponent) & opponent_to_move(games, game)
    return _gather(waiting, count, 0)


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
def restart(setup: Ints, roster: Ints, games: Ints, which: Ints, starts: Ints) -> int:
    """Begin the games `which` anew, with a random opponent's first turn; counts its sowings.

    `starts` has a `State` for each of them, all zeros for the usual opening; or none at all.
    """
    rules, row, sowings = unpacked_rules(setup), setup[START_ROW], 0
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
        sowings += _answer_randomly(rules, games, game)
    return sowings
