"""A tournament's folder owns its settings, and its reports agree with each other."""

import csv
import html
import json
import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from kalah_agents import Suite, evaluate, load_tournament, run_tournament
from kalah_agents.jobs.folder import ResultFolder
from kalah_agents.reporting.plots import label
from kalah_agents.tournament.ratings import ELO_PER_LOGIT, fit_ratings
from kalah_env import Positions, Rules
from tests.reference import DATA

pytestmark = pytest.mark.usefixtures("brief")
QUICK = {"games": 4, "positions": 0, "workers": 1}
SMALL = Rules(4, 3)
RUN = DATA / "ppo-run-v2"


def first_pit(board):
    return board.legal_actions[0]


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)


def figures(standings):
    """All but the thinking times."""
    result = standings.to_dict()
    return result | {"standings": [row | {"ms_per_move": 0} for row in result["standings"]]}


def page_rows(folder):
    """The cells of each row of each table in a report."""
    rows = re.findall(r"<tr>(<td.*?)</tr>", (folder / "report.html").read_text(encoding="utf-8"))
    return [list(map(html.unescape, re.findall(r">([^<]*)</td>", row))) for row in rows]


def csv_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def as_csv(rows):
    return [{key: "" if v is None else str(v) for key, v in row.items()} for row in rows]


def check_that_reports_agree(folder):
    stored = json.loads((folder / "standings.json").read_text())
    rows, page = stored["standings"], page_rows(folder)
    assert csv_rows(folder / "standings.csv") == as_csv(rows)
    scores = {(cell["agent"], cell["opponent"]): cell["score"] for cell in stored["cross_table"]}
    for row, cells, cross in zip(rows, page[: len(rows)], page[len(rows) :], strict=True):
        low, high = (row[f"rating_{end}"] for end in ("low", "high"))
        ends = -np.inf if low is None else low, np.inf if high is None else high
        rating = "{:+.0f} [{:+.0f}, {:+.0f}]".format(row["rating"], *ends)
        assert cells == [
            f"{row['rank']}. {row['name']}",
            "0 (anchor)" if row["name"] == stored["anchor"] else rating,
            f"{row['score']:.3f}",
            f"{row['distinct_games']} of {row['games']}",
            "{blunder_rate:.1%} [{blunder_rate_low:.1%}, {blunder_rate_high:.1%}]".format(**row),
            f"{row['ms_per_move']:.3f}",
        ]
        against = [scores.get((row["name"], other["name"])) for other in rows]
        shown = [None if cell == "-" else float(cell) for cell in cross[1:]]
        assert shown == pytest.approx(against, abs=0.0051)


def test_the_page_the_csv_and_the_json_agree_with_one_worker_and_two(tmp_path):
    field, results = ["random", "greedy", "minimax:depth=2", first_pit], []
    for workers in (1, 2):
        folder = tmp_path / str(workers)
        results.append(figures(run_tournament(field, folder, 24, positions=60, workers=workers)))
        check_that_reports_agree(folder)
    assert results[0] == results[1]
    page = (tmp_path / "1" / "report.html").read_text(encoding="utf-8")
    for explanation in ("4 random sowings", "share of the critical", "1 for a win", "ranks first"):
        assert explanation in page


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 8))]
)
def test_random_instalments_give_the_standings_of_a_single_run(tmp_path, monkeypatch, seed):
    rng, append = random.Random(seed), ResultFolder.append
    field = ["random", "greedy", "minimax:depth=2", "minimax:depth=3", "mcts:sims=5"]
    rng.shuffle(field)
    settings = {"games": rng.choice([20, 42, 44]), "seed": rng.randrange(9), "anchor": field[0]}
    settings |= {"positions": rng.randrange(60), "openings": rng.choice([0, 2, "drawn"])}

    def killed_at_random(folder, journal, rows):
        if rng.random() < 0.15:
            append(folder, journal, list(rows)[: rng.randrange(9)])
            with (folder.path / journal).open("a") as file:
                file.write('{"south": "ran')
            raise KeyboardInterrupt
        return append(folder, journal, rows)

    def instalment(agents, **flags):
        try:
            return run_tournament(agents, tmp_path, workers=1, **flags)
        except KeyboardInterrupt:
            return None

    with monkeypatch.context() as patch:
        patch.setattr(ResultFolder, "append", killed_at_random)
        instalment(field[:2], **settings | {"games": rng.choice([20, 40]), "positions": 7})
        instalment([], **settings)
        for count in range(2, len(field)):
            flags = {name: value for name, value in settings.items() if rng.random() < 0.3}
            instalment([field[count], *rng.sample(field[:count], rng.randrange(2))], **flags)
        while not (standings := instalment([])):
            pass
    whole = figures(run_tournament(field, workers=1, **settings))
    assert figures(standings) == figures(load_tournament(tmp_path)) == whole


