"""Runs a model that was compiled for an Ethos-U without one.

A driver stands in for Arm's. It checks each call as the real one does, and then computes the part
of the original model that Vela gave to the NPU, at the addresses that Vela planned for it.

Usage: ethos_u.py TARGET MODEL... checks further models, whose runs it compares in the same way.
"""

import copy
import json
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from helpers import ingot_json

DRIVER = r"""
#include <string.h>
struct ethosu_driver { int reserved; };
static struct ethosu_driver driver;
struct ethosu_driver* ethosu_reserve_driver(void) { return driver.reserved++ ? 0 : &driver; }
void ethosu_release_driver(struct ethosu_driver* given) { --given->reserved; }

static uint32_t checksum(const void* data, size_t bytes) {
  uint32_t sum = 0;
  for (size_t i = 0; i < bytes; ++i) sum += (uint32_t)(i + 1) * ((const uint8_t*)data)[i];
  return sum;
}

int ethosu_invoke_v3(struct ethosu_driver* given, const void* payload, const int payload_bytes,
                     uint64_t* const bases, const size_t* sizes, const int regions, void* context) {
  (void)context;
  if (given != &driver || !driver.reserved || regions != 3 || (uintptr_t)payload % 16) return -1;
  /* Invalidating the cache must not touch a neighbour of what the NPU writes. */
  if ((bases[0] | bases[1] | bases[2] | sizes[1] | sizes[2]) % 32) return -1;
  const void* const constants = (const void*)(uintptr_t)bases[0];
  uint8_t* const scratch = (uint8_t*)(uintptr_t)bases[1];
  PARTS
  return -1;
}
"""


def load(file: Path) -> Any:
    return schema.ModelT.InitFromPackedBuf(file.read_bytes())


def save(model: Any, file: Path) -> None:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    file.write_bytes(builder.Output())


def checksum(data: Any) -> int:
    return int((np.arange(1, len(data) + 1, dtype=np.uint64) * data).sum()) % 2**32


def save_part(original: Any, inputs: list[bytes], outputs: list[bytes], file: Path) -> None:
    model = copy.copy(original)
    graph = copy.copy(model.subgraphs[0])
    model.subgraphs, model.signatureDefs = [graph], None
    names = {tensor.name: index for index, tensor in enumerate(graph.tensors)}

    def find(name: bytes) -> int:  # Vela numbers a name that it has used twice.
        return names[name] if name in names else names[name[:-1]]

    graph.inputs, graph.outputs = list(map(find, inputs)), list(map(find, outputs))
    needed, kept = set(graph.outputs), []
    for operator in reversed(graph.operators):
        if (needed - set(graph.inputs)) & set(operator.outputs):
            kept.append(operator)
            needed |= set(operator.inputs)
    graph.operators = kept[::-1]
    save(model, file)


def part_statement(original: Any, built: Any, operator: Any, name: str, out: Path) -> str:
    """Compiles one part as a model of its own, and gives the driver's statement that runs it."""
    tensors = built.subgraphs[0].tensors
    (plan,) = (each for each in built.metadata if each.name == b"OfflineMemoryAllocation")
    offsets = built.buffers[plan.buffer].data.view(np.int32)[3:]
    commands, constants = (built.buffers[tensors[i].buffer].data for i in operator.inputs[:2])
    scratch_bytes, fast_bytes = (int(tensors[i].shape[0]) for i in operator.inputs[2:4])
    # A recurrent layer's state stays inside the part's model.
    inputs = [i for i in operator.inputs[4:] if not tensors[i].isVariable]
    outputs = [i for i in operator.outputs if not tensors[i].isVariable]
    file = out / f"{name}.tflite"
    save_part(original, [tensors[i].name for i in inputs], [tensors[i].name for i in outputs], file)
    ingot_json("compile", file, "-t", "c", "--name", name, "-o", out / name)
    needs_fast = f"bases[2] == bases[1] || sizes[2] < {fast_bytes}"
    lines = [
        f"if (payload_bytes == {len(commands)} &&",
        f"    checksum(payload, payload_bytes) == {checksum(commands)}u) {{",
        f"  static uint8_t arena[{name.upper()}_ARENA_BYTES] __attribute__((aligned(64)));",
        "  static int started;",
        f"  if (!started++ && {name}_init(arena)) return -1;",
        f"  if (sizes[0] < {len(constants)} || sizes[1] < {scratch_bytes}) return -1;",
        f"  if (checksum(constants, {len(constants)}) != {checksum(constants)}u) return -1;",
        f"  if ({needs_fast if fast_bytes != scratch_bytes else 0}) return -1;",
        *(
            f"  memcpy({name}_input(arena, {k}), scratch + {offsets[i]},"
            f" {name.upper()}_INPUT_{k}_BYTES);"
            for k, i in enumerate(inputs)
        ),
        f"  if ({name}_run(arena)) return -1;",
        "  memset(scratch, 0xA5, sizes[1]);",
        "  memset((void*)(uintptr_t)bases[2], 0xA5, sizes[2]);",
        *(
            f"  memcpy(scratch + {offsets[i]}, {name}_output(arena, {k}),"
            f" {name.upper()}_OUTPUT_{k}_BYTES);"
            for k, i in enumerate(outputs)
        ),
        "  return 0;\n}\n",
    ]
    return "\n".join(lines)


def add_driver(model: Path, out: Path) -> int:
    """Makes the output `net` in `out` one that QEMU can run. Gives how many parts the NPU has."""
    original, built = load(model), load(out / "net.vela.tflite")
    operators = [
        operator
        for operator in built.subgraphs[0].operators
        if built.operatorCodes[operator.opcodeIndex].customCode == b"ethos-u"
    ]
    parts = [part_statement(original, built, op, f"part{i}", out) for i, op in enumerate(operators)]
    report = json.loads((out / "net.json").read_text())
    for index in range(len(parts)):
        report["ldflags"] += [str(file) for file in sorted((out / f"part{index}").glob("*.c"))]
    report["ldflags"] += ["-O1", "-lm"]
    report["target"] = re.sub(r"\+ethos.*", "", report["target"])
    (out / "net.json").write_text(json.dumps(report))
    with (out / "net_kernels.c").open("a") as file:
        file.writelines(f'#include "part{i}/part{i}.h"\n' for i in range(len(parts)))
        file.write(DRIVER.replace("PARTS", "".join(parts)))
    return len(parts)


def check(model: Path, target: str, folder: Path, *flags: str) -> Any:
    """Expects the answers that the model has on this machine, and gives the compile's report."""
    out = folder / "npu"
    report = ingot_json("compile", model, "-t", target, "--name", "net", "-o", out, *flags)
    report["parts"] = add_driver(model, out)
    random = np.random.default_rng(0)
    inputs: list[str | Path] = []
    for index, port in enumerate(report["inputs"]):
        values = random.integers(0, 256, port["shape"])
        scaled = values / 255 if port["dtype"] == "float32" else values
        np.save(folder / f"x{index}.npy", scaled.astype(port["dtype"]))
        inputs += ["--input", folder / f"x{index}.npy"]
    ingot_json("run", out / "net.json", "--device", "qemu", *inputs, "-o", folder / "got")
    ingot_json("run", model, "-t", "c", *inputs, "-o", folder / "expected")
    for index in range(len(report["outputs"])):
        got, expected = (
            np.load(folder / each / f"output_{index}.npy") for each in ("got", "expected")
        )
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6)
    return report


if __name__ == "__main__":
    for name in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as temporary:
            made = check(Path(name), sys.argv[1], Path(temporary))
        print(f"{name}: right, with {made['parts']} parts in {made['arena_bytes']} bytes")
