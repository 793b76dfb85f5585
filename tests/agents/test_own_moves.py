"""However a model was built and wrapped, it plays exactly its own moves or is refused.

Each seed draws the weights and the wrapping. Stable-Baselines3's models are in test_adapters.py.
"""

import functools
import pickle
import random
import types

import numpy as np
import pytest
import torch
from torch import nn

from kalah_agents import Agent, Network, TreeSearch, make_agent
from kalah_agents.loading.imports import dumps_by_value
from kalah_env import Board, Positions, Rules
from tests.agents.test_users_models import POSITIONS, SEEN, Net, export

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
REFUSAL = r"other numbers when asked .*make_agent\(lambda"


def best(logits):
    return np.where(POSITIONS.action_mask, logits, -np.inf).argmax(axis=1).tolist()


def check(agent, own):
    """It makes the moves `own` in a batch, in reverse and alone. With None, it is refused."""
    if own is None:
        with pytest.raises(ValueError, match=REFUSAL):
            agent.act(Board())
        return
    assert len(set(own)) > 1
    assert agent.act_batch(POSITIONS).tolist() == own
    assert agent.act_batch(POSITIONS[::-1]).tolist() == own[::-1]
    assert [agent.act(board) for board in POSITIONS[:5]] == own[:5]


def weights(seed):
    """Whole numbers over 64, so that no batch size rounds their products another way."""
    return np.random.default_rng(seed).integers(-20, 20, (14, 6)).astype(np.float32) / 64


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, numbers):
        return self.function(numbers)


# Each layer, and whether a network with it still gives each position its own numbers.
LAYERS = [
    (nn.Identity, True),
    (lambda: nn.LayerNorm(6), True),
    (lambda: nn.BatchNorm1d(6), True),
    (nn.Dropout, True),
    (lambda: nn.Softmax(dim=1), True),
    (lambda: Calls(lambda x: x.log_softmax(-1).squeeze()), True),
    (lambda: Calls(lambda x: x + 500), True),
    (lambda: nn.Softmax(dim=0), False),
    (lambda: nn.LogSoftmax(dim=0), False),
    (lambda: Calls(lambda x: x - x.mean(0)), False),
    (lambda: Calls(lambda x: x.cumsum(0)), False),
    (lambda: Calls(lambda x: nn.functional.dropout(x, 0.1)), False),
    (lambda: Calls(lambda x: x + torch.randn_like(x) / 50), False),
    (lambda: nn.Sequential(nn.GRU(6, 6), Calls(lambda pair: pair[0])), False),
]
WRAPS = [
    lambda net: net,
    lambda net: net.eval(),
    lambda net: net.double(),
    nn.DataParallel,
    lambda net: nn.Sequential(nn.Identity(), net),
]


def module_of(seed):
    """A torch module in training mode, and its moves if it has any of its own."""
    torch.manual_seed(seed)
    layer, is_sound = LAYERS[seed % len(LAYERS)]
    net = nn.Sequential(Net(lambda logits, *_: logits, seed), layer())
    own = best(net.eval()(SEEN).detach()) if is_sound else None
    return net.train(), own


@pytest.mark.parametrize("seed", range(2 * len(LAYERS)))
def test_a_torch_module(seed):
    net, own = module_of(seed)
    check(make_agent(random.Random(seed).choice(WRAPS)(net)), own)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("seed", range(len(LAYERS) - 2))  # The last two do not survive export.
def test_an_onnx_file(seed, kalah):
    import onnx

    (net, own), rng = module_of(seed), random.Random(seed)
    batch = rng.choice([2, 7, 64, None])
    axes = None if batch else {"seen": {0: "n"}}
    export(net, SEEN[torch.arange(batch or 2) % 50], input_names=["seen"], dynamic_axes=axes)
    if rng.random() < 0.5:
        apart = {"location": "m.data", "size_threshold": 200}
        onnx.save(onnx.load("m.onnx"), "m.onnx", save_as_external_data=True, **apart)
    check(pickle.loads(pickle.dumps(make_agent("m.onnx"))), own)


# The same for arrays of NumPy or JAX: what follows the logits, and whether that is sound.
ENDINGS = [
    (lambda x: x, True),
    (lambda x: x - x.mean(axis=-1, keepdims=True), True),
    (lambda x: 2**x / (2**x).sum(axis=-1, keepdims=True), True),
    (lambda x: 2**x / (2**x).sum(axis=0), False),
    (lambda x: x / abs(x).max(), False),
    (lambda x: x[::-1], False),
]
OUTPUTS = [
    lambda logits, value: (logits, value),
    lambda logits, value: {"value": value[:, None], "logits": logits},
    lambda logits, value: ((logits, value), {"count": value.sum()}),
]


