"""Damaged files, full disks and bots that raise odd things."""

import asyncio
import json
import os
import signal
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from kalah_agents import Strategy, Suite, play_match, run_tournament
from kalah_agents.jobs.process import stopping_at_ctrl_c
from kalah_agents.models.weights import Weights
from kalah_env import Rules
from tests.agents.test_bots import CLASS, QUICK
from tests.reference import DATA


@pytest.mark.parametrize("kind", [asyncio.CancelledError, KeyboardInterrupt, GeneratorExit])
def test_a_bot_is_unranked_whatever_it_raises(kind):
    def raises(board):
        raise kind

    class Unbuildable:
        def __init__(self):
            raise kind

    standings = run_tournament([raises, Unbuildable, "random"], **QUICK)
    assert [kind.__name__ in why for why in standings.unranked.values()] == [True, True]
    assert len(standings.ranked()) == 2


def test_a_real_ctrl_c_is_not_blamed_on_the_bot():
    with pytest.raises(KeyboardInterrupt):
        run_tournament([lambda board: signal.raise_signal(signal.SIGINT)], **QUICK)


def test_a_ctrl_c_that_a_bot_swallows_stops_a_match():
    asked = []

    def swallows(board):
        asked.append(board)
        with suppress(BaseException):
            signal.raise_signal(signal.SIGINT)
        return board.legal_actions[0]

    with pytest.raises(KeyboardInterrupt), stopping_at_ctrl_c():
        play_match(swallows, "random", 2)
    assert len(asked) <= 2


def test_a_bot_that_makes_its_generator_when_seeded_plays_everywhere():
    class Late:
        def seed(self, n):
            self.rng = np.random.default_rng(n)

        def act(self, board):
            return self.rng.choice(board.legal_actions)

    assert play_match(Late(), "random", 2).games == 2
    assert run_tournament([Late], **QUICK).failures == ()


@pytest.mark.parametrize("command", ["certify", "exploit", "eval --games 2"])
def test_json_stays_valid_when_a_bot_prints(command, kalah):
    Path("chatty.py").write_text(CLASS)
    words = *command.split(), "chatty:prints", "--pits", 2, "--seeds", 2, "--json"
    status, output, errors = kalah(*words)
    assert (status, json.loads(output)["agent"], "thinking" in errors) == (0, "chatty:prints", True)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_an_endless_pipe_is_refused_at_the_limit(kalah, monkeypatch):
    def pour():
        with suppress(BrokenPipeError), Path("pipe").open("wb", 0) as pipe:
            while True:
                pipe.write(b" " * 4096)

    monkeypatch.setattr("kalah_env.files.MAX_TEXT_BYTES", 10_000)
    os.mkfifo("pipe")
    threading.Thread(target=pour, daemon=True).start()
    assert "the limit is 10,000 bytes" in kalah("verify", "pipe")[2]


@pytest.mark.parametrize(
    ("kind", "file"), [(Suite, "suite-v1.json"), (Strategy, "strategy-v1.json")]
)
@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: "[" * 100_000, "nested too deeply"),
        (lambda text: text.rstrip()[:-1] + ",}", r"line \d+: a comma has nothing after it"),
        (lambda text: text.replace('version": 1', 'version": "1"'), "format version is '1', not"),
    ],
)
def test_damaged_json_gets_its_cause(kind, file, edit, message, tmp_path):
    (tmp_path / file).write_text(edit((DATA / file).read_text()))
    with pytest.raises(ValueError, match=message):
        kind.load(tmp_path / file)


@pytest.mark.parametrize("rules", [Rules(), Rules(4, 3), Rules(capture="standard")], ids=str)
def test_a_suite_whose_capture_rule_was_edited_is_noticed(rules, tmp_path):
    path, shipped = tmp_path / "suite.json", Suite.shipped(rules)
    Suite(0, shipped.test[:100], shipped.validation[:1], ()).save(path)
    assert Suite.load(path).rules == rules
    other = "empty" if rules.capture == "standard" else "standard"
    path.write_text(path.read_text().replace(rules.capture, other))
    with pytest.raises(ValueError, match="were its rules edited"):
        Suite.load(path)


def test_weights_are_saved_in_any_memory_order(tmp_path):
    tensors = {"turned": np.arange(6.0).reshape(2, 3).T, "strided": np.arange(6)[::-2]}
    Weights("user", Rules(), {}, tensors | {"one": np.array(2.0)}).save(tmp_path / "w")
    loaded = Weights.load(tmp_path / "w").tensors
    assert all(np.array_equal(loaded[name], array) for name, array in tensors.items())
    assert loaded["one"].shape == ()
