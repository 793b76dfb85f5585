"""One self-contained HTML page of tables and figures."""

import base64
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from kalah_agents.reporting.plots import figure_bytes
from kalah_agents.reporting.tables import Table
from kalah_env.files import write_atomically

_TEMPLATE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{ title }}</title>
<style>
  :root { color-scheme: light dark; }
  body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 1rem; }
  section { overflow-x: auto; margin: 1.5rem 0; }
  table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap; }
  th, td { padding: .25rem .7rem; text-align: right; border-bottom: 1px solid #8884; }
  th:first-child, td:first-child { text-align: left; }
  img { max-width: 100%; border-radius: 6px; }
  footer { opacity: .75; }
</style>
<h1>{{ title }}</h1>
{% for part in sections %}
<section>{% if part is string %}{{ part }}{% else %}{{ part.html() | safe }}{% endif %}</section>
{% endfor %}
{% for description, picture in pictures.items() %}
<section><img alt="{{ description }}" src="data:image/png;base64,{{ picture }}"></section>
{% endfor %}
<footer>{{ method }} Made with kalah-env {{ version }}.</footer>
</html>
"""


def write_page(
    path: Path,
    title: str,
    sections: Sequence[Table | str],
    figures: Mapping[str, Figure],
    method: str,
) -> None:
    pictures = {
        description: base64.b64encode(figure_bytes(figure, "png")).decode()
        for description, figure in figures.items()
    }
    page = jinja2.Template(_TEMPLATE, autoescape=True).render(
        title=title,
        sections=sections,
        pictures=pictures,
        method=method,
        version=metadata.version("kalah-env"),
    )
    write_atomically(path, page)
