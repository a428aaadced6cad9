"""One program that holds several instruction sets."""

import json
import platform
from pathlib import Path

import pytest
from helpers import ROOT, ingot_json, run

SHAPES = ROOT / "examples/shapes"
# It prints the number of the choice, which starts the arena, and then the best score's.
MAIN = """
#include <stdio.h>
#include "shapes.h"
static _Alignas(SHAPES_ARENA_ALIGN) int32_t arena[SHAPES_ARENA_BYTES / 4 + 1];
int main(int argc, char** argv) {
  if (shapes_init(arena) != SHAPES_OK) return 1;
  FILE* file = fopen(argv[argc - 1], "rb");
  if (!fread(shapes_input_image(arena), SHAPES_INPUT_0_BYTES, 1, file)) return 2;
  if (shapes_run(arena) != SHAPES_OK) return 3;
  const int8_t* scores = shapes_output_scores(arena);
  printf("%d: %d %d %d %d", arena[0], scores[0], scores[1], scores[2], scores[3]);
  shapes_deinit(arena);
}
"""


def build(folder: Path, targets: str, *compiler: str) -> Path:
    run("ingot", "compile", SHAPES / "shapes.tflite", "-t", targets, "-o", folder)
    (folder / "main.c").write_text(MAIN)
    report = json.loads((folder / "shapes.json").read_text())
    flags = ["-O1", "-Wall", "-Werror", "-D_FORTIFY_SOURCE=2", "-static", f"-I{folder}"]
    program = folder / "program"
    run(*compiler, *flags, *report["cflags"], *folder.glob("*.c"), "-lm", "-o", program)
    return program


def test_each_arm_core_gets_its_best_code(tmp_path: Path) -> None:
    program = build(tmp_path, "aarch64+i8mm,aarch64,aarch64+dotprod", "aarch64-linux-gnu-gcc")
    lines = [
        run("qemu-aarch64", "-cpu", cpu, program, SHAPES / "diamond.bin").stdout.split(": ")
        for cpu in ("cortex-a72", "cortex-a76", "max")
    ]
    assert [choice for choice, _ in lines] == ["0", "1", "2"]
    assert len({scores for _, scores in lines}) == 1
    scores = [int(score) for score in lines[0][1].split()]
    assert scores.index(max(scores)) == 2


@pytest.mark.skipif(platform.machine() != "x86_64", reason="this is no x86-64 machine")
@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_x86_program_runs_with_and_without_avx512(tmp_path: Path, compiler: str) -> None:
    program = build(tmp_path, "x86-64-v3,x86-64-v4+vnni", compiler)
    old = run("qemu-x86_64", "-cpu", "Haswell", program, SHAPES / "square.bin").stdout
    best = int("avx512_vnni" in Path("/proc/cpuinfo").read_text().split())
    assert old.startswith("0: ")
    assert run(program, SHAPES / "square.bin").stdout == f"{best}{old[1:]}"


def test_targets_of_two_families_are_refused(tmp_path: Path) -> None:
    model = SHAPES / "shapes.tflite"
    reply = ingot_json("compile", model, "-t", "aarch64,x86-64-v3", "-o", tmp_path, status=1)
    assert "one program cannot hold" in json.dumps(reply)
