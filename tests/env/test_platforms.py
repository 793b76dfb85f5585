"""The cache of compiled code, and Windows."""

import errno
import importlib
import sys
from pathlib import Path

import gymnasium
import numba
import numpy as np
import pytest

from kalah_agents import make_agent
from kalah_env import BatchEnv, Board, KalahVecEnv, files, kalah_v0

SOURCES = {
    "kalah_numbers": "FACTOR = 2",
    "kalah_helpers": """
from kalah_env.engine.jit import inline
from kalah_numbers import FACTOR

@inline
def scaled(number):
    return FACTOR * number
""",
    "kalah_kernels": """
import numpy as np
from kalah_env.engine.jit import kernel
from kalah_helpers import scaled

@kernel
def triangle(number, step):
    return number * step + triangle(number - 1, step) if number else 0

@kernel
def total(number):
    return scaled(triangle(number, np.int64(1)))

@kernel
def with_a_constant(number):
    return triangle(number, 1)
""",
}


@pytest.fixture
def define(tmp_path, monkeypatch):
    """Import the kernels afresh, as a new process would, after replacing `old` by `new`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))

    def define(old="", new=""):
        for name, source in SOURCES.items():
            path, text = tmp_path / f"{name}.py", source.replace(old, new)
            if not path.exists() or path.read_text() != text:
                path.write_text(text)
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("kalah_kernels")

    return define


def run(kernels):
    """A kernel's result, and whether it had to be compiled."""
    return kernels.total(3), bool(kernels.total.stats.cache_misses)


def test_cached_code_is_used_only_while_all_that_went_into_it_stands(define, monkeypatch):
    assert [run(define()), run(define())] == [(12, True), (12, False)]
    assert run(define("FACTOR = 2", "FACTOR = 3")) == (18, True)
    assert run(define("FACTOR * number", "FACTOR + number")) == (8, True)
    monkeypatch.setattr("kalah_env.engine.jit.__version__", "a later one")
    assert run(define()) == (12, True)


def test_old_code_does_not_run_when_only_the_index_was_written(define, tmp_path):
    run(define())
    old_code = {path: path.read_bytes() for path in tmp_path.rglob("*.nbc")}
    edit = "return scaled", "return 100 + scaled"
    run(define(*edit))
    for path in list(tmp_path.rglob("*.nbc")):
        path.unlink()
    for path, code in old_code.items():
        path.write_bytes(code)
    assert run(define(*edit)) == (112, True)


def test_with_nowhere_to_write_each_process_compiles(define, monkeypatch):
    def read_only(*arguments, **options):
        raise PermissionError("Read-only file system")

    monkeypatch.setattr("tempfile.TemporaryFile", read_only)
    assert [run(define()), run(define())] == [(12, True), (12, True)]


def test_recursion_that_would_crash_once_cached_is_refused(define):
    with pytest.raises(numba.TypingError, match="triangle calls itself"):
        define().with_a_constant(3)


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
def test_replacing_a_file_that_windows_holds_open_waits_for_it(tmp_path, monkeypatch, refusals):
    target, replace, waits = tmp_path / "result.json", Path.replace, []

    def as_on_windows(source, destination):
        if destination == target and len(waits) < refusals:
            raise PermissionError(errno.EACCES, "Access is denied", str(source))
        return replace(source, destination)

    target.write_text("old")
    monkeypatch.setattr(Path, "replace", as_on_windows)
    monkeypatch.setattr(files.time, "sleep", waits.append)
    if refusals == 3:
        files.write_atomically(target, "new")
        assert [path.read_text() for path in tmp_path.iterdir()] == ["new"]
        return
    with pytest.raises(PermissionError, match=r"denied: '.*\bresult.json'$"):
        files.write_atomically(target, "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_failed_write_names_its_file_and_leaves_the_old_one(tmp_path):
    (target := tmp_path / "result.json").write_text("old")
    with pytest.raises(OSError, match="No space left") as failure, files.replacing(target):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert (failure.value.filename, failure.value.errno) == (str(target), errno.ENOSPC)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_recursive_kernels_run_from_the_cache(python):
    code = """
import contextlib, sys
from kalah_agents import make_agent
from kalah_env import Board
with contextlib.redirect_stderr(sys.stdout):
    print(make_agent("pretrained-td:depth=6").act(Board()))
"""
    make_agent("pretrained-td:depth=6").act(Board())
    assert python(code) == "2"