@pytest.mark.parametrize("seed", range(len(ENDINGS)))
def test_a_jax_function(seed):
    import jax

    ending, is_sound = ENDINGS[seed]
    output = random.Random(seed).choice([*OUTPUTS, lambda logits, _: logits])

    def apply(params, seen):
        return output(ending(seen @ params["w"]), seen[:, 0])

    params = {"w": weights(seed)}  # In NumPy, as a checkpoint gives them.
    forms = [
        jax.tree_util.Partial(apply, params),
        jax.jit(lambda seen: apply(params, seen)),
        functools.partial(jax.jit(apply), jax.device_put(params)),
    ]
    own = best(POSITIONS.observation @ params["w"]) if is_sound else None
    check(make_agent(forms[seed % len(forms)]), own)


@pytest.mark.parametrize("seed", range(2 * len(ENDINGS)))
def test_a_function_of_positions_under_search(seed):
    (ending, is_sound), rng = ENDINGS[seed // 2], random.Random(seed)
    output, convert = rng.choice(OUTPUTS), rng.choice([np.asarray, np.float64, torch.tensor])

    def model(positions, ending=ending, output=output, convert=convert):
        logits = positions.observation @ weights(seed)
        return output(convert(ending(logits).copy()), convert(logits[:, 0]))

    scale = np.log(np.float32(2)) if seed // 2 == 2 else 1  # That softmax is to the base 2.
    bare = functools.partial(model, ending=lambda x: x * scale, output=OUTPUTS[0], convert=np.array)
    own = TreeSearch(bare, 12, "margin").act_batch(POSITIONS).tolist()
    check(TreeSearch(model, 12, "margin"), own if is_sound else None)


@pytest.mark.parametrize("seed", range(10))
def test_a_bot(seed):
    matrix, rng = weights(seed), random.Random(seed)
    spelt = rng.choice([lambda _, action: int(action), lambda _, action: action, Board.letter])

    def choose(positions):
        return np.where(positions.action_mask, positions.observation @ matrix, -99).argmax(axis=1)

    def move(board):
        return spelt(board, choose(Positions([board]))[0])

    forms = [
        move,
        type("Class", (), {"act": lambda _, board: move(board)}),
        types.SimpleNamespace(act_batch=choose),
        type("Subclass", (Agent,), {"choose": lambda _, positions: choose(positions)})(),
        type("Module", (Net,), {"act": lambda _, board: move(board)})(),
    ]
    agent = make_agent(forms[seed // 2])
    check(pickle.loads(dumps_by_value(agent)) if seed % 2 else agent, choose(POSITIONS).tolist())


@pytest.mark.parametrize("seed", range(4))
def test_our_own_network(seed, tmp_path):
    encoding, width = [("pits-v1", 240), ("pits-stores-v1", 242)][seed % 2]
    layer = (
        np.random.default_rng(seed).standard_normal((width, 6), np.float32),
        np.zeros(6, np.float32),
    )
    network = Network(Rules(), encoding, (layer,))
    network.save(file := tmp_path / "weights.safetensors")
    check(make_agent([network, file, str(file), tmp_path][seed]), best(network(POSITIONS)))


@pytest.mark.parametrize("seats", [(0,), (1,), (0, 1), (1, 0)], ids=str)
@pytest.mark.parametrize("kind", ["learner", "policy", "bot"])
def test_openspiels_players(kind, seats):
    import pyspiel
    from open_spiel.python.algorithms.tabular_qlearner import QLearner
    from open_spiel.python.policy import Policy

    from kalah_env.openspiel import KalahGame

    game = KalahGame({})

    def scores(seat, seen):
        return np.asarray(seen) @ weights(seat) + np.arange(6) / 1000  # No two are equal.

    class Greedy(Policy):
        def action_probabilities(self, state, player_id=None):
            row = scores(self.player_ids[0], state.observation_tensor(self.player_ids[0]))
            return {max(state.legal_actions(), key=row.__getitem__): 1.0}

    class Bot(pyspiel.Bot):
        def __init__(self, seat):
            super().__init__()
            self.player_id, self.policy = seat, Greedy(game, [seat])

        def step(self, state):
            return next(iter(self.policy.action_probabilities(state)))

    def player(seat):
        if kind != "learner":
            return Greedy(game, [seat]) if kind == "policy" else Bot(seat)
        learner = QLearner(seat, 6)
        for seen in POSITIONS.observation.tolist():
            learner._q_values[str(seen)].update(enumerate(scores(seat, seen)))
        return learner

    agent = make_agent(list(map(player, seats)))
    owners = [seats[board.player % len(seats)] for board in POSITIONS]
    check(agent, best(list(map(scores, owners, POSITIONS.observation))))
