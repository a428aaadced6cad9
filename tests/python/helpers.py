"""Models and processes for the tests."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("INGOT_BUILD_DIR", ROOT / "build")).absolute()


def onnx_model(graph: str, **weights: NDArray[Any]) -> bytes:
    """From a graph in ONNX's text syntax."""
    ml = ', "ai.onnx.ml" : 3' if "ai.onnx.ml" in graph else ""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17{ml}]>{graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    return bytes(model.SerializeToString())


ADD = onnx_model("add (float[1] a, float[1] b) => (float[1] sum) { sum = Add(a, b) }")
# With the state next=total, it adds up its inputs.
RUNNING_SUM = onnx_model(
    """sums (int32[2] x, int32[2] total) => (int32[2] y, int32[2] next) {
         next = Add(x, total)
         y = Neg(next) }"""
)


def random_floats(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def run(
    *command: str | Path, status: int = 0, seconds: int = 300
) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True, timeout=seconds, check=False)
    assert done.returncode == status, done.stderr
    return done


def ingot_json(*arguments: str | Path, status: int = 0) -> Any:
    return json.loads(run("ingot", *arguments, "--json", status=status).stdout)


@contextmanager
def running(*command: str | Path) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def wait_until_serving() -> None:
    status = ["ingot", "daemon", "status"]
    wait_until(lambda: subprocess.run(status, capture_output=True, check=False).returncode == 0)


def farm_labels() -> list[str]:
    return [label for device in ingot_json("devices")["farm"] for label in device["labels"]]


@contextmanager
def worker(device: str, label: str, *flags: str) -> Iterator[subprocess.Popen[bytes]]:
    with running("ingot", "worker", "--device", device, "--label", label, *flags) as process:
        wait_until(lambda: label in farm_labels())
        yield process
