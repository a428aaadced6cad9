"""Writes cases, with the reference's outputs, that each hold many of the sweep's operators."""

from __future__ import annotations

import sys
from pathlib import Path

import elementwise
import layers
import signals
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
SIGNALS = [
    (signals.front_end, "Window Window"),
    (signals.transform, "Irfft"),
    (signals.buffering, "Delay Framer Stacker OverlapAdd"),
]


def main() -> None:
    for seed, (dtype, mixture) in enumerate({**MIXTURES, "int16": SIGNALS}.items()):
        sketch = Sketch([seed])
        for make, names in mixture:
            for name in names.split():
                make(sketch, name, dtype)
        sketch.trust_micro = mixture is SIGNALS
        if not sketch.write(Path(sys.argv[1]) / f"tflite_{dtype}"):
            sys.exit(f"the reference does not run the {dtype} model")


if __name__ == "__main__":
    main()
