"""Every public name explains itself, and the examples in docstrings run."""

import doctest
import importlib
import inspect
import pkgutil

import pytest

import kalah_agents
import kalah_env
import kalah_train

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
