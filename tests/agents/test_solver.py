import _thread
import json
import signal
import threading

import pytest

from kalah_agents import Solver, Suite, make_agent, play_match
from kalah_agents.solver import storage
from kalah_agents.solver.book import make_book, shipped_book
from kalah_env import Board, Rules
from tests import reference
from tests.reference import DATA

# South's margin by pits, for 1 seed a pit and up. Computed with girving/kalah.
KNOWN_VALUES = {
    1: [0, -2, 6, -2, 2, 0],
    2: [2, -2, -2, -12, 6, 8],
    3: [0, 4, 2, 2, 6, -10],
    4: [2, 6, 8, 2, 2],
    5: [0, 0, 8, 12],
    6: [2, 10, 2],
}


@pytest.mark.parametrize("pits", KNOWN_VALUES)
def test_known_values_of_small_games(pits):
    for seeds, value in enumerate(KNOWN_VALUES[pits], 1):
        rules = Rules(pits, seeds)
        assert Solver(rules, memory_mb=100).value(Board(rules)) == value


def test_the_full_game_is_won_by_ten():
    assert Solver(endgame_seeds=16).value(Board()) == 10


@pytest.mark.parametrize("capture", ["empty", "standard"])
def test_positions_solved_by_an_outside_solver(capture):
    solver = Solver(Rules(capture=capture))
    for line in (DATA / f"solved-{capture}.jsonl").read_text().splitlines():
        known = json.loads(line)
        board = Board.from_cells(known["cells"], known["player"], solver.rules)
        assert list(solver.action_values(board)) == known["margins"]


@pytest.mark.parametrize("endgame_seeds", [0, 5, 16])
@pytest.mark.parametrize(
    "rules", [Rules(1, 60), Rules(2, 5), Rules(3, 2, "standard"), Rules(4, 1)], ids=str
)
def test_brute_force_agrees(rules, endgame_seeds):
    solver = Solver(rules, memory_mb=2, endgame_seeds=endgame_seeds)
    for board in reference.scattered_boards(rules, 40):
        assert solver.action_values(board) == reference.move_margins(
            board.cells, board.player, rules.capture
        )
        value = solver.value(board)
        assert solver.line(board).final.margin(board.player) == value
        assert solver.reaches(board, value)
        assert not solver.reaches(board, value + 1)


def test_eight_pits_against_brute_force():
    solver = Solver(Rules(8, 15), memory_mb=8, endgame_seeds=4)
    board = Board.parse("1,0,0,0,0,2,0,1/116/0,1,0,0,0,0,1,2/116 N")
    assert solver.action_values(board) == reference.move_margins(board.cells, 1, "empty")


@pytest.mark.parametrize("stop", ["clock", "ctrl-c"])
def test_a_stopped_search_reports_true_bounds(stop):
    rules = Rules(6, 5)
    solver = Solver(rules, memory_mb=50, progress=False)
    if stop == "ctrl-c":
        signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
        threading.Timer(0.5, _thread.interrupt_main).start()
    solution = solver.solve(Board(rules), seconds=0.5 if stop == "clock" else 60)
    assert solution.seconds < 60
    assert (solution.complete, solution.value.exact, solution.line) == (False, None, None)
    assert solution.value.lower <= 12 <= solution.value.upper  # Rawlings's published value.
    assert "proven bounds" in str(solution)
    assert solver.value(Board.parse("0,0,0,1,2,0/27/0,2,1,0,0,0/27 S")) == 4


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:99] + b"\x3f" + b[100:]])
def test_a_damaged_table_is_rebuilt(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("KALAH_CACHE", str(tmp_path))
    storage.load_table(Rules(4), 8)
    (path,) = tmp_path.glob("*.bin")
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    with pytest.warns(UserWarning, match="damaged"):
        storage.load_table(Rules(4), 8)
    assert path.read_bytes() == whole


def test_concurrent_processes_build_the_table_once(python, tmp_path):
    code = """
import multiprocessing
from kalah_agents.solver import storage
from kalah_env import Rules

build, builds = storage._build, []
storage._build = lambda *args: builds.append(1) or build(*args)

def load(_):
    return int(storage.load_table(Rules(), 12).sum()), len(builds)

with multiprocessing.get_context("fork").Pool(3, maxtasksperchild=1) as pool:
    sums, counts = zip(*pool.map(load, range(3), 1))
print(len(set(sums)), sum(counts))
"""
    assert python(code, KALAH_CACHE=str(tmp_path / "cache")) == "1 1"


def test_it_solves_with_nowhere_to_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("KALAH_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.warns(UserWarning, match="cannot cache"):
        assert Solver(Rules(4, 3)).value(Board(Rules(4, 3))) == 8


def test_limits():
    with pytest.raises(ValueError, match="memory limit"):
        Solver(endgame_seeds=30)
    with pytest.raises(ValueError, match="standard capture"):
        Solver(Rules(3, 2)).value(Board(Rules(3, 2, "standard")))


@pytest.mark.parametrize("opponent", ["random", "minimax:depth=6", "perfect"])
def test_perfect_gets_at_least_the_value_of_its_start(opponent):
    rules = Rules(4, 3)
    match, solver = play_match("perfect", opponent, 40, rules=rules), Solver(rules)
    for game, margin in enumerate(match.margins):
        start = match.record(game).start
        assert margin >= solver.value(start) * (1 if start.player == game % 2 else -1)


def test_the_book_holds_the_solvers_moves():
    solver = Solver(Rules(4, 3))
    for text, action in json.loads(make_book(solver, 4))["moves"].items():
        assert solver.action_values(Board.parse(text))[action] == solver.value(Board.parse(text))
    perfect = make_agent("perfect")
    assert (perfect.act(Board()), perfect.act(Board().play("c"))) == (2, 5)
    latest = sorted(shipped_book(Rules()).items(), key=lambda e: sum(Board.parse(e[0]).scores))[-5:]
    solver = Solver()
    assert all(solver.best_action(Board.parse(text)) == action for text, action in latest)


def test_the_shipped_suite_is_right_and_split():
    suite, solver = Suite.load(), Solver()
    test, validation = ({b.packed[:2] for b in p.positions} for p in (suite.test, suite.validation))
    assert len(test) >= 5000
    assert not test & validation
    late = [i for i, board in enumerate(suite.test.positions) if sum(board.scores) > 16][:60]
    for index in late:
        values = solver.action_values(suite.test.positions[index])
        assert [-1000 if v is None else v for v in values] == suite.test.margins[index].tolist()
    for board in sorted(suite.drawn_openings, key=lambda board: sum(board.scores))[-3:]:
        assert solver.value(board) == 0
