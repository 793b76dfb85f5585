"""OpenSpiel's tabular Q-learning plays itself on Kalah(3,3), and is graded exactly as it learns."""

import numpy as np
import pyspiel
from open_spiel.python import rl_environment, rl_tools
from open_spiel.python.algorithms.tabular_qlearner import QLearner

import kalah_env.openspiel  # noqa: F401  (It registers the game.)
from kalah_agents import exploitability, play_match
from kalah_env import Rules, counting

RULES = Rules(3, 3)


def train(games=20_000, gradings=4, rules=RULES):
    np.random.seed(0)  # OpenSpiel's learners draw from NumPy's global generator.
    game = pyspiel.load_game("python_kalah", {"pits": rules.pits, "seeds": rules.seeds})
    env = rl_environment.Environment(game)
    learners = [QLearner(seat, rules.pits, 0.5, rl_tools.ConstantSchedule(0.4)) for seat in (0, 1)]
    used = None
    for _ in range(gradings):
        with counting(used) as used:
            for _ in range(games // gradings):
                step = env.reset()
                while not step.last():
                    step = env.step([learners[step.current_player()].step(step).action])
                for learner in learners:
                    learner.step(step)
        found = exploitability(learners, rules, progress=False)  # A pair: South's and North's.
        print(f"{used.played:>8,} sowings: exploitability {found.value:.3f}")
    return learners


if __name__ == "__main__":
    print(play_match(train(), "minimax:depth=4", games=200, rules=RULES))
