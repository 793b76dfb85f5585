"""Damaged caches, other Numba releases and Windows."""

import importlib
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from kalah_env import BatchEnv, Board, KalahVecEnv, files, kalah_v0
from kalah_env.engine import cache

KERNELS = """
import numbers_of_mine
from kalah_env.engine.jit import kernel
from numbers_of_mine import FACTOR

real = object()  # It has the name of an attribute below, and a new address each time.

@kernel
def scaled(number):
    return FACTOR * number.real + numbers_of_mine.OFFSET
"""


@pytest.fixture
def run_kernel(tmp_path, monkeypatch):
    """Define a small kernel afresh, as a new process would: (its result, whether it compiled)."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernels_of_mine.py").write_text(KERNELS)
    kept = []

    def run(factor=2, offset=0):
        (tmp_path / "numbers_of_mine.py").write_text(f"FACTOR, OFFSET = {factor}, {offset}")
        importlib.invalidate_caches()
        scaled = importlib.import_module("kernels_of_mine").scaled
        kept.append(sys.modules["kernels_of_mine"].real)
        result = scaled(10), bool(scaled.stats.cache_misses)
        del sys.modules["kernels_of_mine"], sys.modules["numbers_of_mine"]
        return result

    return run


def test_an_edit_to_an_imported_constant_is_noticed(run_kernel):
    results = [run_kernel(), run_kernel(), run_kernel(3), run_kernel(3, 1), run_kernel()]
    assert results == [(20, True), (20, False), (30, True), (31, True), (20, False)]


def test_old_code_does_not_run_after_a_failed_write(run_kernel, tmp_path, monkeypatch):
    def full_disk(*arguments):
        raise OSError("No space left on device")

    run_kernel()
    (tmp_path / "kernels_of_mine.py").write_text(KERNELS.replace("return", "return 100 +"))
    with monkeypatch.context() as patch:
        patch.setattr(cache.IndexDataCacheFile, "_save_data", full_disk)
        assert run_kernel() == (120, True)
    assert [run_kernel(), run_kernel()] == [(120, True), (120, False)]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-30], lambda data: data[:-99] + bytes(50) + data[-49:]],
    ids=["empty", "cut", "overwritten"],
)
def test_a_damaged_cache_file_is_replaced(run_kernel, tmp_path, suffix, damage):
    run_kernel()
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert [run_kernel(), run_kernel()] == [(20, True), (20, False)]


@pytest.mark.parametrize("private", ["_load_overload", "_save_overload", "__init__"])
def test_a_changed_private_method_of_numba_costs_only_the_cache(run_kernel, monkeypatch, private):
    monkeypatch.setattr(cache.FunctionCache, private, None)
    assert [run_kernel(), run_kernel()] == [(20, True), (20, True)]


def test_the_engine_runs_without_numbas_private_classes(python):
    code = """
import sys, numba.core.caching
del numba.core.caching.IndexDataCacheFile
from kalah_env import Board
from kalah_env.engine.jit import kernel

@kernel
def factorial(number):
    return number * factorial(number - 1) if number else 1

print(Board().play(2), factorial(5), "kalah_env.engine.cache" in sys.modules)
"""
    assert python(code) == "4,4,0,5,5,5/1/4,4,4,4,4,4/0 S 120 False"


def test_running_without_the_compiler_is_refused_by_name(python):
    code = """
import sys
from kalah_cli.app import main
sys.stderr = sys.stdout
main(["match", "greedy", "random", "--games", "2"])
"""
    assert "NUMBA_DISABLE_JIT is not supported" in python(code, NUMBA_DISABLE_JIT="1")


@pytest.fixture
def small_default_integers(monkeypatch):
    """NumPy 1 on Windows: with no dtype given, numbers that fit get 32 bits."""

    def narrowed(function):
        def call(*arguments, **options):
            result = function(*arguments, **options)
            ours = sys._getframe(1).f_globals["__name__"].startswith("kalah_")
            given = [*arguments, *options.values()]
            typed = any(isinstance(each, type | np.dtype | np.ndarray) for each in given)
            if ours and not typed and result.dtype == np.int64 and (abs(result) < 2**31).all():
                return result.astype(np.int32)
            return result

        return call

    for name in ("array", "asarray", "arange", "full"):
        monkeypatch.setattr(np, name, narrowed(getattr(np, name)))


@pytest.mark.usefixtures("small_default_integers")
def test_no_seed_is_lost_where_the_default_integer_has_32_bits():
    start = Board.parse("0,1,2,5,0,0/16/3,2,1,2,0,0/16 S")
    options, after = {"board": start}, start.play(3)
    aec, batch = kalah_v0.env(), BatchEnv(1)
    aec.reset(options=options)
    aec.step(3)
    batch.reset(options=options)
    batch.step([3])
    assert aec.board == batch.positions[0] == after
    assert sum(aec.board.cells) == 48
    single = gymnasium.make("kalah_env:Kalah-v0", seat="south", opponent="greedy")
    single.reset(seed=2**40, options=options)
    native = KalahVecEnv(1, seat="south", opponent="greedy")
    native.seed(2**40)
    native.set_options(options)
    native.reset()
    seen = single.step(3)[0]
    assert seen.sum() == 48
    assert native.step([3])[0].tolist() == [seen.tolist()]


@pytest.mark.parametrize("refusals", [3, 99])
def test_replacing_a_file_that_windows_holds_open_loses_nothing(tmp_path, monkeypatch, refusals):
    target, replace, waits = tmp_path / "result.json", Path.replace, []

    def as_on_windows(source, destination):
        if destination == target and len(waits) < refusals:
            raise PermissionError("[WinError 5] Access is denied")
        return replace(source, destination)

    target.write_text("old")
    monkeypatch.setattr(Path, "replace", as_on_windows)
    monkeypatch.setattr(files.time, "sleep", waits.append)
    if refusals == 3:
        files.write_atomically(target, "new")
        assert [path.read_text() for path in tmp_path.iterdir()] == ["new"]
        return
    with pytest.raises(PermissionError, match="another program has it open") as failure:
        files.write_atomically(target, "new")
    files.remove_drafts(tmp_path)
    kept = Path(str(failure.value).rpartition(" is in ")[2])
    assert (target.read_text(), kept.read_text()) == ("old", "new")


def test_recursive_kernels_are_compiled_only_once(python):
    code = """
import contextlib, sys
from kalah_agents import make_agent
from kalah_env import Board
with contextlib.redirect_stderr(sys.stdout):
    print(make_agent("pretrained-td:depth=6").act(Board()))
"""
    python(code)
    assert python(code) == "2"
