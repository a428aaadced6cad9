"""Usage: make_stand_in.py MODEL.onnx SOUND.wav

Writes a detector of two rising notes, and a recording that has them once after two falling ones.
"""

import sys
import wave

import numpy as np
import onnx.parser

RATE = 16000
NOTES = {12: 1008, 20: 1973}  # The band of each, and its centre in hertz.

model = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 17]>
whistle (float[1, 30, 40] features) => (float[1, 1, 1] probability) {
  bands = Transpose <perm = [0, 2, 1]> (features)
  contrast = Conv (bands, notes)
  heard = HardSigmoid <alpha = 0.2, beta = -1.0> (contrast)
  score = Conv (heard, order, threshold)
  probability = Sigmoid (score)
}""")
notes, order = np.full((2, 40, 1), -1 / 40), np.zeros((1, 2, 30))
for index, band in enumerate(NOTES):
    notes[index, band] += 1
    order[0, index, 15 * index : 15 * index + 15] = 1
for name, value in {"notes": notes, "order": order, "threshold": np.array([-16])}.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(value.astype(np.float32), name))
onnx.save(model, sys.argv[1])

sound = np.random.default_rng(0).normal(0, 20, 2 * RATE)
time = np.arange(RATE * 15 // 100) / RATE
for start, band in [(0.3, 20), (0.45, 12), (1.0, 12), (1.15, 20)]:
    sound[int(start * RATE) :][: len(time)] += 8000 * np.sin(2 * np.pi * NOTES[band] * time)
with wave.open(sys.argv[2], "wb") as file:
    file.setparams((1, 2, RATE, 0, "NONE", ""))
    file.writeframes(sound.astype("<i2").tobytes())
