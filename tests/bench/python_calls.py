"""Times `ingot.load` and `run` beside ONNX Runtime, on one thread each.

python_calls.py MODEL.onnx INPUT_0.npy INPUT_1.npy ...
"""

import statistics
import sys
import time

import numpy as np
import onnxruntime

import ingot


def medians(calls, rounds, repeats):
    """Seconds per call. They take turns, so that both meet the same load."""
    times = [[] for _ in calls]
    for _ in range(rounds):
        for call, taken in zip(calls, times, strict=True):
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            taken.append((time.perf_counter() - start) / repeats)
    return [statistics.median(taken) for taken in times]


def main(path, *arrays):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, settings)
    feeds = {
        port.name: np.load(file) for port, file in zip(session.get_inputs(), arrays, strict=True)
    }
    shapes = {name: array.shape for name, array in feeds.items()}
    model = ingot.load(path, input_shapes=shapes)
    for ours, theirs in zip(model.run(feeds), session.run(None, feeds), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)

    loads = (
        lambda: ingot.load(path, input_shapes=shapes),
        lambda: onnxruntime.InferenceSession(path, settings),
    )
    runs = lambda: model.run(feeds), lambda: session.run(None, feeds)
    for what, (ours, theirs) in ("load", medians(loads, 9, 1)), ("run", medians(runs, 101, 20)):
        print(f"{what}: {ours * 1e3:.3f} ms against {theirs * 1e3:.3f} ms, {ours / theirs:.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
