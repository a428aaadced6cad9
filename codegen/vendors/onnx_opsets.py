"""Rewrites a model for an older opset. ONNX's own converter lacks most steps down."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnx.parser
import onnxruntime
from contract import Refusal

# These changed their meaning after opset 19, and not only their types and attributes.
CHANGED = {"DFT": 20, "GroupNormalization": 21}
GRID_MODES = {b"linear": b"bilinear", b"cubic": b"bicubic"}


def graphs_of(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_of(attribute.g)


def refuse(node: onnx.NodeProto, older: int) -> Refusal:
    return Refusal(
        "unsupported-operator",
        f"the vendor's compiler takes opset {older}, which has no equal of {node.op_type} as node "
        f"'{node.name or node.output[0]}' uses it",
        f"export the model with opset {older} or earlier",
    )


def schema_at(node: onnx.NodeProto, version: int) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(node.op_type, version)
    except onnx.defs.SchemaError:
        return None


def restate(node: onnx.NodeProto, version: int, older: int) -> bool:
    """Makes the node mean at `older` what it does now, if the same operator can."""
    new, old = schema_at(node, version), schema_at(node, older)
    if new is None or old is None or older < CHANGED.get(node.op_type, 0) <= version:
        return False
    if len(node.input) > old.max_input:
        return False
    added = [each for each in node.attribute if each.name not in old.attributes]
    for each in added:
        default = new.attributes[each.name].default_value if each.name in new.attributes else None
        value = onnx.helper.get_attribute_value
        if default is None or not default.name or value(default) != value(each):
            return False
    for each in added:
        node.attribute.remove(each)
    for each in node.attribute:
        if node.op_type == "GridSample" and each.name == "mode":
            each.s = GRID_MODES.get(each.s, each.s)
    return True


def function_of(inputs: str, nodes: str) -> onnx.FunctionProto:
    head = f'<domain: "expanded", opset_import: ["" : 19]> f ({inputs}) => (y)'
    return onnx.parser.parse_function(f"{head} {{ {nodes} }}")


def attention(node: onnx.NodeProto, types: dict[str, onnx.TypeProto]) -> onnx.FunctionProto | None:
    """Without a cache, on four axes, and in the few operators that an NPU takes."""
    given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    operands = [types[name].tensor_type for name in node.input if name]
    q, k, v = ([dim.dim_value for dim in each.shape.dim] for each in operands[:3])
    if len(q) != 4 or 0 in q + k or any(node.input[4:]) or any(node.output[1:]):
        return None
    if given.get("softcap"):
        return None
    text = ""
    for name, sizes in (("k", k), ("v", v)):  # Neighbouring heads of the query share theirs.
        heads = [head * sizes[1] // q[1] for head in range(q[1])]
        text += f"{name}i = Constant <value_ints = {heads}> ()"
        text += f" {name}h = Gather <axis = 1> ({name}, {name}i) "
    if k[1] == q[1]:
        text = "kh = Identity(k) vh = Identity(v) "
    text += f"""kt = Transpose <perm = [0, 1, 3, 2]> (kh)  raw = MatMul(q, kt)
        f = Constant <value_float = {given.get("scale", q[3] ** -0.5):e}> ()  g = CastLike(f, q)
        l = Constant <value_float = -6e4> ()  low = CastLike(l, q)  s = Mul(raw, g) """
    scores = "s"
    if len(operands) > 3:
        is_bool = operands[3].elem_type == onnx.TensorProto.BOOL
        text += "masked = Where(m, s, low) " if is_bool else "masked = Add(s, m) "
        scores = "masked"
    if given.get("is_causal"):
        text += f"""size = Constant <value_ints = [{q[2]}, {k[2]}]> ()
            ones = ConstantOfShape <value = bool[1] {{1}}> (size)  seen = Trilu <upper = 0> (ones)
            past = Where(seen, {scores}, low) """
        scores = "past"
    text += f"p = Softmax <axis = -1> ({scores})  y = MatMul(p, vh)"
    del node.input[len(operands) :], node.output[1:]
    return function_of(", ".join("qkvm"[: len(operands)]), text)


def rms_norm(node: onnx.NodeProto, types: dict[str, onnx.TypeProto]) -> onnx.FunctionProto:
    """ONNX 1.18's own definition is not a valid graph."""
    given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    rank = len(types[node.input[0]].tensor_type.shape.dim)
    return function_of(
        "x, scale",
        f"""axes = Constant <value_ints = {list(range(given.get("axis", -1) % rank, rank))}> ()
            e = Constant <value_float = {given.get("epsilon", 1e-5):e}> ()  epsilon = CastLike(e, x)
            squares = Mul(x, x)  mean = ReduceMean(squares, axes)  sum = Add(mean, epsilon)
            root = Sqrt(sum)  unit = Div(x, root)  y = Mul(unit, scale)""",
    )


