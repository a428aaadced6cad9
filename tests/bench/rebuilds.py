#!/usr/bin/env python3
"""Times whole `ingot compile --emit lib` commands, each beside its yardstick, in one run.

Needs numpy and onnx, to write two ResNets and a 100 MB model with seeded weights. The TFLite rows
need the corpus, and are left out without it. A time is the best of several runs, and the runs of a
command and of its yardstick alternate, so that both meet the same load.
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

Command = Sequence[str | Path]
THREE_LINES = "int twice(int x) {\n  return 2 * x;\n}\n"


class Network:
    """An ONNX graph under construction."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def weight(self, *shape: int) -> str:
        values = self.random.standard_normal(shape, np.float32) * np.float32(0.03)
        self.weights.append(numpy_helper.from_array(values, f"w{len(self.weights)}"))
        return str(self.weights[-1].name)

    def node(self, kind: str, *inputs: str, **attributes: list[int]) -> str:
        output = f"t{len(self.nodes)}"
        node = helper.make_node(kind, inputs, [output])
        node.attribute.extend(helper.make_attribute(k, v) for k, v in attributes.items())
        self.nodes.append(node)
        return output

    def conv(self, x: str, inputs: int, outputs: int, size: int, stride: int) -> str:
        weights, bias = self.weight(outputs, inputs, size, size), self.weight(outputs)
        return self.node("Conv", x, weights, bias, pads=[size // 2] * 4, strides=[stride] * 2)

    def save(self, path: Path, input_shape: list[int]) -> None:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, input_shape)
        y = helper.make_tensor_value_info(self.nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "net", [x], [y], self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def write_resnet18(path: Path, seed: int) -> None:
    """With its batch normalisations folded, as exporters write it."""
    net = Network(seed)
    x = net.node("Relu", net.conv("x", 3, 64, 7, 2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    inputs = 64
    for outputs in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = outputs // inputs
        y = net.conv(
            net.node("Relu", net.conv(x, inputs, outputs, 3, stride)), outputs, outputs, 3, 1
        )
        shortcut = x if stride == 1 else net.conv(x, inputs, outputs, 1, stride)
        x, inputs = net.node("Relu", net.node("Add", y, shortcut)), outputs
    x = net.node("Flatten", net.node("GlobalAveragePool", x))
    net.node("Gemm", x, net.weight(512, 1000), net.weight(1000))
    net.save(path, [1, 3, 224, 224])


def write_resnet50(path: Path, seed: int, head_seed: int) -> None:
    net = Network(seed)
    x = net.node("Relu", net.conv("x", 3, 64, 7, 2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    inputs = 64
    for width in [64] * 3 + [128] * 4 + [256] * 6 + [512] * 3:
        outputs = 4 * width
        stride = 2 if outputs == 2 * inputs else 1
        y = net.node("Relu", net.conv(x, inputs, width, 1, 1))
        y = net.conv(net.node("Relu", net.conv(y, width, width, 3, stride)), width, outputs, 1, 1)
        shortcut = x if inputs == outputs else net.conv(x, inputs, outputs, 1, stride)
        x, inputs = net.node("Relu", net.node("Add", y, shortcut)), outputs
    x = net.node("Flatten", net.node("GlobalAveragePool", x))
    net.random = np.random.default_rng(head_seed)
    net.node("Gemm", x, net.weight(2048, 1000), net.weight(1000))
    net.save(path, [1, 3, 224, 224])


def write_wide_model(path: Path, small_layer_seed: int) -> None:
    """100 MB of weights, with a layer of 100 KB in their middle."""
    net = Network(0)
    x = "x"
    widths = [2048, 2048, 2048, 2048, 160, 160, 2048, 2048, 2048, 2048]
    for inputs, outputs in itertools.pairwise(widths):
        shared = net.random
        if inputs == outputs == 160:
            net.random = np.random.default_rng(small_layer_seed)
        x = net.node("Relu", net.node("MatMul", x, net.weight(inputs, outputs)))
        net.random = shared
    net.save(path, [1, 2048])


def run(*commands: Command) -> float:
    """Runs the commands one after the other, and returns the seconds that they took."""
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    start = time.perf_counter()
    for command in commands:
        argv = [str(word) for word in command]
        if os.waitpid(os.posix_spawnp(argv[0], argv, os.environ, file_actions=quiet), 0)[1] != 0:
            sys.exit(f"failed: {' '.join(argv)}")
    return time.perf_counter() - start


@dataclass
class Bench:
    ingot: Path
    repeats: int

    def compile(self, model: Path, target: str) -> Command:
        return [
            self.ingot,
            "compile",
            model,
            "-t",
            target,
            "--emit",
            "lib",
            "--name",
            "net",
            "-o",
            "out",
        ]

    def empty_cache(self) -> None:
        run([self.ingot, "cache", "gc", "--keep", "0"])
        shutil.rmtree("out", ignore_errors=True)

    def compare(
        self,
        name: str,
        measure: Callable[[], float],
        yardstick: str,
        reference: Callable[[], float],
        goal: float,
        repeats: int,
    ) -> None:
        times = [(measure(), reference()) for _ in range(repeats)]
        ours, theirs = min(t[0] for t in times), min(t[1] for t in times)
        print(
            f"| {name} | {ours * 1e3:.1f} ms | {yardstick} | {theirs * 1e3:.1f} ms "
            f"| {ours / theirs:.2f} | {goal} |",
            flush=True,
        )

    def status(self) -> None:
        hit = ["ccache", "cc", "-c", "three.c", "-o", "three.o"]
        run(hit, [self.ingot, "targets"])
        self.compare(
            "`ingot daemon status`",
            lambda: run([self.ingot, "daemon", "status"]),
            "a ccache hit",
            lambda: run(hit),
            3,
            10 * self.repeats,
        )

    def unchanged(self, name: str, model: Path, target: str) -> None:
        run(self.compile(model, target))
        self.compare(
            f"{name}, unchanged",
            lambda: run(self.compile(model, target)),
            "`ingot daemon status`",
            lambda: run([self.ingot, "daemon", "status"]),
            2,
            10 * self.repeats,
        )

    def cold(self, name: str, model: Path, target: str, compiler: str) -> None:
        def ours() -> float:
            self.empty_cache()
            return run(self.compile(model, target))

        def theirs() -> float:
            flags = json.loads(Path("out/net.json").read_text())["cflags"]
            return run([compiler, "-O2", *flags, "-Iout", "-c", *Path("out").glob("*.c")])

        self.compare(
            f"{name}, cold", ours, "`cc -O2` on its sources", theirs, 1, self.repeats // 2 + 1
        )

    def retrained_tflite(self, edits: Path) -> None:
        def ours() -> float:
            self.empty_cache()
            run(self.compile(edits / "base/model.tflite", "cortex-m4"))
            return run(self.compile(edits / "retrained/model.tflite", "cortex-m4"))

        cross = ["arm-none-eabi-gcc", "-O2", "-mcpu=cortex-m4", "-c", "three.c"]
        self.compare(
            "DS-CNN, retrained",
            ours,
            "cross-compiling three lines",
            lambda: run(cross),
            5,
            self.repeats,
        )

    def edited(self, name: str, model: Path, edit: Callable[[int], None], goal: float) -> None:
        seeds = iter(range(2, 1000))

        def ours() -> float:
            edit(next(seeds))
            return run(self.compile(model, "host"))

        def theirs() -> float:
            Path("copy").unlink(missing_ok=True)
            # Unlike sha256sum, OpenSSL uses the CPU's SHA instructions, as Ingot does.
            return run(
                ["openssl", "dgst", "-sha256", model], ["cp", "--reflink=never", model, "copy"]
            )

        ours()
        self.compare(name, ours, "hashing and copying it", theirs, goal, self.repeats)

    def transfer(self) -> None:
        model = Path("wide.onnx")
        for seed in (1, 2):
            write_wide_model(model, seed)
            done = subprocess.run(
                [*self.compile(model, "host"), "--json"], check=True, capture_output=True
            )
        reply, size = json.loads(done.stdout), model.stat().st_size
        print(f"\nA 100 KB layer of a {size / 1e6:.0f} MB model changed (goal: under 2% each way):")
        for way in ("uploaded_bytes", "downloaded_bytes"):
            print(f"  {way}: {reply[way]} ({reply[way] / size:.2%})")


def measure(bench: Bench, corpus: Path) -> None:
    print("| Command | Time | Yardstick | Its time | Ratio | Goal |")
    print("| --- | --: | --- | --: | --: | --: |")
    Path("three.c").write_text(THREE_LINES)
    bench.status()
    if corpus.is_dir():
        vww = corpus / "tflite/mlperf_vww/model.tflite"
        bench.unchanged("MLPerf VWW", vww, "cortex-m4")
        bench.retrained_tflite(corpus / "edits/tflite_dscnn")
        bench.cold("MLPerf VWW", vww, "cortex-m4", "arm-none-eabi-gcc")
    resnet = Path("resnet18.onnx")
    write_resnet18(resnet, 1)
    bench.unchanged("ResNet-18", resnet, "host")
    bench.edited("ResNet-18, retrained", resnet, lambda seed: write_resnet18(resnet, seed), 15)
    large = Path("resnet50.onnx")
    bench.edited("ResNet-50, new head", large, lambda seed: write_resnet50(large, 1, seed), 3)
    bench.edited("ResNet-50, retrained", large, lambda seed: write_resnet50(large, seed, seed), 6)
    bench.cold("ResNet-18", resnet, "host", "cc")
    bench.transfer()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ingot", type=Path, default=Path("build/bin/ingot"))
    parser.add_argument("--corpus", type=Path, default=Path("../shared/corpus"))
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    bench, corpus = Bench(args.ingot.resolve(), args.repeats), args.corpus.resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.pop("INGOT_SERVER", None)
        os.environ.update(INGOT_CACHE_DIR=f"{folder}/cache", CCACHE_DIR=f"{folder}/ccache")
        try:
            measure(bench, corpus)
        finally:
            run([bench.ingot, "daemon", "stop"])


if __name__ == "__main__":
    main()
