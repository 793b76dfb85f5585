import json
import runpy
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from kalah_agents import Suite, make_agent, make_suite
from kalah_agents.measure.grades import examine
from kalah_agents.suites import labelling, sampling
from kalah_agents.suites.dataset import Dataset
from kalah_agents.suites.labelling import make_dataset
from kalah_agents.suites.suite import SolvedPositions
from kalah_cli.tools import dataset as command
from kalah_env import Positions, Rules
from tests import reference
from tests.reference import DATA, ROOT

SMALL = Rules(4, 3)


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(labelling, "GAMES_PER_ROUND", 200)
    monkeypatch.setattr(labelling, "_FEWEST_NEW", 1)


def make(count=300, seed=0, **options):
    return make_dataset(count, seed, **{"rules": SMALL, "workers": 1} | options)


def arrays(data):
    return [array.tolist() for array in (data.observations, data.players, data.margins)]


def pits(positions):
    return {board.packed[:2] for board in positions}


def as_solved(data):
    return SolvedPositions(data.positions, data.margins.astype(np.int64))


def test_labels_are_those_of_brute_force():
    data = make(60, rules=Rules(3, 2, "standard"))
    assert set(data.players) == {0, 1}
    assert np.array_equal(data.observations, data.positions.observation)
    for board, margins in zip(data.positions, data.margins.tolist(), strict=True):
        known = reference.move_margins(board.cells, board.player, "standard")
        assert margins == [-1000 if margin is None else margin for margin in known]


def test_the_seed_alone_decides_the_data():
    data = make()
    assert len(pits(data.positions)) == 300
    assert arrays(make()) == arrays(data) != arrays(make(seed=1))
    assert arrays(make(100)) == [array[:100] for array in arrays(data)]


@pytest.mark.slow
def test_workers_give_the_same_data(monkeypatch):
    monkeypatch.undo()  # The workers would not see it.
    assert arrays(make(2500, workers=2)) == arrays(make(2500))


def test_no_position_is_in_a_shipped_suite(monkeypatch):
    suite = Suite.load()
    held = Positions([*suite.test.positions, *suite.validation.positions, *suite.drawn_openings])
    assert not len(labelling.Sieve([suite]).sift(held))
    settings = {"rules": Rules(), "most_in_play": 8}
    assert not suite.contains(make(400, **settings).positions).any()
    monkeypatch.setattr(Suite, "shipped", lambda rules: None)
    assert suite.contains(make(400, **settings).positions).any()


def test_a_users_suite_is_kept_out_too(tmp_path):
    first = as_solved(make(40))
    Suite(0, first[:20], first[20:], ()).save(tmp_path / "own.json")
    assert not pits(make(200, exclude=tmp_path / "own.json").positions) & pits(first.positions)


@pytest.mark.parametrize(
    ("stages", "expected"),
    [
        (None, {"opening", "middle game", "endgame"}),
        ("Opening", {"opening"}),
        (["endgame", "middle"], {"middle game", "endgame"}),
        ("opening, endgame", {"opening", "endgame"}),
    ],
)
def test_stages_are_the_report_cards(stages, expected):
    grades = examine(make_agent("greedy"), as_solved(make(200, stages=stages))).by_stage()
    assert {stage for stage, grade in grades.items() if grade.positions} == expected


def test_positions_a_game_and_seeds_in_play():
    def draw(per_game):
        return labelling.Round(SMALL, 0, list(range(5, 21)), per_game, 0).draw()

    assert 150 < len(draw(1)) <= 200 < len(draw(2)) <= 400 < len(draw(1000))
    assert max(24 - sum(board.scores) for board in make(100, most_in_play=9).positions) == 9


def test_a_small_game_runs_out_of_positions(tmp_path):
    with pytest.warns(UserWarning, match="only"):
        data = make(5000, rules=Rules(2, 3), out=tmp_path)
    assert 0 < len(data) == len(pits(data.positions)) == len(np.load(tmp_path / "margins.npy"))
    with pytest.raises(ValueError, match="no such position"):
        make(rules=Rules(1, 3))


@pytest.mark.parametrize(
    ("owner", "step", "calls"),
    [(labelling.Round, "draw", 1), (labelling, "solve_positions", 2), (labelling, "replacing", 2)],
)
def test_a_stopped_job_goes_on(owner, step, calls, tmp_path, monkeypatch):
    expected, real, made, out = arrays(make()), getattr(owner, step), [], tmp_path / "data"

    def stopping(*arguments):
        made.append(step)
        if len(made) == calls + 1:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(owner, step, stopping)
    with pytest.raises(KeyboardInterrupt):
        make(out=out)
    assert not (out / "margins.npy").exists()
    with pytest.raises(ValueError, match="unfinished"):
        Dataset.load(out)
    with pytest.raises(ValueError, match="seed 0, not 1"):
        make(seed=1, out=out)
    assert arrays(make_dataset(out=out, workers=1)) == expected
    if step == "solve_positions":
        stopped = len(made)
        make()
        assert stopped == len(made) - stopped + 1  # Only the stopped task was done twice.


