"""Models as people write them: torch's wrappers and exports, other outputs, ONNX, JAX and GPUs."""

import dataclasses
import pickle
import sys
import types
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Categorical

from kalah_agents import AgentError, Encoder, SearchSettings, TreeSearch, make_agent
from kalah_agents.jobs.workers import Workers
from kalah_agents.models.torch_model import unpacked
from kalah_env import Board, Positions, Rules, counting

POSITIONS = Positions.openings(50, sowings=(0, 25), seed=0)
SEEN, MASK = torch.from_numpy(POSITIONS.observation), torch.from_numpy(POSITIONS.action_mask)
ANY_BATCH = ({0: torch.export.Dim("n")},)
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


class Net(nn.Module):
    """Its weights are whole numbers over 64, so that no batch size rounds them another way."""

    def __init__(self, output=lambda logits, value, after: (logits, value), seed=0):
        super().__init__()
        self.output, self.layer = output, nn.Linear(14, 13, bias=False)
        weights = np.random.default_rng(seed).integers(-20, 20, (13, 14)) / 64
        self.layer.weight.data = torch.tensor(weights).float()

    def forward(self, observation):
        heads = self.layer(observation)
        return self.output(heads[:, :6], heads[:, 6], heads[:, 7:])


def moves(policy, **options):
    return make_agent(policy, **options).act_batch(POSITIONS).tolist()


def visits(model):
    agent = make_agent(model) if isinstance(model, str) else TreeSearch(model, 12, "margin")
    return agent.search(POSITIONS).visits.tolist()


def export(module, *inputs, **options):
    torch.onnx.export(module, inputs, "m.onnx", dynamo=False, **options)


@pytest.mark.parametrize(
    "wrap", [nn.DataParallel, lambda net: torch.compile(nn.DataParallel(net), backend="eager")]
)
def test_a_wrapper_keeps_the_act_and_rules_of_its_module(wrap):
    net = Net()
    net.rules = Rules(6, 6)
    assert make_agent(wrap(net)).rules == TreeSearch(wrap(net)).rules == Rules(6, 6)
    acting = type("Acting", (Net,), {"act": lambda self, board: board.legal_actions[-1]})()
    assert moves(wrap(acting)) == [board.legal_actions[-1] for board in POSITIONS]


@pytest.mark.parametrize("kind", [torch.bfloat16, torch.float16])
def test_rounding_that_depends_on_the_batch_is_allowed_for(kind):
    def rounded(logits, *_):
        return logits.to(kind) * (1 + 2 * torch.finfo(kind).eps * (len(logits) == 1))

    assert len(moves(Net(rounded))) == len(POSITIONS)


def test_a_search_checks_values_too_and_a_plain_agent_ignores_them():
    net = Net(lambda logits, value, _: (logits, value - value.mean()))
    assert moves(net) == moves(Net())
    with pytest.raises(ValueError, match="other numbers when asked alone"):
        visits(net)


def test_a_module_that_asking_changes_is_refused_and_left_as_it_was():
    net = Net(lambda logits, *_: logits + 0 * net.seen.add_(1))
    net.register_buffer("seen", torch.zeros(()))
    with pytest.raises(ValueError, match="asking the model changes its seen"):
        moves(net)
    assert net.seen == 0


def test_the_check_is_made_once_and_leaves_counters_and_generators_alone():
    def looks_ahead(positions):
        positions.play(positions.action_mask.argmax(axis=1))
        np.random.random(), torch.rand(1)
        return np.zeros(positions.action_mask.shape), np.zeros(len(positions))

    agent, outcomes = TreeSearch(looks_ahead, 3), []
    for _ in range(2):
        np.random.seed(0), torch.manual_seed(0)
        with counting() as used:
            agent.act(Board())
        outcomes.append((used, np.random.random(), torch.rand(1)))
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize(
    "convert",
    [
        lambda net: torch.export.export(net, (SEEN[:7],)),
        lambda net: nn.Sequential(
            torch.export.export(net, (SEEN,), dynamic_shapes=ANY_BATCH).module()
        ),
        lambda net: torch.jit.freeze(torch.jit.trace(net.eval(), SEEN)),
    ],
)
def test_exported_and_frozen_modules_play_and_search(convert):
    converted = convert(Net())
    assert (moves(converted), visits(converted)) == (moves(Net()), visits(Net()))


def test_a_modules_own_train_method_is_called_both_ways():
    class Noisy(Net):
        def train(self, mode=True):
            self.output = lambda logits, *_: -logits if mode else logits
            return super().train(mode)

    net = Noisy().train()
    assert moves(net) == moves(Net())
    assert (net.training, net.output(1)) == (True, -1)


