"""The command's first page of help, text tables, and the pinned versions."""

import re
import tomllib

import pytest
from packaging.requirements import Requirement

from kalah_agents.reporting.tables import Table
from kalah_cli.app import build_app
from tests.reference import ROOT


def test_help_groups_the_commands(capsys):
    with pytest.raises(SystemExit):
        build_app()(["--help"])
    text = capsys.readouterr().out
    assert re.findall(r"─ (\w+) ─", text) == ["Train", "Measure", "Explore", "Tools", "Options"]


def test_text_tables_align_wide_letters_and_leave_markup_alone():
    table = Table("Scores", ["agent", "score"], [["漢字 [b]:cat:", 1], ["x" * 200, ""]])
    assert str(table).splitlines()[3:] == ["漢字 [b]:cat:" + " " * 193 + "1", "x" * 200]


def test_every_dependency_has_a_pin_that_it_allows():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = project["dependencies"], *project["optional-dependencies"].values()
    needed = [Requirement(line) for group in groups for line in group]
    pins = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.M))
    assert set(pins) == {each.name for each in needed} - {project["name"]}
    assert [
        each for each in needed if each.name in pins and pins[each.name] not in each.specifier
    ] == []
