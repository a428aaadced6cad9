"""The `ingot` command of the wheel for any machine, against the program."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import ADD, onnx_model, random_floats, run

import ingot
from ingot._command import run_command
from ingot._connection import Connection
from ingot._plan import Planner

MANIFEST = """target = ['c', 'cortex-m4']
[[model]]
file = 'dense.onnx'
quantize = '8a8w'
calibration = 'samples'
[[model]]
file = 'add.onnx'
bind.b = 'b.npy'
"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "start/m/samples").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "start/m")
    dense = onnx_model(
        "g (float[1,8] x) => (float[1,4] y) { y = MatMul(x, w) }", w=random_floats(8, 4)
    )
    onnx.save(
        onnx.load_from_string(dense),
        "dense.onnx",
        save_as_external_data=True,
        location="w",
        size_threshold=0,
    )
    Path("add.onnx").write_bytes(ADD)
    Path("ingot.toml").write_text(MANIFEST)
    Path("mine.c").write_text("mine")
    np.save("b", np.array([2], "f4"))
    np.save("samples/all", random_floats(3, 8))
    monkeypatch.chdir(tmp_path / "start")


def files_here() -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("compile m/dense.onnx -t c -t cortex-m4 -oout --stamp s --depfile d --toolchain cc", 0),
        ("compile m/add.onnx --dump-passes --output=a/b/", 0),
        ("compile m/add.onnx -t cortex-m4 --emit zephyr,cmsis-pack -o lib", 0),
        ("build m --depfile d", 0),
        ("inspect m/dense.onnx --html page.html", 0),
        ("compile m/add.onnx --name mine -o m", 1),
        ("compile m/add.onnx --depfile m/mine.c", 1),
        ("compile m/b.npy", 1),
        ("compile m/absent.onnx --json", 1),
        ("compile m/add.onnx --optimise ram", 2),
        ("build", 1),
    ],
)
def test_does_what_the_program_does(
    line: str, status: int, capsys: pytest.CaptureFixture[str], monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.delenv("MAKELEVEL", raising=False)
    for folder in ("warm", "program", "script"):
        shutil.copytree(".", f"../{folder}")
    os.chdir("../warm")
    run("ingot", *line.split(), status=status)
    os.chdir("../program")
    said, files = run("ingot", *line.split(), status=status), files_here()
    os.chdir("../script")
    assert run_command(line.split()) == status
    assert tuple(capsys.readouterr()) == (said.stdout, said.stderr)
    assert files_here() == files


def test_help_has_every_flag_of_the_program(capsys: pytest.CaptureFixture[str]) -> None:
    assert run_command(["compile", "--help"]) == 0
    shown = capsys.readouterr().out
    words = run("ingot", "compile", "--help").stdout.split()
    assert [w for w in words if w.startswith("--") and w.rstrip(",:)") not in shown] == []


def test_the_daemon_gets_no_path_that_was_not_named() -> None:
    planner = Planner(Connection(None, None), ["compile", "m/add.onnx", "-o", "."])
    assert planner.source("m/add.onnx") == Path("m/add.onnx")
    for path in ("m", "m/mine.c", ".", "/", "add.onnx", ""):
        with pytest.raises(ingot.Error, match="refusing"):
            planner.source(path)
    for path in ("..", "../x", "/tmp"):
        with pytest.raises(ingot.Error, match="refusing"):
            planner.destination(path, is_folder=True)


def test_watch_follows_external_data() -> None:
    command = [sys.executable, "-m", "ingot", "watch", "m/dense.onnx", "-t", "c", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as watch:
        try:
            assert watch.stdout and json.loads(watch.stdout.readline())["version"] == 1
            Path("m/w").write_bytes(random_floats(32).tobytes())
            second = json.loads(watch.stdout.readline())
        finally:
            watch.terminate()
    assert (second["version"], "dense_weights.c" in second["changed_files"]) == (2, True)
