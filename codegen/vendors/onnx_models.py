"""A request's model as ONNX, in a form that a vendor's compiler takes."""

import json
import os
import pickle
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnx_parts
import onnxruntime
from contract import Refusal, Request, send
from onnx_parts import DEQUANTIZE, MOVES, QUANTIZE

ROUNDING_SHARE = 0.15  # Of an output, by which two ways to round a quantised network may differ.


def ports_of(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    stored = {tensor.name for tensor in model.graph.initializer}
    return [port for port in model.graph.input if port.name not in stored]


def join_dense_layers(model: onnx.ModelProto) -> None:
    """NPUs take an integer bias only as part of a Gemm, whose filters are rows."""
    graph = model.graph
    maker = {name: node for node in graph.node for name in node.output}
    stored = {tensor.name: tensor for tensor in graph.initializer}
    readers = Counter(name for node in graph.node for name in node.input)
    inferred = onnx.shape_inference.infer_shapes(model).graph.value_info
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in inferred}

    def integers_of(name: str) -> onnx.TensorProto | None:
        step = maker.get(name)
        return stored.get(step.input[0]) if step and step.op_type == DEQUANTIZE else None

    for node in [node for node in graph.node if node.op_type == "Add"]:
        product, bias = maker.get(node.input[0]), integers_of(node.input[1])
        if not (product and bias and product.op_type == "MatMul" and len(bias.dims) == 1):
            continue
        weights = integers_of(product.input[1])
        if not weights or ranks.get(node.input[0]) != 2:
            continue
        if any(readers[name] > 1 for name in (node.input[0], product.input[1], weights.name)):
            continue
        rows = onnx.numpy_helper.to_array(weights).T
        weights.CopyFrom(onnx.numpy_helper.from_array(rows, weights.name))
        step = maker[product.input[1]]
        del step.attribute[:]
        step.attribute.append(onnx.helper.make_attribute("axis", 0))
        node.op_type = "Gemm"
        node.input[:] = [*product.input, node.input[1]]
        node.attribute.append(onnx.helper.make_attribute("transB", 1))
        graph.node.remove(product)
    del graph.value_info[:]


def require_same_results(converted: Path, runs: Path, channels_first: list[str]) -> None:
    """tf2onnx gets some operators wrong without a word, and drops states."""
    options = onnxruntime.SessionOptions()
    # Its integer kernels saturate on some CPUs.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(str(converted), options)
    errors: dict[str, float] = defaultdict(float)
    allowed: dict[str, float] = defaultdict(float)
    for feeds, outputs in pickle.loads(runs.read_bytes()):
        feeds |= {name: feeds[name].transpose(0, 3, 1, 2) for name in channels_first}
        for name, got in zip(outputs, session.run(list(outputs), feeds), strict=True):
            expected, zero = outputs[name]
            step = 1e-5 if expected.dtype.kind == "f" else 2
            got, expected = (np.nan_to_num(x.astype(float)).ravel() for x in (got, expected))
            errors[name] += np.abs(got - expected).sum() if got.size == expected.size else np.inf
            allowed[name] += (ROUNDING_SHARE * np.abs(expected - zero) + step).sum()
    if wrong := [name for name in errors if errors[name] > allowed[name]]:
        raise Refusal(
            "unsupported-operator",
            f"converted to ONNX for the vendor, the model gives other values for '{wrong[0]}'",
            "export the model as ONNX from its framework",
        )