def test_a_newcomer_meets_everyone_under_the_folders_flags_and_the_anchor_stays(kalah):
    flags = "--games", 6, "--pits", 4, "--seeds", 2, "--seed", 5, "--openings", 2
    kalah("tournament", "random", "greedy", *flags, "--out", "t", "--workers", 1)
    status, output, _ = kalah(
        "tournament", "minimax:depth=2", "--pits", 4, "--out", "t", "--workers", 1, "--json"
    )
    result = json.loads(output)
    assert (status, result["anchor"], result["seed"]) == (0, "minimax:depth=4", 5)
    assert [row["games"] for row in result["standings"]] == [18] * 4
    assert "has no suite of solved positions" in Path("t/report.html").read_text(encoding="utf-8")
    for flag, name in (("--openings", "openings 2, not 3"), ("--pits", "with rules")):
        assert name in kalah("tournament", flag, 3, "--out", "t")[2]


def test_another_suite_regrades_everyone_or_is_refused(tmp_path):
    shipped = Suite.load()
    own = Suite(0, shipped.validation[:80], shipped.test[:5], ())

    def rates(agents, **flags):
        entries = run_tournament(agents, tmp_path, 2, workers=1, **flags).entries
        return {entry.name: entry.blunder_rate for entry in entries}

    def truth(**flags):
        return evaluate("pretrained-ppo", 0, **flags).overall.blunder_rate

    assert rates(["pretrained-ppo"], positions=80)["pretrained-ppo"] == truth(positions=80)
    assert rates([], suite=own)["pretrained-ppo"] == truth(suite=own) != truth(positions=80)
    assert rates([], positions=30)["pretrained-ppo"] == truth(suite=own, positions=30)
    assert (
        rates([first_pit])["first_pit"]
        == evaluate(first_pit, 0, suite=own, positions=30).overall.blunder_rate
    )
    for flags in ({"positions": 40}, {"suite": shipped}, {"move_seconds": 5}):
        with pytest.raises(ValueError, match="needs all of its agents; name first_pit again"):
            rates([], **flags)


def test_openings_of_your_own_are_kept_and_other_ones_are_never_mixed_in(tmp_path):
    boards = list(Positions.openings(2, SMALL, 3, seed=1))
    run_tournament(["random"], tmp_path, rules=SMALL, openings=boards, **QUICK)
    assert run_tournament(["greedy"], tmp_path, workers=1).failures == ()
    (tmp_path / "openings.json").write_text(json.dumps(list(map(str, boards[::-1]))))
    with pytest.raises(ValueError, match="other openings need a new folder"):
        run_tournament(["minimax:depth=2"], tmp_path, workers=1)


