import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import kalah_agents
from kalah_agents import SearchSettings, Solver, TreeSearch, evaluate, make_agent, play_match
from kalah_agents.models.network import Network
from kalah_env import Board, Positions, Rules
from tests.reference import DATA, scattered_boards

WEIGHTS = DATA / "alphazero-run-v1" / "weights.safetensors"


@pytest.mark.parametrize(
    "settings",
    [SearchSettings(3.0, backup="mean"), SearchSettings(3.0, 3.0, 1.5, 0.5, "mean")],
)
def test_search_with_a_blank_network_finds_the_best_move(settings):
    rules = Rules(3, 1)
    boards, solver = scattered_boards(rules, 60), Solver(rules)

    def blank(positions):
        zeros = np.zeros((len(positions), rules.pits), np.float32)
        return zeros, zeros[:, 0], zeros

    result = TreeSearch(blank, 2000, "margin", settings=settings).search(boards)
    for board, action in zip(boards, result.actions, strict=True):
        assert solver.action_values(board)[action] == solver.value(board)


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("trainer", ["ppo", "alphazero"])
def test_stored_weights_give_the_outputs_they_gave(trainer, version):
    stored = json.loads((DATA / f"outputs-v{version}.json").read_text())
    network = Network.load(DATA / f"{trainer}-run-v{version}" / "weights.safetensors")
    positions = Positions(map(Board.parse, stored["boards"]))
    np.testing.assert_allclose(network(positions), stored[trainer], atol=1e-4)


def test_weights_that_were_damaged_in_place_are_refused(tmp_path):
    stored = DATA / "weights-v4.safetensors"
    np.testing.assert_array_equal(Network.load(stored).layers[0][1], [0, 1, 2])
    (tmp_path / "weights.safetensors").write_bytes(stored.read_bytes()[:-8] + bytes(8))
    with pytest.raises(ValueError, match=r"weights\.safetensors is damaged"):
        make_agent(tmp_path)


def test_the_shipped_networks_are_trained():
    regrets = [
        evaluate(s, 0, positions=300).overall.regret.value
        for s in ("pretrained-ppo", "pretrained", "pretrained:sims=32")
    ]
    assert 2 > regrets[0] > regrets[1] > regrets[2]


def test_bad_weights_get_clear_errors(tmp_path):
    whole = WEIGHTS.read_bytes()
    gated = (DATA / "alphazero-run-v2" / "weights.safetensors").read_bytes()
    cases = {
        "plain, gated": gated.replace(b"gated", b"fancy"),
        "truncated": whole[:-20],
        "not a safetensors file": b"",
        "not kalah-env weights": safetensors.numpy.save({"w": np.zeros(1)}),
        "upgrade": whole.replace(b'format_version\\": 1', b'format_version\\": 9'),
        "do not fit": whole.replace(b'pits\\": 3', b'pits\\": 4'),
        "finite": whole[:-4] + np.float32("nan").tobytes(),
    }
    for message, content in cases.items():
        (tmp_path / "weights.safetensors").write_bytes(content)
        with pytest.raises(ValueError, match=message):
            make_agent(tmp_path)
    with pytest.raises(ValueError, match=r"plays Kalah\(3,3\).*not Kalah\(6,4\)"):
        play_match("pretrained", WEIGHTS)
    with pytest.raises(ValueError, match="only networks trained by selfplay or alphazero"):
        make_agent(f"{DATA / 'ppo-run-v1'}:sims=10")


def test_the_shipped_agents_and_suite_are_frozen():
    shipped = Path(kalah_agents.__file__).with_name("data")
    files = [*shipped.glob("*.safetensors"), shipped / "suite.json"]
    assert {file.stem: hashlib.sha256(file.read_bytes()).hexdigest()[:16] for file in files} == {
        "pretrained": "52c6e3f933ebcdae",
        "pretrained-4x3": "f840f2ee5bbf383c",
        "pretrained-ppo": "965e0741157a8605",
        "pretrained-td": "17decb0e8cb01ea0",
        "pretrained-unbeaten": "ee0287216f86c0f7",
        "suite": "7dab391c63af162e",
    }


def test_pretrained_4x3_cannot_be_exploited_however_its_logits_round():
    found = kalah_agents.exploitability("pretrained-4x3:temperature=0.001", progress=False)
    assert (found.value, found.exact) == (pytest.approx(0, abs=1e-12), True)
