"""Every public name explains itself, and the examples in docstrings run."""

import doctest
import importlib
import inspect
import pkgutil

import pytest
import torch

import kalah_agents
import kalah_env
import kalah_train
from tests.reference import ROOT

PACKAGES = kalah_env, kalah_agents, kalah_train


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("kalah_")


def public_things(package):
    for name in package.__all__:
        if callable(thing := getattr(package, name)):
            yield name, thing
            for member, value in vars(thing).items() if inspect.isclass(thing) else ():
                function = getattr(value, "fget", None) or getattr(value, "__func__", value)
                if inspect.isfunction(function) and is_ours(function) and member[0] != "_":
                    yield f"{name}.{member}", function


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_public_names_have_docstrings(package):
    things = dict(public_things(package))
    assert len(things) > len(package.__all__)
    made_up = {name for name, thing in things.items() if f"{thing.__doc__}".startswith(f"{name}(")}
    assert made_up | {name for name, thing in things.items() if not thing.__doc__} == set()


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_docstring_examples_run(package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    modules = [importlib.import_module(each.name) for each in found if "__" not in each.name]
    results = [doctest.testmod(module, optionflags=doctest.ELLIPSIS) for module in modules]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 10


def test_rules_show_their_three_parameters():
    assert list(inspect.signature(kalah_env.Rules).parameters) == ["pits", "seeds", "capture"]


def test_a_capture_rule_that_the_switch_does_not_know_is_rejected_everywhere():
    rules = kalah_env.Rules()
    vars(rules)["capture"] = "third"
    with pytest.raises(ValueError, match="unknown capture rule"):
        kalah_env.Board(rules).play(0)
    with pytest.raises(ValueError, match="unknown capture rule"):
        kalah_agents.Encoder(rules).in_tensors(torch.full((1, 14), 4.0))


def test_agents_declare_what_they_are_and_a_subclass_is_not_ours():
    specs = "random", "greedy", "minimax:depth=2", "mcts", "search:ms=1", "search:nodes=9"
    specs += "perfect", "pretrained", "pretrained:sims=2", "pretrained-td:ms=1"
    agents = {spec: kalah_agents.make_agent(spec) for spec in specs}
    assert all(agent._ours for agent in agents.values())
    assert [spec for spec in specs if not agents[spec]._searches] == [*specs[:2], "pretrained"]
    assert [spec for spec in specs if agents[spec]._timed] == ["search:ms=1", "pretrained-td:ms=1"]
    assert not type("Mine", (kalah_agents.TreeSearch,), {})._ours


def test_the_version_comes_from_one_place(kalah):
    assert kalah("--version")[1].strip() == kalah_env.__version__
    assert kalah_env.__version__ not in (ROOT / "pyproject.toml").read_text()
