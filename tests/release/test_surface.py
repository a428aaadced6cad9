"""Nothing that a release has offered may go.

Each file in surface/ has lines of `OWNER: ITEM...`. A test fails if an item there is no longer
offered. With INGOT_PIN=1, it also adds what is new; nothing ever takes an item out.
"""

import inspect
import json
import os
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from google.protobuf import descriptor_pb2
from helpers import ADD, ROOT, ingot_json, onnx_model, run, worker
from programs import DETECTOR, FILTER, SHAPES, TRIANGLE, commands, write_samples

import ingot

SURFACE = Path(__file__).parent / "surface"
PINNING = bool(os.environ.get("INGOT_PIN"))
Item = tuple[str, str]


def expect_kept(kind: str, offered: set[Item]) -> None:
    file = SURFACE / f"{kind}.txt"
    rows = (line.split(": ") for line in file.read_text().splitlines())
    pinned = {(owner, item) for owner, items in rows for item in items.split()}
    if PINNING:
        pinned |= offered
        lines = []
        for owner in sorted({owner for owner, _ in pinned}):
            items = " ".join(sorted(item for other, item in pinned if other == owner))
            rest = textwrap.wrap(items, 80, break_long_words=False, break_on_hyphens=False)
            lines += [f"{owner}: {line}\n" for line in rest]
        file.write_text("".join(lines))
    assert pinned
    assert sorted(pinned - offered) == []


def message_items(scope: str, messages: Any, enums: Any) -> Iterator[Item]:
    for enum in enums:
        yield from ((f"{scope}.{enum.name}", f"{one.name}={one.number}") for one in enum.value)
    for message in messages:
        name = f"{scope}.{message.name}"
        for field in message.field:
            kind = field.type_name.removeprefix(".ingot.v1.") or field.Type.Name(field.type)[5:]
            kind += "[]" if field.label == field.LABEL_REPEATED else ""
            if field.HasField("oneof_index"):
                kind += f"@{message.oneof_decl[field.oneof_index].name}"
            yield name, f"{field.name}={field.number}:{kind}"
        yield from message_items(name, message.nested_type, message.enum_type)


def test_rpcs_and_fields(tmp_path: Path) -> None:
    protos = (ROOT / "proto").rglob("*.proto")
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}"]
    run(*protoc, f"-o{tmp_path / 'api'}", *protos)
    offered: set[Item] = set()
    for file in descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "api").read_bytes()).file:
        offered.update(message_items(file.package, file.message_type, file.enum_type))
        for service in file.service:
            for rpc in service.method:
                takes = rpc.input_type.split(".")[-1] + "..." * rpc.client_streaming
                gives = rpc.output_type.split(".")[-1] + "..." * rpc.server_streaming
                offered.add((f"{file.package}.{service.name}", f"{rpc.name}({takes})->{gives}"))
    expect_kept("rpc", offered)


def test_commands_flags_and_targets() -> None:
    offered: set[Item] = set()
    for command, flags in commands().items():
        for flag, value in flags.items():
            offered.add((command, flag + "=" * bool(value)))
            choices = re.findall(r"\b[a-z0-9]+\b", value) if "|" in value else []
            offered.update((command, f"{flag}={choice}") for choice in choices)
    for program in "ingot", "ingotd":
        variables = re.findall(r"\$INGOT_\w+", run(program, "--help").stdout)
        offered.update((program, variable) for variable in variables)
    for target in ingot_json("targets")["targets"]:
        offered.add(("targets", target["name"]))
        offered.update(("targets", f"{target['name']}+{one}") for one in target["features"])
    expect_kept("flags", offered)


