"""The engine in other processes and threads."""

from concurrent.futures import ThreadPoolExecutor

from kalah_env import BatchEnv


def test_importing_and_playing_loads_no_torch(python):
    code = """
import sys, gymnasium, kalah_env, kalah_agents
gymnasium.make("Kalah-v0", opponent="pretrained", seat="north").reset()
print("torch" in sys.modules)
"""
    assert python(code) == "False"


def test_fork_and_spawn_after_the_parent_has_used_threads(python):
    code = """
import multiprocessing
from kalah_agents import make_agent
from kalah_env import BatchEnv, Board

def work():
    env = BatchEnv(40_000, threads=2)
    env.reset(seed=0)
    seen = env.step(env.sample_actions()).observation
    return float(seen[:, 0].sum()), make_agent("minimax:depth=6", seed=0).act(Board())

if __name__ == "__main__":
    expected = work()
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply_async(work).get(120) == expected)
"""
    assert python(code).split() == ["True", "True"]


def test_separate_environments_in_threads():
    def run(seed):
        env = BatchEnv(2000)
        env.reset(seed=seed)
        return [env.step(env.sample_actions()).observation.sum(0).tolist() for _ in range(100)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(4))) == list(map(run, range(4)))
