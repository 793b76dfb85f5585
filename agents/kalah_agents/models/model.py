"""What is asked of a model, and the checks that it gives one answer for each position."""

import copy
import functools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from kalah_agents.jobs.generators import seeded_generators
from kalah_agents.jobs.origin import digest
from kalah_agents.models.jax_model import JaxModel, is_jax_function
from kalah_agents.models.torch_model import TorchModel
from kalah_env import Positions, Rules
from kalah_env.engine.batch import Floats
from kalah_env.usage import TOTAL

ValueKind = Literal["outcome", "margin"]
VALUE_KINDS = ("outcome", "margin")
_PROBES = 11  # No layer of a model is likely to be as wide, so a mixed-up axis shows.
_MIXES = (
    "it mixes the positions of a batch. Run each softmax, mean or maximum over the last axis "
    "(dim=-1), and batch norm in evaluation mode. Or ask it singly: make_agent(lambda board: ...)"
)
_VARIES = (
    "it is random, or remembers. Turn off its dropout and noise. Or make it a bot, which may do "
    "both: make_agent(lambda board: ...)"
)
_WRAPPERS = (
    ("torch.nn", "DataParallel", "module"),
    ("torch.nn.parallel", "DistributedDataParallel", "module"),
    ("torch._dynamo.eval_frame", "OptimizedModule", "_orig_mod"),
)


class Model(Protocol):
    """Judges many positions at once, each for its own mover.

    A value is of one of two kinds. An `"outcome"` is the expected result, from -1 (a loss) to 1 (a
    win), as in AlphaZero. A `"margin"` is the seeds that the mover will still gain, less those
    that the opponent will: the stores so far are left out.

    A position must get the same numbers alone, in any batch and every time. A model that fails
    this, when first asked, is refused. Logits that are probabilities stand for their logarithms.

    Wherever a `Model` is taken, so is a torch module, on any device. It is given
    `positions.observation` as a tensor, in evaluation mode and without gradients. So is a JAX
    function of observations that is jitted, or is a `jax.tree_util.Partial` with its weights.

    >>> def knows_nothing(positions):
    ...     return np.zeros(positions.action_mask.shape), np.zeros(len(positions))
    """

    def __call__(self, positions: Positions, /) -> Sequence[Any]:
        """Predict for `n` unfinished positions.

        Returns:
            `(logits, value)`, as arrays or tensors of shapes `[n, pits]` and `[n]` (or `[n, 1]`).
            A third of shape `[n, pits]`, if given, is the mover's value after each action.
            Entries for illegal actions are ignored. A `Categorical` may stand for the logits, and
            a dict with the keys "logits", "value" and "action_values" for the tuple.
        """


class Prediction(NamedTuple):
    """A model's answer, as contiguous float32 arrays."""

    logits: Floats
    """[n, pits]"""
    value: Floats
    """[n]"""
    action_values: Floats
    """[n, pits]; the value throughout, where the model gives none."""


def as_floats(array: Any) -> Floats:
    """An array, list or tensor from any device as contiguous float32 numbers."""
    if hasattr(array, "detach"):
        array = array.detach().float().cpu().numpy()
    return np.ascontiguousarray(array, np.float32)


def outputs_of(answer: Any) -> list[Any]:
    """A model's answer as a list that starts with its logits, whichever form it came in."""
    if isinstance(answer, Mapping):
        if "logits" not in answer:
            raise ValueError(
                f"the model gave a dict of {', '.join(map(repr, answer))}; "
                "name the entries 'logits' and, for a search, 'value'"
            )
        answer = [answer[name] for name in takewhile(answer.__contains__, Prediction._fields)]
    first, *rest = answer if isinstance(answer, tuple | list) and answer else [answer]
    if isinstance(first, tuple | Mapping) and not hasattr(first, "logits"):
        return outputs_of(first)  # As in (outputs, state).
    logits = getattr(first, "logits", first)
    if not (hasattr(logits, "shape") or isinstance(logits, list | tuple)):
        raise ValueError(f"the model gave a {type(first).__name__}, not an array of logits")
    return [logits, *rest]


def in_batches_of(size: object, model: Callable[[Positions], Any], positions: Positions) -> Any:
    """The answer of a `model` that takes exactly `size` positions, if that is a number."""
    count = len(positions)
    if not isinstance(size, int) or size == count:
        return model(positions)
    batches = (np.arange(first, first + size) % count for first in range(0, count, size))
    parts = [outputs_of(model(positions[batch])) for batch in batches]
    return [np.concatenate(list(map(as_floats, each)))[:count] for each in zip(*parts, strict=True)]


