"""Model Library Format archives, used as microTVM's tools use them."""

import ctypes
import json
import struct
import tarfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from helpers import ADD, RUNNING_SUM, ingot_json, onnx_model, random_floats, run
from numpy.typing import NDArray

import ingot

STRICT = ["-Wall", "-Wextra", "-Werror"]
NET = onnx_model(
    """net (float[1, 3, 8, 8] x) => (float[1, 5] y, float[1, 8, 8, 8] features) {
         a = Conv <pads = [1, 1, 1, 1]> (x, w1)
         b = Relu(a)
         c = Conv <pads = [1, 1, 1, 1]> (b, w2)
         d = Conv <pads = [1, 1, 1, 1]> (c, w2)
         features = Concat <axis = 1> (b, d)
         flat = Flatten(features)
         y = MatMul(flat, w3) }""",
    w1=random_floats(4, 3, 3, 3),
    w2=random_floats(4, 4, 3, 3),
    w3=random_floats(512, 5),
)


def unpack(archive: Path) -> Path:
    folder = archive.with_suffix("")
    folder.mkdir()
    run("tar", "-xf", archive, "-C", folder)
    return folder


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("offset", ctypes.c_uint64),
    )


class SystemLibrary:
    """An archive's sources as a shared library, reached only through its registry."""

    def __init__(self, folder: Path) -> None:
        sources = (folder / "codegen/host/src").glob("*.c")
        run("cc", *STRICT, "-shared", "-fPIC", *sources, "-lm", "-o", folder / "model.so")
        entry = ctypes.CDLL(str(folder / "model.so")).TVMSystemLibEntryPoint
        entry.restype = ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p))
        name, functions = entry()[0][:2]
        count = ctypes.c_uint16.from_address(name).value
        name += 2
        self.functions: dict[str, Any] = {}
        for address in (ctypes.c_void_p * count).from_address(functions):
            self.functions[ctypes.string_at(name).decode()] = address
            name += len(ctypes.string_at(name)) + 1

    def call(self, name: str, arrays: list[NDArray[Any]]) -> int:
        shapes = [(ctypes.c_int64 * a.ndim)(*a.shape) for a in arrays]
        tensors = [
            Tensor(a.ctypes.data, (1, 0), a.ndim, (0, 8 * a.itemsize, 1, 0), ctypes.addressof(s))
            for a, s in zip(arrays, shapes, strict=True)
        ]
        values = (ctypes.c_void_p * len(shapes))(*map(ctypes.addressof, tensors))
        codes = (ctypes.c_int * len(arrays))(*[7] * len(arrays))
        function = ctypes.CFUNCTYPE(ctypes.c_int)(self.functions[name])
        return int(function(values, codes, len(arrays), None, None, None))


def read_params(data: bytes) -> dict[str, NDArray[np.uint8]]:
    magic, _, count = struct.unpack_from("<3Q", data)
    assert magic == 0xF7E58D4F05049CB7
    at, names, params = 24, [], {}
    for _ in range(count):
        (size,) = struct.unpack_from("<Q", data, at)
        names.append(data[at + 8 : at + 8 + size].decode())
        at += 8 + size
    at += 8
    for name in names:
        *header, extent, size = struct.unpack_from("<QQiiiBBHqq", data, at)
        assert (header, extent) == ([0xDD5E40F096B4A13F, 0, 1, 0, 1, 1, 8, 1], size)
        params[name] = np.frombuffer(data, np.uint8, size, at + 48)
        at += 48 + size
    assert at == len(data)
    return params


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    block = np.full(size + 64, 0xFF, np.uint8)
    return block[-block.ctypes.data % 64 :][:size]


