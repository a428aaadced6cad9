#!/usr/bin/env python3
"""Runs a module on another machine, as TVM's RPC does.

Start a daemon and a worker first, wherever they are to run:

    ingotd --listen 127.0.0.1:7420
    ingot worker --server 127.0.0.1:7420 --device host --label lab
    exp_add.py --server 127.0.0.1:7420 --device farm:lab
"""

import argparse

import numpy as np
import onnx.parser

import ingot

MODEL = """
    <ir_version: 8, opset_import: ["" : 17]>
    exp_add (float[10, 128] x, float[10, 128] y) => (float[10, 128] z) {
      sum = Add(y, x)
      z = Exp(sum)
    }"""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--server", help="default: $INGOT_SERVER, or the private daemon")
    parser.add_argument("--device", default="farm")
    parser.add_argument("--target", default="c", help="one that `ingot devices` lists")
    arguments = parser.parse_args()

    model = onnx.parser.parse_model(MODEL).SerializeToString()
    module = ingot.Client(arguments.server).compile(model, arguments.target, name="exp_add")
    x, y = np.random.default_rng(0).uniform(size=(2, 10, 128)).astype(np.float32)
    with module.session(arguments.device) as session:
        session.set_input("x", x)
        session.set_input("y", y)
        cost = session.run()
        np.testing.assert_allclose(session.get_output(0), np.exp(y + x), rtol=1e-5)
    print(f"exp(y + x) matches NumPy, and took {cost.runs[0]} {cost.unit}")


if __name__ == "__main__":
    main()
