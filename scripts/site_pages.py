"""A MkDocs hook that gathers the site's pages from the whole repository.

A page has the same path on the site as its file has in the repository. So a relative link that
works in the plain Markdown, to a notebook or an example too, also works on the site.
"""

import html
import importlib
import json
import re
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure import pages
from mkdocs.structure.files import File, Files, InclusionLevel

from kalah_cli.app import build_app

ROOT = Path(__file__).parent.parent
PACKAGES = {
    "kalah_env": "The rules, boards, game records and environments.",
    "kalah_agents": "Agents, searches, the solver, and everything that measures an agent.",
    "kalah_train": "Trainers, sweeps and the benchmark.",
}
MODULES = ("kalah_env.kalah_v0", "kalah_env.openspiel", "kalah_env.pgx", "kalah_agents.statistics")
NOT_SEARCHED = "---\nsearch: { exclude: true }\n---\n"
GLOSSARY_BOOST = 20


class Page(File):
    """A page of Markdown, whatever the ending of the file that it was made from."""

    def is_documentation_page(self) -> bool:
        return True


class FenceDoctests(griffe.Extension):
    """Marks the `>>>` examples of docstrings as code, which Markdown would take for quotations."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            example = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)
            obj.docstring.value = example.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)


def on_config(config: MkDocsConfig) -> None:
    """Expand patterns such as `examples/*.py` in the navigation. Each file is listed once."""
    listed = set()

    def expanded(entries: list) -> list:
        result = []
        for entry in entries:
            if isinstance(entry, str) and "*" in entry:
                result += [path for path in _paths(entry) if path not in listed]
                continue
            target = entry if isinstance(entry, str) else next(iter(entry.values()))
            if isinstance(target, list):
                target[:] = expanded(target)
            else:
                listed.add(target)
            result.append(entry)
        return result

    config.nav = expanded(config.nav)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Move the manual under `docs/`, and add the pages that are made from other files."""
    site = Files([file for file in files if file.src_dir != config.docs_dir])

    def add(path: str, text: str, inclusion: InclusionLevel = InclusionLevel.INCLUDED) -> None:
        site.append(Page.generated(config, path, content=text, inclusion=inclusion))

    for path in _paths("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/*.*"):
        site.append(File(path, str(ROOT), config.site_dir, config.use_directory_urls))
    for path in _paths("notebooks/[0-9]*.ipynb"):
        add(path, _notebook(path))
    for path in _paths("examples/*.py"):
        add(path, _listing(path))
    for path in _paths("scripts/*.py", "LICENSE", "CITATION.cff"):
        add(path, NOT_SEARCHED + _listing(path), InclusionLevel.NOT_IN_NAV)
    for package in PACKAGES:
        add(f"api/{package}.md", _reference(package))
    add("api/commands.md", _commands())
    return site


def on_page_markdown(markdown: str, page: pages.Page, **_: object) -> str:
    """Give each word of the glossary a heading, as the search ranks those first."""
    if page.file.src_uri != "docs/glossary.md":
        return markdown
    page.meta["search"] = {"boost": GLOSSARY_BOOST}
    rows = markdown.replace("| Word | Meaning |\n|---|---|\n", "")
    return re.sub(r"^\| (.*?) \| (.*) \|$", r"### \1\n\n\2.\n", rows, flags=re.MULTILINE)


def on_post_build(config: MkDocsConfig) -> None:
    """Index each flag of the commands as one word, in the form that `docs/site.js` looks up."""
    path = Path(config.site_dir, "search/search_index.json")
    index = json.loads(path.read_text(encoding="utf-8"))
    for entry in index["docs"]:
        if entry["location"].startswith("api/commands.html"):
            entry["text"] = re.sub(r"--[\w-]+", _unbroken, entry["text"])
    path.write_text(json.dumps(index), encoding="utf-8")


def _unbroken(flag: re.Match) -> str:
    return flag[0].replace("-", "\N{NON-BREAKING HYPHEN}")


def _paths(*patterns: str) -> list[str]:
    found = (path for pattern in patterns for path in sorted(ROOT.glob(pattern)))
    return [path.relative_to(ROOT).as_posix() for path in found]


def _read(path: str) -> str:
    return (ROOT / path).read_text(encoding="utf-8")


def _fenced(text: str, language: str) -> str:
    return f"````{language}\n{text.rstrip()}\n````"


def _listing(path: str) -> str:
    language = "python" if path.endswith(".py") else "text"
    return f"# {Path(path).name}\n\nThis is `{path}`.\n\n{_fenced(_read(path), language)}"


def _notebook(path: str) -> str:
    """The notebook's text, code and stored outputs. Nothing is run."""
    parts = []
    for cell in json.loads(_read(path))["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            parts.append(source)
        elif cell["metadata"].get("jupyter", {}).get("source_hidden"):
            folded = _fenced(source, "python")
            parts.append(f"<details markdown><summary>Code</summary>\n\n{folded}\n\n</details>")
        else:
            parts.append(_fenced(source, "python"))
        parts += (f'<div class="output">{_output(each)}</div>' for each in cell.get("outputs", ()))
    title, _, rest = "\n\n".join(parts).partition("\n")
    note = f"*This is a still copy of `{path}`. To run it, use `make notebooks`.*"
    return f"{title}\n\n{note}\n{rest}"


def _output(output: dict) -> str:
    forms = output.get("data") or {"text/plain": output["text"]}
    forms = {kind: "".join(lines) for kind, lines in forms.items()}
    if "image/png" in forms:
        description = html.escape(forms.get("text/plain", ""))
        return f'<img alt="{description}" src="data:image/png;base64,{forms["image/png"]}">'
    return forms.get("text/html") or f"<pre>{html.escape(forms['text/plain'])}</pre>"


def _reference(package: str) -> str:
    public = {f"{package}.{name}" for name in importlib.import_module(package).__all__}
    public.update(module for module in MODULES if module.startswith(f"{package}."))
    entries = (f"::: {name}" for name in sorted(public, key=str.lower))
    return "\n\n".join([f"# {package}", PACKAGES[package], *entries])


def _commands() -> str:
    text = build_app().generate_docs(heading_level=2, flatten_commands=True)
    each_command = text[text.index("## kalah train") :]  # The site has its own table of contents.
    about = "This is what `kalah COMMAND --help` prints. `kalah --version` names the release."
    return f"# Commands\n\n{about}\n\n{each_command}"
