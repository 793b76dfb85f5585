"""Settings: how they are declared, checked and read from TOML."""

import dataclasses
import numbers
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from kalah_agents.models.architectures import ARCHITECTURES, GATED
from kalah_env import Rules
from kalah_env.checks import MAX_SEED, one_of, suggestion, whole_number
from kalah_env.files import PathLike, read_text

MAX_CONFIG_BYTES = 100_000


def setting(
    default: Any, help: str, lowest: float = 0, highest: float = 0, kind: Any = None
) -> Any:
    """A config field. Numbers must lie from `lowest` to `highest`."""
    about = {"help": help, "range": (lowest, highest), "kind": kind or type(default)}
    return dataclasses.field(default=default, metadata=about)


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """The settings of every trainer. With both budgets, the first to run out ends the run."""

    trainer: ClassVar[str]
    default_budget: ClassVar[dict[str, float]]
    adjustable: ClassVar[tuple[str, ...]] = (
        "minutes",
        "steps",
        "device",
        "threads",
        "checkpoint_seconds",
    )
    """What may change when a run is resumed."""

    minutes: float | None = setting(None, "Time budget.", 1e-4, 1e6, float)
    steps: int | None = setting(None, "Budget in moves learnt from. Repeatable.", 1, 10**15, int)
    seed: int = setting(0, "Seed of the weights, games and sampling.", 0, MAX_SEED)
    pits: int = setting(6, "Pits a side.", 1, 8)
    seeds: int = setting(4, "Seeds a pit.", 1, 127)
    capture: str = setting("empty", "Capture rule: empty or standard.")
    architecture: str = setting(GATED, "The network: gated (residual blocks) or plain (ReLU).")
    device: str = setting("auto", "auto, cpu or cuda.")
    threads: int | None = setting(None, "CPU threads; by default one a core, up to 4.", 1, 256, int)
    evaluations: int = setting(20, "How often in the run the network is graded.", 1, 10_000)
    checkpoint_seconds: float = setting(30.0, "Time between checkpoints.", 0, 1e6)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            vars(self)[field.name] = _checked(field, getattr(self, field.name))
        if self.minutes is None and self.steps is None:
            vars(self).update(self.default_budget)
        vars(self)["device"] = one_of("device", self.device, ("auto", "cpu", "cuda"))
        vars(self)["architecture"] = one_of("architecture", self.architecture, ARCHITECTURES)
        vars(self)["capture"] = self.rules.capture

    @property
    def rules(self) -> Rules:
        return Rules(self.pits, self.seeds, self.capture)

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        return cls(**cls.known(settings))

    @staticmethod
    def overlay(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
        """`changes` win. A new budget replaces the old one, whichever unit each is in."""
        budget = {"minutes": None, "steps": None}
        return settings | (budget if budget.keys() & changes.keys() else {}) | changes

    @classmethod
    def known(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The settings under their proper names. An unknown name is an error."""
        names = [field.name for field in dataclasses.fields(cls)]
        found: dict[str, Any] = {}
        for key, value in settings.items():
            name = re.sub(r"[-\s]", "_", key.strip().lower())
            if name not in names:
                raise ValueError(
                    f"unknown {cls.trainer} setting {key[:50]!r}.{suggestion(name, names)} "
                    f"The settings are {', '.join(names)}"
                )
            if name in found:
                raise ValueError(f"the setting {name} is given twice")
            found[name] = value
        return found

    @classmethod
    def read(cls, path: PathLike) -> dict[str, Any]:
        """The settings in a TOML file, at its top or in a table named after the trainer."""
        try:
            content = tomllib.loads(read_text(path, MAX_CONFIG_BYTES))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ValueError(f"{path} is not valid TOML: {error}") from None
        if isinstance(content.get(cls.trainer), dict):
            own_table = content.pop(cls.trainer)
            content |= own_table
        return cls.known(content)


def _checked(field: "dataclasses.Field[Any]", value: Any) -> Any:
    kind, (lowest, highest) = field.metadata["kind"], field.metadata["range"]
    if value is None and field.default is None:
        return None
    if kind is int:
        is_round = isinstance(value, float) and value.is_integer()  # People write 5e6.
        return whole_number(field.name, int(value) if is_round else value, lowest, highest)
    if kind is float and isinstance(value, numbers.Real) and not isinstance(value, bool):
        if not lowest <= value <= highest:
            raise ValueError(f"{field.name} must be from {lowest:g} to {highest:g}, not {value}")
        return float(value)
    if kind is tuple:
        items = [value] if isinstance(value, str) else value
        if isinstance(items, list | tuple) and all(isinstance(item, str) for item in items):
            return tuple(items)
    elif isinstance(value, kind) and kind is not float:
        return value
    wanted = {float: "a number", str: "text", bool: "true or false", tuple: "a list of text"}[kind]
    raise TypeError(f"{field.name} must be {wanted}, not {str(value)[:50]!r}")
