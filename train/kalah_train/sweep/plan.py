"""Which runs a sweep is to have: those asked for now, under what its folder already holds."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from kalah_agents.jobs.folder import ResultFolder, Row, as_stored, checked_row, read_header
from kalah_agents.jobs.origin import digest
from kalah_agents.models.weights import WEIGHTS_FILE
from kalah_agents.reporting.plots import METRICS_FILE
from kalah_train.runs.config import RunConfig, refuse_unasked_imports, stored_config
from kalah_train.runs.folder import CONFIG_FILE, RUN_VERSION, config_in
from kalah_train.study.plan import FIRST_SETTINGS, origin_of, refuse_other_origin, settings_of
from kalah_train.study.runner import RUNS_FILE
from kalah_train.sweep.rows import RESULT_COLUMNS, ROW_KEYS, recipe_key, settings_in

if TYPE_CHECKING:
    from kalah_train.runs.trainer import Trainer

MAX_RUNS = 10_000
_BUDGET = {"minutes", "steps"}


class Plan:
    """Settles the part of the header of `folder` that belongs to `trainer`.

    What is left out is inherited. The seeds, and each varied setting's values, add to those that
    have a finished run, so that a mistyped value is not tried for ever.

    Attributes:
        finished: The latest row of each run whose files are still there, by its folder's name.
        waiting: The config of each run that is yet to be trained, by its folder's name.
    """

    def __init__(
        self,
        folder: ResultFolder,
        trainer: type[Trainer],
        seeds: Iterable[int] | None,
        grid: Mapping[str, Sequence[Any]],
        settings: Mapping[str, Any],
        unchanged: bool,
    ) -> None:
        self._folder, self._name, self._kind = folder, trainer.name, trainer.Config
        grid, settings = self._checked(grid), self._checked(settings)
        rows = {row["run"]: row for row in folder.rows(RUNS_FILE, ROW_KEYS)}
        self.finished = {name: row for name, row in rows.items() if self._is_whole(name)}
        own = {n: self._config_of(row) for n, row in rows.items() if row["trainer"] == self._name}
        known = own | self._under_way(rows)
        trainers = folder.header.setdefault("trainers", {})
        earlier = trainers.get(self._name) or _as_left_by_version_1(known, rows)
        checked_row(earlier, {"settings": dict, "grid": dict, "seeds": list}, folder.path)
        origin = origin_of(trainer)
        if known and not unchanged:
            refuse_other_origin(folder.path, self._name, earlier.get("code"), origin)
        usual = earlier["seeds"] or range(3)
        asked = list(itertools.islice(usual if seeds is None else seeds, MAX_RUNS + 1))
        kept = [seed for seed in earlier["seeds"] if any(c.seed == seed for c in own.values())]
        typed = self._configs(earlier["settings"], settings, _merged({}, grid, {}, []), asked)
        given = {*grid, *settings}
        grid = _merged(earlier["grid"], grid, settings, list(own.values()))
        configs = self._configs(earlier["settings"], settings, grid, sorted({*asked, *kept}))
        typed_values = {(name, getattr(config, name)) for config in typed for name in given}
        for config in configs:
            named = [name for name in given if (name, getattr(config, name)) in typed_values]
            refuse_unasked_imports(folder.path, config, named)
        trainers[self._name] = {
            "settings": settings_of(configs[0], "seed"),
            "grid": as_stored(grid),
            "seeds": sorted({config.seed for config in configs}),
            "code": origin,
        }
        names = {config: name for name, config in known.items()}
        wanted = {names.get(config) or self._new_name(config, grid): config for config in configs}
        lost = {name: config for name, config in own.items() if not config.naming_code()}
        self.waiting = {n: c for n, c in (lost | wanted).items() if n not in self.finished}

    def _checked(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        if taken := RESULT_COLUMNS & {field.name for field in dataclasses.fields(self._kind)}:
            raise ValueError(f"a sweep has a column {min(taken)!r}; give that setting another name")
        if "seed" in (named := self._kind.known(settings)):
            raise ValueError("a sweep gives each run its seed; leave seed out of the settings")
        return named

    def _is_whole(self, run: str) -> bool:
        files = CONFIG_FILE, METRICS_FILE, WEIGHTS_FILE
        return all((self._folder.path / run / file).exists() for file in files)

    def _config_of(self, row: Row) -> RunConfig:
        where = f"{row['run']} in {self._folder.path / RUNS_FILE}"
        return stored_config(self._kind, where, settings_in(row))

    def _under_way(self, finished: Mapping[str, Row]) -> dict[str, RunConfig]:
        configs = {}
        for path in sorted(self._folder.path.glob(f"*/seed-*/{CONFIG_FILE}")):
            name = path.parent.relative_to(self._folder.path).as_posix()
            if (
                name not in finished
                and read_header(path, RUN_VERSION, ["trainer"])["trainer"] == self._name
            ):
                configs[name] = config_in(self._kind, self._name, path.parent)
        return configs

    def _configs(self, inherited: Row, given: Row, grid: Row, seeds: list[int]) -> list[RunConfig]:
        kind = self._kind
        start = kind.former_defaults | inherited if inherited else FIRST_SETTINGS
        shared = kind.overlay(start, given)
        runs = list(itertools.islice(itertools.product(*grid.values(), seeds), MAX_RUNS + 1))
        if not 1 <= len(runs) <= MAX_RUNS:
            raise ValueError(f"a sweep must have from 1 to {MAX_RUNS:,} runs")
        varied = (dict(zip([*grid, "seed"], values, strict=True)) for values in runs)
        return [kind.of(kind.overlay(shared, changes)) for changes in varied]

    def _new_name(self, config: RunConfig, grid: Row) -> str:
        label = " ".join(f"{name}={getattr(config, name)}" for name in grid) or self._name
        # The checksum keeps recipes apart that differ only in settings the label leaves out.
        checksum = digest(recipe_key(self._name, settings_of(config, "seed")))[:8]
        slug = re.sub(r"[^\w.-]+", "-", label, flags=re.ASCII)[:60]
        return f"{slug}-{checksum}/seed-{config.seed}"


def _merged(earlier: Row, grid: Row, settings: Row, trained: list[RunConfig]) -> Row:
    """The `earlier` grid under the new `grid`. A name in `settings` is no longer varied."""
    fixed = {*settings, *(_BUDGET - grid.keys() if _BUDGET & {*settings, *grid} else ())}
    merged = {name: values for name, values in earlier.items() if name not in fixed}
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise TypeError(f"the grid's {name} must be a list of values to try")
        tried = as_stored([getattr(config, name) for config in trained])
        kept = [value for value in merged.get(name, ()) if value in tried]
        merged[name] = kept + [value for value in values if value not in kept]
    return merged


def _as_left_by_version_1(runs: Mapping[str, RunConfig], rows: Mapping[str, Row]) -> Row:
    """Version 1 stored no plan, so the latest run stands for it. With no runs it is empty."""
    if not runs:
        return {"settings": {}, "grid": {}, "seeds": []}
    varied = {
        name: re.findall(r"(?:^| )(\w+)=", rows[name]["recipe"]) for name in runs if name in rows
    }
    latest = list(varied or runs)[-1]
    alike = [runs[name] for name in varied if varied[name] == varied[latest]]
    grid = {
        key: list(dict.fromkeys(getattr(run, key) for run in alike))
        for key in varied.get(latest, ())
    }
    seeds = sorted({config.seed for config in runs.values()})
    return {"settings": settings_of(runs[latest], "seed"), "grid": as_stored(grid), "seeds": seeds}
