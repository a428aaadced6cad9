#!/usr/bin/env python3
"""Runs cases on emulated targets under each C compiler, and compares the outputs.

A case is a folder with model.tflite or model.onnx, setN/{input,output}_K.npy, and a case.json that
gives `atol`, `rtol` and compile `flags`. Needs numpy: run it with build/venv/bin/python.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
CORES = ["m0plus", "m3", "m4", "m7", "m33", "m55"]
VECTORS = ["aarch64", "aarch64+dotprod", "aarch64+i8mm", "armv7", "rv64gcv", "wasm32"]
TARGETS = [*(f"cortex-{core}" for core in CORES), "rv32imac", *VECTORS]
PASSED, TOO_LARGE = "passed", "too large"


def check(case: Path, options: list[str]) -> str:
    """Gives PASSED, TOO_LARGE, or what is wrong."""
    settings = json.loads((case / "case.json").read_text())
    model = "model.onnx" if (case / "model.onnx").exists() else "model.tflite"
    program = os.environ.get("INGOT", ROOT / "build/bin/ingot")
    with tempfile.TemporaryDirectory() as folder:
        data = ["--inputs", ".", "--expected", ".", "--metric", "max_error", "-o", folder]
        done = subprocess.run(
            [program, "eval", model, *settings["flags"], *options, *data, "--json"],
            cwd=case,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode != 0:
            error = json.loads(done.stdout)["diagnostics"][-1]
            return TOO_LARGE if error["code"] == "does-not-fit" else str(error["message"])
        expected = sorted(case.glob("set*/output_*.npy"))
        for path in expected:
            got, want = np.load(Path(folder, "outputs", path.relative_to(case))), np.load(path)
            if not np.allclose(got, want, atol=settings["atol"], rtol=settings["rtol"]):
                return f"{path.relative_to(case)} differs"
    return PASSED if expected else "the case has no outputs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, metavar="CASE")
    parser.add_argument("--target", action="append", help="may be repeated (default: all)")
    parser.add_argument("--toolchain", action="append", help="may be repeated (default: GCC)")
    options = parser.parse_args()
    failed = False
    for target, toolchain in itertools.product(
        options.target or TARGETS, options.toolchain or ["gcc"]
    ):
        flags = ["-t", target, *([] if toolchain == "gcc" else ["--toolchain", toolchain])]
        outcomes = {case: check(case, flags) for case in options.cases}
        for case, outcome in outcomes.items():
            if outcome not in (PASSED, TOO_LARGE):
                print(f"  {case.name}: {outcome}")
                failed = True
        counts = Counter(outcomes.values())
        print(
            f"{target}, {toolchain}: {counts[PASSED]} of {len(outcomes)} passed,"
            f" {counts[TOO_LARGE]} too large",
            flush=True,
        )
    sys.exit(failed)


if __name__ == "__main__":
    main()
