"""Ingot replaces or deletes only what it wrote, and never a file that the same command reads."""

import fcntl
import json
import mmap
import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import ADD, ROOT, ingot_json, onnx_model, run
from numpy.typing import NDArray

NEGATE = onnx_model("g (float[3] x) => (float[3] y) { y = Neg(x) }")
EVAL = ["eval", "net.onnx", "--inputs", "x.npy", "--expected", "x.npy", "-o", "."]
LOG = ROOT / "tests/release/stored/0.1/tuning.jsonl"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("net.onnx").write_bytes(NEGATE)
    np.save("x.npy", np.array([1, 2, 3], "f4"))


def snapshot() -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(*command: str | Path) -> None:
    before = snapshot()
    assert ingot_json(*command, status=1)["diagnostics"][-1]["code"] == "would-overwrite"
    assert snapshot() == before


def save_with_data(path: str, weights: NDArray[np.float32], location: str) -> None:
    text = f"g (float[{weights.size}] x) => (float[{weights.size}] y) {{ y = Add(x, w) }}"
    model = onnx.load_from_string(onnx_model(text, w=weights))
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("net.c", ["compile", "net.onnx"]),
        ("net.json", ["compile", "net.onnx"]),
        ("net.tar", ["compile", "net.onnx", "--emit", "mlf"]),
        ("Makefile", ["compile", "net.onnx", "--depfile", "Makefile"]),
        ("page.html", ["inspect", "net.onnx", "--html", "page.html"]),
        ("output_0.npy", ["run", "net.onnx", "--input", "1", "-o", "."]),
        ("metrics.json", EVAL),
        ("report.html", EVAL),
        ("notes", ["tune", "export", "-o", "notes"]),
    ],
)
def test_a_users_file_stays_and_our_own_is_replaced(file: str, command: list[str]) -> None:
    Path(file).write_text('{"mine": true}\n')
    assert_refused(*command)
    Path(file).unlink()
    run("ingot", *command)
    Path("net.onnx").write_bytes(NEGATE.replace(b"Neg", b"Abs"))
    run("ingot", *command)


def test_a_backup_or_log_is_not_written_over_another_file() -> None:
    assert_refused("daemon", "backup", "net.onnx")
    run("ingot", "tune", "net.onnx", "--log", "net.onnx", status=2)
    assert Path("net.onnx").read_bytes() == NEGATE


def test_a_file_that_the_command_reads_stays() -> None:
    assert_refused("compile", "net.onnx", "--stamp", "./net.onnx")
    run("ingot", "run", "net.onnx", "--input", "x.npy", "-o", "out")
    assert_refused("run", "net.onnx", "--input", "out/output_0.npy", "-o", "out")
    Path("in").mkdir()
    shutil.copy("x.npy", "in")
    run("ingot", "eval", "net.onnx", "--inputs", "in", "-o", "e")
    assert_refused("eval", "net.onnx", "--inputs", "in", "--expected", "e/outputs", "-o", "e")
    shutil.copy(LOG, "log")
    assert_refused("tune", "merge", "log", "-t", "none", "-o", "log")
    run("ingot", "tune", "merge", "log", LOG, "-o", "log")


def test_an_array_from_numpy_stays_among_its_data() -> None:
    np.save("output_0.npy", np.array([7, 8, 9], "f4"))
    assert_refused("run", "net.onnx", "--input", "1", "-o", ".")
    Path("x.npy").unlink()  # As the first release left it.
    run("ingot", "run", "net.onnx", "--input", "1", "-o", ".")
    assert np.load("output_0.npy").tolist() == [-1, -1, -1]


def test_sources_are_ours_by_what_they_say() -> None:
    run("ingot", "compile", "net.onnx")
    Path("net.json").unlink()
    run("ingot", "compile", "net.onnx", "-t", "c")
    assert_refused("compile", "net.onnx", "--name", "net_kernels")
    Path("net.c").write_text("int main(void) { return 0; }\n")
    assert_refused("compile", "net.onnx")


