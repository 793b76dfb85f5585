import os
import subprocess
import sys
from functools import partial

import pytest

os.environ["OMP_NUM_THREADS"] = "1"  # The test processes already fill the cores.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On any system, keeps Ray on loopback.


@pytest.fixture(scope="session", autouse=True)
def small_private_tables(tmp_path_factory):
    """Keep out of the user's cache, and keep endgame tables quick to build."""
    os.environ["KALAH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["KALAH_ENDGAME_SEEDS"] = "14"


@pytest.fixture(autouse=True)
def forgetting_users_modules():
    """A job records every user's module that is loaded, so no test may leave one for the next."""
    from kalah_agents.jobs.origin import users_modules

    before = set(sys.modules)
    yield
    if loaded := {name for name in sys.modules.keys() - before if not name.startswith("tests")}:
        for name in loaded & users_modules().keys():
            del sys.modules[name]


@pytest.fixture
def kalah(capsys, tmp_path, monkeypatch):
    """Run the command in this process, in an empty folder: (exit status, output, errors)."""
    from kalah_cli.app import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def python(tmp_path):
    """Run code in a new process, and return what it printed."""

    def run(code, **environment):
        (tmp_path / "script.py").write_text(code)
        done = subprocess.run(
            [sys.executable, "script.py"],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture
def brief(monkeypatch):
    """Leave out the pictures and the curves' games, which cost far more than these runs do."""
    from kalah_agents.measure.monitoring import Validation

    monkeypatch.setattr("kalah_train.runs.loop.save_figure", lambda *_: None)
    monkeypatch.setattr("kalah_train.runs.loop.plot_learning_curves", lambda *_: None)
    monkeypatch.setattr("kalah_agents.reporting.page._pictures", lambda _: {})
    monkeypatch.setattr("kalah_agents.reporting.page._save_pdf", lambda *_: None)
    monkeypatch.setattr("kalah_train.runs.loop.Validation", partial(Validation, games=2))
