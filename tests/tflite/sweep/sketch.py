"""Writes small TFLite models as cases, with the reference kernels' outputs."""

from __future__ import annotations

import json
import multiprocessing
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema
from tflite_micro import runtime as micro

Array = np.ndarray[Any, Any]
Sets = list[list[Array]]
QUANTIZED = ("int8", "uint8", "int16")
SETS = 4


def in_child(work: Callable[[], Sets]) -> Sets | None:
    """The reference kernels abort on what they do not take, so they run in a child process."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    pid = os.fork()
    if pid == 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        try:
            writer.send(work())
        finally:
            os._exit(0)
    writer.close()
    try:
        result: Sets = reader.recv()
        return result
    except EOFError:
        return None
    finally:
        os.waitpid(pid, 0)


def run_litert(model: bytes, sets: Sets, kernels: str) -> Sets:
    runner = litert.Interpreter(
        model_content=model, experimental_op_resolver_type=litert.OpResolverType[kernels]
    )
    runner.allocate_tensors()
    results = []
    for inputs in sets:
        for detail, value in zip(runner.get_input_details(), inputs, strict=True):
            runner.set_tensor(detail["index"], value)
        runner.invoke()
        results.append(
            [np.array(runner.get_tensor(d["index"])) for d in runner.get_output_details()]
        )
    return results


def run_micro(model: bytes, sets: Sets, outputs: int) -> Sets:
    runner = micro.Interpreter.from_bytes(model, arena_size=1 << 22)
    results = []
    for inputs in sets:
        for index, value in enumerate(inputs):
            runner.set_input(value, index)
        runner.invoke()
        results.append([np.array(runner.get_output(i)) for i in range(outputs)])
    return results


class Sketch:
    """A seeded model under construction. Tensors are indices; results need no shape."""

    def __init__(self, seed: Sequence[int]) -> None:
        self.random = np.random.default_rng(seed)
        self.model = schema.ModelT()
        self.model.version = 3
        self.model.buffers = [schema.BufferT()]
        self.model.operatorCodes = []
        self.model.subgraphs = []
        self.sets: Sets = [[] for _ in range(SETS)]
        self.tolerance = 0.0  # In steps of an integer result, or beside the usual for floats.
        self.trust_micro = True
        self.kernels = "BUILTIN_REF"
        self.main = self.graph = self.new_graph()

    def new_graph(self) -> Any:
        graph = schema.SubGraphT()
        graph.tensors, graph.operators, graph.inputs, graph.outputs = [], [], [], []
        self.model.subgraphs.append(graph)
        self.graph = graph
        return graph

    def between(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def pick(self, *choices: Any) -> Any:
        return choices[self.between(0, len(choices) - 1)]

    def flip(self) -> bool:
        return self.between(0, 1) == 1

    def shape(self, least: int = 1, most: int = 4) -> list[int]:
        return [self.between(1, 5) for _ in range(self.between(least, most))]

    def affine(self, dtype: str, reach: float = 4) -> tuple[float, int] | None:
        """A scale and zero point whose range is about +-reach."""
        if dtype not in QUANTIZED:
            return None
        scale = reach * self.random.uniform(0.4, 2.5) / (32768 if dtype == "int16" else 128)
        middle = 128 if dtype == "uint8" else 0
        return scale, 0 if dtype == "int16" else middle + self.between(-100, 100)

    def values(self, dtype: str, shape: Sequence[int], limits: Any = None) -> Array:
        if dtype == "bool":
            return np.array(self.random.integers(0, 2, shape), dtype)
        if dtype.startswith("float"):
            return np.array(self.random.uniform(*(limits or (-4, 4)), shape), dtype)
        info = np.iinfo(dtype)
        low, high = limits or ((info.min, info.max) if info.bits < 32 else (max(info.min, -99), 99))
        return np.array(self.random.integers(low, high + 1, shape), dtype)

    def tensor(
        self, dtype: str, shape: Sequence[int] = (), affine: Any = None, axis: int = 0
    ) -> int:
        tensor = schema.TensorT()
        tensor.name = f"t{len(self.graph.tensors)}"
        tensor.type = getattr(schema.TensorType, dtype.upper())
        tensor.shape = list(shape)
        if affine is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.array(affine[0], "float32").reshape(-1)
            tensor.quantization.zeroPoint = [affine[1]] * len(tensor.quantization.scale)
            tensor.quantization.quantizedDimension = axis
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(
        self, dtype: str, shape: Sequence[int], affine: Any = None, limits: Any = None
    ) -> int:
        for inputs in self.sets:
            inputs.append(self.values(dtype, shape, limits))
        self.graph.inputs.append(self.tensor(dtype, shape, affine))
        return int(self.graph.inputs[-1])

    def const(self, values: Any, dtype: str = "int32", affine: Any = None, axis: int = 0) -> int:
        array = np.array(values, dtype)
        index = self.tensor(dtype, array.shape, affine, axis)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(array.tobytes(), "uint8")
        return index

    def state(self, dtype: str, shape: Sequence[int], affine: Any = None) -> int:
        index = self.tensor(dtype, shape, affine)
        self.graph.tensors[index].isVariable = True
        return index

    def output(self, dtype: str, affine: Any = None, shape: Sequence[int] = ()) -> int:
        self.graph.outputs.append(self.tensor(dtype, shape, affine))
        return int(self.graph.outputs[-1])

    def op(
        self, name: str, inputs: Sequence[int], outputs: Any, table: str = "", **options: Any
    ) -> Any:
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.customCode = None if hasattr(schema.BuiltinOperator, name) else name
        code.version = 2 if name == "BROADCAST_TO" else 1  # It never had a first.
        op = schema.OperatorT()
        op.opcodeIndex = len(self.model.operatorCodes)
        op.inputs = list(inputs)
        op.outputs = outputs if isinstance(outputs, list) else [outputs]
        if table:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, table + "Options")
            op.builtinOptions = getattr(schema, table + "OptionsT")()
            for key, value in options.items():
                getattr(op.builtinOptions, key)  # A misspelt field would pass unnoticed.
                setattr(op.builtinOptions, key, value)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(op)
        return op

    def serialized(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def write(self, folder: Path) -> str:
        """Gives the reference that was used, or an empty string if neither runs the model."""
        reference, results = (
            "TFLite",
            in_child(lambda: run_litert(self.serialized(), self.sets, self.kernels)),
        )
        if results:
            for index, result in zip(self.main.outputs, results[0], strict=True):
                self.main.tensors[index].shape = list(result.shape)
        model = self.serialized()
        shaped = results or all(self.main.tensors[i].shape for i in self.main.outputs)
        if self.trust_micro and shaped and not (results and results[0][0].dtype.kind == "f"):
            micro_results = in_child(lambda: run_micro(model, self.sets, len(self.main.outputs)))
            if micro_results:
                shapes = [self.main.tensors[i].shape for i in self.main.outputs]
                results = [
                    [a.reshape(s) for a, s in zip(r, shapes, strict=True)] for r in micro_results
                ]
                reference = "TensorFlow Lite Micro"
        if not results:
            return ""
        for number, (inputs, outputs) in enumerate(zip(self.sets, results, strict=True)):
            (folder / f"set{number}").mkdir(parents=True, exist_ok=True)
            for kind, arrays in (("input", inputs), ("output", outputs)):
                for index, array in enumerate(arrays):
                    np.save(folder / f"set{number}" / f"{kind}_{index}.npy", array)
        floats = any(result.dtype.kind == "f" for result in results[0])
        limits = {"atol": self.tolerance + (5e-5 if floats else 0), "rtol": 1e-4 if floats else 0}
        (folder / "model.tflite").write_bytes(model)
        (folder / "case.json").write_text(json.dumps({"reference": reference, **limits}))
        return reference
