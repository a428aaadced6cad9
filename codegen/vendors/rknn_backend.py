"""--emit rknn: Rockchip's rknn-toolkit2."""

import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_models
import onnx_opsets
import onnx_parts
from contract import Refusal, Request, require_known, send, serve, tell

CHIPS = (
    *("rk2118", "rk3562", "rk3566", "rk3568", "rk3576", "rk3588"),
    *("rv1103", "rv1103b", "rv1106", "rv1106b", "rv1126b"),
)
MULTI_CORE_CHIPS = ("rk3576", "rk3588")
INTEGER_CHIPS = ("rv1103", "rv1103b", "rv1106", "rv1106b")
FLOAT_CHIPS = ("rk2118",)
NEWEST_OPSET = 19
LOG = Path("toolkit.log")
CHANGED_TYPE = re.compile(r"default (?:in|out)put dtype of '(.*)' is changed from '\w+' to '(\w+)'")


def settings_of(request: Request) -> dict[str, Any]:
    require_known(request.target, CHIPS, "Rockchip NPU target")
    for key in request.options:
        require_known(key, ("optimization_level", "single_core"), "rknn option")
    level = request.options.get("optimization_level", "3")
    require_known(level, "0123", "optimization_level")
    single_core = request.options.get("single_core", "false")
    require_known(single_core, ("false", "true"), "value for single_core")

    settings: dict[str, Any] = {"target_platform": request.target, "optimization_level": int(level)}
    if request.target in MULTI_CORE_CHIPS:
        settings["single_core_mode"] = single_core == "true"
    if len(request.shapes) > 1:
        settings["dynamic_input"] = [list(inputs.values()) for inputs in request.shapes]
    return settings


def check(step: str, status: int | None) -> None:
    if status not in (0, None):
        raise Refusal("tool-failed", f"the toolkit could not {step}", "its log follows")


def store_as_tensors(model: onnx.ModelProto) -> None:
    """The toolkit fails on a Constant that holds plain numbers."""
    dtypes = {"value_int": np.int64, "value_float": np.float32}
    for graph in onnx_opsets.graphs_of(model.graph):
        for each in (
            a for node in graph.node if node.op_type == "Constant" for a in node.attribute
        ):
            if dtype := dtypes.get(each.name.removesuffix("s")):
                values = np.array(onnx.helper.get_attribute_value(each), dtype)
                each.CopyFrom(
                    onnx.helper.make_attribute("value", onnx.numpy_helper.from_array(values))
                )


def refuse_cubic_resizing(model: onnx.ModelProto) -> None:
    """The toolkit has none, and crashes on it."""
    for node in (node for graph in onnx_opsets.graphs_of(model.graph) for node in graph.node):
        if node.op_type == "Resize" and any(each.s == b"cubic" for each in node.attribute):
            raise Refusal(
                "unsupported-operator",
                f"the toolkit has no cubic Resize, as in node '{node.name or node.output[0]}'",
                "export the model with linear or nearest resizing",
            )


def prepare(request: Request) -> tuple[Request, onnx.ModelProto]:
    """The request with a model that the toolkit takes for its chip."""
    # The toolkit makes inputs of four axes channels-last, so a TFLite model's end as they were.
    request, model = onnx_models.as_onnx(request, channels_first=True)
    refuse_cubic_resizing(model)
    lacks = {"int16", "uint16"} | ({"int8", "uint8"} if request.target in FLOAT_CHIPS else set())
    if onnx_models.unquantize(model, lacks):
        tell("note", "the NPU lacks the model's integer type, so it computes in float16")
    if request.target in INTEGER_CHIPS and not onnx_models.is_quantized(model):
        raise Refusal(
            "invalid-option",
            f"the NPU of the {request.target} computes only in 8-bit integers",
            "give a float model --quantize 8a8w --calibration DIR",
        )
    if len(request.shapes) == 1:
        model = onnx_parts.fix_shapes(model, request.shapes[0])
    model = onnx_opsets.lower_opset(model, NEWEST_OPSET)
    store_as_tensors(model)
    file = request.model.with_name(".prepared.onnx")  # Beside its external data.
    file.write_bytes(model.SerializeToString())
    return replace(request, model=file), model


