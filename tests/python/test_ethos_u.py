"""Targets with an Ethos-U, with the real Vela and a stand-in for the NPU's driver."""

import sys
from pathlib import Path

import pytest
from ethos_u import check
from helpers import ADD, ROOT, ingot_json, run

SHAPES = ROOT / "examples/shapes/shapes.tflite"
U55 = "cortex-m55+ethos-u55-128"


@pytest.fixture
def vela_runs(own_daemon: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Installs the back end. The file that this gives grows by a byte with each run of it."""
    folder = own_daemon.parent / "backends/vela"
    folder.mkdir(parents=True)
    runs = folder / "runs"
    script = ROOT / "codegen/vendors/vela_backend.py"
    (folder / "backend").write_text(
        f'#!/bin/sh\nprintf x >>"{runs}"\nexec "{sys.executable}" -B "{script}" "$@"\n'
    )
    (folder / "backend").chmod(0o755)
    (folder / "version").write_text("1")
    monkeypatch.setenv("INGOT_BACKENDS_DIR", str(folder.parent))
    return runs


def test_the_npu_takes_a_whole_model_once(vela_runs: Path, tmp_path: Path) -> None:
    report = check(SHAPES, U55, tmp_path)
    vela = report["backends"]["vela"]
    assert (report["parts"], report["layers"], vela["cpu_operators"]) == (1, [], [])
    assert vela["cycles_estimate"] > 0
    assert "Conv2D" in [each["type"] for each in vela["npu_operators"]]

    compile = ["compile", SHAPES, "-t", U55, "-o", "again", "--name"]
    assert ingot_json(*compile, "net")["result_cached"]
    ingot_json(*compile, "other")
    ingot_json("compile", "again/net.vela.tflite", "-t", U55, "--name", "net", "-o", "given")
    assert Path("given/net_weights.c").read_text() == Path("again/net_weights.c").read_text()
    assert vela_runs.read_text() == "x"
    assert "; the NPU's " in run("ingot", *compile, "net").stderr
    assert "NPU" in run("ingot", *compile, "net", "--latency-limit=99cycles", status=1).stderr
    assert "no device with an Ethos-U" in run("ingot", "run", "again/net.json", status=1).stderr


@pytest.mark.usefixtures("vela_runs")
def test_a_split_model_has_one_arena_and_one_refusal(tmp_path: Path) -> None:
    options = ["cpu=AVERAGE_POOL_2D", "system_config=Ethos_U65_High_End"]
    flags = [f"--backend-option={each}" for each in (*options, "memory_mode=Dedicated_Sram_256KB")]
    report = check(SHAPES, "cortex-m55+ethos-u65-256", tmp_path, *flags)
    assert report["parts"] > 1 and report["layers"]
    assert "no-effect" not in str(report.get("diagnostics"))
    assert report["backends"]["vela"]["cpu_operators"][0]["type"] == "AvgPool"

    for target in (U55, "cortex-m55"):
        refusal = ingot_json("compile", "npu/net.vela.tflite", "-t", target, "-o", "no", status=1)
        (diagnostic,) = refusal["diagnostics"]
        assert "ethos-u65-256" in diagnostic["message"]


@pytest.mark.usefixtures("own_daemon")
def test_what_vela_cannot_take_is_refused_first() -> None:
    Path("add.onnx").write_bytes(ADD)
    for model, target, words in (
        ("add.onnx", U55, "only TFLite"),
        (SHAPES, U55, "install-backend vela"),
        (SHAPES, "cortex-m55+ethos-u55", "+ethos-u55-128"),
    ):
        assert words in run("ingot", "compile", model, "-t", target, "-o", "no", status=1).stderr
