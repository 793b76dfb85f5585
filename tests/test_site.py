"""The manual's site builds among stray files, and its search finds flags and words."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.reference import ROOT

CHROMIUM = shutil.which(os.environ.get("CHROMIUM", "chromium"))
STRAYS = ("NOTES.md", "docs/.ipynb_checkpoints/rules-checkpoint.md", "notebooks/Untitled.ipynb")
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    clone = tmp_path_factory.mktemp("site") / "clone"
    unneeded = shutil.ignore_patterns(".*", "__pycache__", "data", "runs", "site", "tests")
    shutil.copytree(ROOT, clone, ignore=unneeded)
    shutil.copytree(ROOT / "train", clone / "train", dirs_exist_ok=True)  # Its `runs` is source.
    for name in STRAYS:
        (clone / name).parent.mkdir(exist_ok=True)
        (clone / name).write_text("A [dead link](nowhere.md)")
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--quiet"], cwd=clone, check=True)
    return clone / "site"


@pytest.fixture(scope="module")
def first_hit(site):
    """The address of the search's first result for a query."""
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("no chromium on PATH")
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    home = f"http://127.0.0.1:{server.server_port}/"
    with server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        page.goto(home)
        box, hits = page.get_by_role("textbox", name="Search"), page.locator(".md-search-result a")

        def search(query):
            for text in ("", query):
                box.fill(text)
                box.press("End")  # The site listens for keys.
                expect(hits.first).to_have_count(int(bool(text)), timeout=120_000)
            return hits.first.get_attribute("href").removeprefix(home)

        yield search
        server.shutdown()


def test_stray_files_are_left_out_and_scripts_are_not_searched(site):
    assert (site / "CHANGELOG.html").exists()
    assert not [path for path in site.rglob("*") if re.match("NOTES|Untitled|rules-", path.name)]
    entries = json.loads((site / "search/search_index.json").read_text())["docs"]
    assert not [entry for entry in entries if entry["location"].startswith("scripts/")]


@pytest.mark.parametrize("query", ["--games", "--allow-pickle", "--out", "--steps", "--move-sec"])
def test_a_flag_leads_to_the_commands(first_hit, query):
    assert first_hit(query).startswith("api/commands.html")


@pytest.mark.parametrize(
    "query", ["regret", "blunder", "exploitability", "Elo", "interquartile mean"]
)
def test_a_word_leads_to_the_glossary(first_hit, query):
    assert first_hit(query).startswith("docs/glossary.html")
