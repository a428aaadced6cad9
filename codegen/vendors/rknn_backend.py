"""--emit rknn: Rockchip's rknn-toolkit2."""

import os
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

from contract import Refusal, Request, require_known, send, serve

CHIPS = (
    *("rk2118", "rk3562", "rk3566", "rk3568", "rk3576", "rk3588"),
    *("rv1103", "rv1103b", "rv1106", "rv1106b", "rv1126b"),
)
MULTI_CORE_CHIPS = ("rk3576", "rk3588")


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
    check("build the model", toolkit.build(do_quantization=False))
    return toolkit


def convert(request: Request, file: Path) -> None:
    send(progress=f"making {file.name}")
    toolkit = build(request)
    check("export the model", toolkit.export_rknn(str(file)))
    toolkit.release()


def compile_model(request: Request, out: Path) -> dict[str, Any]:
    request.require_onnx()
    settings = settings_of(request)
    try:
        convert(request, out / f"{request.name}.rknn")
        return settings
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
    send(diagnostic={"severity": "warning", "message": message})
    return settings_of(replace(request, shapes=request.shapes[:1])) | {"files": files}


if __name__ == "__main__":
    serve(compile_model)