def test_models_keep_their_names_apart() -> None:
    names = []
    for stem in ("猫", "犬", "Features", "a-b"):
        Path(f"{stem}.onnx").write_bytes(NEGATE)
        names.append(ingot_json("compile", f"{stem}.onnx", "-t", "c")["name"])
    assert names == ["model_e78cab", "model_e78aac", "model_Features", "a_b"]
    Path("a_b.onnx").write_bytes(ADD)
    assert_refused("compile", "a_b.onnx")
    assert "<math.h>" in run("ingot", "compile", "net.onnx", "--name", "math", status=1).stderr


def test_a_compile_waits_for_another_in_its_folder() -> None:
    run("ingot", "compile", "net.onnx", "-o", "first")
    folder = os.open(".", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    with subprocess.Popen(["ingot", "compile", "net.onnx"]) as second:
        with pytest.raises(subprocess.TimeoutExpired):
            second.wait(0.5)
        assert not Path("net.c").exists()
        os.close(folder)
        assert second.wait() == 0


def test_a_write_through_a_memory_map_is_seen() -> None:
    save_with_data("big.onnx", np.zeros(1 << 15, "f4"), "big.data")
    command = ["ingot", "compile", "big.onnx", "-t", "c", "--weights", "incbin"]
    with open("big.data", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:] = np.arange(1 << 15, dtype="f4").tobytes()
        time.sleep(0.05)
        run(*command)
        mapped[:8] = np.array([0.75, 0.25], "f4").tobytes()
    run(*command)
    assert np.array([0.75, 0.25], "f4").tobytes() in Path("big_weights.bin").read_bytes()


@pytest.mark.parametrize("tool", ["make", "ninja"])
@pytest.mark.parametrize("name", ["lr=0.1", "a b#$%:c", "a;b|[1]'"])
def test_a_depfile_names_any_file(tool: str, name: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("MAKELEVEL", raising=False)
    Path(name).mkdir()
    save_with_data(f"{name}/m.onnx", np.array([1, 2], "f4"), "w")
    monkeypatch.setenv("MODEL", f"{name}/m.onnx")
    command = 'ingot compile "$$MODEL" -t c --stamp $STAMP --depfile d && echo >>runs'
    stamp = "o=1/s" if "=" in name else "s"
    Path("Makefile").write_text(
        f"S := {stamp}\n$(S):\n\t{command.replace('$STAMP', '$@')}\n-include d\n"
    )
    Path("build.ninja").write_text(
        f"rule r\n command = {command.replace('$STAMP', '$out')}\n depfile = d\nbuild {stamp}: r\n"
    )
    run(tool)
    run(tool)
    if tool == "make" or ";" not in name:
        assert Path("runs").read_text() == "\n"
    before = Path("m_weights.c").read_bytes()
    Path(name, "w").write_bytes(np.array([3, 4], "f4").tobytes())
    os.utime(Path(name, "w"), (time.time() + 2,) * 2)
    run(tool)
    assert Path("m_weights.c").read_bytes() != before


@pytest.mark.parametrize(("value", "status"), [("false", 3), ("OFF", 3), ("maybe", 2)])
def test_a_variable_can_say_no(value: str, status: int, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("INGOT_FALLBACK", value)
    run("ingot", "compile", "net.onnx", "--server=unix:none", "--retry-for=0", status=status)


def test_no_flag_is_ignored_in_silence() -> None:
    run("ingot", "compile", "net.onnx", "--bgr", status=2)
    run("ingot", "run", "net.onnx", "--input", "x.npy", "--mean", "0.5", status=2)
    run("ingot", "run", "net.onnx", "--input", "x.npy", "--option", "port=1", status=2)
    result = ingot_json("compile", "net.onnx", "--toolchain", "clang")
    assert "--toolchain has no effect" in json.dumps(result["diagnostics"])