def convert_tflite(request: Request, channels_first: bool) -> Request:
    """With `channels_first`, so are the inputs of four axes that the request has shapes for."""
    send(progress="converting the model to ONNX")
    file, runs = request.model.with_suffix(".onnx"), request.model.with_suffix(".runs")
    command = [str(request.model), json.dumps(request.shapes[0]), str(runs)]
    command += ["--output", str(file), "--opset", "17"]
    moved = [
        name for name, sizes in request.shapes[0].items() if channels_first and len(sizes) == 4
    ]
    if moved:
        command += ["--inputs-as-nchw", ",".join(moved)]
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("tflite_to_onnx.py"), *command],
        env=os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"},
        check=False,
    )
    model = onnx.load(file) if done.returncode == 0 else onnx.ModelProto()
    # It leaves an operator that it cannot convert as it is, and succeeds.
    left = sorted({node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type)})
    if done.returncode != 0 or left:
        raise Refusal(
            "unsupported-operator",
            f"{', '.join(left) or 'the TFLite model'} cannot be converted to ONNX for the vendor",
            "export the model as ONNX from its framework",
        )
    join_dense_layers(model)
    onnx.save(model, file)
    require_same_results(file, runs, moved)
    shapes = [
        {name: [s[0], s[3], s[1], s[2]] if name in moved else s for name, s in each.items()}
        for each in request.shapes
    ]
    return replace(request, model=file, model_format="onnx", shapes=shapes)


def as_onnx(request: Request, channels_first: bool = False) -> tuple[Request, onnx.ModelProto]:
    """The request then has the shape of every input. External data stays in its files."""
    if request.model_format == "tflite":
        request = convert_tflite(request, channels_first)
    model = onnx.load(request.model, load_external_data=False)
    shapes = []
    for given in request.shapes:
        declared = {
            port.name: [dim.dim_value for dim in port.type.tensor_type.shape.dim]
            for port in ports_of(model)
        }
        for name in given.keys() - declared.keys():
            raise Refusal("invalid-option", f"the model has no input '{name}'")
        for name, sizes in (declared | given).items():
            if 0 in sizes:
                raise Refusal(
                    "invalid-option",
                    f"input '{name}' has a size that its file leaves open",
                    f"add --input-shape {name}=SIZES",
                )
        shapes.append(declared | given)
    return replace(request, shapes=shapes), model


def format_of(model: onnx.ModelProto, node: onnx.NodeProto) -> tuple[float, int, str] | None:
    """The scale, zero point and type of a step of quantisation, if it has one of each."""
    stored = {
        tensor.name: tensor for tensor in model.graph.initializer if tensor.name in node.input
    }
    if not set(node.input[1:]) <= stored.keys():
        return None
    scale, *rest = (onnx.numpy_helper.to_array(stored[name], "model") for name in node.input[1:])
    zero = rest[0] if rest else np.zeros((), np.uint8)
    return (scale.item(), int(zero.item()), zero.dtype.name) if scale.size == 1 else None


