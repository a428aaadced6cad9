#!/usr/bin/env python3
"""From a model to a session on a board, in the steps of microTVM's tutorial.

The same script serves a host process, an emulated board and a real one.
"""

import argparse
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import ingot


def make_sine_model() -> bytes:
    """One hidden layer that bends every 0.2 radians, fitted to a period of the sine."""
    bends = np.arange(-0.2, 2 * np.pi, 0.2)
    x = np.linspace(0, 2 * np.pi, 500)[:, None]
    slopes = np.linalg.lstsq(np.maximum(x - bends, 0), np.sin(x), rcond=None)[0]
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        sine (float[1, 1] x) => (float[1, 1] y) {
          shifted = Sub(x, bends)
          hidden = Relu(shifted)
          y = MatMul(hidden, slopes)
        }""")
    for name, values in (("bends", bends), ("slopes", slopes)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype("f4"), name))
    return bytes(model.SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", help="a TFLite or ONNX file of one input and output")
    parser.add_argument("--board", default="host", help="host, mps2_an521, nucleo_f746zg, ...")
    parser.add_argument("--platform", default="bare", help="bare, zephyr or arduino")
    parser.add_argument("--opt-level", type=int, default=3)
    parser.add_argument("--disable-pass", action="append", default=[])
    arguments = parser.parse_args()

    module = ingot.compile(
        arguments.model or make_sine_model(),
        target=arguments.board,
        name="default",
        opt_level=arguments.opt_level,
        disabled_passes=arguments.disable_pass,
    )
    print("The generated C starts:", *module.sources["default.c"].splitlines()[:4], sep="\n  ")

    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(module.export_archive(Path(folder, "model.tar"))) as archive:
            print("The archive holds:", *(m.name for m in archive if m.isfile()), sep="\n  ")

        project = module.create_project(
            Path(folder, "project"), arguments.board, platform=arguments.platform
        )
        project.build()
        project.flash()
        with project.session() as session:
            session.set_input(module.inputs[0].name, 0.5)
            session.run()
            print(f"f(0.5) = {session.get_output(0).item():.7f}")


if __name__ == "__main__":
    main()
