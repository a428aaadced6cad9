"""Models of TensorFlow Lite Micro's signal operators, which only it runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from elementwise import Family
from flatbuffers import flexbuffers
from sketch import Sketch


def signal(s: Sketch, name: str, inputs: Sequence[int], outputs: Any, **options: Any) -> None:
    s.op("Signal" + name, inputs, outputs).customOptions = list(flexbuffers.Dumps(options))


def type_code(dtype: str) -> int:
    return int(getattr(schema.TensorType, dtype.upper()))


def transform(s: Sketch, name: str, dtype: str) -> None:
    length, rows = s.pick(16, 24, 60, 64, 100, 512), s.between(1, 2)
    count = s.between(length // 2, length)
    sizes = (count, length + 2) if name == "Rfft" else (length + 2, length)
    x = s.input(dtype, [rows, sizes[0]], limits=(-(2**30), 2**30) if dtype == "int32" else None)
    y = s.output(dtype, shape=[rows, sizes[1]])
    signal(s, name, [x], y, T=type_code(dtype), fft_length=length)


def buffering(s: Sketch, name: str, dtype: str) -> None:
    rows, frames, step = s.between(1, 2), s.between(1, 3), s.between(2, 4)
    size = s.between(step, 9)
    if name == "Delay":
        x, y = s.input(dtype, [rows, step]), s.output(dtype, shape=[rows, step])
        signal(s, name, [x], y, delay_length=s.between(0, 9))
        return
    if name == "OverlapAdd":
        x, y = s.input(dtype, [rows, frames, size]), s.output(dtype, shape=[rows, frames * step])
        signal(s, name, [x], y, T=type_code(dtype), frame_step=step)
        return
    if name == "Framer":
        x, shape = s.input(dtype, [rows, frames * step]), [rows, frames, size]
        options = {"frame_size": size, "frame_step": step, "prefill": s.flip()}
    else:
        left, right = s.between(0, 2), s.between(0, 2)
        x, shape = s.input(dtype, [size]), [size * (left + right + 1)]
        options = {"num_channels": size, "stacker_step": s.between(1, left + right + 1)}
        options |= {"stacker_left_context": left, "stacker_right_context": right}
    y, valid = s.tensor(dtype, shape), s.tensor("bool")
    signal(s, name, [x], [y, valid], **options)
    s.op("SELECT_V2", [valid, y, s.const(np.zeros(shape), dtype)], s.output(dtype, shape=shape))


def front_end(s: Sketch, name: str, dtype: str) -> None:
    """Every step from samples to features, on sound that is quiet or that clips."""
    count, bands = s.between(40, 64), 4
    x, windowed, scaled = (
        s.input(dtype, [count]),
        s.tensor(dtype, [count]),
        s.tensor(dtype, [count]),
    )
    weights = s.values(dtype, [count], (0, s.pick(30, 4096, 6000)))
    signal(s, "Window", [x, s.const(weights, dtype)], windowed, shift=12)
    bits, spectrum = s.tensor("int32"), s.output(dtype, shape=[66])
    signal(s, "FftAutoScale", [windowed], [scaled, bits])
    signal(s, "Rfft", [scaled], spectrum, T=type_code(dtype), fft_length=64)
    energy, sums = s.tensor("uint32", [33]), s.tensor("uint64", [bands])
    signal(s, "Energy", [spectrum], energy, start_index=1, end_index=32)
    tables = [s.values(dtype, [30], (0, 4096)) for _ in range(2)]
    tables += [np.arange(1, 31, 6), np.arange(0, 30, 6), np.full(5, 6)]
    signal(
        s, "FilterBank", [energy, *(s.const(t, dtype) for t in tables)], sums, num_channels=bands
    )
    roots, clean, noise, level = (s.output("uint32", shape=[bands]) for _ in range(4))
    signal(s, "FilterBankSquareRoot", [sums, bits], roots)
    rule = {"smoothing": 409, "one_minus_smoothing": 15975, "alternate_smoothing": 9830}
    rule |= {"alternate_one_minus_smoothing": 6554, "min_signal_remaining": 819}
    rule |= {"clamping": s.flip(), "smoothing_bits": 10, "spectral_subtraction_bits": 14}
    signal(s, "FilterBankSpectralSubtraction", [roots], [clean, noise], num_channels=bands, **rule)
    gains = s.const(s.values(dtype, [125], (-300, 3000)), dtype)
    signal(s, "PCAN", [clean, noise, gains], level, snr_shift=s.between(6, 16))
    y = s.output(dtype, shape=[bands])
    signal(s, "FilterBankLog", [level], y, input_correction_bits=3, output_scale=1600)


FAMILIES: list[Family] = [
    ("Rfft Irfft", "int16 int32 float32", transform),
    ("Delay Framer Stacker", "int16", buffering),
    ("OverlapAdd", "int16 float32", buffering),
    ("Window", "int16", front_end),
]
