"""The manual's code runs, its commands parse and its links lead somewhere."""

import re
import runpy
import shlex
import sys
import types

import pytest
from cyclopts import CycloptsError

from kalah_agents import play_match
from kalah_cli.app import build_app
from tests.reference import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SMALL_BUDGETS = {
    r"(?<=steps=)[\d_]{5,}": "2000",
    r"(?<=minutes=)[\d.]+": "0.01",
    r"ppo_(env|settings)\(\)": r"ppo_\1(PPOConfig(games=64))",
}


def blocks(page, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)
    return [code for kind, code in fenced if kind == language]


def pages_with(language, slow=()):
    return [
        pytest.param(page, id=page.stem, marks=[pytest.mark.slow] * (page.stem in slow))
        for page in PAGES
        if blocks(page, language)
    ]


def commands(page):
    lines = "".join(blocks(page, "")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("kalah ")]


def parse(arguments):
    build_app(arguments).parse_args(arguments, exit_on_error=False, print_error=False)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "page",
    pages_with("python", slow=("training", "selfplay", "td", "proofs", "benchmark", "frameworks")),
)
def test_code_runs_and_commands_parse(page, tmp_path, monkeypatch):
    from kalah_train import PPOConfig

    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("my_module")  # What the pages call the reader's own code.
    module.PPOConfig = PPOConfig
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for number, code in enumerate(blocks(page, "python"), 1):
        for budget, small in SMALL_BUDGETS.items():
            code = re.sub(budget, small, code)
        if "ray=" not in code:
            exec(compile(code, f"{page.name}, block {number}", "exec"), vars(module))
    for arguments in commands(page):
        if hasattr(module, "".join(arguments[1:2]).removeprefix("my_module:")):
            parse(arguments)


@pytest.mark.parametrize("page", pages_with(""))
def test_commands_parse(page):
    for arguments in commands(page):
        if not "".join(arguments[1:2]).startswith("my_module:"):
            parse(arguments)


def test_a_stale_flag_would_be_noticed():
    with pytest.raises(CycloptsError):
        parse(["eval", "random", "--gams", "2"])


def test_config_files_are_read(tmp_path):
    from kalah_train import PPOConfig

    (text,) = blocks(ROOT / "docs/training.md", "toml")
    (tmp_path / "ppo.toml").write_text(text)
    assert PPOConfig.of(PPOConfig.read(tmp_path / "ppo.toml")).pits == 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            anchors = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in anchors, f"{file}#{anchor}"


def test_the_readmes_example_plays_a_game_to_its_end():
    names = {}
    exec(blocks(PAGES[0], "python")[0], names)
    assert names["env"].unwrapped.board.is_over


@pytest.mark.parametrize(
    ("updates", "opponent", "least"),
    [(40, "random", 0.7), pytest.param(1200, "minimax:depth=2", 0.6, marks=pytest.mark.slow)],
)
def test_the_pettingzoo_example_learns(updates, opponent, least):
    policy = runpy.run_path(str(ROOT / "examples/pettingzoo_selfplay.py"))["train"](updates)
    assert play_match(policy, opponent, 400).score > least