def quantization_steps(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    """For each tensor before or after a step of quantisation, that step."""
    steps = {
        name: node
        for node in graph.node
        if node.op_type in (QUANTIZE, DEQUANTIZE)
        for name in (node.input[0], node.output[0])
    }
    for node in (*graph.node, *reversed(graph.node)):
        if node.op_type in MOVES:
            for near, far in ((node.input[0], node.output[0]), (node.output[0], node.input[0])):
                if near in steps:
                    steps.setdefault(far, steps[near])
    return steps


def wrap_integers(model: onnx.ModelProto) -> None:
    """Leaves quantised tensors only between a QuantizeLinear and a DequantizeLinear."""
    graph = model.graph
    steps = quantization_steps(graph)
    typed = onnx.shape_inference.infer_shapes(model).graph
    bytes_ = (onnx.TensorProto.INT8, onnx.TensorProto.UINT8)
    values = (*typed.input, *typed.value_info, *typed.output)
    integers = steps.keys() & {x.name for x in values if x.type.tensor_type.elem_type in bytes_}
    nodes = []

    def convert(kind: str, source: str, result: str, like: str) -> None:
        nodes.append(onnx.helper.make_node(kind, [source, *steps[like].input[1:]], [result]))

    # The integers of a port get another name, and the port becomes their real values.
    inputs = [port for port in ports_of(model) if port.name in integers]
    outputs = [port for port in graph.output if port.name in integers]
    inner = {port.name: port.name + "/integers" for port in inputs + outputs}
    for port in inputs:
        convert(QUANTIZE, port.name, inner[port.name], port.name)
    for index, node in enumerate(graph.node):
        like = node.output[0]
        for names in (node.input, node.output):
            names[:] = [inner.get(name, name) for name in names]
        if node.op_type not in MOVES or like not in integers:
            nodes.append(node)
            continue
        convert(DEQUANTIZE, node.input[0], f"real/{index}", like)
        result, node.input[0], node.output[0] = node.output[0], f"real/{index}", f"moved/{index}"
        nodes.append(node)
        convert(QUANTIZE, node.output[0], result, like)
    for port in outputs:
        convert(DEQUANTIZE, inner[port.name], port.name, port.name)
    for port in inputs + outputs:
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    graph.ClearField("node")
    graph.node.extend(nodes)


def quantize_before_clamps(model: onnx.ModelProto) -> None:
    """A layer runs in integers only if its own result is quantised, or if the range does the work
    of the clamp after it. Rounding before a clamp as well changes nothing."""
    graph = model.graph
    maker = {name: node for node in graph.node for name in node.output}
    readers = Counter(name for node in graph.node for name in node.input)
    readers.update(port.name for port in graph.output)
    for step in [node for node in graph.node if node.op_type == QUANTIZE]:
        clamp, form = maker.get(step.input[0]), format_of(model, step)
        if not (clamp and form and clamp.op_type in ("Relu", "Clip")) or readers[step.input[0]] > 1:
            continue
        layer = maker.get(clamp.input[0])
        if not layer or layer.op_type == DEQUANTIZE or form[1] == np.iinfo(form[2]).min:
            continue
        place = list(graph.node).index(clamp)
        for offset, kind in enumerate((QUANTIZE, DEQUANTIZE)):
            operands, result = [clamp.input[0], *step.input[1:]], f"{step.input[0]}/{kind}"
            added = onnx.helper.make_node(kind, operands, [result], domain=step.domain)
            clamp.input[0] = result
            graph.node.insert(place + offset, added)


def is_quantized(model: onnx.ModelProto) -> bool:
    """Whether tensors that depend on the inputs are."""
    stored = {tensor.name for tensor in model.graph.initializer}
    return any(
        node.op_type.startswith("QLinear")
        or (node.op_type in (QUANTIZE, DEQUANTIZE) and node.input[0] not in stored)
        for node in model.graph.node
    )


def unquantize(model: onnx.ModelProto, types: set[str]) -> bool:
    """Leaves in floats each tensor that is rounded to one of `types`. Says whether any was."""
    graph = model.graph
    stored = {tensor.name for tensor in graph.initializer}
    found = False
    for node in graph.node:
        form = format_of(model, node) if node.op_type in (QUANTIZE, DEQUANTIZE) else None
        if form is None or form[2] not in types or node.input[0] in stored:
            continue
        found = True
        ports = {port.name for port in (*graph.input, *graph.output)}
        if (node.output[0] if node.op_type == QUANTIZE else node.input[0]) in ports:
            raise Refusal(
                "invalid-model",
                f"this NPU takes no input or output of {form[2]}",
                "quantise with float inputs and outputs",
            )
        limits = np.iinfo(form[2])
        low, high = (form[0] * (limit - form[1]) for limit in (limits.min, limits.max))
        # Quantisers leave out a ReLU whose work the range does.
        is_relu = node.op_type == QUANTIZE and low == 0
        node.op_type = "Clip" if is_relu else "Identity"
        del node.input[1:], node.attribute[:]
        for index, limit in enumerate((low, high) if is_relu else ()):
            node.input.append(f"{node.output[0]}/limit{index}")
            value = np.array(limit, np.float32)
            graph.initializer.append(onnx.numpy_helper.from_array(value, node.input[-1]))
    if found:
        del graph.value_info[:]
    if not is_quantized(model) and (weights := onnx_parts.outputs_of(model, DEQUANTIZE)):
        onnx.load_external_data_for_model(model, "model")
        onnx_parts.store_constants(model, weights)
        read = {name for node in graph.node for name in node.input}
        for index in reversed(range(len(graph.initializer))):
            if graph.initializer[index].name not in read and not onnx_parts.has_subgraphs(graph):
                del graph.initializer[index]
    return found
