"""Result folders and workers."""

import contextlib
import errno
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from kalah_agents.jobs.folder import ResultFolder, write_csv
from kalah_agents.jobs.process import announce
from kalah_agents.jobs.workers import Workers


def opened(path):
    return ResultFolder(path, "job.json", 1, {"size": int})


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_folder_owns_its_settings(tmp_path):
    folder = opened(tmp_path / "job")
    folder.settle({"size": 3, "tags": ("a",)}, {"size": 1, "seed": 7})
    assert not folder.path.exists()
    with folder.writing():
        pass
    again = opened(folder.path)
    settled = again.settle({"size": None, "tags": ("a",)}, {"size": 1, "seed": 0})
    assert settled == {"size": 3, "tags": ["a"], "seed": 7}
    with pytest.raises(ValueError, match="made with size 3, not 4"):
        again.settle({"size": 4}, {})
    assert again.settle({"size": 4}, {}, free=["size"]) == {"size": 4}
    late = opened(folder.path)
    with again.writing(), pytest.raises(FileExistsError, match="is writing"), late.writing():
        pass
    with pytest.raises(FileExistsError, match="has just written"), late.writing():
        pass


def test_journals_are_mended_checked_and_never_thrown_away(tmp_path):
    folder = opened(tmp_path)
    folder.settle({"size": 1}, {})
    with folder.writing():
        folder.append("a.jsonl", [{"n": 1}, {"n": 2}])
    with (tmp_path / "a.jsonl").open("a") as file:
        file.write('{"n": 3')
    with (folder := opened(tmp_path)).writing():
        folder.append("a.jsonl", [{"n": "four"}])
        folder.set_aside("a.jsonl", lambda row: row["n"] == 1)
    assert [row["n"] for row in folder.rows("a.jsonl")] == [2, "four"]
    assert [(r["n"], r["format_version"]) for r in folder.rows("outdated-a.jsonl")] == [(1, 1)]
    with pytest.raises(ValueError, match=r"line 2 of .*a\.jsonl is damaged: 'n' cannot be 'four'"):
        list(folder.rows("a.jsonl", {"n": int}))
    journal = tmp_path / "a.jsonl"
    journal.write_text(journal.read_text().replace('"n": 2', '"n": 3'))
    with pytest.raises(ValueError, match=r"line 1 of .*a\.jsonl is damaged or was edited"):
        list(folder.rows("a.jsonl"))
    (tmp_path / "job.json").write_text('{"format_version": 1}')
    with pytest.raises(ValueError, match=r"job\.json is damaged: it has no 'size'"):
        opened(tmp_path)


def test_a_failed_write_names_its_journal(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*a\.jsonl"):
        opened(tmp_path).append("a.jsonl", [{}])


def test_csv_columns_never_shift(tmp_path):
    write_csv(tmp_path / "a.csv", [{"a": 1, "c": 3}, {"a": 4, "b": 5, "c": 6}])
    assert (tmp_path / "a.csv").read_text().split() == ["a,c,b", "1,3,", "4,6,5"]


def test_a_lost_task_is_explained_and_the_others_finish(capfd):
    def work(task):
        print("chatter")
        announce(task, 0.2 if task == "stuck" else None)
        if task == "dies":
            os._exit(3)
        return 9**9**9 if task == "stuck" else 1 / task  # The power never lets go of the GIL.

    with Workers(1, isolate=True) as workers:
        results = dict(workers.run(work, [1, "dies", "stuck", 4], if_lost=lambda _, lost: lost))
        with pytest.raises(ZeroDivisionError):
            list(workers.run(work, [0]))
        with pytest.raises(ChildProcessError, match="died: its process"):
            list(workers.run(work, ["stuck"]))
    assert (results[0], results[3]) == (1, 0.25)
    assert results[1] == ("dies", False, "its process ended with status 3")
    assert results[2][:2] == ("stuck", True)
    output, errors = capfd.readouterr()
    assert (output, "chatter" in errors) == ("", True)


def test_what_a_stuck_task_started_ends_with_it():
    def forks(_):
        if not (child := os.fork()):
            time.sleep(600)
            os._exit(0)
        announce(child, 0.1)
        time.sleep(600)

    with Workers(1, isolate=True) as workers:
        ((_, child),) = workers.run(forks, [0], if_lost=lambda _, lost: lost.activity)
    with contextlib.suppress(psutil.NoSuchProcess):
        orphan = psutil.Process(child)
        wait_until(lambda: not is_running(orphan))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_their_parent(tmp_path, stop):
    code = """
import pathlib, signal, sys
from kalah_agents.jobs.workers import Workers
def spin(name):
    pathlib.Path(name).touch()
    while True:  # Only Linux can end one that never lets go of the GIL.
        sum(range(10**14 if sys.platform == "linux" else 1))
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with Workers(2) as workers:
        list(workers.run(spin, "a"))
except KeyboardInterrupt:
    pass
"""
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", code], **options) as job:
        wait_until(lambda: len(list(tmp_path.iterdir())) == 1)
        children = psutil.Process(job.pid).children(recursive=True)
        (os.killpg if stop == signal.SIGINT else os.kill)(job.pid, stop)  # As a terminal does.
        assert job.communicate(timeout=60)[1] == b""
    assert len(children) == 1
    wait_until(lambda: not any(map(is_running, children)))
