"""Measures how compiles scale: time with the number of nodes, and memory with the weights.

Each compile is cold, on a daemon of its own. Needs onnx and numpy.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

MEGABYTE = 1e6
WIDTH = 8


@dataclass(frozen=True)
class Cost:
    """What one process used."""

    cpu_seconds: float
    peak_bytes: int


def wait_for(process: subprocess.Popen[bytes]) -> Cost:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def compile_cold(programs: Path, model: Path, flags: list[str]) -> tuple[Cost, Cost]:
    """Gives the costs of the client and of the daemon."""
    with tempfile.TemporaryDirectory() as scratch:
        socket = Path(scratch, "socket")
        serve = [
            str(programs / "ingotd"),
            "--listen",
            f"unix:{socket}",
            "--cache-dir",
            f"{scratch}/cache",
        ]
        daemon = subprocess.Popen(serve, stderr=subprocess.DEVNULL)
        try:
            while not socket.exists():
                if daemon.poll() is not None:
                    sys.exit("the daemon did not start")
                time.sleep(0.02)
            command = [
                str(programs / "ingot"),
                "compile",
                str(model),
                "-o",
                f"{scratch}/out",
                *flags,
            ]
            client = subprocess.Popen([*command, "--server", f"unix:{socket}"])
            client_cost = wait_for(client)
        finally:
            daemon.terminate()
        daemon_cost = wait_for(daemon)
    if client.returncode != 0:
        sys.exit(f"{model} did not compile")
    return client_cost, daemon_cost


def residual_chain(nodes: int) -> onnx.ModelProto:
    """Blocks of five nodes, each with weights of its own."""
    rng = np.random.default_rng(0)
    graph = onnx.GraphProto(name="chain")
    for i in range(nodes // 5):
        for name, shape in ((f"w{i}", [WIDTH, WIDTH]), (f"b{i}", [WIDTH])):
            graph.initializer.append(
                numpy_helper.from_array(rng.standard_normal(shape, np.float32), name)
            )
        graph.node.extend(
            [
                helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"product{i}"]),
                helper.make_node("Add", [f"product{i}", f"b{i}"], [f"biased{i}"]),
                helper.make_node("Relu", [f"biased{i}"], [f"active{i}"]),
                helper.make_node("Add", [f"active{i}", f"x{i}"], [f"sum{i}"]),
                helper.make_node("Tanh", [f"sum{i}"], [f"x{i + 1}"]),
            ]
        )
    graph.input.append(helper.make_tensor_value_info("x0", TensorProto.FLOAT, [1, WIDTH]))
    graph.output.append(
        helper.make_tensor_value_info(f"x{nodes // 5}", TensorProto.FLOAT, [1, WIDTH])
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def measure_nodes(programs: Path) -> bool:
    seconds = []
    for nodes in (5_000, 50_000):
        with tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch, "chain.onnx")
            onnx.save(residual_chain(nodes), model)
            seconds.append(
                min(
                    sum(cost.cpu_seconds for cost in compile_cold(programs, model, []))
                    for _ in range(3)
                )
            )
        print(f"{nodes} nodes: {seconds[-1]:.2f} s of CPU")
    print(f"ratio: {seconds[1] / seconds[0]:.1f} (at most 15)")
    return seconds[1] <= 15 * seconds[0]


def measure_memory(programs: Path, case: Path) -> bool:
    size = sum(file.stat().st_size for file in case.glob("model.*"))
    flags = json.loads((case / "case.json").read_text()).get("flags", [])
    client, daemon = compile_cold(programs, case / "model.onnx", flags)
    print(
        f"{case.name}, {size / MEGABYTE:.0f} MB:"
        f" {client.cpu_seconds + daemon.cpu_seconds:.1f} s of CPU;"
        f" daemon {daemon.peak_bytes / MEGABYTE:.0f} MB,"
        f" {daemon.peak_bytes / size:.2f} times the model (below 1.5);"
        f" client {client.peak_bytes / MEGABYTE:.0f} MB (below 200)"
    )
    return daemon.peak_bytes < 1.5 * size and client.peak_bytes < 200 * MEGABYTE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", type=Path, help="folders with a large model.onnx and its case.json"
    )
    parser.add_argument(
        "--programs", type=Path, default=Path("build/bin"), help="where ingot and ingotd are"
    )
    arguments = parser.parse_args()
    if arguments.cases:
        results = [measure_memory(arguments.programs, case) for case in arguments.cases]
    else:
        results = [measure_nodes(arguments.programs)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
