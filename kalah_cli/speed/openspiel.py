"""OpenSpiel's side of each measurement."""

import random
from typing import Any

import numpy as np
import pyspiel
from open_spiel.python import rl_environment
from open_spiel.python.algorithms.minimax import alpha_beta_search

from kalah_cli.speed.workloads import SEARCH_DEPTH, SIMULATIONS, Workload, search_openings
from kalah_env import GameRecord

GAME = pyspiel.load_game("mancala")
_SOUTH_STORE, _NORTH_STORE = 7, 0


def state_after(record: GameRecord) -> Any:
    """OpenSpiel's state at the end of a record."""
    state = GAME.new_initial_state()
    for action in record.to_openspiel():
        state.apply_action(action)
    return state


def state_loop(arrays: bool) -> Workload:
    """With `arrays` it hands over NumPy arrays, as our environments do; otherwise bare lists."""
    rng = random.Random(0)

    def run() -> int:
        state, steps = GAME.new_initial_state(), 0
        while not state.is_terminal():
            observation, mask = state.observation_tensor(), state.legal_actions_mask()
            if arrays:
                np.array(observation, np.float32), np.array(mask, np.bool_)
            state.apply_action(rng.choice(state.legal_actions()))
            steps += 1
        return steps

    return run


def rl_environment_play(arrays: bool, one_seat: bool = False) -> Workload:
    """The sowings of one random game, or of `one_seat` in it; `arrays` is as for `state_loop`."""
    env, rng = rl_environment.Environment(GAME), random.Random(0)
    actions = GAME.num_distinct_actions()

    def run() -> int:
        step, steps, opponent = env.reset(), 0, rng.randrange(2) if one_seat else None
        while not step.last():
            seen = step.observations
            mover = seen["current_player"]
            legal = seen["legal_actions"][mover]
            if arrays and mover != opponent:
                np.array(seen["info_state"][mover], np.float32)
                np.zeros(actions, np.bool_)[legal] = True
            steps += mover != opponent
            step = env.step([rng.choice(legal)])
        return steps

    return run


def alpha_beta_moves() -> Workload:
    """The move of `alpha_beta_search` in each of the search openings."""
    states = list(map(state_after, search_openings()))

    def south_lead(state: Any) -> float:
        cells = state.observation_tensor(0)
        return float(cells[_SOUTH_STORE] - cells[_NORTH_STORE])

    def run() -> int:
        for state in states:
            sign = 1 - 2 * state.current_player()
            alpha_beta_search(GAME, state, lambda s, sign=sign: sign * south_lead(s), SEARCH_DEPTH)
        return len(states)

    return run


def mcts_simulations() -> Workload:
    """The C++ `MCTSBot`'s simulations in each of the search openings."""
    states = list(map(state_after, search_openings()))
    bot = pyspiel.MCTSBot(
        GAME, pyspiel.RandomRolloutEvaluator(1, 0), 1.4, SIMULATIONS, 1000, False, 0, False
    )
    return lambda: SIMULATIONS * len([bot.step(state) for state in states])
