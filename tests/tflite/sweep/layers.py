"""Models of layers with weights, windows or state, and of detection and control flow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from elementwise import REAL, Family
from flatbuffers import flexbuffers
from sketch import Sketch


def weights_and_bias(s: Sketch, dtype: str, x: Any, shape: Sequence[int], axis: int) -> list[int]:
    channels = shape[axis]
    if x is None:
        return [s.const(s.values(dtype, size, (-0.5, 0.5)), dtype) for size in (shape, [channels])]
    legacy = dtype == "uint8"
    scales = s.random.uniform(0.001, 0.004, 1 if legacy or s.flip() else channels).astype("float32")
    stored = "uint8" if legacy else "int8"
    values = s.values(stored, shape, None if legacy else (-127, 127))
    weights = s.const(values, stored, (scales, s.between(100, 150) * legacy), axis)
    wide = s.pick("int64", "int64", "int32") if dtype == "int16" else "int32"
    return [weights, s.const(s.values(wide, [channels], (-9000, 9000)), wide, (scales * x[0], 0))]


def window_options(s: Sketch, axes: str, dilated: bool) -> dict[str, int]:
    options = {"padding": s.between(0, 1), "fusedActivationFunction": s.between(0, 3)}
    for axis in axes:
        options[f"stride{axis}"] = s.between(1, 3)
        if dilated:
            options[f"dilation{axis}Factor"] = s.between(1, 2)
    return options


def convolution(s: Sketch, name: str, dtype: str) -> None:
    affine, channels, size = s.affine(dtype), s.between(1, 9), [s.between(1, 3), s.between(1, 4)]
    groups = s.pick(1, 1, 2) if name == "CONV_2D" and dtype != "uint8" else 1
    x = s.input(
        dtype, [s.between(1, 2), s.between(5, 9), s.between(7, 9), channels * groups], affine
    )
    y, options = s.output(dtype, s.affine(dtype)), window_options(s, "HW", dilated=True)
    if name == "CONV_2D":
        rest = weights_and_bias(s, dtype, affine, [groups * s.between(1, 9), *size, channels], 0)
        s.op(name, [x, *rest], y, "Conv2D", **options)
        return
    multiplier = s.between(1, 3)
    rest = weights_and_bias(s, dtype, affine, [1, *size, channels * multiplier], 3)
    if dtype == "int16" and s.graph.tensors[rest[1]].type == 2:
        rest.pop()  # Neither reference reads an int32 bias here.
    s.op(name, [x, *rest], y, "DepthwiseConv2D", depthMultiplier=multiplier, **options)


def transposed(s: Sketch, name: str, dtype: str) -> None:
    axes = "HW" if name == "TRANSPOSE_CONV" else "DHW"
    affine, options = s.affine(dtype), window_options(s, axes, dilated=False)
    sizes, window = [s.between(1, 4) for _ in axes], [s.between(1, 4) for _ in axes]
    strides = [options[f"stride{axis}"] for axis in axes]
    full = [
        (n - 1) * t + (k if options["padding"] else t)
        for n, k, t in zip(sizes, window, strides, strict=True)
    ]
    x, y = s.input(dtype, [2, *sizes, 3], affine), s.output(dtype, s.affine(dtype))
    shape, axis = ([5, *window, 3], 0) if axes == "HW" else ([*window, 5, 3], 3)
    weights, bias = weights_and_bias(s, dtype, affine, shape, axis)
    s.trust_micro = dtype != "int16" or s.graph.tensors[bias].type != 2  # It reads int32 as int64.
    s.op(
        name,
        [s.const([2, *full, 5]), weights, x, bias],
        y,
        "TransposeConv" if axes == "HW" else "Conv3D",
        **options,
    )


def convolution_3d(s: Sketch, name: str, dtype: str) -> None:
    rest = weights_and_bias(s, dtype, None, [2, 1, 3, 2, 4], 4)
    s.op(
        name,
        [s.input(dtype, [1, 4, 5, 6, 2]), *rest],
        s.output(dtype),
        "Conv3D",
        **window_options(s, "DHW", True),
    )


def space_to_batch_convolution(s: Sketch, name: str, dtype: str) -> None:
    affine, result, block = s.affine(dtype), s.affine(dtype), [2, 3]
    batched, convolved = s.tensor(dtype, (), affine), s.tensor(dtype, (), result)
    x = s.input(dtype, [2, 7, 8, 3], affine)
    s.op("SPACE_TO_BATCH_ND", [x, s.const(block), s.const([[2, 3], [3, 4]])], batched)
    rest = weights_and_bias(s, dtype, affine, [4, 3, 3, 3], 0)
    s.op(
        "CONV_2D",
        [batched, *rest],
        convolved,
        "Conv2D",
        padding=s.between(0, 1),
        strideH=1,
        strideW=1,
    )
    s.op(name, [convolved, s.const(block), s.const([[0, 1], [0, 1]])], s.output(dtype, result))
    s.trust_micro = False  # It needs the inner shapes, and pads with 0 instead of the zero point.


def fully_connected(s: Sketch, name: str, dtype: str) -> None:
    affine, depth = s.affine(dtype), s.between(1, 40)
    x = s.input(dtype, [*s.shape(1, 2), depth], affine)
    weights, bias = weights_and_bias(s, dtype, affine, [s.between(1, 20), depth], 0)
    options = {"keepNumDims": s.flip(), "fusedActivationFunction": s.between(0, 3)}
    s.op(
        name,
        [x, weights, s.pick(bias, bias, -1)],
        s.output(dtype, s.affine(dtype)),
        "FullyConnected",
        **options,
    )
    s.tolerance = 1 if dtype == "uint8" else 0  # TFLite's reference rescales in float64.


def batch_matmul(s: Sketch, name: str, dtype: str) -> None:
    rows, depth, columns, adj_x, adj_y = (
        s.between(1, 6),
        s.between(1, 9),
        s.between(1, 6),
        s.flip(),
        s.flip(),
    )
    lead_a, lead_b = s.pick(([], []), ([2, 3], [2, 3]), ([2, 1], [3]), ([3], []), ([], [2]))
    a = s.input(dtype, lead_a + [rows, depth][:: -1 if adj_x else 1], s.affine(dtype))
    b = s.input(dtype, lead_b + [depth, columns][:: -1 if adj_y else 1], s.affine(dtype))
    s.op(name, [a, b], s.output(dtype, s.affine(dtype, 30)), "BatchMatMul", adjX=adj_x, adjY=adj_y)


def pooling(s: Sketch, name: str, dtype: str) -> None:
    affine, options = s.affine(dtype), window_options(s, "HW", dilated=False)
    x, size = (
        s.input(dtype, [2, 7, 6, 5], affine),
        {"filterHeight": s.between(1, 4), "filterWidth": s.between(1, 4)},
    )
    s.op(name, [x], s.output(dtype, affine), "Pool2D", **options, **size)


def resize(s: Sketch, name: str, dtype: str) -> None:
    affine, mode, height = s.affine(dtype), s.between(0, 2), s.between(1, 6)
    x, size = (
        s.input(dtype, [2, height, s.between(1, 9), 3], affine),
        [height * s.between(1, 3), s.between(1, 13)],
    )
    table = "ResizeBilinear" if "BI" in name else "ResizeNearestNeighbor"
    s.op(
        name,
        [x, s.const(size)],
        s.output(dtype, affine),
        table,
        alignCorners=mode == 1,
        halfPixelCenters=mode == 2,
    )


def floats(s: Sketch, *shape: int) -> int:
    return s.const(s.values("float32", shape, (-0.6, 0.6)), "float32")


def float_lstm_weights(s: Sketch, units: int, hidden: int) -> list[int]:
    """Inputs 1 to 17, for a layer with 3 inputs. Gates may be coupled, and have peepholes."""
    coupled, peephole = s.flip(), s.flip()

    def gates(count: int, *shape: int) -> list[int]:
        return [-1 if coupled and i == 0 else floats(s, *shape) for i in range(count)]

    projection = (
        [floats(s, hidden, units), s.pick(floats(s, hidden), -1)] if hidden != units else [-1, -1]
    )
    peepholes = gates(3, units) if peephole else [-1] * 3
    return gates(4, units, 3) + gates(4, units, hidden) + peepholes + gates(4, units) + projection


def float_lstm(s: Sketch, name: str, dtype: str) -> None:
    units, hidden = 5, s.pick(5, 4)
    options: dict[str, Any] = {
        "fusedActivationFunction": s.pick(4, 4, 1),
        "cellClip": s.pick(0, 0.6),
        "projClip": 0.3,
    }
    if name != "LSTM":
        options["timeMajor"] = s.flip()
    x = s.input(
        dtype, [2, 3] if name == "LSTM" else [4, 2, 3] if options["timeMajor"] else [2, 4, 3]
    )
    inputs = [x, *float_lstm_weights(s, units, hidden)]
    if name.startswith("BI"):
        inputs += float_lstm_weights(s, units, hidden)
        inputs += [s.state(dtype, [2, size]) for size in (hidden, units) * 2] + [-1] * 9
        # With merged outputs and the batch first, the reference reads past its state.
        count = s.between(1, 2) if options["timeMajor"] else 2
        outputs = [s.output(dtype) for _ in range(count)]
        s.op(
            name,
            inputs,
            outputs,
            "BidirectionalSequenceLSTM",
            mergeOutputs=len(outputs) == 1,
            **options,
        )
        return
    inputs += [s.state(dtype, [2, hidden]), s.state(dtype, [2, units])]
    if s.flip():
        inputs += [-1 if inputs[1 + gate] < 0 else floats(s, units) for gate in range(4)]
    s.op(
        name,
        inputs,
        s.output(dtype),
        "LSTM" if name == "LSTM" else "UnidirectionalSequenceLSTM",
        **options,
    )


def integer_lstm(s: Sketch, name: str, dtype: str) -> None:
    def weights(depth: int) -> list[int]:
        return [
            s.const(s.values("int8", [6, depth]), "int8", (s.random.uniform(0.002, 0.01), 0))
            for _ in range(4)
        ]

    time_major, hidden, wide = (
        s.flip(),
        s.affine(dtype, 1),
        "int64" if dtype == "int16" else "int32",
    )
    shape = [5, 2] if time_major else [2, 5]
    inputs = [s.input(dtype, [*shape, 3], s.affine(dtype)), *weights(3), *weights(6), -1, -1, -1]
    inputs += [s.const(s.values(wide, [6], (-9000, 9000)), wide, (1e-4, 0)) for _ in range(4)] + [
        -1,
        -1,
    ]
    inputs += [
        s.state(dtype, [2, 6], hidden),
        s.state("int16", [2, 6], (2.0 ** s.between(-15, -9), 0)),
    ] + [-1] * 4
    options = {"fusedActivationFunction": 4, "cellClip": s.pick(0, 0.7), "timeMajor": time_major}
    s.op(
        name, inputs, s.output(dtype, hidden, [*shape, 6]), "UnidirectionalSequenceLSTM", **options
    )


def rnn(s: Sketch, name: str, dtype: str) -> None:
    def direction() -> list[int]:
        return [floats(s, 5, 3), floats(s, 5, 5), floats(s, 5), s.state(dtype, [2, 5])]

    options: dict[str, Any] = {"fusedActivationFunction": s.pick(1, 4)}
    if name == "RNN":
        s.op(name, [s.input(dtype, [2, 3]), *direction()], s.output(dtype), "RNN", **options)
        return
    options["timeMajor"] = s.flip()
    inputs = [s.input(dtype, [4, 2, 3] if options["timeMajor"] else [2, 4, 3]), *direction()]
    if name.startswith("UNI"):
        s.op(name, inputs, s.output(dtype), "SequenceRNN", **options)
        return
    outputs = [s.output(dtype) for _ in range(s.between(1, 2))]
    inputs += [*direction(), -1, -1, -1]
    s.op(
        name, inputs, outputs, "BidirectionalSequenceRNN", mergeOutputs=len(outputs) == 1, **options
    )


def svdf(s: Sketch, name: str, dtype: str) -> None:
    rank, x = s.between(1, 3), s.input(dtype, [2, 7], s.affine(dtype))
    if dtype == "float32":
        rest = [
            floats(s, 4 * rank, 7),
            floats(s, 4 * rank, 3),
            floats(s, 4),
            s.state(dtype, [2, 12 * rank]),
        ]
    else:
        held = s.pick("int8", "int16")
        unit = 1 / 128 if held == "int8" else 1 / 8192
        rest = [s.const(s.values("int8", [4 * rank, 7]), "int8", (0.003, 0))]
        rest += [s.const(s.values(held, [4 * rank, 3], (-127, 127)), held, (0.005, 0))]
        rest += [s.const(s.values("int32", [4]), "int32", (unit * 0.04, 0))]
        rest += [
            s.state(held, [2, 12 * rank], (unit * 8, s.between(-9, 9) if held == "int8" else 0))
        ]
    s.op(
        name,
        [x, *rest],
        s.output(dtype, s.affine(dtype), [2, 4]),
        "SVDF",
        rank=rank,
        fusedActivationFunction=1,
    )


def detection(s: Sketch, name: str, dtype: str) -> None:
    # Enough boxes pass to fill the outputs, whose unused entries TFLite leaves unwritten.
    anchors = np.hstack(
        [s.values("float32", [60, 2], (0, 1)), s.values("float32", [60, 2], (0.1, 0.4))]
    )
    inputs = [s.input(dtype, [1, 60, 4]), s.input(dtype, [1, 60, s.pick(3, 4)], limits=(0, 1))]
    op = s.op(name, [*inputs, s.const(anchors, dtype)], [s.output("float32") for _ in range(4)])
    options = {
        "max_detections": 7,
        "max_classes_per_detection": 1,
        "num_classes": 3,
        "use_regular_nms": s.flip(),
    }
    options |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.25, "detections_per_class": 3}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 6.0}
    op.customOptions = list(flexbuffers.Dumps(options))


def suppression(s: Sketch, name: str, dtype: str) -> None:
    inputs = [
        s.input(dtype, [20, 4], limits=(0, 1)),
        s.input(dtype, [20], limits=(0, 1)),
        s.const(s.pick(4, 15)),
    ]
    inputs += [s.const(0.3, dtype), s.const(0.4, dtype)]
    if name.endswith("V4"):
        s.op(name, inputs, [s.output("int32"), s.output("int32")])
    else:
        s.op(
            name,
            [*inputs, s.const(s.pick(0, 0.2), dtype)],
            [s.output("int32"), s.output(dtype), s.output("int32")],
        )


def fourier(s: Sketch, name: str, dtype: str) -> None:
    spectrum, moved = s.tensor("complex64"), s.tensor("complex64")
    s.op(name, [s.input(dtype, [2, 3, s.pick(5, 8, 11)]), s.const([s.pick(1, 2, 4), 8])], spectrum)
    s.op("RESHAPE", [spectrum, s.const([-1, 5])], moved)
    for part in ("REAL", "IMAG", "COMPLEX_ABS"):
        s.op(part, [moved], s.output(dtype))


def control(s: Sketch, name: str, dtype: str) -> None:
    def subgraph(*dtypes: str) -> None:
        s.new_graph()
        s.graph.inputs = [s.tensor(each, [1]) for each in dtypes]

    x, y = s.input(dtype, [1]), s.output(dtype, shape=[1])
    if name == "IF":
        s.op(name, [s.input("bool", [1]), x], y, "If", thenSubgraphIndex=1, elseSubgraphIndex=2)
        for function in ("NEG", "ABS"):
            subgraph(dtype)
            s.op(function, [0], s.output(dtype, shape=[1]))
        return
    inputs, outputs = [s.input("int32", [1], limits=(-1, 4)), x], [s.tensor("int32", [1]), y]
    s.op(name, inputs, outputs, "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    subgraph("int32", dtype)
    s.op("GREATER", [0, s.const([0])], s.output("bool", shape=[1]))
    subgraph("int32", dtype)
    s.op("ADD", [0, s.const([-1])], s.output("int32", shape=[1]), "Add")
    s.op("ADD", [1, 1], s.output(dtype, shape=[1]), "Add")


FAMILIES: list[Family] = [
    ("CONV_2D DEPTHWISE_CONV_2D", REAL, convolution),
    ("TRANSPOSE_CONV CONV_3D_TRANSPOSE", REAL, transposed),
    ("CONV_3D", "float32", convolution_3d),
    ("BATCH_TO_SPACE_ND", "float32 int8", space_to_batch_convolution),
    ("FULLY_CONNECTED", REAL, fully_connected),
    ("BATCH_MATMUL", REAL, batch_matmul),
    ("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", REAL, pooling),
    ("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", REAL, resize),
    ("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM", "float32", float_lstm),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", "int8 int16", integer_lstm),
    ("RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN", "float32", rnn),
    ("SVDF", "float32 int8", svdf),
    ("TFLite_Detection_PostProcess", "float32", detection),
    ("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5", "float32", suppression),
    ("RFFT2D", "float32", fourier),
    ("IF WHILE", "float32 int32", control),
]