def execute_graph(folder: Path, inputs: dict[str, NDArray[Any]]) -> tuple[Any, list[NDArray[Any]]]:
    """What TVM's graph executor does. Returns the graph and its outputs."""
    library = SystemLibrary(folder)
    graph = json.loads((folder / "executor-config/graph/model.graph").read_text())
    sids = json.loads((folder / "metadata.json").read_text())["modules"]["model"]["memory"]["sids"]
    storage = [aligned_bytes(sid["size_bytes"]) for sid in sids]
    ids, dtypes, shapes = (graph["attrs"][key][1] for key in ("storage_id", "dltype", "shape"))
    entries: list[NDArray[Any]] = [
        np.ndarray(s, t, storage[i]) for i, t, s in zip(ids, dtypes, shapes, strict=True)
    ]
    values = read_params((folder / "parameters/model.params").read_bytes()) | inputs
    rows = graph["node_row_ptr"]
    for index, node in enumerate(graph["nodes"]):
        if node["op"] == "null":
            entries[rows[index]][...] = values[node["name"]]
            continue
        reads = [rows[source] + output for source, output, _ in node["inputs"]]
        writes = list(range(rows[index], rows[index + 1]))
        assert len({ids[e] for e in writes} - {ids[e] for e in reads}) == len(writes)
        assert library.call(node["attrs"]["func_name"], [entries[e] for e in reads + writes]) == 0
    return graph, [entries[rows[node] + output] for node, output, _ in graph["heads"]]


def test_layout_is_version_7_and_reproducible(tmp_path: Path) -> None:
    (tmp_path / "add.onnx").write_bytes(ADD)
    (tmp_path / "crt/include").mkdir(parents=True)
    (tmp_path / "crt/include/own.h").write_text("mine")
    target = "cmsis-nn, c -keys=arm_cpu,cpu -mcpu=cortex-m4 -model=stm32l4r5zi"
    flags = ["--emit", "mlf", "-t", target, "--runtime", str(tmp_path / "crt"), "--server", "once"]
    run("ingot", "compile", tmp_path / "add.onnx", *flags, "-o", tmp_path)
    module = ingot.compile(tmp_path / "add.onnx", "stm32l4r5zi")
    again = module.export_archive(tmp_path / "again.tar", runtime=tmp_path / "crt")
    assert again.read_bytes() == (tmp_path / "add.tar").read_bytes()

    with tarfile.open(again, "r:") as archive:
        assert {(m.uname, m.mtime) for m in archive} == {("root", 0)}
        assert {m.name for m in archive if m.isfile() and "/ingot/" not in m.name} == {
            "./metadata.json",
            "./codegen/host/include/tvmgen_add.h",
            "./codegen/host/src/add_lib0.c",
            "./codegen/host/src/add_lib1.c",
            "./parameters/add.params",
            "./runtime/include/own.h",
            "./src/add.relay",
        }
    metadata = json.loads((unpack(again) / "metadata.json").read_text())
    assert metadata["version"] == 7
    described = metadata["modules"]["add"]
    assert (described["executors"], described["style"]) == (["aot"], "full-model")
    assert described["target"] == ["c -keys=arm_cpu,cpu -mcpu=cortex-m4"]
    assert described["external_dependencies"][0]["url"] == "./runtime"
    main = described["memory"]["functions"]["main"][0]
    assert main["outputs"] == {"sum": {"dtype": "float32", "size": 4}}


def test_two_modules_link_through_the_c_interface(tmp_path: Path) -> None:
    model = onnx.load_from_string(ADD)
    for index, name in enumerate(["in:0*/", "int"]):
        model.graph.input[index].name = model.graph.node[0].input[index] = name
    (tmp_path / "main.c").write_text("""
        #include "tvmgen_default.h"
        #include "tvmgen_other.h"
        int main(void) {
          float a = 4, b = 7, sum = 0;
          struct tvmgen_default_inputs in = {.in_0__ = &a, .int_ = &b};
          struct tvmgen_default_outputs out = {.sum = &sum};
          struct tvmgen_other_inputs in2 = {&sum, &sum};
          struct tvmgen_other_outputs out2 = {&a};
          if (tvmgen_default_run(&in, &out) || tvmgen_other_run(&in2, &out2)) return 1;
          return (int)a + TVMGEN_DEFAULT_SUM_SIZE;
        }""")
    arguments: list[str | Path] = [tmp_path / "main.c"]
    for name in ("default", "other"):
        module = ingot.compile(model.SerializeToString(), "c", name=name)
        host = unpack(module.export_archive(tmp_path / f"{name}.tar")) / "codegen/host"
        arguments += [f"-I{host}/include", *host.glob("src/*.c")]
    run("cc", *STRICT, "-std=c99", "-pedantic", *arguments, "-lm", "-o", tmp_path / "main")
    run(tmp_path / "main", status=26)


