"""The benchmark's tracks, classes and ranks."""

import dataclasses
import runpy

import numpy as np
import pytest
import torch
from torch import nn

from kalah_agents import Solver, TreeSearch, exploitability, make_suite
from kalah_env import BatchEnv, KalahVecEnv, Rules
from kalah_train import (
    TASKS,
    Entry,
    Task,
    Trainer,
    run_benchmark,
)
from kalah_train.benchmark.entry import standing
from kalah_train.benchmark.grading import OneLook
from kalah_train.study.estimates import packed
from tests.reference import ROOT

pytestmark = pytest.mark.usefixtures("brief")
SMALL, TINY = "kalah-4x3-v2", Rules(3, 3)
HERE = {"workers": 1, "progress": False}


@pytest.fixture(scope="module")
def task():
    suite = make_suite(TINY, positions=60, validation=60, openings=0, workers=1, progress=False)
    return Task("mine", TINY, 1280, games=4, checkpoints=1, own_suite=suite)


class Idle(Trainer):
    saved = ("network",)

    def __init__(self, config):
        super().__init__(config)
        self.network = nn.Linear(2 * config.pits + 2, config.pits)
        self.env = BatchEnv(640, config.rules)

    def iterate(self, fraction):
        self.learn(self.env.positions)
        self.env.step(self.env.sample_actions())
        return 640, {}

    def learn(self, positions):
        pass

    def policy(self):
        return self.network


class Searcher:
    deterministic = True

    def __init__(self, depth):
        self.depth = depth

    def act_batch(self, positions):
        return self.values(positions, self.depth).argmax(axis=1)

    def values(self, positions, depth):
        games, actions = np.nonzero(positions.action_mask)
        movers, after = positions.player[games], positions[games].play(actions)
        values, goes_on = after.margin(movers), ~after.is_over
        if depth > 1 and goes_on.any():
            signs = np.where(after.player == movers, 1, -1)[goes_on]
            values[goes_on] = signs * self.values(after[goes_on], depth - 1).max(axis=1)
        table = np.full(positions.action_mask.shape, -999)
        table[games, actions] = values
        return table

    def state_dict(self):
        return {"depth": np.array(self.depth)}

    def load_state_dict(self, state):
        pass


class NonLearner(Idle):
    def policy(self):
        return Searcher(6)


class Afterstates(Idle):
    def learn(self, positions):
        self.policy().values(positions, 1)

    def policy(self):
        return Searcher(1)


class Copier(Idle):
    def learn(self, positions):
        labels = Solver(self.config.rules).action_values_batch(positions[:8]).argmax(axis=1)
        logits = self.network(torch.tensor(positions[:8].observation))
        nn.functional.cross_entropy(logits, torch.tensor(labels)).backward()


class Sparring(Idle):
    def learn(self, positions):
        config = self.config
        KalahVecEnv(1, pits=3, seeds=config.seeds, opponent="minimax:depth=2", seat="north").reset()


class Exploited(Idle):
    """Plays a game against its own worst opponent."""

    exact = True

    def learn(self, positions):
        rules = self.config.rules
        worst = exploitability(self.network, rules, exact=self.exact, budget=2000, games=4)
        KalahVecEnv(1, pits=3, seeds=3, opponent=worst.best_response, seat="north").reset()


class Hunted(Exploited):
    exact = False


class Unseen(Idle):
    def iterate(self, fraction):
        return 640, {}


def dqn():
    return runpy.run_path(str(ROOT / "examples/dqn.py"))["DQN"]


@pytest.mark.parametrize(
    ("trainer", "track", "classes", "said"),
    [
        (NonLearner, "model-free", ["unlimited"], "to the unlimited class, as it simulates more"),
        (Copier, "supervised", ["policy"], "as it used the solver"),
        (Afterstates, "model-based", ["lookahead"], "from the policy class to the lookahead"),
        (dqn(), "model-free", ["policy", "lookahead", "search"], "only the steps of environments"),
        (Sparring, "model-free", ["policy"], "trained against 1 of its 3 rungs"),
        (Exploited, "model-based", ["policy"], "its training ran best response"),
        (Hunted, "supervised", ["policy"], "as it used the solver"),
        (Unseen, None, ["policy"], "no track and no rank"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_each_method_lands_in_its_track_and_classes(task, trainer, track, classes, said, tmp_path):
    result = run_benchmark(task, trainer, tmp_path, 1, **HERE)
    found, page = result.to_dict(), (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (result.failures, found["track"], list(found["estimates"])) == ((), track, classes)
    assert said in page
    assert (found["task_is_ours"], "is not one of kalah-env" in page) == (False, True)
    assert ("rank by blunders" in page) == (classes != ["unlimited"])
    if classes[0] != "unlimited":
        exact = exploitability(tmp_path / "seed-0", payoff="margin").value
        assert result.estimates()[classes[0]]["exploitability"].value == pytest.approx(exact)


def test_handed_in_agents_are_classed_by_their_play_and_have_no_track(task, tmp_path):
    def searches_rarely(board):
        for _ in range(30 * (sum(board.scores) == rare)):
            board.play(board.legal_actions[0])
        return board.legal_actions[0]

    def entered(agent):
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        result = run_benchmark(task, None, out, agents=[agent], sowings=0, **HERE)
        return result.track, list(result.estimates())

    stores = [sum(board.scores) for board in task.suite.test.positions]
    rare = min(stores, key=stores.count)
    assert entered(searches_rarely) == (None, ["unlimited"])
    assert entered("greedy") == (None, ["lookahead"])
    assert entered("minimax:depth=2") == (None, ["unlimited"])
    assert entered("perfect") == ("supervised", ["unlimited"])


@pytest.mark.parametrize("value", ["margin", "outcome"])
def test_one_look_at_exact_values_never_blunders(task, value):
    solver = Solver(TINY)

    def exact(positions):
        margins = solver.action_values_batch(positions).max(axis=1)
        gains = margins - positions.margin(positions.player)
        return positions.action_mask, gains if value == "margin" else np.sign(margins)

    solved = task.suite.test
    actions = OneLook(TreeSearch(exact, 1, value)).act_batch(solved.positions)
    results = solved.margins if value == "margin" else np.sign(solved.margins)
    assert np.array_equal(results[np.arange(len(solved)), actions], results.max(axis=1))


def test_a_task_of_ones_own_needs_positions_and_a_name_of_its_own(tmp_path):
    for own, cause in (
        (Task("mine", Rules(5, 2), 100), "make_suite"),
        (dataclasses.replace(TASKS[SMALL], sowings=9), "another name"),
    ):
        with pytest.raises(ValueError, match=cause):
            run_benchmark(own, "td", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def entry_of(blunders):
    runs = [{"x": row.mean(), "samples": {"x": packed(row)}} for row in blunders]
    return Entry("", None, {}, tuple(runs))


def test_a_lead_that_the_sample_of_positions_explains_is_not_sure():
    places = np.arange(1000)
    first = entry_of([places < 100] * 5)
    assert standing(first, entry_of([places >= 895] * 5), "x") == "not told apart from"
    assert standing(first, entry_of([places < 120] * 5), "x") == "ahead of"


@pytest.mark.parametrize("runs", [3, 5, 60])
def test_equal_recipes_are_rarely_told_apart(runs):
    rng = np.random.default_rng(runs)

    def recipe():
        return entry_of(rng.random((runs, 100)) < 0.1 * rng.lognormal(0, 0.5, (runs, 1)))

    verdicts = [standing(recipe(), recipe(), "x") for _ in range(200)]
    assert verdicts.count("not told apart from") >= 0.93 * len(verdicts)
