"""Whatever the parsers are given, only our own errors come out."""

import traceback

from hypothesis import given, settings
from hypothesis import strategies as st

from kalah_agents import make_agent
from kalah_env import Board, GameRecord
from kalah_train import AlphaZeroConfig, PPOConfig

fuzz = settings(max_examples=200, deadline=None, derandomize=True, database=None)
NUMBERS = ["0", "4", "-1", "255", "9" * 30, "1e9", "0.5", "²", "٤", "nan", "inf"]


def soup(*words):
    pieces = st.sampled_from([*words, *NUMBERS, " ", ",", "\n"]) | st.text(max_size=2)
    return st.lists(pieces, max_size=12).map("".join)


def check(parse, text):
    try:
        parse(text)
    except (ValueError, TypeError) as error:
        origin = traceback.extract_tb(error.__traceback__)[-1]
        assert "kalah_" in origin.filename, origin
        assert origin.line.startswith("raise"), origin


@fuzz
@given(
    soup("4,4,4/0/", "/", " S", "n")
    | st.from_regex(r"(\d(,\d){0,9}/\d{1,3}/){2}[SN]", fullmatch=True)
)
def test_positions(text):
    check(Board.parse, text)


@fuzz
@given(
    soup(
        "c",
        "F",
        "h",
        "{",
        "}",
        "#",
        "1.",
        "rules:",
        "pits=",
        "start:",
        "kalah-record:",
        str(Board()),
    )
)
def test_records(text):
    check(GameRecord.parse, text)


@fuzz
@given(
    soup(
        "minimax:", "mcts:", "search:", "random", "depth=", "sims=", "ms=", ":", "/", "~", ".", "_"
    )
)
def test_agent_strings(text):
    check(make_agent, text)


KEYS = st.sampled_from(["pits", "steps", "minutes", "capture", "opponents", "games", "ppo", "x.y"])
VALUES = st.sampled_from([*NUMBERS, "true", '"self"', "[]", "[1]", '["a"]', "{a=1}", "2026-01-01"])


@fuzz
@given(st.lists(st.tuples(KEYS, VALUES).map(" = ".join) | soup("[ppo]", "[", "="), max_size=3))
def test_configs(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "fuzz.toml"
    path.write_text("\n".join(lines))
    for kind in (PPOConfig, AlphaZeroConfig):
        check(lambda file, kind=kind: kind.of(kind.read(file)), path)
