"""Real daemons, clients and models in a temporary folder, for cluster tests and load benchmarks."""

import contextlib
import hashlib
import json
import os
import signal
import socket
import ssl
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("INGOT_BIN", ROOT / "build/bin")).resolve()
Word = str | Path


def dense_model(seed: int, width: int = 16, layers: int = 2, input_name: str = "x") -> bytes:
    """An ONNX chain of square matrices, each of 4 * width**2 bytes, with seeded weights."""
    random = np.random.default_rng(seed)
    nodes, weights, last = [], [], input_name
    for i in range(layers):
        weights.append(numpy_helper.from_array(random.random((width, width), np.float32), f"w{i}"))
        nodes.append(
            helper.make_node("MatMul", [last, f"w{i}"], [f"m{i}"], name=f"{input_name}{i}")
        )
        nodes.append(helper.make_node("Relu", [f"m{i}"], [last := f"r{i}"]))
    x, y = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, [1, width]) for n in (input_name, last)
    )
    graph = helper.make_graph(nodes, "net", [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def await_true(condition: Callable[[], object], what: str, seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.1)


def kill(process: subprocess.Popen[str]) -> None:
    """Ends a process that `Rig.spawn` started, and its group, with no warning."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    if process.stdout:
        process.stdout.close()


@dataclass
class Daemon:
    process: subprocess.Popen[str]
    address: str
    page: str


@dataclass
class Compiled:
    status: int
    result: dict[str, Any]
    files: dict[str, str]  # The digest of each output.
    seconds: float


class Rig(contextlib.ExitStack):
    """Owns a folder and every process that it starts."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ingot-")))
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}

    def run(self, *command: Word, stdin: str = "") -> str:
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            input=stdin,
            text=True,
            capture_output=True,
            check=False,
            timeout=600,
        )
        if done.returncode != 0:
            raise AssertionError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def spawn(
        self,
        name: str,
        command: Sequence[Word],
        variables: Mapping[str, str] | None = None,
        read_output: bool = False,
    ) -> subprocess.Popen[str]:
        """Starts a server, whose log is NAME.log."""
        with (self.folder / f"{name}.log").open("a") as log:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.environment | dict(variables or {}),
                text=True,
                stdout=subprocess.PIPE if read_output else log,
                stderr=log,
                start_new_session=True,
            )
        self.callback(kill, process)
        return process

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def grant(self, team: str, role: str) -> str:
        return self.run(
            BIN / "ingotd", "--tokens=tokens.toml", f"--add-token={team}={role}"
        ).strip()

    def start_daemon(self, name: str, *flags: Word, ports: Sequence[int] = (0, 0)) -> Daemon:
        """Its cache is the folder NAME. `ports` are for gRPC and for the page."""
        addresses = [f"--listen=127.0.0.1:{ports[0]}", f"--web=127.0.0.1:{ports[1]}"]
        command = [BIN / "ingotd", f"--cache-dir={name}", *addresses, *flags]
        process = self.spawn(name, command, read_output=True)
        assert process.stdout
        lines = [process.stdout.readline().split() for _ in addresses]
        assert all(lines), self.log(name)
        return Daemon(process, lines[0][-1], lines[1][-1])

    def compile(self, server: str, model: bytes | Path, *flags: Word, token: str = "") -> Compiled:
        """Runs `ingot compile` into an empty folder."""
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            work = Path(name)
            if isinstance(model, bytes):
                (work / "model").write_bytes(model)
                model = work / "model"
            command: list[Word] = [BIN / "ingot", "compile", model, "--name=net", "--json", *flags]
            start = time.monotonic()
            done = subprocess.run(
                [*command, "--server", server, "-o", work / "out"],
                cwd=self.folder,
                check=False,
                env=self.environment | ({"INGOT_TOKEN": token} if token else {}),
                capture_output=True,
            )
            seconds = time.monotonic() - start
            files = {f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in work.glob("out/*")}
            return Compiled(done.returncode, json.loads(done.stdout), files, seconds)

    def get(self, url: str, token: str = "") -> str:
        tls = ssl.create_default_context(cafile=self.environment.get("INGOT_TLS_CA"))
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )
        token = token or self.environment.get("INGOT_TOKEN", "")
        request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
        with opener.open(request, timeout=120) as response:
            return str(response.read().decode())

    def metric(self, daemon: Daemon, prefix: str, token: str = "") -> float:
        """The sum of the series that start with `prefix`."""
        lines = self.get(f"{daemon.page}/metrics", token).splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(prefix))
