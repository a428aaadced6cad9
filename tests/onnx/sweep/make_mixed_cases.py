"""Writes a case, with ONNX Runtime's outputs, that holds many of the sweep's operators."""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
from make_cases import RECIPES
from sketch import Sketch, write_case

MIXTURE = "conv conv conv_transpose pool pad recurrent einsum integer_product"


def main() -> None:
    sketch = Sketch(np.random.default_rng(1))
    for name in MIXTURE.split():
        sketch.earlier_outputs += sketch.nodes[-1].output if sketch.nodes else []
        RECIPES[name](sketch)
    model = sketch.model().SerializeToString()
    write_case(Path(sys.argv[1]) / "onnx", model, sketch.inputs, sketch.atol)


if __name__ == "__main__":
    main()
