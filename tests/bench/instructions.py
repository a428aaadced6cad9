#!/usr/bin/env python3
"""Gives the instructions, cycles, RAM and flash of models on emulated cores.

Each MODEL is a file, or a folder that holds model.tflite or model.onnx. Inputs are seeded, and
counts are exact, so two builds of Ingot can be compared on a busy machine. Cycles are estimates
for a Cortex-M: from the trace, and from the report. Flash is that of --emit lib, without the C
library. Needs only Python, QEMU and the cross compilers.
"""

import argparse
import json
import math
import os
import random
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
CORES = [
    "cortex-m0plus",
    "cortex-m3",
    "cortex-m4",
    "cortex-m7",
    "cortex-m33",
    "cortex-m55",
    "rv32imac",
]
NARROW_INTEGERS = {"int8": 1, "uint8": 1, "int16": 2}


@dataclass(frozen=True)
class Measurement:
    model: str
    target: str
    instructions: int
    traced_cycles: int
    reported_cycles: int
    macs: int
    general_share: float  # In kernels of the general lowering; on AArch64, by the emulator's time.
    arena_bytes: int
    weight_bytes: int
    flash_bytes: int


def ingot(*arguments: str | Path, environment: dict[str, str] | None = None) -> Any:
    program = os.environ.get("INGOT", ROOT / "build/bin/ingot")
    command = [program, *arguments, "--json"]
    done = subprocess.run(
        command, env=os.environ | (environment or {}), capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{shlex.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return json.loads(done.stdout)


def seeded_input(port: dict[str, Any], path: Path) -> str:
    """Gives a value for --input. Wider integers are often indices, so they are zero."""
    values = random.Random(1)
    count = math.prod(port["shape"])
    if port["dtype"] in NARROW_INTEGERS:
        path.write_bytes(values.randbytes(count * NARROW_INTEGERS[port["dtype"]]))
    elif port["dtype"] == "float32":
        path.write_bytes(struct.pack(f"<{count}f", *(values.random() for _ in range(count))))
    else:
        return "0"
    return str(path)


def count_on_aarch64(options: list[str | Path], folder: Path) -> int:
    """QEMU's user mode has no counter, so a plugin counts between two readings of the clock."""
    plugin, counts = folder / "count.so", folder / "counts"
    source = Path(__file__).with_name("count_instructions.c")
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", plugin], check=True)
    command = [f"INGOT_COUNT_FILE={counts}", str(shutil.which("qemu-aarch64")), "-plugin", plugin]
    wrapper = folder / "qemu-aarch64"
    wrapper.write_text(f'#!/bin/sh\nexec env {shlex.join(map(str, command))} "$@"\n')
    wrapper.chmod(0o755)
    environment = {"PATH": f"{folder}:{os.environ['PATH']}"}
    ingot("run", *options, "-o", folder, environment=environment)
    before, after = map(int, counts.read_text().split()[-2:])
    return after - before


def measure(model: Path, target: str, flags: list[str]) -> Measurement:
    file = model
    if model.is_dir():
        file = model / ("model.onnx" if (model / "model.onnx").exists() else "model.tflite")
    options: list[str | Path] = [file, "--target", target, *flags]
    with tempfile.TemporaryDirectory() as folder:
        report = ingot("compile", *options, "--emit", "lib", "-o", Path(folder) / "library")
        for index, port in enumerate(report["inputs"]):
            options += ["--input", seeded_input(port, Path(folder) / f"{index}.raw")]
        options += ["--device", "qemu"]
        cost = ingot("run", *options, "-o", folder, "--profile")["cost"]
        counted = cost["unit"] == "instructions"
        instructions = cost["runs"][0] if counted else count_on_aarch64(options, Path(folder))
    layers = zip(report["layers"], cost["layers"], strict=True)
    general = sum(count for layer, count in layers if layer["kernel"].startswith("general"))
    return Measurement(
        model=model.stem,
        target=target,
        instructions=instructions,
        traced_cycles=cost.get("cycles_estimate", 0),
        reported_cycles=report.get("cycles_estimate", 0),
        macs=sum(layer["macs"] for layer in report["layers"]),
        general_share=general / max(cost["runs"][0], 1),
        arena_bytes=report["arena_bytes"],
        weight_bytes=report["weight_bytes"],
        flash_bytes=report["flash_bytes"],
    )


def as_row(m: Measurement) -> str:
    per_mac = f"{m.instructions / m.macs:.2f}" if m.macs else "-"
    return (
        f"{m.model:24} {m.target:15} {m.instructions:12} {per_mac:>8} {m.general_share:8.1%}"
        f" {m.arena_bytes:8} {m.weight_bytes:8} {m.flash_bytes:8}"
        f" {m.traced_cycles:14} {m.reported_cycles:10}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    example = ROOT / "examples/shapes/shapes.tflite"
    parser.add_argument("models", nargs="*", type=Path, default=[example], metavar="MODEL")
    parser.add_argument("--target", action="append", help="may be repeated (default: every core)")
    parser.add_argument("--flags", default="", help="compile options, as --flags='--optimize ram'")
    parser.add_argument("--json", action="store_true", help="print one JSON object per line")
    options = parser.parse_args()
    if not options.json:
        print(
            f"{'model':24} {'target':15} instructions  per MAC  general    arena  weights", end=""
        )
        print("    flash  traced cycles   reported")
    for model in options.models:
        for target in options.target or CORES:
            result = measure(model, target, shlex.split(options.flags))
            print(json.dumps(asdict(result)) if options.json else as_row(result), flush=True)


if __name__ == "__main__":
    main()