def definition_of(
    node: onnx.NodeProto, version: int, types: dict[str, onnx.TypeProto]
) -> onnx.FunctionProto | None:
    """The operators by which ONNX defines this one, which then names all its attributes."""
    schema: Any = schema_at(node, version)  # onnx's stubs lack its functions.
    if schema is None:
        return None
    if own := {"Attention": attention, "RMSNormalization": rms_norm}.get(node.op_type):
        return own(node, types)
    for name, attribute in schema.attributes.items():
        if attribute.default_value.name and all(each.name != name for each in node.attribute):
            node.attribute.append(attribute.default_value)
    if not schema.has_context_dependent_function:
        return schema.function_body if schema.has_function else None
    operands = [types.get(name, onnx.TypeProto()).SerializeToString() for name in node.input]
    body = schema.get_context_dependent_function(node.SerializeToString(), operands)
    return onnx.FunctionProto.FromString(body) if body else None


def is_faithful(
    node: onnx.NodeProto, body: onnx.FunctionProto, version: int, types: dict[str, onnx.TypeProto]
) -> bool:
    """Whether ONNX Runtime agrees: some releases of ONNX have defined operators wrongly."""
    random = np.random.default_rng(0)
    feeds = {}
    for name in filter(None, node.input):
        tensor = types[name].tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        sizes = [dim.dim_value or 1 for dim in tensor.shape.dim]
        values = random.normal(size=sizes)
        values.reshape(-1, *sizes[-1:])[..., :1] = 1  # A mask leaves something of every row.
        feeds[name] = np.asarray(values if dtype.kind == "f" else values > -1, dtype)
    inputs = [onnx.helper.make_value_info(name, types[name]) for name in feeds]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "check", inputs, outputs),
        opset_imports=[onnx.helper.make_opsetid("", version)],
        ir_version=10,
    )

    def run() -> list[np.typing.NDArray[np.float32]]:
        return list(onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds))

    expected = run()
    call(model, model.graph.node[0], body)
    model = onnx.inliner.inline_local_functions(model)
    try:
        pairs = zip(run(), expected, strict=True)
    except Exception:  # ONNX Runtime's errors have no class in common.
        return False
    return all(np.allclose(a, b, rtol=1e-2, atol=1e-3, equal_nan=True) for a, b in pairs)


def call(model: onnx.ModelProto, node: onnx.NodeProto, body: onnx.FunctionProto) -> None:
    """Makes the node call a function of the model's own."""
    function = model.functions.add()
    function.CopyFrom(body)
    node.domain = function.domain = "expanded"
    node.op_type = function.name = f"{node.op_type}{len(model.functions)}"
    del function.opset_import[:]
    function.opset_import.extend(each for each in model.opset_import if each.domain == "")
    if all(each.domain != "expanded" for each in model.opset_import):
        model.opset_import.append(onnx.helper.make_opsetid("expanded", 1))


def lower_opset(model: onnx.ModelProto, older: int) -> onnx.ModelProto:
    version = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    if version <= older:
        return model
    checked = set()
    while True:
        model = onnx.inliner.inline_local_functions(model)
        typed = onnx.shape_inference.infer_shapes(model, data_prop=True)
        types = {}
        for graph in graphs_of(typed.graph):
            for tensor in graph.initializer:
                types[tensor.name] = onnx.helper.make_tensor_type_proto(
                    tensor.data_type, tensor.dims
                )
            for value in (*graph.input, *graph.value_info, *graph.output):
                if value.type.tensor_type.HasField("shape"):
                    types[value.name] = value.type
        for node in [node for graph in graphs_of(model.graph) for node in graph.node]:
            if node.domain not in ("", "ai.onnx") or restate(node, version, older):
                continue
            is_typed = all(name in types for name in node.input if name)
            if model.functions and not is_typed:
                continue  # The next round may know more.
            body = definition_of(node, version, types) if is_typed else None
            case = (node.op_type, str(node.attribute), *(str(types.get(x)) for x in node.input))
            if body is None or not (case in checked or is_faithful(node, body, version, types)):
                raise refuse(node, older)
            checked.add(case)
            call(model, node, body)
        if not model.functions:
            break
    others = [each for each in model.opset_import if each.domain not in ("", "ai.onnx", "expanded")]
    del model.opset_import[:]
    model.opset_import.extend([onnx.helper.make_opsetid("", older), *others])
    model.ir_version = min(model.ir_version, 9)
    return model
