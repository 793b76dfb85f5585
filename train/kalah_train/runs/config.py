"""What a run is asked for: a trainer by name, and its settings. Neither loads torch until used.

Settings are declared, checked, read from TOML, and reconciled with stored ones here.
"""

import dataclasses
import inspect
import math
import numbers
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import kalah_train
from kalah_agents.jobs.folder import Row, refuse_changes
from kalah_agents.loading.imports import import_named, is_import_name
from kalah_env import Rules
from kalah_env.checks import MAX_SEED, one_of, suggestion, whole_number
from kalah_env.files import PathLike, read_text

_CLASSES = {"selfplay": "SelfPlay", "ppo": "PPO", "alphazero": "AlphaZero", "td": "TDTrainer"}
_KINDS = {
    int: "a whole number",
    float: "a number",
    str: "text",
    bool: "true or false",
    tuple: "a list of text or numbers",
}


def setting(
    default: Any,
    help: str,
    lowest: float = -math.inf,
    highest: float = math.inf,
    choices: tuple[str, ...] = (),
) -> Any:
    """A field of a `RunConfig`. It becomes a flag, a key in config files and something to sweep.

    Args:
        default: An int, float, str, bool, or a tuple of text or numbers; or None, if the field is
            annotated as `int | None` or the like.
        help: What `--help` says of it.
        lowest: The least that a number may be.
        highest: The most.
        choices: The words, in lower case, that a text may be.
    """
    about = {"help": help, "range": (lowest, highest), "choices": choices}
    return dataclasses.field(default=default, metadata=about)


def kind_of(field: "dataclasses.Field[Any]") -> Any:
    """A setting's type: as annotated, or else its default's."""
    forms = {kind: (kind, kind | None, kind.__name__, f"{kind.__name__} | None") for kind in _KINDS}
    kind = next((kind for kind in _KINDS if field.type in forms[kind]), type(field.default))
    if kind not in _KINDS or field.default is dataclasses.MISSING:
        raise TypeError(
            f"the setting {field.name} needs a default, and a type: int, float, str, bool or tuple"
        )
    return kind


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """The settings of every trainer. With both budgets, the first to run out ends the run.

    Subclass it to add your own:

    >>> @dataclass(frozen=True, kw_only=True)
    ... class MyConfig(RunConfig):
    ...     width: int = setting(64, "Units in each hidden layer.", 1, 4096)
    >>> config = MyConfig(steps=1e6, pits=4)
    >>> config.steps, config.width, config.rules.pits
    (1000000, 64, 4)
    """

    trainer: ClassVar[str] = "trainer"
    """The table that a config file may put these settings in."""
    default_budget: ClassVar[dict[str, float]] = {"minutes": 5.0}
    """The budget if neither `minutes` nor `steps` is given."""
    former_defaults: ClassVar[dict[str, Any]] = {}
    """For settings added later: what a stored run that lacks them was trained with."""
    shares_out: ClassVar[bool] = True
    """Whether the trainer may call `share_out`. If not, `ray` is refused."""
    naming_agents: ClassVar[tuple[str, ...]] = ()
    """The settings that list agent strings, which may name modules to import."""
    adjustable: ClassVar[tuple[str, ...]] = (
        "minutes",
        "steps",
        "device",
        "threads",
        "checkpoint_seconds",
    )
    """What may change when a run is resumed."""

    minutes: float | None = setting(None, "Time budget.", 1e-4, 1e6)
    steps: int | None = setting(None, "Budget in moves learnt from. Repeatable.", 1, 10**15)
    seed: int = setting(0, "Seed of the weights, games and sampling.", 0, MAX_SEED)
    pits: int = setting(6, "Pits a side.", 1, 8)
    seeds: int = setting(4, "Seeds a pit.", 1, 127)
    capture: str = setting("empty", "Capture rule: empty or standard.")
    device: str = setting("auto", "cpu, cuda, cuda:N, mps, or auto: the trainer's fastest.")
    threads: int | None = setting(None, "CPU threads; by default, as many as help.", 1, 256)
    evaluations: int = setting(20, "How often in the run the policy is graded.", 1, 10_000)
    checkpoint_seconds: float = setting(30.0, "Time between checkpoints.", 0, 1e6)

    def __post_init__(self) -> None:
        members = vars(type(self))
        is_plain = inspect.get_annotations(type(self)) and "__dataclass_fields__" not in members
        if is_plain or any(isinstance(v, dataclasses.Field) for v in members.values()):
            raise TypeError(
                f"decorate {type(self).__name__} with @dataclass(frozen=True, kw_only=True), "
                "and annotate each setting"
            )
        for field in dataclasses.fields(self):
            vars(self)[field.name] = _checked(field, getattr(self, field.name))
        if self.minutes is None and self.steps is None:
            vars(self).update(self.default_budget)
        vars(self)["device"] = device = self.device.strip().lower()
        if not re.fullmatch("cuda:[0-9]{1,3}", device):
            one_of("device", device, ("auto", "cpu", "cuda", "cuda:1", "mps"))
        vars(self)["capture"] = self.rules.capture

    @property
    def rules(self) -> Rules:
        """The game to learn."""
        return Rules(self.pits, self.seeds, self.capture)

    def naming_code(self) -> tuple[str, ...]:
        """The settings whose values would be imported. Resuming takes them only from the user."""
        return tuple(
            name
            for name in self.naming_agents
            if any(is_import_name(spec.strip()) for spec in getattr(self, name))
        )

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """A config from settings whose names may be in any letter case, with dashes."""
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
        spellings = {name.lower(): name for name in names}
        found: dict[str, Any] = {}
        for key, value in settings.items():
            name = re.sub(r"[-\s]", "_", key.strip().lower())
            name = key if key in names else spellings.get(name, name)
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
            content = tomllib.loads(read_text(path))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ValueError(f"{path} is not valid TOML: {error}") from None
        if isinstance(content.get(cls.trainer), dict):
            own_table = content.pop(cls.trainer)
            content |= own_table
        return cls.known(content)


