"""Checks the vendors' real compilers on the shared corpus. Not part of CI.

Usage: BACKENDS/KIND/venv/bin/python tests/backends/vendor_check.py rknn|qnn [CASE...]
Run it from the project's root, after deploy/install-backend KIND.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

CORPUS = Path("../shared/corpus").resolve()
INGOT = Path(os.environ.get("INGOT", "build/bin/ingot")).resolve()
sys.path.insert(0, str(Path("codegen/vendors").resolve()))


def compile_case(case, *flags):
    command = [INGOT, "compile", CORPUS / "onnx" / case / "model.onnx", "--name", "net", "--json"]
    return json.loads(subprocess.check_output([*command, "-o", "out", *flags]))


def shapes_of(case):
    flags = json.loads((CORPUS / "onnx" / case / "case.json").read_text())["flags"]
    return flags[1::2]


def check_rknn(case):
    import contract
    import rknn_backend

    sizes = [size for size in (case, f"{case}_16x24") if (CORPUS / "onnx" / size).exists()]
    flags = [f"--shape=s{i}={shape}" for i, size in enumerate(sizes) for shape in shapes_of(size)]
    report = compile_case(case, "-t", "rk3588", "--emit", "rknn", *flags)
    files = report["backends"]["rknn"].get("files", ["net.rknn"])
    print(f"{case}: {files}")
    assert all(Path("out", file).stat().st_size > 0 for file in files)

    # Only a model that the toolkit has just built can be simulated, so it is built again.
    shapes = [{port["name"]: port["shape"] for port in each["inputs"]} for each in report["shapes"]]
    model = CORPUS / "onnx" / case / "model.onnx"
    for size, shape in zip(sizes, shapes, strict=True):
        toolkit = rknn_backend.build(contract.Request("net", "rk3588", model, "onnx", [shape], {}))
        toolkit.init_runtime()
        data = CORPUS / "onnx" / size / "set0"
        inputs = [np.load(file) for file in sorted(data.glob("input_*.npy"))]
        outputs = toolkit.inference(inputs, data_format=["nchw"] * len(inputs))
        for got, file in zip(outputs, sorted(data.glob("output_*.npy")), strict=True):
            a, b = got.astype(float).ravel(), np.load(file).astype(float).ravel()
            cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
            print(f"{size} {file.stem}: cosine similarity {cosine:.5f}")
            assert cosine >= 0.99


def check_qnn(case):
    flags = ["-t", "sm8650", "--emit", "qnn", *(f"--input-shape={s}" for s in shapes_of(case))]
    if not case.endswith("qdq"):
        flags += ["--quantize", "8a8w", "--calibration", CORPUS / "images/sr_x2/calibration"]
    whole = compile_case(case, *flags)["backends"]["qnn"]
    assert not whole["cpu_nodes"] and Path("out/net.qnn.bin").stat().st_size > 0
    split = compile_case(case, *flags, "--backend-option", "cpu=Add")["backends"]["qnn"]
    assert split["cpu_nodes"] and split["contexts"] > 1
    print(f"{case}: {len(whole['npu_nodes'])} nodes on the NPU, or {len(split['npu_nodes'])}")


if __name__ == "__main__":
    check, cases = {
        "rknn": (check_rknn, ["sd_text_encoder", "sd_unet", "sd_vae_decoder"]),
        "qnn": (check_qnn, ["edsr_x2", "edsr_x2_qdq"]),
    }[sys.argv[1]]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[2:] or cases:
            check(name)