@pytest.mark.parametrize("piece", ["0.npz", "0-50.npz"])
@pytest.mark.parametrize("damage", ["zeroed", "deleted"])
def test_a_damaged_piece_of_a_stopped_job_is_done_again(piece, damage, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(labelling, "replacing", lambda _: 1 / 0)
        make(120, out=tmp_path)
    content = (file := tmp_path / "unfinished" / piece).read_bytes()
    file.unlink()
    if damage == "zeroed":
        file.write_bytes(content[:300] + bytes(64) + content[364:])
    assert arrays(make_dataset(out=tmp_path, workers=1)) == arrays(make(120))


def test_an_unfinished_folder_of_version_1_is_made_again(tmp_path, monkeypatch):
    header = json.loads((DATA / "dataset-v1/dataset.json").read_text())
    del header["size"]
    (tmp_path / "dataset.json").write_text(json.dumps(header))
    (tmp_path / "margins.unfinished").write_bytes(bytes(288))
    monkeypatch.undo()
    again = make_dataset(out=tmp_path, workers=1)
    assert arrays(again) == arrays(Dataset.load(DATA / "dataset-v2"))  # It has the same settings.


def test_the_folder_opens_in_a_line(tmp_path, capsys):
    from kalah_cli.options import RulesFlags

    command(50, out=tmp_path, stages=["middle", "endgame"], workers=1, rules=RulesFlags(4, 3))
    assert "50 labelled positions of Kalah(4,3)" in capsys.readouterr().out
    data = Dataset.load(tmp_path)
    assert np.array_equal(np.load(tmp_path / "observations.npy"), data.positions.observation)
    assert torch.from_numpy(data.margins).shape == (50, 4)
    frame = pd.DataFrame(data.to_columns())
    assert (frame["own_store"] - frame["other_store"]).tolist() == [
        board.margin(board.player) for board in data.positions
    ]
    assert frame["margin_2"].isna().tolist() == (frame["own_2"] == 0).tolist()


@pytest.mark.parametrize(("version", "end"), [(1, b""), (2, bytes(9))])
def test_a_stored_data_set_opens(version, end, tmp_path):
    copy = shutil.copytree(DATA / f"dataset-v{version}", tmp_path / "copy")
    data = Dataset.load(DATA / f"dataset-v{version}")
    assert (len(data), data.rules) == (20, SMALL)
    assert np.array_equal(sampling.solve_positions(data.positions), data.margins)
    (copy / "margins.npy").write_bytes((copy / "margins.npy").read_bytes()[:-9] + end)
    with pytest.raises(ValueError, match=r"margins\.npy is damaged"):
        Dataset.load(copy)
    (copy / "dataset.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(ValueError, match="upgrade"):
        Dataset.load(copy)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": None}, "how many"),
        ({"count": 10**9}, "count must be"),
        ({"stages": "endgam"}, "Did you mean 'endgame'"),
        ({"stages": "opening", "most_in_play": 10}, "no position"),
        ({"workers": 0}, "workers"),
        ({"exclude": Suite.load()}, "the suite is for"),
    ],
)
def test_bad_settings_leave_nothing_behind(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        make(**options, out=tmp_path / "data")
    assert not (tmp_path / "data").exists()


def test_a_suite_of_late_positions():
    settings = {"positions": 30, "validation": 10, "most_in_play": 12, "workers": 1}
    suite = make_suite(SMALL, openings=0, **settings)
    assert max(24 - sum(board.scores) for board in suite.test.positions) == 12
    with pytest.raises(ValueError, match="set openings to 0"):
        make_suite(SMALL, **settings)


@pytest.mark.parametrize("name", ["suite", "book"])
def test_an_output_that_cannot_be_written_fails_first(name, kalah, tmp_path, monkeypatch):
    monkeypatch.setattr("kalah_agents.solver.solver.load_table", pytest.fail)
    monkeypatch.setattr(sampling, "sample_boards", pytest.fail)
    (tmp_path / "afile").touch()
    status, _, errors = kalah(name, "--out", "afile/s.json")
    assert status == 1
    assert "cannot write afile" in errors


@pytest.mark.slow
def test_the_supervised_example_learns():
    train = runpy.run_path(str(ROOT / "examples/supervised.py"))["train"]
    data = make(3500, per_game=10)
    seen = Dataset(SMALL, data.observations[:3000], data.players[:3000], data.margins[:3000])
    players = make_agent(train(seen, epochs=8), rules=SMALL), make_agent("greedy")
    learnt, greedy = (examine(player, as_solved(data)[3000:]).grade() for player in players)
    assert learnt.regret.value < 0.7 * greedy.regret.value


@pytest.mark.parametrize(
    ("name", "most_in_play", "checked"),
    [("4x3", 24, 24), ("6x4-standard", 48, 22), ("6x6", 48, 22)],
)
def test_the_shipped_suites_come_from_their_seeds(name, most_in_play, checked):
    suite = Suite.load(ROOT / f"agents/kalah_agents/data/suite-{name}.json")
    rules, rng = suite.rules, np.random.default_rng(suite.seed).spawn(2)[0]
    boards = sampling.sample_boards(rules, 200, rng, most_in_play)
    assert boards == list(suite.test.positions[:200])
    late = np.array([rules.total_seeds - sum(board.scores) <= checked for board in boards])
    margins = sampling.solve_positions(Positions(boards)[late])
    assert late.sum() > 20
    assert np.array_equal(margins, suite.test.margins[:200][late])
    assert len(pits(suite.test.positions) | pits(suite.validation.positions)) == 3000
