#!/usr/bin/env python3
"""Times compiled models on this machine's CPU, as a whole and layer by layer.

    tests/bench/host.py MODEL... [--target x86-64-v3] [--layers 10] [--peer] [-- COMPILE OPTIONS]

Figures are the least CPU time of one thread over many runs, so a busy machine hardly moves them.
A folder stands for the model in it; its case.json, if any, gives more compile options.
--peer also times ONNX Runtime or LiteRT, which must then be installed, as numpy must always be.
"""

from __future__ import annotations

import argparse
import ctypes
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
FORMATS = (".onnx", ".tflite")
Report = dict[str, Any]


def build(model: Path, folder: Path, target: str, options: list[str]) -> tuple[Report, Path]:
    """Compiles the model, and links it with layer_clock.c. The daemon caches the objects."""
    ingot = os.environ.get("INGOT", "build/bin/ingot")
    command = [ingot, "compile", str(model), "-t", target, "-o", str(folder), "--name", "net"]
    done = subprocess.run([*command, "--emit", "c,lib", *options], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    report: Report = json.loads((folder / "net.json").read_text())
    library = folder / f"net{time.time_ns()}.so"
    command = [
        "cc",
        "-O2",
        "-shared",
        "-fPIC",
        f"-I{folder}",
        *report["cflags"],
        "-o",
        str(library),
    ]
    sources = [str(HERE / "layer_clock.c"), str(folder / "libnet.a")]
    subprocess.run([*command, *sources, *report["ldflags"]], check=True)
    return report, library


def sample_inputs(report: Report) -> list[np.ndarray]:
    """Small values, since wider integers are usually indices."""
    random = np.random.default_rng(0)
    inputs = []
    for port in report["inputs"]:
        dtype = np.dtype(port["dtype"])
        limit = 100 if dtype.itemsize == 1 else 2
        inputs.append(np.asarray(random.uniform(0, limit, port["shape"])).astype(dtype))
    return inputs


def least_seconds(call: Callable[[], object], budget: float) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = time.thread_time()
        call()
        times.append(time.thread_time() - start)
    return min(times)


def peer(model: Path, inputs: list[np.ndarray]) -> Callable[[], object]:
    if model.suffix == ".onnx":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(model, options)
        feed = {slot.name: value for slot, value in zip(session.get_inputs(), inputs, strict=True)}
        return lambda: session.run(None, feed)

    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=str(model), num_threads=1)
    interpreter.allocate_tensors()
    slots = [slot["index"] for slot in interpreter.get_input_details()]

    def call() -> None:
        for slot, value in zip(slots, inputs, strict=True):
            interpreter.set_tensor(slot, value)
        interpreter.invoke()

    return call


class Network:
    def __init__(self, library: Path, report: Report, inputs: list[np.ndarray]) -> None:
        self.library = ctypes.CDLL(str(library))
        self.library.net_input.restype = ctypes.c_void_p
        self.memory = np.zeros(report["arena_bytes"] + 64, np.uint8)
        self.arena = ctypes.c_void_p(-(-self.memory.ctypes.data // 64) * 64)
        self.layers = len(report["layers"])
        if self.library.net_init(self.arena) != 0:
            sys.exit("this CPU cannot run code for the target")
        self.copies = [
            (ctypes.c_void_p(self.library.net_input(self.arena, i)), x.tobytes())
            for i, x in enumerate(inputs)
        ]

    def run(self, spent: object = None) -> None:
        for slot, data in self.copies:
            ctypes.memmove(slot, data, len(data))
        self.library.timed_run(self.arena, spent)

    def layer_seconds(self, runs: int) -> np.ndarray:
        spent = np.zeros((runs, self.layers))
        for row in spent:
            self.run(ctypes.c_void_p(row.ctypes.data))
        return np.asarray(spent.min(axis=0))


def print_kernels(report: Report, source: str, seconds: np.ndarray, count: int) -> None:
    """The slowest kernels, each with the operations in the comment above its C."""
    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3))
    for layer, spent in zip(report["layers"], seconds, strict=True):
        totals[layer["kernel"]] += (spent, layer["macs"], 1)
    comments = {k: text for text, k in re.findall(r"\* inputs ([^/]*?)\*/\nvoid net_(\w+)", source)}
    for kernel, (spent, macs, calls) in sorted(totals.items(), key=lambda x: -x[1][0])[:count]:
        comment = comments.get(kernel, "")
        shapes = (
            re.findall(r"\[[\d,]+\]", comment)[:1] + re.findall(r"(\[[\d,]*\]) =", comment)[-1:]
        )
        operations = " ".join(re.findall(r" = (\w+(?: \w*size=\S+)?)", comment))
        name = kernel.removeprefix("vector_")[:-8]
        print(
            f"  {spent * 1e6:9.1f} us {calls:3.0f}x {macs / spent / 1e9:6.1f} GMAC/s"
            f"  {name:17} {'>'.join(shapes)} {operations:.90}"
        )


def measure(path: Path, args: argparse.Namespace, options: list[str]) -> float:
    """Prints one model's figures, and gives its speed over the peer's."""
    model = path if path.is_file() else next(p for p in path.iterdir() if p.suffix in FORMATS)
    if (path / "case.json").is_file():
        options = json.loads((path / "case.json").read_text()).get("flags", []) + options
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(args.keep, path.stem) if args.keep else Path(temporary)
        report, library = build(model, folder, args.target, options)
        inputs = sample_inputs(report)
        network = Network(library, report, inputs)
        library.unlink()
        source = (folder / "net_kernels.c").read_text()
    ours = least_seconds(network.run, args.seconds)
    macs = sum(layer["macs"] for layer in report["layers"])
    line = f"{path.stem:24} {ours * 1e3:9.3f} ms {macs / ours / 1e9:6.1f} GMAC/s"
    ratio = 1.0
    if args.peer:
        theirs = least_seconds(peer(model, inputs), args.seconds)
        ratio = theirs / ours
        line += f"   peer {theirs * 1e3:9.3f} ms {ratio:5.2f}x"
    print(line, flush=True)
    if args.layers:
        runs = min(100, max(2, int(args.seconds / ours)))
        print_kernels(report, source, network.layer_seconds(runs), args.layers)
    return ratio


def main() -> None:
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--target", default="host")
    parser.add_argument("--layers", type=int, default=0, help="list this many slowest kernels")
    parser.add_argument("--peer", action="store_true", help="compare with ONNX Runtime or LiteRT")
    parser.add_argument("--seconds", type=float, default=0.2, help="CPU time per figure")
    parser.add_argument("--keep", metavar="DIR", help="leave the generated C here")
    args = parser.parse_args(sys.argv[1:split])
    ratios = [measure(path, args, sys.argv[split + 1 :]) for path in args.models]
    if args.peer:
        print(f"{statistics.geometric_mean(ratios):.2f}x the peer's speed (geometric mean)")


if __name__ == "__main__":
    main()
