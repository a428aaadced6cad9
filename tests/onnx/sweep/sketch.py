"""Builds small ONNX graphs and writes them as cases, with ONNX Runtime's outputs."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

T = TypeVar("T")


class Sketch:
    """A graph that is being drawn at random."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.opset = 21
        self.atol = 1e-4
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: dict[str, np.ndarray] = {}
        self.earlier_outputs: list[str] = []
        self.weights: list[onnx.TensorProto] = []

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def ints(self, count: int, low: int, high: int) -> list[int]:
        return [self.between(low, high) for _ in range(count)]

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.between(0, len(choices) - 1)]

    def floats(self, shape: Sequence[int]) -> np.ndarray:
        return np.asarray(self.rng.uniform(-1, 1, shape), np.float32)

    def input(self, value: np.ndarray) -> str:
        name = f"x{len(self.inputs)}"
        self.inputs[name] = value
        return name

    def constant(self, value: Any, dtype: type | None = None) -> str:
        self.weights.append(
            numpy_helper.from_array(np.asarray(value, dtype), f"w{len(self.weights)}")
        )
        return str(self.weights[-1].name)

    def node(
        self, op: str, inputs: Sequence[str], outputs: int = 1, **attributes: Any
    ) -> list[str]:
        domain, _, name = op.rpartition(".")
        results = [f"t{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(name, inputs, results, domain=domain, **attributes))
        return results

    def model(self) -> onnx.ModelProto:
        """The graph, whose outputs are `earlier_outputs` and the last node's results."""
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
            )
            for name, value in self.inputs.items()
        ]
        names = [*self.earlier_outputs, *self.nodes[-1].output]
        outputs = [onnx.ValueInfoProto(name=name) for name in names]
        graph = helper.make_graph(self.nodes, "sketch", inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def write_case(
    folder: Path, model: bytes, inputs: dict[str, np.ndarray], atol: float, rtol: float = 1e-3
) -> None:
    """Raises what ONNX Runtime raises if it cannot run the model."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    onnxruntime.set_default_logger_severity(4)
    session = onnxruntime.InferenceSession(model, options)
    outputs = session.run(None, inputs)
    (folder / "set0").mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(model)
    flags = []
    for index, declared in enumerate(session.get_inputs()):
        value = inputs[declared.name]
        np.save(folder / "set0" / f"input_{index}.npy", value)
        flags += ["--input-shape", f"{declared.name}={','.join(map(str, value.shape))}"]
    for index, output in enumerate(outputs):
        if isinstance(output, list):  # A ZipMap's maps, which Ingot gives as a tensor.
            output = np.array([list(row.values()) for row in output], np.float32)
        np.save(folder / "set0" / f"output_{index}.npy", output)
    (folder / "case.json").write_text(json.dumps({"atol": atol, "rtol": rtol, "flags": flags}))
