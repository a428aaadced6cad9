"""Generated C against LiteRT and ONNX Runtime, on seeded graphs from the sweeps."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, run

import ingot


@pytest.fixture(scope="module")
def cases(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("cases")
    for kind in ("onnx", "tflite"):
        run(sys.executable, ROOT / "tests" / kind / "sweep/make_mixed_cases.py", folder)
    return folder


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("onnx", "host"),
        ("onnx", "c"),
        ("tflite_float32", "c"),
        ("tflite_int8", "host"),
        ("tflite_int8", "cortex-m4"),
    ],
)
def test_gives_the_reference_outputs(cases: Path, name: str, target: str, tmp_path: Path) -> None:
    case, data = cases / name, cases / name / "set0"
    limits = json.loads((case / "case.json").read_text())
    inputs = [data / f"input_{i}.npy" for i in range(len(list(data.glob("input_*"))))]
    flags = [word for path in inputs for word in ("--input", str(path))]
    run("ingot", "run", next(case.glob("model.*")), "-t", target, *flags, "-o", tmp_path)
    expected = sorted(data.glob("output_*.npy"))
    assert len(expected) >= 8
    for path in expected:
        got, want = np.load(tmp_path / path.name), np.load(path)
        slack = int(want.dtype.kind == "f")
        np.testing.assert_allclose(
            got,
            want,
            slack * limits["rtol"],
            slack * limits["atol"],
            err_msg=path.name,
            strict=True,
        )


def test_signal_operators_keep_the_references_bits_from_run_to_run(cases: Path) -> None:
    case = cases / "tflite_int16"
    model = ingot.load(case / "model.tflite")
    for data in sorted(case.glob("set*")):
        outputs = model.run({i: np.load(data / f"input_{i}.npy") for i in range(len(model.inputs))})
        for index, got in enumerate(outputs):
            np.testing.assert_array_equal(got, np.load(data / f"output_{index}.npy"), strict=True)