@pytest.mark.parametrize(
    "output",
    [
        lambda logits, value, _: {"value": value, "hidden": None, "logits": logits},
        lambda logits, value, _: ((logits, value), {"state": 0}),
        lambda logits, value, _: (types.SimpleNamespace(logits=logits), value),
    ],
)
def test_other_forms_of_output_play_and_search(output):
    assert (moves(Net(output)), visits(Net(output))) == (moves(Net()), visits(Net()))


def test_a_categorical_plays_with_its_own_probabilities():
    chances = [
        make_agent(net, temperature=1).probabilities_batch(POSITIONS)
        for net in (Net(), Net(lambda logits, *_: Categorical(probs=logits.softmax(1))))
    ]
    np.testing.assert_allclose(*chances, atol=1e-2)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (lambda logits, *_: {"pi": logits}, "dict of 'pi'; name the entries 'logits'"),
        (lambda *_: None, "gave a NoneType, not an array of logits"),
    ],
)
def test_an_output_without_logits_asks_for_them(output, message):
    with pytest.raises(AgentError, match=message):
        make_agent(Net(output))._answer(POSITIONS)


def test_a_softmax_at_the_end_stands_for_its_logarithm():
    nets = [
        Net(lambda x, value, _, f=f: (f(x, 1), value)) for f in (torch.softmax, torch.log_softmax)
    ]
    chances = [make_agent(net, temperature=2).probabilities_batch(POSITIONS) for net in nets]
    np.testing.assert_allclose(*chances, atol=1e-6)
    assert np.abs(np.subtract(*map(visits, nets))).sum() <= 4  # Rounding may turn a visit or two.


def test_a_pytree_that_changes_itself_when_called_is_asked_as_a_copy_in_evaluation_mode():
    import jax

    @jax.tree_util.register_dataclass
    @dataclasses.dataclass
    class Module:
        """It behaves as a module of Flax NNX with batch norm does."""

        weights: Any
        mean: Any = 0.0
        is_training: bool = dataclasses.field(default=True, metadata={"static": True})

        def eval(self):
            self.is_training = False

        def __call__(self, seen):
            if self.is_training:
                self.mean = seen.mean(0)
            return (seen - self.mean) @ self.weights

    module = Module(Net().layer.weight.detach().numpy().T[:, :6])
    assert moves(module) == moves(jax.tree_util.Partial(module.__call__)) == moves(Net())
    with pytest.raises(ValueError, match="mixes the positions"):
        moves(jax.tree_util.Partial(Module.__call__, module))
    assert (module.mean, module.is_training) == (0.0, True)


def test_a_visit_power_that_would_overflow_is_refused():
    with pytest.raises(ValueError, match="visit_power must be at most 115 with 400"):
        TreeSearch(Net(), settings=SearchSettings(visit_power=200, backup="mean"))
    highest = SearchSettings(exploration=0, visit_power=115, backup="mean")
    found = TreeSearch(Net(), value="margin", settings=highest).search(POSITIONS[:5])
    assert np.isfinite(found.values).all()


