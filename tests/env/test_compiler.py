"""What is compiled at first use, and that each thing is compiled once."""

import gc
import importlib
import sys

import numba
import pytest

from kalah_env.engine import compiler

KERNELS = """
from kalah_env.engine.jit import inline, kernel

@inline
def shifted(number, by):
    return number + by + {extra}

@kernel
def triangle(number, step):
    if number == 0:
        return 0
    return number * step + triangle(number - 1, 1)

@kernel
def first(number):
    return shifted(number, 1) * shifted(number, 2) + triangle(number, 1)

@kernel
def second(number):
    return shifted(number, 3) + triangle(number, 2)

@kernel
def changes_type(number):
    if number <= 0:
        return 0
    return changes_type(number - 0.5)
"""


@pytest.fixture
def define(tmp_path, monkeypatch):
    """Define the kernels afresh, as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))

    def define(extra=0):
        path, text = tmp_path / "parts_of_mine.py", KERNELS.format(extra=extra)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
        importlib.invalidate_caches()
        sys.modules.pop("parts_of_mine", None)
        return importlib.import_module("parts_of_mine")

    return define


def compiled(call):
    """What `call` returns, and the names of the functions that were compiled for it."""
    with numba.core.event.install_recorder("numba:compile") as recorder:
        result = call()
    return result, [
        each.data["dispatcher"].__name__ for _, each in recorder.buffer if each.is_start
    ]


def test_a_helper_is_compiled_once_for_all_constants_and_callers(define):
    kernels = define()
    assert compiled(lambda: kernels.first(3)) == (26, ["first", "shifted", "triangle"])
    assert kernels.shifted.signatures == kernels.triangle.signatures == []
    assert compiled(lambda: define().second(3)) == (15, ["second"])
    assert compiled(lambda: define().first(3)) == (26, [])
    assert define(extra=1).second(3) == 16
    assert gc.isenabled()


def test_a_kernel_may_call_itself_with_the_same_types(define):
    assert compiled(lambda: define().triangle(3, 2)) == (9, ["triangle"])
    assert compiled(lambda: define().triangle(3, 2)) == (9, [])
    with pytest.raises(numba.TypingError, match="must call itself with the types"):
        define().changes_type(3)


@pytest.mark.parametrize("private", ["_PartLibrary", "_PartCache", "_Part"])
def test_a_change_in_numba_costs_only_time(define, monkeypatch, private):
    monkeypatch.setattr(compiler, private, None)
    assert [define().first(3), define().second(3), define().first(3)] == [26, 15, 26]


def test_a_terminal_is_shown_the_progress(define, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    define().first(3)
    assert "(first use only): " in capsys.readouterr().err


def test_looking_one_move_ahead_compiles_no_search(python):
    code = """
from kalah_agents import make_agent
from kalah_agents.players import alphabeta
from kalah_env import Board
make_agent("pretrained-td:depth=1").act(Board())
print(alphabeta._search.signatures, alphabeta._choose_by_search.signatures)
"""
    assert python(code) == "[] []"
