import json
import os
import subprocess
from pathlib import Path

import pytest

from kalah_cli.app import build_app
from tests.reference import DATA, KALAH, TRAP

SMALL = ("--pits", 4, "--seeds", 3)


def test_help_loads_no_engine(python):
    code = """
import sys
from kalah_cli.app import main
main(["--help"])
print(sorted({"numba", "numpy", "torch"} & set(sys.modules)))
"""
    assert python(code).endswith("[]")


@pytest.mark.parametrize("command", [name for name in build_app() if name[0] != "-"])
def test_every_command_has_help(kalah, command):
    assert f"Usage: kalah {command}" in kalah(command, "--help")[1]


def test_match_json(kalah):
    result = json.loads(kalah("match", "greedy", "random", "--games", 20, "--json", *SMALL)[1])
    assert result["wins"] + result["draws"] + result["losses"] == 20
    assert result["interval"][0] < result["score"] < result["interval"][1]
    assert (result["rules"]["pits"], result["distinct_games"]) == (4, 20)


def key_paths(result):
    if isinstance(result, list):
        return set().union(*map(key_paths, result))
    items = result.items() if isinstance(result, dict) else ()
    return {(key, *path) for key, value in items for path in key_paths(value) | {()}}


def test_json_results_keep_the_keys_of_version_1(kalah):
    for command, stored in json.loads((DATA / "results-v1.json").read_text()).items():
        assert key_paths(stored) <= key_paths(json.loads(kalah(*command.split(), "--json")[1]))


def test_a_suite_of_your_own_grades_and_opens_games(kalah):
    sizes = "--positions", 40, "--validation", 10, "--openings", 4, "--workers", 1
    assert kalah("suite", "--out", "s.json", *sizes, *SMALL)[0] == 0
    arguments = "--suite", "s.json", "--openings", "s.json", "--against", "perfect", "--games", 8
    card = json.loads(kalah("eval", "perfect", *arguments, "--no-exploitability", "--json")[1])
    assert (card["overall"]["regret"]["value"], card["ladder"]["perfect"]["draws"]) == (0, 8)
    assert "already exists" in kalah("suite", "--out", "s.json")[2]


def test_solve_exploit_and_analyze(kalah):
    solution = json.loads(kalah("solve", *str(TRAP).split(), "--json")[1])
    assert (solution["value"], solution["action_values"]) == (4, [None] * 3 + [-2, 4, None])
    found = json.loads(kalah("exploit", "greedy", "--seat", "North", "--json", *SMALL)[1])
    Path("game.txt").write_text(found["record"])
    analysis = json.loads(kalah("analyze", "game.txt", "--json", "--gif", "game.gif")[1])
    assert (analysis["south_values"][0], analysis["south_values"][-1]) == (8, -found["margin"])
    assert Path("game.gif").read_bytes().startswith(b"GIF89a")


def test_a_module_in_the_working_folder_plays_in_other_processes(kalah):
    Path("my_players.py").write_text("def last(board):\n    return board.legal_actions[-1]\n")
    options = "--games", 4, "--positions", 0, "--workers", 2
    status, output, _ = kalah("tournament", "my_players:last", "random", *options)
    assert (status, "my_players:last" in output) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["match", "random", "nobody"], "unknown agent 'nobody'"),
        (["match", "random", "random", "--games", 7], "must be even"),
        (["match", "random", "random", "--openings", "fair"], "drawn"),
        (["eval", "pretrained", "--capture", "standard"], "not Kalah(6,4) with standard"),
        (["solve", "1,2,3"], "cannot read the position"),
        (["solve", "--seconds", -1], "above 0"),
        (["analyze", "c", "F", "b"], "move 2 (F)"),
        (["analyze", "missing.txt"], "No such file"),
        (["play", "--side", "west"], "south, north"),
        (["train", "ppo", "--out", "run", "--opponents", "nobody"], "unknown agent"),
        (["sweep", "ppo", "--out", "run", "--set", "widht=1,2"], "Did you mean 'width'"),
    ],
)
def test_bad_input_gets_one_clear_line_and_leaves_nothing(kalah, arguments, message):
    status, output, errors = kalah(*arguments)
    assert (status, output, list(Path().iterdir())) == (1, "", [])
    assert message in errors


def test_a_console_without_dashes_gets_the_result_and_a_closed_pipe_gets_silence():
    command = [KALAH, "solve", "--pits", "3", "--seeds", "2"]
    done = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp437"}
    )
    assert (done.returncode, b"?" in done.stdout, b"Error" in done.stderr) == (0, True, False)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
