"""What a firmware team does with the command line, on emulated cores."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, RUNNING_SUM, ingot_json, onnx_model, run

SHAPES = ROOT / "examples/shapes/shapes.tflite"
TRIANGLE = ROOT / "examples/shapes/triangle.bin"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(path, seed, width=16):
    """A quantised CNN whose weights and scales all follow from the seed."""
    random = np.random.default_rng(seed)
    graph = """net (int8[1,4,12,12] x) => (int8[1,8,10,10] y) {
                 h = QLinearConv<pads = [1, 1, 1, 1]>(x, xs, z, a, as, zero, hs, low)
                 y = QLinearConv(h, hs, low, b, bs, zero, ys, z) }"""
    scale = lambda low, *shape: random.uniform(low, 4 * low, shape).astype("f4")  # noqa: E731
    weights = lambda *shape: random.integers(-127, 128, shape, dtype="i1")  # noqa: E731
    Path(path).write_bytes(
        onnx_model(
            graph,
            **{"a": weights(width, 4, 3, 3), "as": scale(0.002, width), "hs": scale(0.04)},
            **{"b": weights(8, width, 3, 3), "bs": scale(0.002, 8), "ys": scale(0.2)},
            **{"xs": scale(0.01), "z": weights(), "zero": np.int8(0), "low": np.int8(-128)},
        )
    )
    np.save("x.npy", np.random.default_rng(0).integers(-128, 128, (1, 4, 12, 12), dtype="i1"))


def outputs(*arguments):
    return ingot_json("run", *arguments)["outputs"][0]["values"]


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


@pytest.mark.parametrize("form", ["blob", "callback"])
def test_shipped_code_runs_later_trainings_and_no_other_weights(form):
    flags = ["-t", "cortex-m4", "--name", "net", "--weights", form]
    train("0.onnx", 0)
    run("ingot", "compile", "0.onnx", *flags, "-o", "shipped")
    for seed in (1, 2, 3):
        train("new.onnx", seed)
        run("ingot", "compile", "new.onnx", *flags, "--update-of", "shipped/net.json", "-o", "new")
        for same in ("net.h", "net.c", "net_kernels.c"):
            assert Path("new", same).read_text() == Path("shipped", same).read_text()
    shutil.copy("new/net_weights.c", "shipped")
    assert outputs("shipped/net.json", "--input", "x.npy") == outputs(
        "new.onnx", "--input", "x.npy"
    )

    word = re.findall(r"0x\w{8}u,", Path("new/net_weights.c").read_text())[40]
    edit("shipped/net_weights.c", word, "0x12345678,")
    assert "-10" in run("ingot", "run", "shipped/net.json", "--input", "x.npy", status=1).stderr

    train("wider.onnx", 1, width=20)
    update = ["--update-of", "shipped/net.json", "-o", "wider"]
    refusal = ingot_json("compile", "wider.onnx", *flags, *update, status=1)["diagnostics"][0]
    assert refusal["code"] == "weights-do-not-fit-code"
    assert "other shapes" in refusal["message"]


def test_no_step_takes_more_than_a_fiftieth_of_a_run():
    train("net.onnx", 0, width=48)
    run("ingot", "compile", "net.onnx", "-t", "cortex-m4", "--steps", "100")
    # The profiler is made to time steps in place of layers.
    call = "status = run_steps(arena, 0, 0);"
    edit("net.c", f"do {call}", f"int step = 0;\ndo {{ {call} ingot_layer_done(step++); }}")
    edit("net.c", "#include", "#undef NET_LAYER_HOOK\nvoid ingot_layer_done(int);\n#include")
    report = json.loads(Path("net.json").read_text())
    Path("net.json").write_text(json.dumps(report | {"layers": report["layers"][:1] * 1000}))
    result = ingot_json("run", "net.json", "--input", "x.npy", "--profile")
    steps = result["cost"]["layers"]
    assert steps[-1] == 0 < max(steps) <= 0.02 * sum(steps)
    assert result["outputs"][0]["values"] == outputs("net.onnx", "--input", "x.npy")


def test_finds_the_first_layer_that_a_device_gets_wrong():
    run("ingot", "compile", SHAPES, "-t", "cortex-m4", "--layer-digests")
    check = ["run", "shapes.json", "--input", TRIANGLE, "--check-layers"]
    assert "layers agree" in run("ingot", *check).stderr
    text = Path("shapes.c").read_text()
    digest = [line for line in text.splitlines() if "  ingot_digest_bytes(" in line][2]
    result = digest.split(", ")[1]
    edit("shapes.c", digest, f"#ifdef __arm__\n({result})[5] ^= 1;\n#endif\n{digest}")
    assert ingot_json(*check, status=1)["first_wrong_layer"] == 2


def test_layers_are_named_by_their_numbers():
    layers = ingot_json("inspect", SHAPES, "-t", "cortex-m4")["layers"]
    cut = ingot_json("inspect", SHAPES, "-t", "cortex-m4", "--cut-at", "#1")
    assert [layer["nodes"] for layer in cut["layers"]] == [layer["nodes"] for layer in layers[:2]]
    assert "no layer #99" in run("ingot", "inspect", SHAPES, "--cut-at", "#99", status=1).stderr


def test_build_gives_the_size_of_the_shared_scratch():
    Path("sums.onnx").write_bytes(RUNNING_SUM)
    Path("ingot.toml").write_text(
        f'target = "cortex-m4"\nshared_scratch = true\n[[model]]\nfile = "{SHAPES}"\n'
        '[[model]]\nfile = "sums.onnx"\nstate = ["next=total"]\n'
    )
    size = ingot_json("build")["shared_scratch_bytes"]["cortex-m4"]
    assert f"SHAPES_SCRATCH_BYTES {size}\n" in Path("models/cortex-m4/shapes.h").read_text()


def test_a_library_lists_its_sources_and_spares_the_users_files():
    flags = ["-t", "cortex-m4", "--emit", "zephyr,arduino,platformio,cmsis-pack"]
    run("ingot", "compile", SHAPES, *flags, "-o", "module")
    for listing in ("CMakeLists.txt", "Ingot.shapes.pdsc"):
        named = set(re.findall(r"shapes\w*\.c\b", Path("module", listing).read_text()))
        assert named == {path.name for path in Path("module").glob("*.c")}
    assert "FULL_LIBC" not in Path("module/Kconfig").read_text()
    Path("sine.onnx").write_bytes(onnx_model("g (float[4] x) => (float[4] y) { y = Sin(x) }"))
    run("ingot", "compile", "sine.onnx", *flags, "-o", "other")
    assert "select REQUIRES_FULL_LIBC" in Path("other/Kconfig").read_text()

    Path("CMakeLists.txt").write_text("project(mine)\n")
    run("ingot", "compile", SHAPES, "-t", "cortex-m4", "--emit", "esp-idf", status=1)
    assert Path("CMakeLists.txt").read_text() == "project(mine)\n"


def test_the_report_says_what_made_it():
    made_by = ingot_json("compile", SHAPES, "-t", "rp2040", "--optimize", "ram")["made_by"]
    assert made_by["model_sha256"] == run("sha256sum", SHAPES).stdout.split()[0]
    assert made_by["ingot"] in run("ingot", "--version").stdout
    assert (made_by["options"]["target"], made_by["options"]["optimize"]) == ("rp2040", "ram")


def test_a_project_runs_the_users_hook_and_refuses_an_arena_in_device_memory():
    flags = ["--board", "mps2_an500", "--standalone", "--input", TRIANGLE]
    run("ingot", "project", "create", "fw", "--model", SHAPES, *flags)
    edit("fw/firmware/ingot_application.c", "model->init(arena)", "model->init((void*)0xC0000000)")
    run("ingot", "project", "flash", "fw")
    assert "status -1 " in run("ingot", "run", "fw", status=1).stdout

    run("ingot", "project", "create", "driven", "--model", SHAPES)
    hook = "-DSHAPES_LAYER_HOOK(i)={ extern void feed(void); feed(); }"
    run("cc", hook, "-c", "driven/model/shapes.c")
    assert {"feed", "ingot_layer_done"} <= set(run("nm", "-u", "shapes.o").stdout.split())


def test_a_teensy_keeps_the_weights_in_flash():
    run("ingot", "compile", SHAPES, "-t", "imxrt10xx")
    run("arm-none-eabi-gcc", "-DTEENSYDUINO", "-D__IMXRT1062__", "-c", "shapes_weights.c")
    assert ".progmem" in run("arm-none-eabi-objdump", "-t", "shapes_weights.o").stdout
