"""Front ends against their references, and what a model's header says of it."""

import ctypes
import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from helpers import ROOT, onnx_model, run
from numpy.typing import NDArray
from pymicro_features import MicroFrontend

import ingot

# From silence to clipping.
SOUND = np.random.default_rng(0).normal(0, 1, 4800) * np.geomspace(0.3, 60000, 4800)
PCM = SOUND.clip(-32768, 32767).astype(np.int16)


def features_as_they_are(*shape: int) -> bytes:
    tensor = f"float[{','.join(map(str, shape))}]"
    return onnx_model(f"g ({tensor} x) => ({tensor} y) {{ y = Identity(x) }}")


def micro_features(pcm: NDArray[np.int16]) -> NDArray[np.float32]:
    front_end = MicroFrontend()
    frames = [front_end.process_samples(b.tobytes()).features for b in pcm.reshape(-1, 160)]
    return np.array([frame for frame in frames if frame], np.float32)


def test_a_streamed_micro_front_end_has_the_references_bits() -> None:
    model = ingot.load(features_as_they_are(1, 6, 40), front_end="micro-wake-word", stream="1,3")
    got = [model.run({"pcm": block})[0][0, 3:] for block in PCM.reshape(-1, 480)]
    silence = np.zeros(320, np.int16)
    np.testing.assert_array_equal(np.concatenate(got), micro_features(np.append(silence, PCM)))


def test_no_weight_of_the_micro_filter_bank_is_off_by_one() -> None:
    """That changes only one feature in thousands, so this takes a long sound."""
    loudness = 3000 * np.sin(np.arange(480_000) / 700) ** 4
    pcm = np.random.default_rng(1).normal(0, loudness).astype(np.int16)
    model = ingot.load(features_as_they_are(1, 2998, 40), front_end="micro-wake-word")
    np.testing.assert_array_equal(model.run({"pcm": pcm})[0][0], micro_features(pcm))


def test_audio_microfrontend_has_them_too() -> None:
    options: dict[str, float] = {"sample_rate": 16000, "window_size": 30, "window_step": 10}
    options |= {"num_channels": 40}
    options |= {"lower_band_limit": 125.0, "upper_band_limit": 7500.0, "smoothing_bits": 10}
    options |= {"even_smoothing": 0.025, "odd_smoothing": 0.06, "min_signal_remaining": 0.05}
    options |= {"enable_pcan": True, "pcan_strength": 0.95, "pcan_offset": 80.0, "gain_bits": 21}
    options |= {"enable_log": True, "scale_shift": 6, "out_scale": 1, "out_float": False}
    options |= {"left_context": 1, "right_context": 0, "frame_stride": 2, "zero_padding": True}
    tensors = [
        schema.TensorT([4800], schema.TensorType.INT16),
        schema.TensorT([14, 80], schema.TensorType.INT32),
    ]
    node = schema.OperatorT(0, [0], [1], customOptions=list(flexbuffers.Dumps(options)))
    code = schema.OperatorCodeT(32, "AudioMicrofrontend", builtinCode=32)
    file = packed(schema.ModelT(3, [code], [schema.SubGraphT(tensors, [0], [1], [node])]))
    frames = np.rint(np.pad(micro_features(PCM), [(1, 0), (0, 0)])[:28] * 25.6)
    np.testing.assert_array_equal(ingot.load(file).run({0: PCM})[0], frames.reshape(14, 80))


def test_mfcc_follows_its_definition() -> None:
    settings = "torchaudio-mfcc,bands=23,coefficients=13"
    got = ingot.load(features_as_they_are(1, 13, 25), front_end=settings).run({"pcm": PCM})[0]
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(PCM / 32768, 200, "reflect"), 400)
    power = np.abs(np.fft.rfft(frames[::200] * np.hanning(401)[:-1])) ** 2
    edges = 700 * np.expm1(np.linspace(0, np.log1p(8000 / 700), 25))
    bank = [np.interp(np.arange(201) * 40, edges[i : i + 3], [0, 1, 0]) for i in range(23)]
    levels = 10 * np.log10(np.maximum(power @ np.transpose(bank), 1e-10))
    basis = np.cos(np.pi / 23 * np.outer(np.arange(13), np.arange(23) + 0.5)) * (2 / 23) ** 0.5
    basis[0] /= 2**0.5
    np.testing.assert_allclose(got[0], basis @ np.maximum(levels, levels.max() - 80).T, atol=2e-3)


