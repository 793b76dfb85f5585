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
from kalah_env import Positions

_NUMPY_NAMES = {"tensor(float)": "float32", "tensor(double)": "float64"}
_EXTERNAL_FILE = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")  # Then a name of that length.


class OnnxModel:
    """One input takes observations, another may take masks, and any others must have no effect.

    The outputs are logits, values and action values: by those names, or else in that order.
    """

    def __init__(self, path: Path) -> None:
        """Read the graph, and the files of weights that it names, so that it can travel."""
        self._path, self._graph, self._has_played = path, (graph := path.read_bytes()), False
        found = _EXTERNAL_FILE.finditer(graph)
        names = {Path(os.fsdecode(graph[at.end() : at.end() + ord(at[1])])) for at in found}
        inside = sorted(name for name in names if not name.anchor and ".." not in name.parts)
        self._weights = {name: (path.parent / name).read_bytes() for name in inside}
        inputs = self._session.get_inputs()
        if not any(len(each.shape) == 2 for each in inputs):
            raise ValueError(
                f"{path} takes {', '.join(f'{each.name} {each.shape}' for each in inputs)}; "
                "a policy takes observations [n, 2 * pits + 2] and, optionally, masks [n, pits]"
            )

    @functools.cached_property
    def _session(self) -> Any:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        try:
            import onnxruntime
        except ImportError as error:
            raise ValueError(f"{error}; in your clone, run: pip install '.[onnx]'") from None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            graph = Path(folder, self._path.name)
            for name, content in [*self._weights.items(), (graph, self._graph)]:
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(content)
            try:
                return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
            except Exception as error:  # Its errors share no base class.
                raise ValueError(f"{self._path} is not a usable ONNX model: {error}") from None

    @functools.cached_property
    def _inputs(self) -> tuple[Any, Any, list[Any]]:
        """The input for observations, that for masks if there is one, and the others."""
        inputs = self._session.get_inputs()
        seen, *tables = sorted((each for each in inputs if len(each.shape) == 2), key=_rank)
        masks = (each for each in tables[::-1] if _width(each) in (0, _width(seen) // 2 - 1))
        mask = next(masks if _width(seen) else reversed(tables), None)
        return seen, mask, [each for each in inputs if each is not seen and each is not mask]

    def __call__(self, positions: Positions) -> Any:
        (seen, _, others), cells = self._inputs, 2 * positions.rules.pits + 2
        if _width(seen) not in (0, cells):
            raise ValueError(
                f"this model takes {_width(seen)} numbers, but {positions.rules} has {cells} seed "
                "counts; give the rules that it is for"
            )
        outputs = in_batches_of(seen.shape[0], self._run, positions)
        if others and not self._has_played:
            again = in_batches_of(seen.shape[0], functools.partial(self._run, filler=1), positions)
            if not np.array_equal(outputs[0], again[0], equal_nan=True):
                raise ValueError(
                    f"its moves depend on the input {' or '.join(each.name for each in others)}, "
                    "which we cannot give. Wrap it in a function from a Board to a move"
                )
        self._has_played = True
        return outputs

    def _run(self, positions: Positions, filler: int = 0) -> list[Any]:
        seen, mask, others = self._inputs
        given: list[tuple[Any, Any]] = [(seen, positions.observation)]
        if mask is not None:
            given.append((mask, positions.action_mask))
        for each in others:
            shape = [size if isinstance(size, int) else len(positions) for size in each.shape]
            given.append((each, np.full(shape, filler)))
        feed = {e.name: array.astype(_NUMPY_NAMES.get(e.type, e.type[7:-1])) for e, array in given}
        names = [each.name for each in self._session.get_outputs()]
        if "logits" in names and "value" in names:
            names = [name for name in Prediction._fields if name in names]
        names.sort(key=lambda name: name != "logits")
        outputs = [np.atleast_1d(each) for each in self._session.run(names[:3], feed)]
        return outputs if outputs[-1].shape == outputs[0].shape else outputs[:2]

    def tensors(self) -> dict[str, Any]:
        digests = b"".join(hashlib.sha256(each).digest() for each in self._weights.values())
        return {"files": np.frombuffer(hashlib.sha256(self._graph + digests).digest(), np.uint8)}

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in vars(self).keys() - {"_session", "_inputs"}}


def _width(tensor: Any) -> int:
    return tensor.shape[1] if isinstance(tensor.shape[1], int) else 0


def _rank(tensor: Any) -> tuple[bool, int]:
    """Observations come first: they are the widest input that is not named as a mask."""
    return bool(re.search("mask|legal", tensor.name, re.I)), -_width(tensor)
