import _thread
import json
import signal
import threading
from types import SimpleNamespace

import pytest
from filelock import FileLock

from kalah_agents import Solver, Suite, make_agent, play_match
from kalah_agents.players import alphabeta, timed
from kalah_agents.players.perfect import make_book, shipped_book, value_bounds
from kalah_agents.solver import endgame, prover, transpositions
from kalah_agents.solver.children import NODES
from kalah_agents.solver.watch import SearchStoppedError, watched
from kalah_env import Board, Positions, Rules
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


@pytest.mark.slow
def test_the_full_game_is_won_by_ten():
    assert Solver(endgame_seeds=16).value(Board()) == shipped_book(Rules())["start_value"] == 10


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


@pytest.fixture
def ticks(monkeypatch):
    """A clock for the searches on which a node takes a microsecond, and nothing else takes time.

    `ticks.at(nodes, action)` runs the action once that many nodes have been searched.
    """
    clock = SimpleNamespace(nodes=0, alarms=[])
    clock.perf_counter = lambda: clock.nodes / 1e6
    clock.at = lambda *alarm: clock.alarms.append(alarm)

    prove, deepen = prover.continue_proof, alphabeta.deepen

    def spend(nodes):
        clock.nodes += int(nodes)
        while clock.alarms and clock.nodes >= clock.alarms[0][0]:
            clock.alarms.pop(0)[1]()

    def counted_proof(rules, tables, *arguments):
        before, result = int(tables.work[NODES]), prove(rules, tables, *arguments)
        spend(tables.work[NODES] - before)
        return result

    def counted_deepening(rules, tables, state, own, other, nodes):
        deepen(rules, tables, state, own, other, nodes)
        spend(timed._LEARNT_NODE * (nodes - max(state[alphabeta.NODES_LEFT], 0)))

    monkeypatch.setattr(prover, "continue_proof", counted_proof)
    monkeypatch.setattr(alphabeta, "deepen", counted_deepening)
    for module in ("solver.solver", "players.timed"):
        monkeypatch.setattr(f"kalah_agents.{module}.time", clock)
    return clock


@pytest.fixture
def ctrl_c():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # Jobs may ignore it.
    yield _thread.interrupt_main
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("stop", ["clock", "ctrl-c", "watcher"])
def test_a_stopped_search_reports_true_bounds(stop, ticks, ctrl_c):
    rules, event, reports = Rules(6, 5), threading.Event(), []
    solver = Solver(rules, memory_mb=50, progress=False)
    ticks.at(300_000, {"clock": list, "ctrl-c": ctrl_c, "watcher": event.set}[stop])
    with watched(event, lambda *report: reports.append(report)):
        solution = solver.solve(Board(rules), seconds=0.3 if stop == "clock" else 3)
    assert 300_000 <= solution.nodes <= 410_000
    assert set(reports) == {("Solving", None)}
    assert (solution.complete, solution.value.exact, solution.line) == (False, None, None)
    assert -60 < solution.value.lower <= 12 <= solution.value.upper < 60  # 12 is Rawlings's value.
    assert "proven bounds" in str(solution)
    assert solver.value(Board.parse("0,0,0,1,2,0/27/0,2,1,0,0,0/27 S")) == 4


