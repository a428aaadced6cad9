"""--emit qnn: Qualcomm's QNN compiler, through ONNX Runtime's execution provider."""

import hashlib
from pathlib import Path
from typing import Any

import onnx
import onnx_models
import onnx_parts
import onnxruntime
import onnxruntime_qnn
from contract import Refusal, Request, require_known, send, serve

PROVIDER = "QNNExecutionProvider"

# The SoC's number in QNN, and the version of its Hexagon tensor processor.
SOCS = {
    "sa8295": (39, 68),
    "sm8450": (36, 69),
    "sm8475": (42, 69),
    "sxr2230p": (53, 69),
    "sm8550": (43, 73),
    "ssg2115p": (46, 73),
    "ssg2125p": (58, 73),
    "sxr1230p": (45, 73),
    "sm8650": (57, 75),
    "sm8750": (69, 79),
    "sxr2330p": (75, 79),
    "sm8850": (87, 81),
}


def offload(piece: onnx.ModelProto, soc: str) -> onnx.ModelProto:
    """`piece` with an EPContext node, which holds a context binary, for each run that QNN takes."""
    # QNN names its graphs after the file, and the pieces of one model need different names.
    data = piece.SerializeToString()
    source = Path(hashlib.sha256(data).hexdigest()[:16] + ".onnx")
    source.write_bytes(data)
    result = source.with_suffix(".context.onnx")

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("ep.context_enable", "1")
    options.add_session_config_entry("ep.context_embed_mode", "1")
    options.add_session_config_entry("ep.context_file_path", str(result))
    number, version = SOCS[soc]
    options.add_provider_for_devices(
        [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER],
        {
            "backend_path": onnxruntime_qnn.get_qnn_htp_path(),
            "soc_model": str(number),
            "htp_arch": str(version),
            "offload_graph_io_quantization": "0",
        },
    )
    onnxruntime.InferenceSession(str(source), options)
    if not result.exists():
        return piece
    compiled = onnx.load(result)
    # A layer with a float output runs in floats, so its weights are best stored as floats.
    left = onnx_parts.outputs_of(compiled, onnx_parts.DEQUANTIZE)
    return offload(piece, soc) if onnx_parts.store_constants(piece, left) else compiled


def labels(nodes: list[onnx.NodeProto]) -> list[str]:
    plumbing = (onnx_parts.QUANTIZE, onnx_parts.DEQUANTIZE, "Constant", "EPContext")
    return [node.name or node.output[0] for node in nodes if node.op_type not in plumbing]


def describe(port: onnx.ValueInfoProto) -> dict[str, Any]:
    tensor = port.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    return {"name": port.name, "dtype": dtype, "shape": [dim.dim_value for dim in tensor.shape.dim]}


def compile_model(request: Request, out: Path) -> dict[str, Any]:
    require_known(request.target, SOCS, "Snapdragon target")
    for key in request.options:
        require_known(key, ("cpu",), "qnn option")
    if len(request.shapes) > 1:
        raise Refusal(
            "invalid-option", "a QNN context has one shape", "compile each under its own name"
        )
    is_tflite = request.model_format == "tflite"
    request, model = onnx_models.as_onnx(request)
    if is_tflite:  # The NPU's activations are unsigned, and only such pairs are made so.
        onnx_models.wrap_integers(model)
    onnx.load_external_data_for_model(model, str(request.model.parent))
    onnx_models.quantize_before_clamps(model)
    model = onnx_parts.fix_shapes(model, request.shapes[0])
    # Quantisers sometimes leave weights to be quantised at run time, which no NPU takes.
    onnx_parts.store_constants(model, onnx_parts.outputs_of(model, onnx_parts.QUANTIZE))
    kept = [name for name in request.options.get("cpu", "").split(",") if name]
    parts = onnx_parts.cut(model.graph, kept)

    onnxruntime.register_execution_provider_library(PROVIDER, onnxruntime_qnn.get_library_path())
    pieces = []
    for index, part in enumerate(parts):
        send(progress=f"compiling part {index + 1} of {len(parts)}")
        piece = onnx_parts.extract(model, part, parts) if kept else model
        pieces.append(piece if part.on_cpu else offload(piece, request.target))

    nodes = [node for piece in pieces for node in piece.graph.node]
    contexts = [node for node in nodes if node.op_type == "EPContext"]
    if not contexts:
        raise Refusal(
            "unsupported-operator", "the NPU takes none of the model's nodes", "its log follows"
        )
    if len(nodes) == 1:
        binary = onnx.helper.get_node_attr_value(contexts[0], "ep_cache_context")
        (out / f"{request.name}.qnn.bin").write_bytes(binary)
    on_cpu = labels(nodes)
    on_npu = [label for label in labels(list(model.graph.node)) if label not in set(on_cpu)]
    onnx.save(
        onnx_parts.join(model, pieces) if kept else pieces[0], out / f"{request.name}.qnn.onnx"
    )
    return {
        "soc": request.target,
        "inputs": [describe(port) for port in onnx_models.ports_of(model)],
        "outputs": [describe(port) for port in model.graph.output],
        "contexts": len(contexts),
        "npu_nodes": on_npu,
        "cpu_nodes": on_cpu,
    }


if __name__ == "__main__":
    serve(compile_model)