def json_fields(value: Any, path: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from json_fields(inner, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for inner in value:
            yield from json_fields(inner, f"{path}[]")
    elif value is not None:
        yield f"{path}:{ {bool: 'bool', str: 'text'}.get(type(value), 'number') }"


@pytest.mark.usefixtures("own_daemon")
def test_json_fields() -> None:
    offered: set[Item] = set()

    def note(owner: str, result: Any) -> None:
        offered.update((owner, field) for field in json_fields(result))

    def ask(command: str, *arguments: str | Path, status: int = 0) -> None:
        note(command, ingot_json(*command.split(), *arguments, status=status))

    for name, model in {"add": ADD, "filter": FILTER, "detector": DETECTOR}.items():
        Path(f"{name}.onnx").write_bytes(model)
    Path("ingot.toml").write_text("[[model]]\nfile = 'add.onnx'\n")
    write_samples(Path("samples"), "a", "b")

    firmware = ["-t", "cortex-m4", "--emit", "lib", "--io", "external", "--explain"]
    ask("compile", "add.onnx", *firmware)
    note("NAME.json", json.loads(Path("add.json").read_text()))
    ask("compile", "add.onnx", "-t", "c", "-t", "cortex-m4")
    ask("compile", "detector.onnx", status=1)
    ask("compile", "detector.onnx", "--shape", "small=image=1,3,4,4")
    quantize = ["--quantize", "8a8w", "--calibration", "samples", "--layer-errors"]
    ask("compile", "filter.onnx", *quantize, "--integer-io")
    ask("build")
    ask("inspect", SHAPES)
    ask("run", SHAPES, "--input", TRIANGLE, "--profile")
    ask("run", "add.onnx", "--input", "4", "7", "-o", "out")
    ask("eval", "filter.onnx", "--inputs", "samples", "--expected", "samples")
    ask("project templates")
    ask("project create", "firmware", "--model", "add.onnx")
    ask("targets")
    with worker("qemu", "pinned"):
        ask("devices")
        ask("tune", SHAPES, "-t", "cortex-m4", "--trials", "2", "--log", "log")
    ask("tune list")
    ask("tune follow", "1")
    ask("tune cancel", "1")
    ask("tune export", "-o", "exported")
    ask("tune import", "log")
    ask("tune merge", "log", "-o", "merged")
    for command in "cache stats", "cache verify", "cache gc", "daemon status":
        ask(command)
    ask("daemon backup", "backup")
    ask("daemon restore", "backup")
    watch = ["ingot", "watch", "add.onnx", "--json"]
    with subprocess.Popen(watch, stdout=subprocess.PIPE) as watcher:
        assert watcher.stdout
        first = watcher.stdout.readline()
        watcher.terminate()
    note("watch", json.loads(first))
    # The rest of what a command gives may depend on the machine, or on how a search went.
    varying = ("local[]", "curve[]")
    expect_kept("json", {item for item in offered if not any(v in item[1] for v in varying)})


def parameter_items(owner: str, function: Any) -> Iterator[Item]:
    yield owner, "()"
    for position, one in enumerate(inspect.signature(function).parameters.values()):
        if one.name == "self":
            continue
        stars = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}.get(one.kind.name)
        yield owner, stars or one.name
        if one.kind == one.POSITIONAL_OR_KEYWORD:
            yield owner, f"{one.name}@{position}"
        if one.default is not one.empty:
            yield owner, f"{one.name}={one.default!r}"


def test_python_names(tmp_path: Path) -> None:
    module = ingot.compile(ADD)
    offered: set[Item] = set(parameter_items("compile", ingot.compile))
    offered.update(("ingot", name) for name in ingot.__all__ if hasattr(ingot, name))
    # Users make these themselves.
    for made in ingot.Client, ingot.Project:
        offered.update(parameter_items(made.__name__, made))
    with module.session() as session:
        session.set_input(0, 1)
        session.set_input(1, 2)
        error = ingot.Error(ingot.Diagnostic("code", "message"))
        things = [ingot.Client(), module, module.inputs[0], module.create_project(tmp_path)]
        for thing in *things, session, session.run(), error, error.diagnostics[0]:
            kind = type(thing)
            for name in {*vars(kind), *vars(thing)}:
                if name.startswith("_") and name not in ("__enter__", "__exit__"):
                    continue
                offered.add((kind.__name__, name))
                method = vars(kind).get(name)
                if inspect.isfunction(method) and not name.startswith("_"):
                    offered.update(parameter_items(f"{kind.__name__}.{name}", method))
    expect_kept("python", offered)


def test_a_c_program_of_the_first_release(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("add.onnx").write_bytes(ADD)
    Path("detector.onnx").write_bytes(DETECTOR)
    everything = ["--io", "external", "--self-test", "--fast-arena", "4K", "--threads", "2"]
    run("ingot", "compile", SHAPES, "-t", "c", "--name", "net", *everything)
    run("ingot", "compile", "add.onnx", "-t", "c", "--custom-op", "Add=my_add")
    run("ingot", "compile", "detector.onnx", "-t", "c", "--shape", "small=image=1,3,4,4")
    parts = ".c", "_kernels.c", "_weights.c"
    sources = [name + part for name in ("net", "add", "detector") for part in parts]
    macros = ['-DNET_WEIGHTS_SECTION=".pinned"', "-DNET_LAYER_HOOK(i)={extern int hooks; ++hooks;}"]
    run("cc", "-Werror", "-I.", *macros, SURFACE / "program.c", *sources, "-lm", "-pthread")
    run("./a.out")
    assert ".pinned" in run("objdump", "-h", "a.out").stdout


def test_the_c_names_that_options_add(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    noise = onnx_model("g (float[n] x) => (float[n] y) { y = RandomUniformLike(x) }")
    Path("noise.onnx").write_bytes(noise)
    run("ingot", "compile", "noise.onnx", "-t", "c", "--input-shape", "x=2..8")
    blob = ["--weights", "blob", "--steps", "10", "--shared-scratch"]
    run("ingot", "compile", SHAPES, "-t", "c", "--name", "blob", *blob)
    run("ingot", "compile", SHAPES, "-t", "c", "--name", "reader", "--weights", "callback")
    run("cc", "-Werror", "-I.", "-c", SURFACE / "declarations.c")
