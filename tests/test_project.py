"""The command's first page of help, text tables, installing, and the pinned versions."""

import re
import tomllib

import pytest
from packaging.requirements import Requirement

from kalah_agents.reporting.tables import Table
from kalah_cli.app import build_app
from tests.reference import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
SOURCES = "kalah_env", "agents", "train", "kalah_cli", "examples"


def test_help_groups_the_commands(capsys):
    with pytest.raises(SystemExit):
        build_app()(["--help"])
    text = capsys.readouterr().out
    assert re.findall(r"─ (\w+) ─", text) == ["Train", "Measure", "Explore", "Tools", "Options"]


def test_text_tables_align_wide_letters_and_leave_markup_alone():
    table = Table("Scores", ["agent", "score"], [["漢字 [b]:cat:", 1], ["x" * 200, ""]])
    assert str(table).splitlines()[3:] == ["漢字 [b]:cat:" + " " * 193 + "1", "x" * 200]


def test_every_dependency_has_a_pin_that_it_allows():
    groups = PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()
    needed = [Requirement(line) for group in groups for line in group]
    pins = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.M))
    assert set(pins) == {each.name for each in needed} - {PROJECT["name"]}
    assert [
        each for each in needed if each.name in pins and pins[each.name] not in each.specifier
    ] == []


def test_the_readme_lists_the_extras_and_nothing_asks_an_index_for_the_package():
    extras = PROJECT["optional-dependencies"]
    listed = re.search("The extras are (.*)", (ROOT / "README.md").read_text("utf-8"))[1]
    assert set(re.findall(r"`(\w+)`", listed)) == set(extras) - {"bench", "docs", "dev"}
    patterns = "README.md", "docs/*.md", "notebooks/*.ipynb", *(f"{s}/**/*.py" for s in SOURCES)
    paths = [path for pattern in patterns for path in ROOT.glob(pattern)]
    from_an_index = re.compile(r"pip install \W*kalah-env(?!\S* @ )")
    assert [path.name for path in paths if from_an_index.search(path.read_text("utf-8"))] == []
