"""An ONNX file as a `Model`. The file is a graph of arithmetic, so opening it runs no code."""

import functools
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from kalah_agents.models.weights import MAX_WEIGHTS_BYTES
from kalah_env import Positions
from kalah_env.files import check_size

_NUMPY_NAMES = {"float": "float32", "double": "float64"}


def _session(source: Path | bytes, save_to: Path | None = None) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError:
        raise ValueError("onnxruntime is not installed; install kalah-env's `onnx` extra") from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if save_to is not None:
        options.optimized_model_filepath = str(save_to)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


class OnnxModel:
    """The first input takes observations and a second, if any, action masks.

    The first output is logits and a second, if any, values.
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
        if not 1 <= len(inputs) <= 2 or any(len(each.shape) != 2 for each in inputs):
            raise ValueError(
                f"{path} takes {', '.join(f'{each.name} {each.shape}' for each in inputs)}; "
                "a policy takes observations [n, 2 * pits + 2] and, optionally, masks [n, pits]"
            )

    @functools.cached_property
    def _runner(self) -> Any:
        return _session(self._graph)

    def __call__(self, positions: Positions) -> list[Any]:
        inputs = self._runner.get_inputs()
        count, exported = len(positions), inputs[0].shape[0]
        size = exported if isinstance(exported, int) else count  # Exporters fix it by default.
        arrays = positions.observation, positions.action_mask
        parts = []
        for first in range(0, count, size):
            rows = np.arange(first, first + size) % count
            feed = {
                each.name: array[rows].astype(_NUMPY_NAMES.get(each.type[7:-1], each.type[7:-1]))
                for each, array in zip(inputs, arrays, strict=False)
            }
            parts.append([np.atleast_1d(each) for each in self._runner.run(None, feed)[:2]])
        return [np.concatenate(outputs)[:count] for outputs in zip(*parts, strict=True)]

    def tensors(self) -> dict[str, Any]:
        return {"graph": np.frombuffer(self._graph, np.uint8)}

    def __getstate__(self) -> dict[str, Any]:
        return {"_graph": self._graph}
