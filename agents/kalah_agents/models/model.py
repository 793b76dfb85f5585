"""What a search asks of a model."""

import hashlib
import sys
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from kalah_env import Positions
from kalah_env.engine.batch import Floats

ValueKind = Literal["outcome", "margin"]
VALUE_KINDS = ("outcome", "margin")


class Model(Protocol):
    """Judges many positions at once, each for its own mover.

    A value is of one of two kinds. An `"outcome"` is the expected result, from -1 (a loss) to 1 (a
    win), as in AlphaZero. A `"margin"` is the seeds that the mover will still gain, less those
    that the opponent will: the stores so far are left out.

    Wherever a `Model` is taken, so is a torch module, on any device. It is given
    `positions.observation` as a tensor, in evaluation mode and without gradients.

    >>> def knows_nothing(positions):
    ...     return np.zeros(positions.action_mask.shape), np.zeros(len(positions))
    """

    def __call__(self, positions: Positions, /) -> Sequence[Any]:
        """Predict for `n` unfinished positions.

        Returns:
            `(logits, value)`, as arrays or tensors of shapes `[n, pits]` and `[n]` (or `[n, 1]`).
            A third of shape `[n, pits]`, if given, is the mover's value after each action.
            Entries for illegal actions are ignored.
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


def predict(model: Model, positions: Positions) -> Prediction:
    """The model's answer, or a `ValueError` that says what is wrong with its form."""
    answer, count, pits = model(positions), len(positions), positions.rules.pits
    if not isinstance(answer, tuple | list) or len(answer) not in (2, 3):
        size = f" of {len(answer)}" if isinstance(answer, tuple | list) else ""
        raise ValueError(f"a model returns (logits, value), not a {type(answer).__name__}{size}")
    logits, value, *rest = map(as_floats, answer)
    if value.shape == (count, 1):
        value = value.reshape(count)
    shapes = [(count, pits), (count,), (count, pits)]
    for name, array, shape in zip(Prediction._fields, [logits, value, *rest], shapes, strict=False):
        if array.shape != shape:
            raise ValueError(f"the model's {name} came in shape {array.shape}, not {shape}")
    return Prediction(logits, value, rest[0] if rest else np.repeat(value[:, None], pits, axis=1))


def is_instance(candidate: Any, module: str, name: str) -> bool:
    """An instance check that does not import the library to make it."""
    return module in sys.modules and isinstance(candidate, getattr(sys.modules[module], name))


def as_model(model: Any) -> Model:
    """A torch module behind its adapter; any other model as it is."""
    if is_instance(model, "torch.nn", "Module"):
        from kalah_agents.models.torch_model import TorchModel

        return TorchModel(model)
    if not callable(model):
        raise TypeError(
            f"a model is a torch module or a function of Positions, not {type(model).__name__}"
        )
    return model  # type: ignore[no-any-return]


def weights_digest(arrays: Iterable[Any]) -> str:
    """Tells one set of weights from another. Tournament folders store it."""
    digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
    return f"weights {digest[:16]}"


def model_digest(model: Any) -> str:
    """The digest of a model's weights. Changes to a function cannot be seen."""
    return weights_digest(model.tensors().values()) if hasattr(model, "tensors") else "user code"
