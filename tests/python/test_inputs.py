"""Inputs and labels, as users save them."""

import struct
import wave
from pathlib import Path

import numpy as np
import pytest
from helpers import ingot_json, onnx_model, run

RED_AND_BLUE = [1, 0, 0, 0, 0, 1]


@pytest.fixture(scope="module")
def models(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("models")
    graphs = {
        "same": "g (float[1,1,2,3] x) => (float[1,1,2,3] y) { y = Identity(x) }",
        "less": "g (float[2] ids, float[2] attention_mask) => (float[2] y)"
        "{ y = Sub(ids, attention_mask) }",
        "peak": "g (float[1,8] x) => (float[1,1] y) { y = ReduceMax<axes=[1]>(x) }",
    }
    for name, graph in graphs.items():
        (folder / f"{name}.onnx").write_bytes(onnx_model(graph))
        run("ingot", "compile", folder / f"{name}.onnx", "-t", "c", "-o", folder)
    return folder


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def values(model: Path, *flags: str) -> list[float]:
    return list(ingot_json("run", model, *flags)["outputs"][0]["values"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.csv", b"1.0,0.0,0.0,0.0,0.0,1.0\n"),
        ("x.dat", b"1.0 0.0 0.0\n0.0 0.0 1.0\n"),
        ("x.CSV", b"\xef\xbb\xbfExport\r\n\r\nr;g;b\r\n1,0;0;0\r\n;;\r\n0;0;1,0\r\n"),
        ("x.RAW", np.array(RED_AND_BLUE, "f4").tobytes()),
        ("x.ppm", b"P6\n# a note\n2 1\n255\n" + bytes(255 * v for v in RED_AND_BLUE)),
        (
            "x.bmp",
            struct.pack("<2s3I3i2H6I", b"BM", 62, 0, 54, 40, 2, 1, 1, 24, *[0] * 6)
            + b"\0\0\xff\xff\0\0\0\0",
        ),
    ],
)
def test_run_reads_each_kind_of_file(models: Path, name: str, content: bytes) -> None:
    Path(name).write_bytes(content)
    flags = ["--layout", "nhwc"] if name in ("x.ppm", "x.bmp") else []
    assert values(models / "same.json", "--input", name, *flags) == RED_AND_BLUE


def test_a_bound_input_may_be_text(models: Path) -> None:
    Path("mask.csv").write_text("0.5,1.5\n")
    assert values(models / "less.onnx", "--bind=attention_mask=mask.csv", "--input=2") == [1.5, 0.5]


def test_files_go_to_the_inputs_that_they_are_named_after(models: Path) -> None:
    less, ids, mask = models / "less.json", np.array([5, 7], "f4"), np.array([1, 2], "f4")
    for folder in ("plain/s", "longer/s", "numbered/s", "packed", "want"):
        Path(folder).mkdir(parents=True)
    for first, second in (
        ("plain/s/ids", "plain/s/attention_mask"),
        ("longer/s/s0-IDS", "longer/s/s0-attention-mask"),
        ("numbered/s/input_0", "numbered/s/input_1"),
    ):
        np.save(first, ids)
        np.save(second, mask)
    np.savez("packed/s", mask=mask, ids=ids)
    np.save("want/s", ids - mask)
    for folder in ("plain", "longer", "numbered", "packed"):
        run("ingot", "eval", less, "--inputs", folder, "--expected=want", "--at-most=max_error=0")
    assert values(less, "--input", "packed/s.npz") == [4, 5]
    swapped = ["--input", "plain/s/attention_mask.npy", "plain/s/ids.npy"]
    assert "is named after 'attention_mask'" in run("ingot", "run", less, *swapped, status=1).stderr


@pytest.mark.parametrize(
    "labels",
    [
        "2.000000000000000000e+00\n0.0\n",
        "file,label,note\na.npy,2,dark\nb.npy,0,\n",
        '0;"b"\r\n;\r\n2;"a"\r\n',
    ],
)
def test_labels_come_from_any_table(models: Path, labels: str) -> None:
    Path("in").mkdir()
    np.save("in/a", np.array([0, 0, 1, 0, 0, 1], "f4"))
    np.save("in/b", np.array([1, 0, 0, 1, 0, 0], "f4"))
    Path("in/labels.csv").write_text(labels)
    result = ingot_json("eval", models / "same.json", "--inputs=in", "--labels=in/labels.csv")
    assert [sample["metrics"]["top1"] for sample in result["samples"]] == [1, 1]


def test_a_picture_that_cannot_be_read_is_not_passed_over(models: Path) -> None:
    Path("in").mkdir()
    np.save("in/a", np.array(RED_AND_BLUE, "f4"))
    Path("in/b.heic").write_bytes(b"\0\0\0\x18ftypheic")
    command = ["eval", models / "same.json", "--inputs=in", "--expected=in"]
    assert "b.heic" in run("ingot", *map(str, command), status=1).stderr


def test_a_recording_gives_scores_over_time(models: Path) -> None:
    samples = np.zeros((20, 2), "<i2")
    samples[9] = [8192, 24576]
    with wave.open("clip.wav", "wb") as file:
        file.setparams((2, 2, 8, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    command = ["run", str(models / "peak.json"), "--input", "clip.wav", "--hop", "0.5"]
    result = ingot_json(*command)
    assert result["seconds"] == [1, 1.5, 2, 2.5]
    assert result["outputs"][0]["values"] == [0, 0.5, 0.5, 0]
    table = run("ingot", *command, "--plot", "plot.html").stdout
    assert table.splitlines()[2].split() == ["1.500", "0.5000"]
    assert 'points="360.0,240.0 540.0,120.0' in Path("plot.html").read_text()
    scored = run("ingot", "eval", models / "peak.onnx", "--inputs", "clip.wav", "-o", "results")
    assert "2.000  0.5000" in scored.stderr
    assert 'points="300.0,240.0 600.0,120.0' in Path("results/report.html").read_text()


@pytest.mark.parametrize("first_row", ["1,n/a,0,0,0,1", "#N/A,0,0,0,0,1", '"1,234",0,0,0,0,1'])
def test_a_damaged_row_is_not_taken_for_a_title(models: Path, first_row: str) -> None:
    Path("x.csv").write_text(f"{first_row}\n1,0,0,0,0,1\n")
    run("ingot", "eval", models / "same.json", "--inputs=x.csv", "--expected=x.csv", status=1)