def describe_ports(model: onnx.ModelProto, shape: dict[str, list[int]]) -> dict[str, Any]:
    """What the file takes and gives. The toolkit's log says which types it changed."""
    changed = dict(CHANGED_TYPE.findall(LOG.read_text(errors="replace")))
    graph = onnx_parts.fix_shapes(model, shape).graph
    steps = onnx_models.quantization_steps(graph)

    def describe(port: onnx.ValueInfoProto, is_input: bool) -> dict[str, Any]:
        tensor = port.type.tensor_type
        own = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
        dtype = changed.get(port.name, "float16" if own == "float32" else own)
        sizes = [dim.dim_value for dim in tensor.shape.dim]
        entry: dict[str, Any] = {"name": port.name, "dtype": dtype, "shape": sizes}
        if len(sizes) == 4 and is_input:
            entry |= {"shape": [sizes[axis] for axis in (0, 2, 3, 1)], "layout": "NHWC"}
        form = onnx_models.format_of(model, steps[port.name]) if port.name in steps else None
        if form and dtype.endswith("int8"):
            shift = 128 if (form[2], dtype) == ("uint8", "int8") else 0
            entry |= {"scale": form[0], "zero_point": form[1] - shift}
        return entry

    return {
        "inputs": [describe(port, True) for port in onnx_models.ports_of(model)],
        "outputs": [describe(port, False) for port in graph.output],
    }


@contextmanager
def copying_output(file: Path) -> Iterator[None]:
    """What is printed meanwhile, by native code too, goes to `file` and afterwards to the log."""
    sys.stdout.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with file.open("w") as copy:
        for descriptor in saved:
            os.dup2(copy.fileno(), descriptor)
    try:
        yield
    finally:
        sys.stdout.flush()
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)
        print(file.read_text(errors="replace"), end="", flush=True)


def build(request: Request) -> Any:
    """Gives the toolkit with the model built, ready to export or to simulate."""
    settings = settings_of(request)
    os.environ["TQDM_DISABLE"] = "1"  # Progress bars would fill the log.
    from rknn.api import RKNN  # Slow, so only once the request is known to be good.

    toolkit = RKNN()
    check("take the settings", toolkit.config(**settings))
    first = request.shapes[0]
    fixed = {"inputs": list(first), "input_size_list": list(first.values())}
    shapes = {} if "dynamic_input" in settings else fixed
    check("load the model", toolkit.load_onnx(model=str(request.model), **shapes))
    # A model that Ingot or another tool quantised carries its own scales.
    with copying_output(LOG):
        check("build the model", toolkit.build(do_quantization=False))
    return toolkit


def convert(request: Request, file: Path) -> None:
    send(progress=f"making {file.name}")
    toolkit = build(request)
    check("export the model", toolkit.export_rknn(str(file)))
    toolkit.release()


def compile_model(request: Request, out: Path) -> dict[str, Any]:
    settings_of(request)
    request, model = prepare(request)

    def ports() -> dict[str, Any]:
        each = [describe_ports(model, shape) for shape in request.shapes]
        return each[0] if len(each) == 1 else {"shapes": each}

    try:
        convert(request, out / f"{request.name}.rknn")
        return settings_of(request) | ports()
    except Exception:
        if len(request.shapes) == 1:
            raise
        traceback.print_exc()
    # The toolkit's support for several shapes is experimental, and fails on some good models.
    (out / f"{request.name}.rknn").unlink(missing_ok=True)
    files = [f"{request.name}.rknn.{index}" for index in range(len(request.shapes))]
    for file, shape in zip(files, request.shapes, strict=True):
        convert(replace(request, shapes=[shape]), out / "one.rknn")
        (out / "one.rknn").rename(out / file)
    message = f"the toolkit cannot put these shapes in one file; each has one: {', '.join(files)}"
    tell("warning", message)
    return settings_of(replace(request, shapes=request.shapes[:1])) | ports() | {"files": files}


if __name__ == "__main__":
    serve(compile_model)
