"""An ONNX file as a `Model`. The file is a graph of arithmetic, so opening it runs no code."""

import functools
import hashlib
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from kalah_agents.models.model import Prediction, in_batches_of
from kalah_agents.models.weights import MAX_WEIGHTS_BYTES
from kalah_env import Positions
from kalah_env.files import check_size

_NUMPY_NAMES = {"tensor(float)": "float32", "tensor(double)": "float64"}
_EXTERNAL_FILE = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")  # Then a name of that length.


def _session(source: Path | bytes, save_to: Path | None = None) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise ValueError(
            f"cannot import onnxruntime ({error}); in your clone, run: pip install '.[onnx]'"
        ) from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if save_to is not None:
        options.optimized_model_filepath = str(save_to)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


class OnnxModel:
    """One input takes observations, another may take masks, and any others must have no effect.

    The outputs are logits, values and action values: by those names, or else in that order.
    """

    def __init__(self, path: Path) -> None:
        check_size(path, MAX_WEIGHTS_BYTES)
        # Weights may lie in files beside the graph. ORT's own format holds all, so it can travel.
        with tempfile.TemporaryDirectory() as folder:
            whole = Path(folder) / "model.ort"
            try:
                inputs = _session(path, whole).get_inputs()
            except ValueError:
                raise
            except Exception as error:  # Its errors share no base class.
                raise ValueError(f"{path} is not a usable ONNX model: {error}") from None
            self._graph = whole.read_bytes()
        if not any(len(each.shape) == 2 for each in inputs):
            raise ValueError(
                f"{path} takes {', '.join(f'{each.name} {each.shape}' for each in inputs)}; "
                "a policy takes observations [n, 2 * pits + 2] and, optionally, masks [n, pits]"
            )
        self._digest = _digest_of_files(path)  # ORT's own bytes differ from one load to the next.
        self._has_played = False

    @functools.cached_property
    def _runner(self) -> Any:
        return _session(self._graph)

    @functools.cached_property
    def _inputs(self) -> tuple[Any, Any, list[Any]]:
        """The input for observations, that for masks if there is one, and the others."""
        inputs = self._runner.get_inputs()
        tables = [each for each in inputs if len(each.shape) == 2]
        seen = max(tables, key=lambda each: (not _is_named_mask(each), _width(each) or 0))
        masks = [each for each in tables if each is not seen and _could_be_mask(each, seen)]
        mask = max(masks, key=_is_named_mask, default=None)
        return seen, mask, [each for each in inputs if each is not seen and each is not mask]

    def __call__(self, positions: Positions) -> Any:
        seen, pits = self._inputs[0], positions.rules.pits
        if (width := _width(seen)) not in (None, 2 * pits + 2):
            if width in range(4, 19, 2):
                raise ValueError(f"this model is for {width // 2 - 1} pits, not {pits}")
            raise ValueError(f"this model takes {width} numbers, not {2 * pits + 2} seed counts")
        return in_batches_of(seen.shape[0], self._run, positions)

    def _run(self, positions: Positions) -> list[Any]:
        outputs, others = self._outputs(positions, 0), self._inputs[2]
        if others and not self._has_played:
            again = self._outputs(positions, 1)
            if not np.array_equal(outputs[0], again[0], equal_nan=True):
                names = " and ".join(each.name for each in others)
                raise ValueError(
                    f"its moves depend on the input {names}, but only observations and masks can "
                    "be given. Wrap it in a function from a Board to a move"
                )
        self._has_played = True
        return outputs

    def _outputs(self, positions: Positions, filler: int) -> list[Any]:
        seen, mask, others = self._inputs
        given: list[tuple[Any, Any]] = [(seen, positions.observation)]
        if mask is not None:
            given.append((mask, positions.action_mask))
        for each in others:
            shape = [size if isinstance(size, int) else len(positions) for size in each.shape]
            given.append((each, np.full(shape, filler)))
        feed = {e.name: array.astype(_NUMPY_NAMES.get(e.type, e.type[7:-1])) for e, array in given}
        names = [each.name for each in self._runner.get_outputs()]
        if "logits" in names and "value" in names:
            names = [name for name in Prediction._fields if name in names]
        names.sort(key=lambda name: name != "logits")
        outputs = [np.atleast_1d(each) for each in self._runner.run(names[:3], feed)]
        return outputs if outputs[-1].shape == outputs[0].shape else outputs[:2]

    def tensors(self) -> dict[str, Any]:
        return {"files": np.frombuffer(self._digest, np.uint8)}

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_graph", "_digest", "_has_played")}


def _width(tensor: Any) -> Any:
    return tensor.shape[1] if isinstance(tensor.shape[1], int) else None


def _is_named_mask(tensor: Any) -> bool:
    return "mask" in tensor.name.lower() or "legal" in tensor.name.lower()


def _could_be_mask(tensor: Any, seen: Any) -> bool:
    width, cells = _width(tensor), _width(seen)
    return width is None or cells is None or cells == 2 * width + 2


def _digest_of_files(path: Path) -> bytes:
    """Of the graph, and of the files beside it that it names as holding its weights."""
    graph = path.read_bytes()
    digest = hashlib.sha256(graph)
    names = {graph[at.end() : at.end() + ord(at[1])] for at in _EXTERNAL_FILE.finditer(graph)}
    for file in sorted(path.parent.iterdir()) if names else ():
        if os.fsencode(file.name) in names:
            with file.open("rb") as weights:
                digest.update(hashlib.file_digest(weights, "sha256").digest())
    return digest.digest()
