"""Models of elementwise operators and reductions."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from sketch import QUANTIZED, Sketch

Family = tuple[str, str, Callable[[Sketch, str, str], None]]  # Operators, types, how to make one.
REAL = "float32 int8 uint8 int16"
COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"


def fixed_output(name: str, dtype: str) -> tuple[float, int] | None:
    """The one quantisation that some kernels demand of their result."""
    if dtype not in QUANTIZED:
        return None
    if dtype == "int16":
        return 1 / 32768, 0
    scale, zero = {"LOGISTIC": (256, -128), "SOFTMAX": (256, -128), "LOG_SOFTMAX": (16, 127)}.get(
        name, (128, 0)
    )
    return 1 / scale, zero + (128 if dtype == "uint8" else 0)


def unary(s: Sketch, name: str, dtype: str) -> None:
    affine, limits = s.affine(dtype, s.pick(1, 4, 12)), None
    # Releases of the references divide scales in float32 or in float64. These are exact in both.
    exact = dtype == "int16"
    if exact:
        affine = (s.pick(9, 25, 49) / 2**18, 0)
    if name in ("LOG", "SQRT", "RSQRT"):
        limits = (affine[1] + 1, int(np.iinfo(dtype).max)) if affine else (0.01, 9)
    x = s.input(dtype, [2, 300], affine, limits)
    result = affine if name == "RELU6" else s.affine(dtype)
    if exact and name != "RELU6":
        result = (2.0 ** s.between(-14, -11), 0)
    if name == "LEAKY_RELU":
        alpha = s.pick(0.375, 1.5, -0.25) if exact else s.pick(0.1, 0.3, 1.5, -0.2)
        s.op(name, [x], s.output(dtype, result), "LeakyRelu", alpha=alpha)
    elif name == "GELU":
        s.op(name, [x], s.output(dtype, result), "Gelu", approximate=s.flip())
    elif name == "FAKE_QUANT":
        s.op(name, [x], s.output(dtype), "FakeQuant", min=-1.3, max=2.9, numBits=s.pick(4, 8))
    else:
        s.op(name, [x], s.output(dtype, result))


def squashing(s: Sketch, name: str, dtype: str) -> None:
    affine = s.affine(dtype, s.pick(0.5, 4, 12, 60))
    if dtype == "int16" and s.flip():
        affine = (2.0 ** s.between(-13, -10), 0)
    x = s.input(dtype, [s.between(1, 9), s.pick(1, 2, 10, 300)], affine)
    if name != "SOFTMAX":
        s.op(
            name, [x], s.output(dtype, fixed_output(name, dtype)), "L2Norm" * name.startswith("L2")
        )
        return
    wide = dtype == "int8" and s.flip()
    y = (
        s.output("int16", (1 / 65536, -32768))
        if wide
        else s.output(dtype, fixed_output(name, dtype))
    )
    s.op(name, [x], y, "Softmax", beta=s.pick(1.0, 0.5))


def convert(s: Sketch, name: str, dtype: str) -> None:
    if name == "CAST":
        to = s.pick("float32", "int32", "int64", "bool", "uint8", "int16")
        s.op(name, [s.input(dtype, s.shape(), limits=(0, 99))], s.output(to))
    elif name == "BITCAST":
        to = s.pick("int8", "uint16", "int32", "uint32")
        parts = {"int8": 1, "uint16": 2, "int16": 2, "uint8": 1}
        s.op(
            name,
            [s.input(dtype, [3, max(parts.get(to, 4) // parts.get(dtype, 4), 1)])],
            s.output(to),
        )
    else:
        to = "float32" if name == "DEQUANTIZE" else s.pick(*QUANTIZED)
        s.op(name, [s.input(dtype, [300], s.affine(dtype))], s.output(to, s.affine(to)))


def binary(s: Sketch, name: str, dtype: str) -> None:
    shape = [*s.shape(0, 3), 17]
    other = [s.pick(size, size, 1) for size in shape[s.between(0, len(shape) - 1) :]]
    first = s.affine(dtype)
    same = name in ("MAXIMUM", "MINIMUM", "ADD_N") or (
        name in COMPARISONS.split() and dtype == "int16"
    )
    second, result = (first, first) if same else (s.affine(dtype), s.affine(dtype, 8))
    limits = None
    if name in ("DIV", "FLOOR_DIV", "FLOOR_MOD"):
        zero = second[1] if second else 0
        limits = s.pick((zero + 1, zero + 20), (zero - 20, zero - 1))
    if name in ("POW", "RIGHT_SHIFT"):
        limits = (1, 3)
    if name in ("FLOOR_DIV", "FLOOR_MOD", "RIGHT_SHIFT", "BITWISE_XOR") and dtype in QUANTIZED:
        first = second = result = None
        limits = (1, 7)
    small = (-16000, 16000) if (name, dtype) == ("SQUARED_DIFFERENCE", "int16") else None
    a = s.input(dtype, shape, first, (1, 5) if name == "POW" else small)
    if name == "DIV" and first:
        for inputs in s.sets:  # The references shift by 32 or more for a quotient near zero.
            inputs[0][abs(inputs[0].astype(int) - first[1]) < 10] = first[1] + 10
    # TensorFlow Lite Micro ignores this activation, and compares int16 with unset parameters.
    s.trust_micro = (name, dtype) not in (("ADD", "int32"), ("GREATER", "int16"))
    other_type = "int8" if (name, dtype) == ("PRELU", "int16") else dtype
    second = second if other_type == dtype else s.affine(other_type, 0.5)
    b = s.input(other_type, shape if name in ("ADD_N", "ATAN2") else other, second, limits or small)
    y = s.output("bool") if name in COMPARISONS.split() else s.output(dtype, result, shape)
    if name in ("ADD", "SUB", "MUL", "DIV"):
        s.op(name, [a, b], y, name.title(), fusedActivationFunction=s.between(0, 3))
    else:
        s.op(name, [a, b, a] if name == "ADD_N" else [a, b], y)


def select(s: Sketch, name: str, dtype: str) -> None:
    shape, affine = [*s.shape(1, 3), 3], s.affine(dtype)
    condition = s.pick(shape, shape[:1] if name == "SELECT" else shape[-1:])
    inputs = [
        s.input("bool", condition),
        s.input(dtype, shape, affine),
        s.input(dtype, shape, affine),
    ]
    s.op(name, inputs, s.output(dtype, affine))


def reduction(s: Sketch, name: str, dtype: str) -> None:
    shape, affine = s.shape(), s.affine(dtype)
    axes = [s.between(-len(shape), len(shape) - 1) for _ in range(s.between(1, 2))]
    x = s.input(dtype, shape, affine, (-2, 2) if name == "REDUCE_PROD" else None)
    if name.startswith("ARG"):
        to = s.pick("int32", "int64")
        table = "ArgMax" if name == "ARG_MAX" else "ArgMin"
        s.op(
            name, [x, s.const(axes[:1])], s.output(to), table, outputType=2 if to == "int32" else 4
        )
    elif name == "CUMSUM":
        y = s.output(dtype, s.affine(dtype, 16), shape)
        s.op(name, [x, s.const(axes[0])], y, "Cumsum", exclusive=s.flip(), reverse=s.flip())
    elif name == "TOPK_V2":
        s.op(
            name,
            [x, s.const(s.between(1, shape[-1]))],
            [s.output(dtype, affine), s.output("int32")],
        )
    else:
        result = s.affine(dtype) if name in ("MEAN", "SUM") and s.flip() else affine
        s.op(name, [x, s.const(axes)], s.output(dtype, result), "Reducer", keepDims=s.flip())


def local_response(s: Sketch, name: str, dtype: str) -> None:
    s.kernels = (
        "BUILTIN_WITHOUT_DEFAULT_DELEGATES"  # The reference one drops the window's last element.
    )
    x, table = s.input(dtype, [1, 2, 3, 9]), "LocalResponseNormalization"
    s.op(name, [x], s.output(dtype), table, radius=s.between(0, 12), bias=1.5, alpha=0.3, beta=0.7)


FAMILIES: list[Family] = [
    ("RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 LEAKY_RELU HARD_SWISH GELU ELU", REAL, unary),
    ("ABS EXP LOG SQRT RSQRT SIN COS", REAL, unary),
    ("CEIL FLOOR ROUND SQUARE FAKE_QUANT", "float32", unary),
    ("NEG SIGN ABS", "float32 int32", unary),
    ("LOGICAL_NOT", "bool", unary),
    ("LOGISTIC TANH SOFTMAX LOG_SOFTMAX L2_NORMALIZATION", REAL, squashing),
    ("QUANTIZE DEQUANTIZE CAST", REAL, convert),
    ("BITCAST", "int8 int16 int32 uint32", convert),
    (
        "ADD SUB MUL DIV SQUARED_DIFFERENCE MAXIMUM MINIMUM PRELU ADD_N",
        REAL + " int32 int64",
        binary,
    ),
    ("FLOOR_DIV FLOOR_MOD POW ATAN2 RIGHT_SHIFT BITWISE_XOR", "float32 int32 int16", binary),
    (COMPARISONS, REAL + " int32", binary),
    ("LOGICAL_AND LOGICAL_OR", "bool", binary),
    ("SELECT SELECT_V2", REAL, select),
    ("MEAN SUM REDUCE_MAX REDUCE_MIN ARG_MAX ARG_MIN CUMSUM TOPK_V2", REAL + " int32", reduction),
    ("REDUCE_PROD", "float32 int32", reduction),
    ("REDUCE_ANY REDUCE_ALL REDUCE_MAX REDUCE_MIN", "bool", reduction),
    ("LOCAL_RESPONSE_NORMALIZATION", "float32", local_response),
]