def _checked(field: "dataclasses.Field[Any]", value: Any) -> Any:
    kind, (lowest, highest) = kind_of(field), field.metadata.get("range", (-math.inf, math.inf))
    if value is None and field.default is None:
        return None
    if choices := field.metadata.get("choices"):
        return one_of(field.name, value, choices)
    if kind is int:
        is_round = isinstance(value, float) and value.is_integer()  # People write 5e6.
        return whole_number(field.name, int(value) if is_round else value, lowest, highest)
    if kind is float and isinstance(value, numbers.Real) and not isinstance(value, bool):
        if not lowest <= value <= highest:
            raise ValueError(f"{field.name} must be from {lowest:g} to {highest:g}, not {value}")
        return float(value)
    if kind is tuple:
        items, wanted = value if isinstance(value, list | tuple) else [value], item_kind(field)
        if all(type(item) is wanted or (type(item), wanted) == (int, float) for item in items):
            return tuple(map(wanted, items))
        raise TypeError(f"{field.name} must be a list, each {_KINDS[wanted]}, not {value!r:.50}")
    if isinstance(value, kind) and kind is not float:
        return value
    raise TypeError(f"{field.name} must be {_KINDS[kind]}, not {str(value)[:50]!r}")


def item_kind(field: "dataclasses.Field[Any]") -> Any:
    """The type of a tuple setting's items."""
    return type(field.default[0]) if isinstance(field.default, tuple) and field.default else str


Config = TypeVar("Config", bound=RunConfig)


def stored_config(kind: type[Config], where: object, stored: Row) -> Config:
    """The config that `where` has `stored`.

    A setting that was added since has its former default, and one that has gone is left out.
    """
    names = {field.name for field in dataclasses.fields(kind)}
    try:
        return kind(**{k: v for k, v in (kind.former_defaults | stored).items() if k in names})
    except (ValueError, TypeError) as error:
        raise ValueError(f"{where}: {error}") from None


def continued(where: object, earlier: Config, given: Row, free: Collection[str] = ()) -> Config:
    """`earlier` with the settings `given` now, of which only those that are `free` may differ."""
    stored = dataclasses.asdict(earlier)
    config = earlier.of(earlier.overlay(stored, given))
    refuse_changes(where, stored, dataclasses.asdict(config), free)
    refuse_unasked_imports(where, config, given)
    return config


def refuse_unasked_imports(where: object, config: RunConfig, given: Collection[str]) -> None:
    """For safety, a module that a stored setting names is imported only if it is `given` again."""
    for name in config.naming_code():
        if name not in given:
            raise ValueError(
                f"{where} would import what its {name} name: {getattr(config, name)}. "
                f"If you trust that code, give {name} again"
            )


def trainer_class(trainer: "str | type[kalah_train.Trainer]") -> "type[kalah_train.Trainer]":
    """The class for one of our trainers' names, for `my_module:MyTrainer`, or for itself."""
    kind: Any = trainer
    if isinstance(trainer, str) and is_import_name(trainer.strip()):
        kind = import_named(trainer.strip())
    elif isinstance(trainer, str):
        name = one_of("trainer (yours goes by my_module:MyTrainer)", trainer, _CLASSES)
        kind = getattr(kalah_train, _CLASSES[name])
    if not (isinstance(kind, type) and issubclass(kind, kalah_train.Trainer)):
        raise TypeError(f"a trainer is a subclass of kalah_train.Trainer, and {trainer!r} is not")
    return kind


def is_same_trainer(first: str, second: str) -> bool:
    """One class has several import names, by where it was started from."""
    return first.rpartition(":")[2] == second.rpartition(":")[2]