def test_odd_lengths_are_as_tensorflow_has_them() -> None:
    settings = "tensorflow-log-mel,window=255,step=505,fft=301,power=1,log=db"
    got = ingot.load(features_as_they_are(1, 10, 20), front_end=settings).run({"pcm": PCM})[0]
    frames = np.lib.stride_tricks.sliding_window_view(PCM / 32768, 255)[::505]
    magnitudes = np.abs(np.fft.rfft(frames * np.hanning(255), 301))
    edges = np.linspace(np.log1p(125 / 700), np.log1p(3800 / 700), 22)
    bins = np.log1p(np.linspace(0, 8000, 151) / 700)
    bank = [np.interp(bins, edges[i : i + 3], [0, 1, 0]) for i in range(20)]
    expected = 10 * np.log10(magnitudes @ np.transpose(bank) + 1e-6)
    np.testing.assert_allclose(got[0], expected, atol=2e-3)


def packed(model: schema.ModelT) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def test_labels_of_tflite_metadata_reach_the_header(tmp_path: Path) -> None:
    builder = flatbuffers.Builder()

    def holding(field: int, table: int) -> int:
        """A table with a list of one other."""
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(table)
        tables = builder.EndVector()
        builder.StartObject(field + 1)
        builder.PrependUOffsetTRelativeSlot(field, tables, 0)
        return int(builder.EndObject())

    name = builder.CreateString("labels.txt")
    builder.StartObject(3)
    builder.PrependUOffsetTRelativeSlot(0, name, 0)
    builder.PrependInt8Slot(2, 2, 0)
    builder.Finish(holding(3, holding(3, holding(6, builder.EndObject()))), b"M001")
    model = schema.ModelT.InitFromPackedBuf((ROOT / "examples/shapes/shapes.tflite").read_bytes())
    model.metadata = [schema.MetadataT("TFLITE_METADATA", len(model.buffers))]
    model.buffers.append(schema.BufferT(list(builder.Output())))
    (tmp_path / "net.tflite").write_bytes(packed(model))
    with zipfile.ZipFile(tmp_path / "net.tflite", "a") as archive:
        archive.writestr("labels.txt", 'round\r\n"*/??/\r\n\r\né\r\n')
    run("ingot", "compile", tmp_path / "net.tflite", "-o", tmp_path)
    header = " ".join((tmp_path / "net.h").read_text().replace("\\\n", "").split())
    assert r'NET_OUTPUT_0_LABELS { "round", "\042*/\077\077/", "", "\303\251", }' in header


def test_a_seed_restarts_the_random_numbers(tmp_path: Path) -> None:
    model = onnx.load_from_string(
        onnx_model("g () => (float[4] y) { y = RandomUniform <shape = [4]> () }")
    )
    onnx.helper.set_model_props(model, {"names": "{0: 'a', 1: 'b', 2: 'c', 3: 'd'}"})
    onnx.save(model, tmp_path / "net.onnx")
    run("ingot", "compile", tmp_path / "net.onnx", "-t", "c", "-o", tmp_path)
    assert "NET_OUTPUT_0_LABEL_COUNT 4" in (tmp_path / "net.h").read_text()
    run("cc", "-shared", "-fPIC", *tmp_path.glob("*.c"), "-o", tmp_path / "net.so")
    net, memory = ctypes.CDLL(str(tmp_path / "net.so")), ctypes.create_string_buffer(4096)
    arena = ctypes.c_void_p(ctypes.addressof(memory) // 64 * 64 + 64)
    net.net_output.restype = ctypes.POINTER(ctypes.c_float)

    def draw() -> list[float]:
        assert net.net_run(arena) == 0
        return list(net.net_output(arena, 0)[:4])

    assert net.net_init(arena) == 0
    first, second = draw(), draw()
    net.net_seed(arena, 7)
    assert len({*first, *second, *draw()}) == 12
    net.net_seed(arena, 0)
    assert [draw(), draw()] == [first, second]


@pytest.mark.parametrize(
    ("example", "says"), [("wake_word", ["heard at 1.3 s"]), ("camera", ["triangle"])]
)
def test_example(example: str, says: list[str]) -> None:
    assert run(ROOT / "examples" / example / "run").stdout.splitlines() == says