def test_the_packed_interface_checks_its_tensors(tmp_path: Path) -> None:
    library = SystemLibrary(unpack(ingot.compile(ADD).export_archive(tmp_path / "a.tar")))
    assert {"tvmgen_model_run", "tvmgen_model_get_c_metadata"} <= library.functions.keys()
    a, b, total = (np.array([value], np.float32) for value in (4, 7, 0))
    assert library.call("tvmgen_model_run", [a, b, total]) == 0 and total == 11
    assert library.call("tvmgen_model_run", [a, b]) != 0
    assert library.call("tvmgen_model_run", [a, b, np.zeros(1, np.int8)]) != 0


@pytest.mark.parametrize("target", ["host", "cortex-m4"])
def test_the_graph_executor_runs_layer_by_layer(tmp_path: Path, target: str) -> None:
    module, x = ingot.compile(NET, target), random_floats(1, 3, 8, 8)
    folder = unpack(module.export_archive(tmp_path / "g.tar", "graph"))
    graph, outputs = execute_graph(folder, {"x": x})
    assert sum(node["op"] == "tvm_op" for node in graph["nodes"]) >= 4
    with module.session("host") as session:
        session.set_input("x", x)
        session.run()
        for index, output in enumerate(outputs):
            np.testing.assert_allclose(output, session.get_output(index), rtol=1e-4, atol=1e-4)


def test_a_kernel_that_serves_two_sizes_computes_both(tmp_path: Path) -> None:
    model = onnx_model("""g (float[64] a, float[256] b) => (float[64] x, float[256] y) {
        x = Neg(a)
        y = Neg(b) }""")
    inputs = {"a": random_floats(64), "b": random_floats(256)}
    module = ingot.compile(model, "c")
    assert len({layer["kernel"] for layer in module.report["layers"]}) == 1
    _, outputs = execute_graph(unpack(module.export_archive(tmp_path / "g.tar", "graph")), inputs)
    for output, given in zip(outputs, inputs.values(), strict=True):
        np.testing.assert_array_equal(output, -given)


def test_an_archive_brings_its_own_fast_arena(tmp_path: Path) -> None:
    module, x = ingot.compile(NET, "c", fast_arena=2048), random_floats(1, 3, 8, 8)
    assert module.report["fast_arena_bytes"] > 0
    y, features = np.zeros((1, 5), np.float32), np.zeros((1, 8, 8, 8), np.float32)
    library = SystemLibrary(unpack(module.export_archive(tmp_path / "a.tar")))
    assert library.call("tvmgen_model_run", [x, y, features]) == 0
    np.testing.assert_allclose(y, features.reshape(1, -1) @ random_floats(512, 5), atol=1e-3)


def test_a_stateful_model_is_one_operator(tmp_path: Path) -> None:
    module = ingot.compile(RUNNING_SUM, states={"next": "total"})
    folder = unpack(module.export_archive(tmp_path / "g.tar", "graph"))
    graph, outputs = execute_graph(folder, {"x": np.array([1, 2], np.int32)})
    assert [node["op"] for node in graph["nodes"]] == ["null", "tvm_op"]
    assert outputs[0].tolist() == [-1, -2]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("c -keys=cpu -model=host", "c"),
        ("c -keys=arm_cpu,cpu -march=armv7e-m -mcpu=cortex-m7 -model=stm32f746xx", "cortex-m7"),
        ("c -mcpu=cortex-m4+nodsp --system-lib -runtime=c", "cortex-m4"),
        ("c -mcpu=cortex-m0", "cortex-m0plus"),
        ("llvm -mtriple=aarch64-linux-gnu", "aarch64"),
        ("teensy41", "cortex-m7"),
    ],
)
def test_tvms_targets_are_accepted(target: str, expected: str) -> None:
    assert ingot.compile(ADD, target).report["target"] == expected


def test_every_board_of_every_template_has_a_target() -> None:
    known = {"host"} | {target["name"] for target in ingot_json("targets")["targets"]}
    assert {board["target"] for board in ingot_json("project", "templates")["boards"]} <= known
