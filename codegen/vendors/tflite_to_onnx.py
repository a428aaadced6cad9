"""Usage: tflite_to_onnx.py MODEL SHAPES RUNS TF2ONNX_FLAG...

Runs tf2onnx, in a process of its own since TensorFlow and the vendors' tools do not share one well.
SHAPES is a JSON object of the inputs' sizes. RUNS gets a pickle of what TensorFlow Lite computes
for some made-up inputs, against which the conversion can be checked.
"""

import copy
import json
import pickle
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow
from onnx_parts import MOVES
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils
from tf2onnx import convert
from tf2onnx.optimizer import q_dq_optimizer

RUNS = 4


def name_every_tensor(model: Any, input_names: list[str]) -> None:
    """tf2onnx tells tensors apart by their names, which a file may repeat or leave out."""
    for number, graph in enumerate(model.subgraphs):
        graph.name = graph.name or f"graph{number}".encode()
        uses = Counter(tensor.name for tensor in graph.tensors)
        has_names = number == 0 and len(input_names) == len(graph.inputs)
        inputs = dict(zip(graph.inputs, input_names, strict=True)) if has_names else {}
        for index, tensor in enumerate(graph.tensors):
            if not tensor.name or uses[tensor.name] > 1:
                tensor.name = inputs.get(index, f"graph{number}/tensor{index}").encode()


def flatten_before_dense_layers(model: Any) -> None:
    """tf2onnx drops the bias of a FULLY_CONNECTED whose input it has to flatten itself."""
    reshape = schema.OperatorCodeT()
    reshape.builtinCode = reshape.deprecatedBuiltinCode = schema.BuiltinOperator.RESHAPE
    model.operatorCodes.append(reshape)
    for graph in model.subgraphs:
        for dense in list(graph.operators or ()):
            options = dense.builtinOptions
            if not isinstance(options, schema.FullyConnectedOptionsT) or options.keepNumDims:
                continue
            source, weights = (graph.tensors[index] for index in dense.inputs[:2])
            if source.shape is None or len(source.shape) == 2:
                continue
            flat, sizes, data = copy.copy(source), schema.TensorT(), schema.BufferT()
            flat.name, flat.buffer, flat.shapeSignature = None, 0, [-1, weights.shape[1]]
            flat.shape = [np.prod(source.shape) // weights.shape[1], weights.shape[1]]
            data.data = np.array(flat.shapeSignature, np.int32).view(np.uint8)
            sizes.type, sizes.shape, sizes.buffer = schema.TensorType.INT32, [2], len(model.buffers)
            step = schema.OperatorT()
            step.opcodeIndex = len(model.operatorCodes) - 1
            step.inputs = [dense.inputs[0], len(graph.tensors)]
            step.outputs = [len(graph.tensors) + 1]
            dense.inputs = [*step.outputs, *dense.inputs[1:]]
            model.buffers.append(data)
            graph.tensors += [sizes, flat]
            graph.operators.insert(graph.operators.index(dense), step)


def keep_steps_around_layers() -> None:
    """tf2onnx would run whatever moves elements on bare integers, which few ONNX tools take."""
    moves = q_dq_optimizer.is_tensor_op
    q_dq_optimizer.is_tensor_op = lambda graph, node: (
        moves(graph, node) if node.type in MOVES else None
    )


def sample_runs(file: str, shapes: dict[str, list[int]]) -> list[Any]:
    """Each has the inputs, and each output with its zero point. States carry over between them."""
    interpreter = tensorflow.lite.Interpreter(file)
    for port in interpreter.get_input_details():
        if port["name"] in shapes:
            interpreter.resize_tensor_input(port["index"], shapes[port["name"]])
    interpreter.allocate_tensors()
    random, runs = np.random.default_rng(0), []
    for _ in range(RUNS):
        feeds = {}
        for port in interpreter.get_input_details():
            values = random.uniform(0, 1, port["shape"])
            if not np.issubdtype(port["dtype"], np.floating):
                is_real = port["quantization"][0] > 0  # Other integers are mostly positions.
                values = values * np.iinfo(port["dtype"]).max if is_real else values > 0.5
            feeds[port["name"]] = np.asarray(values).astype(port["dtype"])
            interpreter.set_tensor(port["index"], feeds[port["name"]])
        interpreter.invoke()
        outputs = {
            port["name"]: (interpreter.get_tensor(port["index"]), port["quantization"][1])
            for port in interpreter.get_output_details()
        }
        runs.append((feeds, outputs))
    return runs


def main(file: str, shapes_text: str, runs: str, *flags: str) -> None:
    shapes = json.loads(shapes_text)
    model = flatbuffer_utils.read_model(file)
    flatten_before_dense_layers(model)
    name_every_tensor(model, list(shapes))
    flatbuffer_utils.write_model(model, file)
    Path(runs).write_bytes(pickle.dumps(sample_runs(file, shapes)))
    sys.argv[1:] = ["--tflite", file, *flags]
    keep_steps_around_layers()
    convert.main()


if __name__ == "__main__":
    main(*sys.argv[1:])