def test_ctrl_c_stops_the_helper_threads_too(ticks, ctrl_c):
    before = set(threading.enumerate())
    solver = Solver(Rules(6, 6), memory_mb=20, threads=2, progress=False)
    ticks.at(50_000, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        solver.value(Board(Rules(6, 6)))
    assert not [t for t in set(threading.enumerate()) - before if "ThreadPool" in t.name]


def test_the_value_within_a_time_limit(ticks):
    assert (value_bounds(Board(), 1e-9), ticks.nodes) == ((10, 10), 0)
    assert value_bounds(Board(Rules(4, 3)), 1) == (8, 8)
    lower, upper = value_bounds(Board(Rules(6, 5)), 0.05)
    assert -60 < lower < 12 < upper < 60


@pytest.mark.parametrize("spec", ["ms=5", "ms=200", "nodes=5000", "nodes=300000"])
def test_search_uses_its_budget_and_no_more(spec, ticks):
    kind, amount = spec.split("=")
    budget = int(amount) * (1000 if kind == "ms" else 1)
    make_agent(f"search:{spec}").act(Board())
    assert 0.99 * budget <= ticks.nodes <= budget + (501 if kind == "ms" else 1)


@pytest.mark.parametrize("stop", ["ctrl-c", "watcher"])
def test_a_long_think_can_be_stopped(stop, ticks, ctrl_c):
    event = threading.Event()
    ticks.at(100_000, ctrl_c if stop == "ctrl-c" else event.set)
    expected = KeyboardInterrupt if stop == "ctrl-c" else SearchStoppedError
    with watched(event, print), pytest.raises(expected):
        make_agent("search:ms=60000").act(Board(Rules(6, 6)))
    assert ticks.nodes <= 350_001


@pytest.mark.parametrize(("threads", "memory_mb"), [(1, 100), (3, 100), (3, 2)])
def test_threads_and_a_growing_or_crowded_table_change_no_result(threads, memory_mb, monkeypatch):
    monkeypatch.setattr(prover, "_FIRST_TABLE_WORDS", 64)
    rules = Rules(4, 4)
    solution = Solver(rules, memory_mb=memory_mb, endgame_seeds=6, threads=threads).solve(
        Board(rules)
    )
    looked_up = Solver(rules, endgame_seeds=24).solve(Board(rules))
    assert solution.nodes > 50_000
    assert solution.value.exact == KNOWN_VALUES[4][3]
    assert solution.action_values == looked_up.action_values
    assert solution.line.letters == looked_up.line.letters


def test_a_transposition_table_keeps_its_entries_as_it_grows():
    reserve, rows = transpositions.new_transpositions(64 * 200), range(1, 100)
    small, bucket_of = reserve[: 8 * 64], transpositions.bucket_of
    for row in rows:
        transpositions.store(small, bucket_of(small, row, 7), row, 7, 1000 + row)

    def entries(table):
        return {transpositions.probe(table, bucket_of(table, row, 7), row, 7) for row in rows}

    before = entries(small)
    transpositions.spread_out(reserve, small.size)
    assert len(before) > 80
    assert len(before - entries(reserve)) <= 1
    reserve[7::8] |= 1 << 32  # Every bucket is being written.
    assert entries(reserve) == {0}


def test_a_batch_of_action_values():
    rules = Rules(3, 3, "standard")
    solver, boards = Solver(rules, endgame_seeds=6), list(reference.scattered_boards(rules, 30))
    known = [reference.move_margins(board.cells, board.player, "standard") for board in boards]
    expected = [[-1000 if margin is None else margin for margin in row] for row in known]
    assert solver.action_values_batch(Positions(boards)).tolist() == expected
    assert solver.action_values_batch([]).shape == (0, 3)
    assert solver.action_values(solver.line(boards[0]).final) == (None, None, None)
    with pytest.raises(ValueError, match="standard capture"):
        solver.action_values_batch([Board()])


def test_a_position_with_an_odd_total():
    board = Board.parse("3,1,0/0/1,1,1/0 S")
    expected = reference.move_margins(board.cells, 0, "empty")
    assert Solver(board.rules).action_values(board) == expected


def test_a_table_build_is_watched_and_can_be_stopped(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("KALAH_CACHE", str(tmp_path))
    stop, fractions = threading.Event(), []
    with watched(stop, lambda *_: stop.set()), pytest.raises(SearchStoppedError):
        endgame.load_table(Rules(4), 8)
    assert not list(tmp_path.glob("*.bin"))
    lock = tmp_path / "endgame-v1-4-empty-8.lock"
    with FileLock(lock), watched(stop, print), pytest.raises(SearchStoppedError):
        endgame.load_table(Rules(4), 8)
    assert "Waiting" in capsys.readouterr().out
    with watched(threading.Event(), lambda _, fraction: fractions.append(fraction)):
        endgame.load_table(Rules(4), 8)
    assert fractions == sorted(fractions)
    assert fractions[0] < 0.1 < fractions[-1] == 1


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:99] + b"\x3f" + b[100:]])
def test_a_damaged_table_is_rebuilt(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("KALAH_CACHE", str(tmp_path))
    endgame.load_table(Rules(4), 8)
    (path,) = tmp_path.glob("*.bin")
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    with pytest.warns(UserWarning, match="damaged"):
        endgame.load_table(Rules(4), 8)
    assert path.read_bytes() == whole


def test_concurrent_processes_build_the_table_once(python, tmp_path):
    code = """
import multiprocessing
from kalah_agents.solver import endgame
from kalah_env import Rules

build, builds = endgame._build, []
endgame._build = lambda *args: builds.append(1) or build(*args)

def load(_):
    return int(endgame.load_table(Rules(), 12).sum()), len(builds)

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


@pytest.mark.parametrize("opponent", ["random", "perfect"])
def test_perfect_gets_at_least_the_value_of_its_start(opponent):
    rules = Rules(4, 3)
    match, solver = play_match("perfect", opponent, 20, rules=rules), Solver(rules)
    for game, margin in enumerate(match.margins):
        start = match.record(game).start
        assert margin >= solver.value(start) * (1 if start.player == game % 2 else -1)


def test_the_book_holds_the_solvers_moves():
    solver = Solver(Rules(4, 3))
    for text, action in json.loads(make_book(solver, 4))["moves"].items():
        assert solver.action_values(Board.parse(text))[action] == solver.value(Board.parse(text))
    perfect = make_agent("perfect")
    assert (perfect.act(Board()), perfect.act(Board().play("c"))) == (2, 5)
    moves = shipped_book(Rules())["moves"]
    latest = sorted(moves.items(), key=lambda entry: sum(Board.parse(entry[0]).scores))[-5:]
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
