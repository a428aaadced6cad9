"""Cuts an ONNX graph around the nodes that must stay on the CPU, and joins the pieces again."""

from dataclasses import dataclass

import onnx
import onnx.reference
from contract import require_known

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
MOVES = ("Reshape", "Transpose")  # They keep a tensor's format, so converters put them on integers.


@dataclass
class Part:
    on_cpu: bool
    nodes: list[onnx.NodeProto]


def fix_shapes(model: onnx.ModelProto, shapes: dict[str, list[int]]) -> onnx.ModelProto:
    for port in model.graph.input:
        for dim, size in zip(
            port.type.tensor_type.shape.dim, shapes.get(port.name, ()), strict=False
        ):
            dim.dim_value = size
    for port in model.graph.output:
        port.type.tensor_type.ClearField("shape")
    del model.graph.value_info[:]
    return onnx.shape_inference.infer_shapes(model, data_prop=True)


def needed_for(nodes: list[onnx.NodeProto], names: set[str]) -> list[onnx.NodeProto]:
    kept = []
    for node in reversed(nodes):
        if not names.isdisjoint(node.output):
            kept.append(node)
            names = names | set(node.input)
    return kept[::-1]


def has_subgraphs(graph: onnx.GraphProto) -> bool:
    """Such a graph's values may be read by more than its nodes' inputs."""
    return any(attribute.HasField("g") for node in graph.node for attribute in node.attribute)


def store_constants(model: onnx.ModelProto, names: set[str]) -> bool:
    """Computes those of `names` that are constant, and says whether there were any."""
    graph = model.graph
    if has_subgraphs(graph):
        return False
    constant = {tensor.name for tensor in graph.initializer} | {""}
    folded: list[str] = []
    for node in graph.node:
        if constant.issuperset(node.input):
            constant.update(node.output)
            folded += [name for name in node.output if name in names]
    if not folded:
        return False
    cone = onnx.helper.make_graph(
        needed_for(list(graph.node), set(folded)), "cone", [], [], graph.initializer
    )
    # The evaluator has the quantisation operators from this version on.
    values = onnx.reference.ReferenceEvaluator(cone, opsets={"": 21}).run(folded, {})
    graph.initializer.extend(map(onnx.numpy_helper.from_array, values, folded))
    others = [node for node in graph.node if set(folded).isdisjoint(node.output)]
    live = needed_for(others, {port.name for port in graph.output})
    graph.ClearField("node")
    graph.node.extend(live)
    return True


def outputs_of(model: onnx.ModelProto, op_type: str) -> set[str]:
    return {name for node in model.graph.node if node.op_type == op_type for name in node.output}


def cut(graph: onnx.GraphProto, kept: list[str]) -> list[Part]:
    """Runs of nodes, in order. A node's quantisation steps go with it, as accelerators need."""
    known = {name for node in graph.node for name in (node.name, node.op_type) if name}
    for name in kept:
        require_known(name, known, "node or operator type")
    maker = {output: node for node in graph.node for output in node.output}
    outputs = {port.name for port in graph.output}
    parts: list[Part] = []
    part_of: dict[str, Part] = {}

    def add(node: onnx.NodeProto, part: Part) -> None:
        for name in node.input:
            source = maker.get(name)
            copied = source is not None and source.op_type in (DEQUANTIZE, "Constant")
            if source is not None and copied and source not in part.nodes:
                add(source, part)
        part.nodes.append(node)
        part_of.update(dict.fromkeys(node.output, part))

    for node in graph.node:
        if node.op_type in (DEQUANTIZE, "Constant") and outputs.isdisjoint(node.output):
            continue
        if node.op_type in (QUANTIZE, DEQUANTIZE) and node.input[0] in part_of:
            add(node, part_of[node.input[0]])
            continue
        on_cpu = node.name in kept or node.op_type in kept
        if not parts or parts[-1].on_cpu != on_cpu:
            parts.append(Part(on_cpu, []))
        add(node, parts[-1])
    return parts


def extract(model: onnx.ModelProto, part: Part, parts: list[Part]) -> onnx.ModelProto:
    """`part` as a model of its own."""
    graph = model.graph
    types = {info.name: info for info in (*graph.value_info, *graph.input, *graph.output)}
    stored = {tensor.name: tensor for tensor in graph.initializer}
    made = [name for node in part.nodes for name in node.output]
    read = dict.fromkeys(name for node in part.nodes for name in node.input if name)
    wanted = {port.name for port in graph.output}
    for other in parts:
        own = {name for node in other.nodes for name in node.output}
        wanted.update(name for node in other.nodes for name in node.input if name not in own)
    piece = onnx.helper.make_graph(
        part.nodes,
        graph.name or "part",
        [types[name] for name in read if name not in stored and name not in made],
        [types[name] for name in made if name in wanted],
        [stored[name] for name in read if name in stored],
    )
    return onnx.helper.make_model(
        piece, opset_imports=model.opset_import, ir_version=max(model.ir_version, 4)
    )


def join(model: onnx.ModelProto, pieces: list[onnx.ModelProto]) -> onnx.ModelProto:
    """The pieces, which are in order, as one model with the inputs and outputs of `model`."""
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs = [port for port in model.graph.input if port.name not in stored]
    graph = onnx.helper.make_graph([], model.graph.name or "model", inputs, model.graph.output)
    opsets = {}
    for index, piece in enumerate(pieces):
        # What is inside a piece may be inside another too.
        ports = {port.name for port in (*piece.graph.input, *piece.graph.output)} | {""}
        for tensor in piece.graph.initializer:
            tensor.name = f"part{index}/{tensor.name}"
        for node in piece.graph.node:
            if node.name and node.op_type != "EPContext":  # Its name is that of its QNN graph.
                node.name = f"part{index}/{node.name}"
            for names in (node.input, node.output):
                names[:] = [name if name in ports else f"part{index}/{name}" for name in names]
        graph.node.extend(piece.graph.node)
        graph.initializer.extend(piece.graph.initializer)
        graph.value_info.extend(port for port in piece.graph.output if port not in graph.output)
        opsets.update({opset.domain: opset for opset in piece.opset_import})
    return onnx.helper.make_model(
        graph, opset_imports=opsets.values(), ir_version=pieces[0].ir_version
    )