def test_a_run_is_one_agent_however_it_is_spelt_and_is_found_again(tmp_path, monkeypatch):
    shutil.copytree(RUN, tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    for spelling in ("run/", "run", "./run", tmp_path / "run", "run/weights.safetensors"):
        standings = run_tournament([spelling], "t", **QUICK)
        assert {entry.name for entry in standings.entries} == {"run", "minimax:depth=4"}
    with pytest.raises(ValueError, match="'run' is entered twice"):
        run_tournament(["run", "./run"], **QUICK)
    monkeypatch.chdir("t")
    assert ("random", "run") in run_tournament(["random"], ".", workers=1).cross_table


def test_a_folder_imports_its_earlier_bots_only_when_allowed(kalah):
    Path("early.py").write_text("def bot(board):\n    return board.legal_actions[0]\n")
    kalah("tournament", "early:bot", "--out", "t", "--games", 2, "--positions", 0, "--workers", 1)
    status, output, _ = kalah("tournament", "random", "--out", "t", "--workers", 1)
    assert (status, "Unfinished: early:bot against random" in output) == (1, True)
    assert kalah("tournament", "--out", "t", "--workers", 1, "--allow-pickle")[0] == 0


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("games.jsonl", '"moves"', '"mves"', r"line 1 of .*games\.jsonl .* no 'moves'"),
        ("games.jsonl", '"opening": 1', '"opening": "1"', r"line 3 of .* 'opening' cannot be"),
        ("games.jsonl", '"south_score": 0.0', '"south_score": 1.0', "line 2 of .* contradicts"),
        ("grades.jsonl", '"agent"', '"name"', r"line 1 of .*grades\.jsonl .* no 'agent'"),
        ("tournament.json", '"games": 4', '"games": "4"', r"tournament\.json .* 'games'"),
        ("tournament.json", '"pits"', '"pit"', r"tournament\.json .* no 'pits'"),
        ("tournament.json", '"seed": 0,', '"seed": 0', r"tournament\.json is damaged in line 10"),
    ],
)
def test_damage_is_named(tmp_path, file, old, new, message):
    folder = shutil.copytree(DATA / "tournament-v1", tmp_path / "t")
    (folder / file).write_text((folder / file).read_text().replace(old, new, 1))
    with pytest.raises(ValueError, match=message):
        load_tournament(folder)


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_opens_and_grows_into_the_standings_of_a_single_run(tmp_path, version):
    folder = shutil.copytree(DATA / f"tournament-v{version}", tmp_path / "t")
    assert load_tournament(folder).entries[-1].blunder_rate.value == pytest.approx(2 / 3)
    games = (folder / "games.jsonl").read_text()
    whole = run_tournament(
        ["random", "minimax:depth=2", "greedy"], None, 4, positions=50, workers=1
    )
    assert figures(run_tournament(["greedy"], folder, workers=1)) == figures(whole)
    assert (folder / "games.jsonl").read_text().startswith(games)


def test_a_clean_sweep_has_a_one_sided_interval_and_repeats_count_once():
    swept = run_tournament(["minimax:depth=8", "random"], **QUICK | {"games": 20}, anchor="random")
    assert swept.entries[0].score == 1
    assert 100 < swept.entries[0].rating.low < 300 < swept.entries[0].rating.high == np.inf
    assert swept.rows()[0]["rating_high"] is None
    field = {"a": first_pit, "b": lambda board: board.legal_actions[-1]}
    two, many = (
        run_tournament(field, **QUICK | {"games": games}, anchor="a", openings=0)
        for games in (2, 60)
    )
    assert (many.distinct_games["a", "b"], many.cross_table) == (2, two.cross_table)
    assert many.lead.low < 0 < many.lead.high


def test_a_long_name_in_a_picture_keeps_its_end_and_shows_the_cut():
    assert label("short") == "short"
    assert label("a " * 40 + "width=64", 12) == "a a a a a a\n… a width=64"
    assert label("张" * 30, 12) == "张" * 6 + "\n…" + "张" * 5


@pytest.mark.parametrize(("pairs", "repeats"), [(1, 1), (1, 20), (10, 20)])
def test_rating_intervals_cover_the_truth_with_few_or_one_sided_results(pairs, repeats):
    """Exact: every result is weighed by its chance."""
    splits = [(won, split) for won in range(pairs + 1) for split in range(pairs + 1 - won)]
    counts = np.array([(pairs - won - split, split, won) for won, split in splits])
    units = np.tile(np.arange(pairs), repeats)
    results = (np.repeat([0, 0.5, 1], row)[units] for row in counts)
    _, low, high = np.array([fit_ratings(2, {(0, 1): r}, 1, 0, units)[0] for r in results]).T
    for truth in range(0, 1000, 25):
        p = expit(truth / ELO_PER_LOGIT)
        for chances in ([1 - p, 0, p], stats.binom.pmf([0, 1, 2], 2, p)):
            covered = (low <= truth) & (truth <= high)
            assert stats.multinomial.pmf(counts, pairs, chances)[covered].sum() >= 0.92
