"""Projects and libraries with the platforms' own SDKs, where the environment names one."""

import os
from pathlib import Path

import numpy as np
import pytest
from helpers import BUILD, ingot_json, onnx_model, run


def needs(variable):
    return pytest.mark.skipif(variable not in os.environ, reason=f"{variable} names no SDK")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_filler(arena_bytes, weight_bytes):
    """Its arena is its input, and its weights are one table."""
    graph = f"""filler (uint8[{arena_bytes}] x) => (int8[1] y) {{
                  most = ReduceMax(x)
                  small = Cast<to = 6>(most)
                  y = Gather(table, small) }}"""
    table = np.random.default_rng(0).integers(-128, 128, weight_bytes, dtype="i1")
    Path("filler.onnx").write_bytes(onnx_model(graph, table=table))


def create_at_limits(platform, board, ram_kib, flash_kib, *flags):
    """Host-driven firmware holds the input twice."""
    copies = 1 if "--standalone" in flags else 2
    create = ["project", "create", "fw", "--model", "filler.onnx", "--platform", platform]
    write_filler(ram_kib * 1024 // copies + 64, 1000)
    refused = ingot_json(*create, "--board", board, *flags, status=1)
    assert refused["diagnostics"][-1]["code"] == "does-not-fit"
    write_filler(ram_kib * 1024 // copies - 256, flash_kib * 1024 - 4096)
    run("ingot", *create, "--board", board, *flags)


@pytest.mark.parametrize("flags", [[], ["--standalone"]])
def test_bare_firmware_links_a_model_at_the_boards_limits(flags):
    create_at_limits("bare", "nucleo_f746zg", 304, 960, *flags)
    run("ingot", "project", "build", "fw", seconds=1800)


@needs("ZEPHYR_BASE")
@pytest.mark.parametrize(
    ("board", "ram_kib", "flash_kib"),
    [
        ("nucleo_f746zg", 240, 960),
        ("stm32f746g_disco", 240, 960),
        ("nucleo_l4r5zi", 176, 1984),
        ("b_u585i_iot02a", 752, 1984),
        ("nrf5340dk_nrf5340_cpuapp", 432, 960),
        ("mps3_an547", 496, 448),
    ],
)
def test_zephyr_links_a_model_at_the_boards_limits(board, ram_kib, flash_kib):
    create_at_limits("zephyr", board, ram_kib, flash_kib)
    run("ingot", "project", "build", "fw", seconds=1800)


@needs("ZEPHYR_BASE")
@pytest.mark.parametrize("board", ["mps2_an521", "mps3_an547"])
def test_zephyr_runs_a_model_that_calls_libm(board):
    Path("sine.onnx").write_bytes(onnx_model("g (float[1] x) => (float[1] y) { y = Sin(x) }"))
    flags = ["--model", "sine.onnx", "--platform", "zephyr", "--board", board]
    run("ingot", "project", "create", "fw", *flags)
    run("ingot", "project", "flash", "fw", seconds=1800)
    values = ingot_json("run", "fw", "--input", "0.5")["outputs"][0]["values"]
    assert values == pytest.approx([np.sin(0.5)])


@needs("PICO_SDK_PATH")
@pytest.mark.parametrize(("chip", "ram_kib"), [("rp2040", 240), ("rp2350", 496)])
def test_the_pico_sdk_links_a_model_at_the_chips_limit(chip, ram_kib):
    write_filler(ram_kib * 1024 - 256, 1000)
    Path("main.c").write_text(
        """#include "net.h"
           static _Alignas(NET_ARENA_ALIGN) uint8_t arena[NET_ARENA_BYTES];
           int main(void) { return net_init(arena) || net_run(arena); }"""
    )
    Path("CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.20)
            include($ENV{{PICO_SDK_PATH}}/pico_sdk_init.cmake)
            project(app C CXX ASM)
            pico_sdk_init()
            find_package(Ingot REQUIRED NO_CMAKE_FIND_ROOT_PATH)
            ingot_add_model(net MODEL filler.onnx TARGET {chip})
            add_executable(app main.c)
            target_link_libraries(app net pico_stdlib)"""
    )
    options = [f"-DPICO_PLATFORM={chip}", "-DPICO_NO_PICOTOOL=1", f"-DCMAKE_PREFIX_PATH={BUILD}"]
    run("cmake", "-GNinja", "-B", "build", *options)
    run("cmake", "--build", "build")


@needs("ARDUINO_HARDWARE")
@pytest.mark.parametrize(
    ("board", "fqbn", "ram_kib", "flash_kib"),
    [
        ("due", "arduino:sam:arduino_due_x_dbg", 80, 448),
        ("metrom4", "adafruit:samd:adafruit_metro_m4", 176, 432),
    ],
)
def test_arduino_links_a_model_at_the_boards_limits(board, fqbn, ram_kib, flash_kib):
    """The folder holds VENDOR/ARCHITECTURE, with a platform.local.txt that names the compiler."""
    create_at_limits("arduino", board, ram_kib, flash_kib)
    Path("build").mkdir()
    folders = ["-hardware", os.environ["ARDUINO_HARDWARE"], "-tools", "build", "-libraries", "."]
    folders += ["-hardware", "/usr/share/arduino-builder", "-build-path", Path("build").absolute()]
    run("arduino-builder", *folders, "-fqbn", fqbn, "fw/examples/firmware/firmware.ino")
