"""Checks Rockchip's and Qualcomm's real compilers, on models of its own. Not part of CI.

Usage: BACKENDS/KIND/venv/bin/python tests/backends/vendor_check.py rknn|qnn [MODEL...]
Run it from the project's root, after deploy/install-backend KIND. A MODEL is a further ONNX or
TFLite file of fixed shapes.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

INGOT = Path(os.environ.get("INGOT", "build/bin/ingot")).resolve()
SHAPES = Path("examples/shapes/shapes.tflite").resolve()
sys.path.insert(0, str(Path("codegen/vendors").resolve()))
RANDOM = np.random.default_rng(0)
FAMILIES = ("rk2118", "rk3562", "rk3566", "rk3576", "rk3588", "rv1106", "rv1106b", "rv1126b")


def save_model(opset, layers, **weights):
    text = f'<ir_version: 10, opset_import: ["" : {opset}]> g (float[1,3,8,8] x) => (float y)'
    model = onnx.parser.parse_model(f"{text} {{ {layers} }}")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    for name, sizes in weights.items():
        values = RANDOM.normal(0, 0.3, sizes).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(onnx.shape_inference.infer_shapes(model), "m.onnx")
    return Path("m.onnx")


def cnn(opset):
    layers = """a = Conv <pads = [1, 1, 1, 1]> (x, w, b)  r = Relu(a)
                p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r)
                c = Conv(p, v)  s = Add(c, p)  f = Flatten(s)  y = Gemm(f, m)"""
    return save_model(opset, layers, w=(8, 3, 3, 3), b=(8,), v=(8, 8, 1, 1), m=(128, 10))


def newest_operators():
    layers = """a = Conv(x, w)  n = GroupNormalization <num_groups = 2> (a, s, b)  g = Gelu(n)
                r = RMSNormalization(g, t)  k = Conv(x, u)
                y = Attention <is_causal = 1> (r, k, k)"""
    return save_model(23, layers, w=(4, 3, 1, 1), s=(4,), b=(4,), t=(8,), u=(2, 3, 1, 1))


def quantize(scheme="8a8w"):
    np.save("samples.npy", RANDOM.uniform(-1, 1, (16, 1, 3, 8, 8)).astype(np.float32))
    return ["--quantize", scheme, "--calibration", "samples.npy"]


def ingot(model, *flags):
    command = [INGOT, "compile", model, "--name", "net", "--json", "-o", "out", *flags]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)


def expect_alike(got, expected, what):
    a, b = got.astype(float).ravel(), expected.astype(float).ravel()
    cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
    print(f"CHECKED {what}: {cosine:.5f}")
    assert cosine >= 0.99


def simulate(model, chip, *flags):
    """Only a model that the toolkit has just built can be simulated, so this is its back end."""
    import contract
    import rknn_backend

    contract.EVENTS_DESCRIPTOR = os.open(os.devnull, os.O_WRONLY)
    given = model
    if flags:
        # Ingot's quantiser knows the chip only if it is to emit for it.
        assert ingot(model, "-t", chip, "--emit", "rknn", *flags)["ok"]
        given = Path("out/net.qdq.onnx")
    request = contract.Request("net", chip, given, "onnx", [{}], {})
    request, _ = rknn_backend.prepare(request)
    toolkit = rknn_backend.build(request)
    assert toolkit.export_rknn("net.rknn") == 0
    toolkit.init_runtime()
    feeds = {k: RANDOM.uniform(-1, 1, v).astype(np.float32) for k, v in request.shapes[0].items()}
    got = toolkit.inference(list(feeds.values()), data_format=["nchw"] * len(feeds))
    for a, b in zip(got, onnxruntime.InferenceSession(str(model)).run(None, feeds), strict=True):
        opset = onnx.load(model).opset_import[0].version
        expect_alike(a, b, f"{chip}, opset {opset}, {flags[1] if flags else 'float'}")


def simulate_file(model, chip):
    """Against Ingot's own C, so that a TFLite model is checked from before its conversion."""
    import contract
    import rknn_backend

    contract.EVENTS_DESCRIPTOR = os.open(os.devnull, os.O_WRONLY)
    report = ingot(model, "-t", "c")
    shapes = {port["name"]: port["shape"] for port in report["inputs"]}
    given = Path(shutil.copyfile(model, f"given{model.suffix}"))
    request = contract.Request("net", chip, given, model.suffix[1:], [shapes], {})
    toolkit = rknn_backend.build(rknn_backend.prepare(request)[0])
    toolkit.init_runtime()
    feeds, flags = [], []
    for index, port in enumerate(report["inputs"]):
        values = RANDOM.uniform(0, 100 if port["dtype"].endswith("int8") else 2, port["shape"])
        feeds.append(values.astype(port["dtype"]))
        np.save(f"x{index}.npy", feeds[-1])
        flags += ["--input", f"x{index}.npy"]
    subprocess.run([INGOT, "run", model, *flags, "-o", "expected"], check=True)
    layout = "nhwc" if model.suffix == ".tflite" else "nchw"
    for index, got in enumerate(toolkit.inference(feeds, data_format=[layout] * len(feeds))):
        expect_alike(got, np.load(f"expected/output_{index}.npy"), f"{chip}, {model}")


