"""The examples and the code in the docs all run."""

import re
import runpy

import pytest

from kalah_agents import play_match
from tests.reference import ROOT


def test_the_readmes_example_plays_a_game_to_its_end():
    code, names = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1], {}
    exec(code, names)
    assert names["env"].unwrapped.board.is_over


@pytest.mark.parametrize("page", ["rules", "environments", "agents", "solver"])
def test_the_manuals_examples_run(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.S)
    assert blocks
    exec("\n".join(blocks), {})


def test_the_torch_example_learns():
    policy = runpy.run_path(str(ROOT / "examples/torch_selfplay.py"))["train"]()
    assert play_match(policy, "random", 200).score > 0.8