def check_model(ask: Callable[[Positions], Sequence[Floats]], rules: Rules) -> bool:
    """Refuse a model unless its numbers depend on the position alone.

    `ask` gives its logits, and whatever else is used, in shapes `[n, pits]` and `[n]`.

    Returns:
        Whether its logits are probabilities.
    """
    probes, order = Positions.openings(_PROBES, rules, (1, 12), seed=0), np.arange(_PROBES)
    # Each trial's positions, the share of the numbers' range by which they may differ, and why.
    trials = [(order, 0.0, "a second time", _VARIES), (order[::-1], 0.02, "in reverse", _MIXES)]
    trials += [(order[index : index + 1], 0.02, "alone", _MIXES) for index in (3, 7)]
    counters = copy.deepcopy(vars(TOTAL))
    try:
        with seeded_generators(0):
            first = [array.copy() for array in ask(probes)]
            for which, share, how, cause in trials:
                for array, again in zip(first, ask(probes[which]), strict=True):
                    used = probes.action_mask if array.ndim == 2 else order >= 0
                    allowed = _tolerance(array[used], share)
                    are_close = np.isclose(array[which], again, 0, allowed, equal_nan=True)
                    if not are_close[used[which]].all():
                        raise ValueError(f"the model gives other numbers when asked {how}: {cause}")
    finally:
        vars(TOTAL).update(counters)
    # The tolerance is enough for bfloat16.
    return bool((first[0] >= 0).all() and np.allclose(first[0].sum(axis=1), 1, 0, 8e-3))


def _tolerance(numbers: Floats, share: float) -> float:
    """What rounding may do to these numbers, plus a `share` of their range."""
    finite = numbers[np.isfinite(numbers)]
    is_half_precision = not (finite.view(np.int32) & 0x1FFF).any()
    rounding = (2**-5 if is_half_precision else 1e-3) * np.abs(finite).max(initial=0.1)
    return float(rounding + (share * np.ptp(finite.astype(float)) if finite.size else 0))


def logarithm(probabilities: Floats) -> Floats:
    """The logits that stand for `probabilities`."""
    return np.log(np.maximum(probabilities, np.float32(1e-45)))


def predict(model: Model, positions: Positions) -> Prediction:
    """The model's answer, or a `ValueError` that says what is wrong with its form."""
    answer, count, pits = model(positions), len(positions), positions.rules.pits
    if len(outputs := outputs_of(answer)) not in (2, 3):
        size = f" of {len(outputs)}" if isinstance(answer, tuple | list | Mapping) else ""
        raise ValueError(f"a model returns (logits, value), not a {type(answer).__name__}{size}")
    logits, value, *rest = map(as_floats, outputs)
    if value.shape == (count, 1):
        value = value.reshape(count)
    if count == 1:  # It may have been squeezed.
        logits, *rest = map(np.atleast_2d, (logits, *rest))
    shapes = [(count, pits), (count,), (count, pits)]
    for name, array, shape in zip(Prediction._fields, [logits, value, *rest], shapes, strict=False):
        if array.shape != shape:
            raise ValueError(f"the model's {name} came in shape {array.shape}, not {shape}")
    return Prediction(logits, value, rest[0] if rest else np.repeat(value[:, None], pits, axis=1))


def is_instance(candidate: Any, module: str, name: str) -> bool:
    """An instance check that does not import the library to make it."""
    return module in sys.modules and isinstance(candidate, getattr(sys.modules[module], name))


def unwrapped(model: Any) -> Any:
    """The user's own module inside the wrappers that only change how torch runs it."""
    for module, wrapper, inner in _WRAPPERS:
        if is_instance(model, module, wrapper):
            return unwrapped(getattr(model, inner))
    return model


def name_of(model: Any) -> str:
    """What results call a model."""
    inner = model.func if isinstance(model, functools.partial) else unwrapped(model)
    return str(getattr(inner, "__name__", type(inner).__name__))


def rules_of(model: Any) -> Rules | None:
    """The rules that a model says it is for, if it does."""
    rules = getattr(model, "rules", None) or getattr(unwrapped(model), "rules", None)
    return rules if isinstance(rules, Rules) else None


def takes_observations(model: Any) -> bool:
    """Whether it is a torch module or a JAX function, which `as_model` adapts."""
    is_exported = is_instance(model, "torch.export", "ExportedProgram")
    return is_exported or is_instance(model, "torch.nn", "Module") or is_jax_function(model)


class _GraphModel(TorchModel):
    """`torch.export` records the size of a batch, which is a plain number if it is fixed."""

    def run(self, positions: Positions) -> Any:
        inputs = self.module.graph.find_nodes(op="placeholder")
        size = inputs[0].meta["val"].shape[0] if inputs and "val" in inputs[0].meta else None
        return in_batches_of(size, super().run, positions)


def as_model(model: Any) -> Model:
    """A torch module or a JAX function behind its adapter; any other model as it is."""
    if is_instance(model, "torch.export", "ExportedProgram"):
        model = model.module()
    if is_instance(model, "torch.fx", "GraphModule"):
        return _GraphModel(model)
    if is_instance(model, "torch.nn", "Module"):
        return TorchModel(model)
    if is_jax_function(model):
        return JaxModel(model)
    if not callable(model):
        raise TypeError(
            "a model is a torch module, a JAX function or a function of Positions, "
            f"not {type(model).__name__}"
        )
    return model  # type: ignore[no-any-return]


def weights_digest(arrays: Iterable[Any]) -> str:
    """Tells one set of weights from another. Tournament folders store it."""
    return f"weights {digest(*(array.tobytes() for array in arrays))}"


def model_digest(model: Any) -> str:
    """The digest of a model's weights. Changes to a function cannot be seen."""
    return weights_digest(model.tensors().values()) if hasattr(model, "tensors") else "user code"