class Takes(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.net, self.run = Net(), forward

    def forward(self, *inputs):
        return self.run(self.net, *inputs)


@pytest.mark.parametrize("batch", [1, 7, None])
def test_an_onnx_file_plays_and_searches_as_its_module(batch, kalah):
    import onnx

    axes = None if batch else {"seen": {0: "n"}}
    export(Net(), SEEN[: batch or 2], input_names=["seen"], dynamic_axes=axes)
    apart = {"location": "m.data", "size_threshold": 200}
    onnx.save(onnx.load("m.onnx"), "m.onnx", save_as_external_data=True, **apart)
    agent = make_agent("m.onnx")
    assert visits("m.onnx:sims=12,value=margin") == visits(Net())
    Path("m.data").unlink()
    assert moves(pickle.loads(pickle.dumps(agent))) == moves(Net())


def test_an_onnx_file_that_cannot_play_is_refused_with_the_cause(kalah):
    export(Net(), SEEN)
    assert "value=outcome" in kalah("eval", "m.onnx:sims=20")[2]
    Path("m.onnx").write_text("junk")
    assert "not a usable ONNX model" in kalah("eval", "m.onnx")[2]


def test_an_onnx_file_of_actions_says_how_to_export_logits(kalah):
    export(Takes(lambda net, seen: (net(seen)[0].argmax(1), net(seen)[1])), SEEN[:1])
    errors = kalah("match", "m.onnx", "random", "--games", 2)[2]
    assert "export the logits instead" in errors
    assert "policy.get_distribution(observation).distribution.logits" in errors


def test_onnx_inputs_and_outputs_are_matched_by_name_or_width(kalah):
    def masked(net, mask, seen):
        return net(seen)[0] - 99 * (1 - mask)

    export(Takes(masked), MASK.float(), SEEN)
    assert moves("m.onnx") == moves(Net())
    names = {"input_names": ["action_mask", "x"]}
    axes = {"dynamic_axes": {"action_mask": {0: "n", 1: "p"}, "x": {0: "n", 1: "c"}}}
    export(Takes(masked), MASK.float(), SEEN, **names, **axes)
    assert moves("m.onnx") == moves(Net())
    export(Net(lambda logits, value, _: (value, logits)), SEEN, output_names=["value", "logits"])
    assert visits("m.onnx:sims=12,value=margin") == visits(Net())
    assert "takes 14 numbers, but Kalah(4,4)" in kalah("match", "m.onnx", "random", "--pits", 4)[2]


def test_a_dummy_onnx_input_is_filled_and_a_real_one_refused(kalah):
    names = {"input_names": ["obs", "state_ins"]}
    export(Takes(lambda net, seen, state: (net(seen)[0], state * 2)), SEEN, torch.ones(1), **names)
    assert moves("m.onnx") == moves(Net())
    export(Takes(lambda net, seen, state: net(seen + state)), SEEN, torch.ones(1), **names)
    with pytest.raises(ValueError, match="depend on the input state_ins"):
        moves("m.onnx")


def test_an_onnx_models_action_values_are_searched_with(kalah):
    net = Net(lambda *heads: heads)
    export(net, SEEN[:8])
    assert visits("m.onnx:sims=12,value=margin") == visits(net) != visits(Net())


def test_an_onnxruntime_that_cannot_be_imported_gives_the_cause_and_the_command(kalah, monkeypatch):
    Path("m.onnx").write_text("unread")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    errors = kalah("eval", "m.onnx")[2]
    assert "None in sys.modules" in errors
    assert "pip install '.[onnx]'" in errors


def test_an_onnx_files_fingerprint_follows_the_weights_beside_it(kalah):
    import onnx

    def fingerprint(seed):
        Path("weights.bin").unlink(missing_ok=True)
        export(Net(seed=seed), SEEN)
        apart = {"location": "weights.bin", "size_threshold": 200}
        onnx.save(onnx.load("m.onnx"), "m.onnx", save_as_external_data=True, **apart)
        return Path("m.onnx").read_bytes(), make_agent("m.onnx").fingerprint()

    (graph, first), again, (same_graph, other) = map(fingerprint, (0, 0, 1))
    assert (graph, first) == again
    assert (graph == same_graph, first == other) == (True, False)


class KnowsItsDevice(Net):
    def forward(self, observation):
        return super().forward(observation.to(self.device).to(self.other_device) + self.offset)


@pytest.mark.parametrize("gpu", ["cuda", "cuda:7", "mps"])
@pytest.mark.parametrize("load", [pickle.loads, unpacked])
def test_a_module_that_names_its_gpu_plays_where_there_is_none(gpu, load, monkeypatch):
    net = KnowsItsDevice()
    net.device, net.other_device, net.offset = torch.device(gpu), gpu, torch.zeros(14)
    with monkeypatch.context() as patch:  # It is written as it would be from a GPU.
        patch.setattr("torch.serialization.location_tag", lambda _: gpu)
        patch.setattr(torch.Tensor, "is_cpu", False)
        payloads = [cloudpickle.dumps(a) for a in (make_agent(net), TreeSearch(net, 12, "margin"))]
    for kind in (torch.cuda, torch.mps):
        monkeypatch.setattr(kind, "device_count", lambda: 0)
    agent, searcher = map(load, payloads)
    assert moves(agent) == moves(Net())
    assert searcher.search(POSITIONS).visits.tolist() == visits(Net())


def test_a_gpu_that_is_there_is_kept(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    devices = unpacked(pickle.dumps([torch.device("cuda:0"), torch.device("cuda:1")]))
    assert list(map(str, devices)) == ["cuda:0", "cpu"]


def test_a_gpu_task_on_ray_leaves_max_calls_to_ray(monkeypatch):
    """Ray's default ends a worker after a GPU task, so that the next can get another GPU."""
    asked = []
    ray = types.SimpleNamespace(
        is_initialized=lambda: True,
        cluster_resources=dict,
        remote=lambda **options: asked.append(options) or (lambda function: function),
    )
    monkeypatch.setitem(sys.modules, "ray", ray)
    with Workers(ray="a stand-in", gpus=0.5):
        (options,) = asked
    assert options["num_gpus"] == 0.5
    assert "max_calls" not in options


def test_scaled_observations_are_noticed_on_any_device(monkeypatch):
    encoder, expected = Encoder(), Encoder()(SEEN)
    assert encoder(SEEN.to("meta")).shape == expected.shape
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    with pytest.raises(ValueError, match="not scaled"):
        encoder(SEEN / 48)
    torch.testing.assert_close(encoder(SEEN), expected)
    start = torch.tensor(Board().cells).float()
    swap = torch.eye(14)[0] - torch.eye(14)[1]
    later = encoder(torch.stack([start, start / 4, start + swap / 2, start + 5 * swap]))
    assert later.isnan().any(1).tolist() == [False, True, True, True]
