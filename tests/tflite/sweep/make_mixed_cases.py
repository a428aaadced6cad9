"""Writes two cases, with LiteRT's outputs, that each hold many of the sweep's operators."""

from __future__ import annotations

import sys
from pathlib import Path

import elementwise
import layers
from sketch import Sketch

SHARED = [
    (layers.convolution, "CONV_2D CONV_2D DEPTHWISE_CONV_2D"),
    (layers.pooling, "AVERAGE_POOL_2D MAX_POOL_2D"),
    (elementwise.binary, "ADD MUL"),
    (elementwise.squashing, "SOFTMAX"),
]
MIXTURES = {
    "int8": [*SHARED, (layers.transposed, "TRANSPOSE_CONV")],
    "float32": [*SHARED, (layers.fully_connected, "FULLY_CONNECTED"), (layers.float_lstm, "LSTM")],
}


def main() -> None:
    for seed, (dtype, mixture) in enumerate(MIXTURES.items()):
        sketch = Sketch([seed])
        for make, names in mixture:
            for name in names.split():
                make(sketch, name, dtype)
        sketch.trust_micro = False
        if not sketch.write(Path(sys.argv[1]) / f"tflite_{dtype}"):
            sys.exit(f"LiteRT does not run the {dtype} model")


if __name__ == "__main__":
    main()
