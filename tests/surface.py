"""The public surface as lines of text. `python -m tests.surface` prints them, for a release."""

import dataclasses
import importlib
import inspect

from kalah_cli.app import build_app

MODULES = ("kalah_env", "kalah_env.kalah_v0", "kalah_agents", "kalah_train")
KNOWN_BY_THE_MANUAL = {
    "kalah_agents.evaluation.statistics": (
        *("Estimate", "interquartile_mean", "paired_difference", "paired_score"),
        *("positive_mean", "probability_of_improvement", "rate"),
    )
}


def parameters(name, function):
    """A line for each parameter, with its place if it can be given by position."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        return
    for place, each in enumerate(found):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) or each.name.startswith("_"):
            continue
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{name}({place}: {each.name})"
        if each.kind is not each.POSITIONAL_ONLY:
            yield f"{name}({each.name}=)"
        if each.default is each.empty:
            yield f"{name} requires {each.name}"


def members(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("kalah_")]
    names = {member for base in ours for member in (*vars(base), *inspect.get_annotations(base))}
    for member in sorted(member for member in names if not member.startswith("_")):
        yield f"{name}.{member}"
        if inspect.isroutine(value := getattr(kind, member, None)) and callable(value):
            yield from parameters(f"{name}.{member}", value)


def flags(app, words=("kalah",)):
    for command in app:
        if not command.startswith("-"):
            yield " ".join([*words, command])
            yield from flags(app[command], (*words, command))
    if app.default_command is not None:
        for argument in app.assemble_argument_collection():
            yield from (" ".join([*words, flag]) for flag in argument.names if flag[0] == "-")


def surface():
    lines = set(flags(build_app()))
    modules = {name: importlib.import_module(name).__all__ for name in MODULES}
    for module, names in (modules | KNOWN_BY_THE_MANUAL).items():
        for name in names:
            thing, full = getattr(importlib.import_module(module), name), f"{module}.{name}"
            lines.add(full)
            if inspect.isclass(thing):
                lines.update(members(full, thing))
            if callable(thing):
                lines.update(parameters(full, thing))
            if dataclasses.is_dataclass(thing):
                lines.update(f"{full}.{field.name}" for field in dataclasses.fields(thing))
    return lines


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