def in_child(check, *arguments):
    """The toolkit keeps state between chips, and can crash on it."""
    sys.stdout.flush()
    if os.fork() == 0:
        try:
            check(*arguments)
            sys.stdout.flush()
            os._exit(0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    assert os.wait()[1] == 0, arguments


def check_rknn(models):
    os.environ["TQDM_DISABLE"] = "1"
    import rknn.api  # noqa: F401  Once, since it is slow.

    # Each opset and each family, in floats and quantised.
    for opset in range(13, 24):
        chip = FAMILIES[opset % len(FAMILIES)]
        in_child(simulate, cnn(opset), "rk3588" if chip.startswith("rv110") else chip)
        in_child(simulate, cnn(opset), chip, *quantize())
    in_child(simulate, newest_operators(), "rk3588")
    in_child(simulate, cnn(21), "rk3588", *quantize("16a8w"))
    cubic = "s = Constant <value_floats = [1.0, 1.0, 2.0, 2.0]> ()"
    cubic += ' y = Resize <mode = "cubic"> (x, , s)'
    assert "cubic Resize" in str(ingot(save_model(19, cubic), "-t", "rk3588", "--emit", "rknn"))
    assert "8-bit" in str(ingot(cnn(21), "-t", "rv1106", "--emit", "rknn")["diagnostics"])

    report = ingot(cnn(21), "-t", "rk3588", "--emit", "rknn", *quantize())["backends"]["rknn"]
    (port,) = report["inputs"]
    assert (port["dtype"], port["shape"], port["scale"] > 0) == ("int8", [1, 8, 8, 3], True)
    for model in models:
        in_child(simulate_file, model, "rk3588")
    assert ingot(SHAPES, "-t", "rk3588", "--emit", "rknn")["ok"]


def check_qnn(models):
    flags = ["-t", "sm8650", "--emit", "qnn"]
    for more in ([], quantize(), quantize("16a8w")):
        whole = ingot(cnn(23), *flags, *more)["backends"]["qnn"]
        assert not whole["cpu_nodes"] and Path("out/net.qnn.bin").stat().st_size > 0
    split = ingot(cnn(23), *flags, *quantize(), "--backend-option", "cpu=Add")["backends"]["qnn"]
    assert split["cpu_nodes"] and split["contexts"] > 1
    for model in models:
        print("CHECKED", ingot(model, *flags)["backends"])


if __name__ == "__main__":
    files = [SHAPES, *(Path(name).resolve() for name in sys.argv[2:])]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        {"rknn": check_rknn, "qnn": check_qnn}[sys.argv[1]](files)
