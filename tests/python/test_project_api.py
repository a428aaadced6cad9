"""microTVM's Project API, in both directions."""

import base64
import binascii
import json
import os
import struct
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest
from helpers import ADD, run

import ingot


class Server:
    """A folder's launch script, started as TVM's client starts it."""

    def __init__(self, folder: Path) -> None:
        (their_read, our_write), (our_read, their_write) = os.pipe(), os.pipe()
        script = [folder / "launch_microtvm_api_server.sh", folder / "microtvm_api_server.py"]
        flags = ["--read-fd", str(their_read), "--write-fd", str(their_write)]
        self.process = subprocess.Popen(
            [*script, *flags], pass_fds=(their_read, their_write), cwd=folder
        )
        os.close(their_read)
        os.close(their_write)
        self.requests, self.replies = os.fdopen(our_write, "w"), os.fdopen(our_read)

    def exchange(self, request: object) -> Any:
        print(json.dumps(request), file=self.requests, flush=True)
        return json.loads(self.replies.readline())

    def __call__(self, method: str, **params: object) -> Any:
        """The result, or else the error."""
        reply = self.exchange({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})
        assert reply["id"] == 7
        return reply["result"] if "result" in reply else reply["error"]


@contextmanager
def serving(folder: Path) -> Iterator[Server]:
    server = Server(folder)
    with server.process, server.requests, server.replies:
        yield server
    assert server.process.returncode == 0


class Device:
    """Just enough of a microTVM session, written apart from Ingot's own."""

    def __init__(self, server: Server) -> None:
        self.server, self.session = server, b"\x2a\x00"
        assert self.read(12) == bytes.fromhex("FE FF FD 03 00 00 00 00 00 02 66 77")
        self.session = self.exchange(b"\x00\x01")[:2]

    def read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            reply = self.server("read_transport", n=size - len(data), timeout_sec=None)
            data += base64.b85decode(reply["data"])
        return data

    def read_escaped(self, size: int) -> bytes:
        return b"".join(self.read(1) if (b := self.read(1)) == b"\xff" else b for _ in range(size))

    def exchange(self, message: bytes) -> bytes:
        body = struct.pack("<I", len(message) + 2) + self.session + message
        frame = b"\xff\xfd" + body.replace(b"\xff", b"\xff\xff")
        frame += struct.pack("<H", binascii.crc_hqx(frame, 0xFFFF)).replace(b"\xff", b"\xff\xff")
        self.server("write_transport", data=base64.b85encode(frame).decode(), timeout_sec=None)
        assert self.read(2) == b"\xff\xfd"
        return self.read_escaped(int.from_bytes(self.read_escaped(4), "little") + 2)[:-2]

    def request(self, code: int, body: bytes) -> bytes:
        """The answer's code and body."""
        return self.exchange(b"\x10" + struct.pack("<Qi", len(body) + 4, code) + body)[11:]

    def handle(self, code: int, head: bytes, *values: tuple[int, bytes]) -> bytes:
        codes = struct.pack(f"<{len(values) + 1}i", len(values), *(kind for kind, _ in values))
        answer = self.request(code, head + codes + b"".join(value for _, value in values))
        assert answer[0] == 4, answer
        return answer[-8:]


def word(value: int) -> bytes:
    return struct.pack("<q", value)


def string(text: str) -> tuple[int, bytes]:
    return 11, word(len(text)) + text.encode()


def test_our_template_serves_a_graph_executor_on_the_host(tmp_path: Path) -> None:
    run("ingot", "project", "templates", "-o", tmp_path)
    archive = ingot.compile(ADD, "c").export_archive(tmp_path / "add.tar", "graph")
    with serving(tmp_path / "bare") as template:
        info = template("server_info_query", tvm_version="0.18.0")
        assert (info["protocol_version"], info["is_template"]) == (1, True)
        assert "nucleo_f746zg" in info["project_options"][0]["choices"]
        paths = {"model_library_format_path": str(archive), "project_dir": str(tmp_path / "p")}
        paths["standalone_crt_dir"] = "unused"
        assert template("generate_project", **paths, options={"board": "uno"})["code"] == -32000
        assert template("generate_project", **paths, options={"port": None, "verbose": 1}) is None

    with serving(tmp_path / "p") as project:
        assert not project("server_info_query", tvm_version="0.18.0")["is_template"]
        assert project("read_transport", n=1, timeout_sec=0)["message"] == "TransportClosedError"
        assert [project(step, options={}) for step in ("build", "flash")] == [None, None]
        assert project("open_transport", options={})["timeouts"]["session_start_timeout_sec"] > 0
        device = Device(project)
        assert project("read_transport", n=1, timeout_sec=0.01)["message"] == "IoTimeoutError"

        def call(name: str, *values: tuple[int, bytes]) -> bytes:
            return device.handle(3, device.handle(9, b"", string(name)), *values)

        with tarfile.open(archive) as members:
            graph = members.extractfile("./executor-config/graph/model.graph")
            assert graph
            operator = string(json.load(graph)["nodes"][2]["attrs"]["func_name"])
        library = (9, call("runtime.SystemLib"))
        add = call("tvm.rpc.server.ModuleGetFunction", library, operator, (0, word(0)))
        layout = struct.pack("<iiiBBHqQ", 1, 0, 1, 2, 32, 1, 1, 0)
        tensors = [device.handle(17, b"", (7, word(0) + layout), (4, b"")) + layout for _ in "abc"]
        for tensor, value in zip(tensors, (4, 7), strict=False):
            device.request(7, tensor + word(4) + struct.pack("<f", value))
        device.handle(3, add, *((7, tensor) for tensor in tensors))
        assert device.request(6, tensors[2] + word(4)) == struct.pack("<if", 8, 11)

        assert b"outside the model's tensors" in device.request(6, tensors[2] + word(1 << 20))
        assert b"malformed" in device.request(3, add + struct.pack("<ii", 1, 11) + word(-1))
        assert project("close_transport") is None

        assert project("dance")["code"] == -32601
        assert project("build")["code"] == project("build", options={}, x=1)["code"] == -32602
        assert project.exchange([])["error"]["code"] == -32600
        assert project.replies.readline() == ""


def test_a_third_partys_template_is_driven(tmp_path: Path) -> None:
    template = Path(__file__).parent / "foreign_template"
    module = ingot.compile(ADD)

    def create(**options: str | int) -> ingot.Project:
        return module.create_project(
            tmp_path / "p", template=template, runtime=tmp_path, options=options
        )

    with pytest.raises(ingot.Error, match="needs TVM's C runtime"):
        module.create_project(tmp_path / "p", template=template)
    with pytest.raises(ingot.Error, match="it has jobs"):
        create(job=2)
    with pytest.raises(ingot.Error, match="takes a value of type int"):
        create(jobs="many")
    project = create(jobs=2)
    assert json.loads((tmp_path / "p/given.json").read_text()) == [str(tmp_path), {"jobs": 2}]
    with pytest.raises(ingot.Error, match="flash failed: FileNotFoundError"):
        project.flash()
    project.build()
    project.flash()
    with project.session() as session:
        session.set_input("a", 4)
        session.set_input("b", 7)
        session.run()
        assert session.get_output() == 11


def test_a_foreign_archive_is_refused(tmp_path: Path) -> None:
    (tmp_path / "metadata.json").write_text('{"version": 7}')
    run("tar", "-cf", tmp_path / "m.tar", "-C", tmp_path, "./metadata.json")
    command = ["project", "create", str(tmp_path / "p"), "--model", str(tmp_path / "m.tar")]
    assert "was not made by Ingot" in run("ingot", *command, status=1).stderr
