"""What a newcomer is told."""

import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import ingot_json, run


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("quantize", "ingot compile --quantize"),
        ("quantise m.onnx", "ingot compile --quantize"),
        ("flash", "ingot project flash"),
        ("benchmark", "ingot run --profile"),
        ("convert", "compile"),
        ("version", "ingot --version"),
        ("m.tflite", "ingot compile m.tflite"),
        ("compile m.onnx --device qemu", "ingot run --device"),
        ("compile m.onnx --mcpu=cortex-m4", "--target"),
    ],
)
def test_an_unknown_word_points_to_the_right_one(typed: str, meant: str) -> None:
    assert f"did you mean '{meant}'?" in run("ingot", *typed.split(), status=2).stderr


def test_doctor_gives_the_line_that_installs_what_is_missing(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    assert "install" not in ingot_json("doctor", "-t", "host", "-t", "nucleo_f746zg")
    for program in ("ingot", "qemu-system-arm"):
        (tmp_path / program).symlink_to(str(shutil.which(program)))
    monkeypatch.setenv("PATH", str(tmp_path))
    line = ingot_json("doctor", "-t", "cortex-m4", status=1)["install"]
    assert line == "sudo apt install gcc-arm-none-eabi libnewlib-arm-none-eabi"


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_errors_have_colour_on_a_terminal(no_colour: str) -> None:
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": no_colour}
    subprocess.run(["ingot", "nothing"], stderr=theirs, env=environment, check=False)
    assert (b"\x1b[1;31merror[usage]:\x1b[0m" in os.read(ours, 4096)) == (not no_colour)
    os.close(ours)
    os.close(theirs)
