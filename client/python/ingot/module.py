"""A compiled model."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from numpy.typing import ArrayLike

from ingot._compile_call import run_compile
from ingot._connection import Connection
from ingot._notebook import summary_table
from ingot._options import Resolved
from ingot._own_files import OutputFolder, OwnFiles, is_own_archive, locked
from ingot.errors import Diagnostic, Error, diagnostics_of
from ingot.project import Project
from ingot.session import Port, Session
from ingot.v1 import compiler_pb2

Executor = Literal["aot", "graph"]


class Module:
    """The outputs of one compile. Made by `Client.compile`."""

    def __init__(self, connection: Connection, request: Resolved) -> None:
        self._connection, self._sources, self._options = connection, request.files, request.options
        outcome = run_compile(connection, request.files, request.options).accepted()
        result = outcome.result
        self._build_id = result.build_id
        #: The output folder, by file name.
        self.files: Mapping[str, bytes] = outcome.files
        self.report: dict[str, Any] = json.loads(result.report)
        #: Warnings and notes.
        self.diagnostics = request.warnings + diagnostics_of(result.diagnostics)
        self.name = request.options.name
        self.inputs = [Port.from_report(entry) for entry in self.report.get("inputs", [])]
        self.outputs = [Port.from_report(entry) for entry in self.report.get("outputs", [])]

    @property
    def sources(self) -> dict[str, str]:
        """The C files and the header, by name."""
        return {k: data.decode() for k, data in self.files.items() if k.endswith((".c", ".h"))}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the output folder, with the program's care for the files that are there."""
        with locked([Path(folder)]):
            OutputFolder(Path(folder), self.name, self.files, OwnFiles(self._sources.read)).commit()

    def _repr_html_(self) -> str:
        return summary_table(self.report)

    def export_archive(
        self,
        path: str | os.PathLike[str],
        executor: Executor = "aot",
        runtime: str | os.PathLike[str] | None = None,
    ) -> Path:
        """Writes a Model Library Format archive, which holds the folder `runtime` if given."""
        options = compiler_pb2.CompileOptions()
        options.CopyFrom(self._options)
        options.emit.append("mlf")
        options.executor = executor
        if runtime is not None:
            if not Path(runtime).is_dir():
                raise Error(Diagnostic("missing-file", f"there is no folder '{runtime}'"))
            for file in filter(Path.is_file, Path(runtime).rglob("*")):
                name = file.relative_to(runtime).as_posix()
                options.runtime[name].CopyFrom(self._sources.add(file))
        files = run_compile(self._connection, self._sources, options).accepted().files
        OwnFiles(self._sources.read).write(Path(path), files[f"{self.name}.tar"], is_own_archive)
        return Path(path)

    def create_project(
        self,
        folder: str | os.PathLike[str],
        board: str | None = None,
        *,
        platform: str = "bare",
        standalone: bool = False,
        inputs: Mapping[str, ArrayLike] | None = None,
        template: str | os.PathLike[str] | None = None,
        runtime: str | os.PathLike[str] | None = None,
        options: Mapping[str, str | int | bool] | None = None,
        executor: Executor = "aot",
    ) -> Project:
        """Makes a firmware project, as `ingot project create` does."""
        named = {"board": board, "platform": platform, "template": template, "runtime": runtime}
        flags = [f"--{name}={os.fspath(value)}" for name, value in named.items() if value]
        flags += ["--standalone"] if standalone else []
        with tempfile.TemporaryDirectory() as scratch:
            for index, (name, value) in enumerate((inputs or {}).items()):
                file = Path(scratch, f"{index}.raw")
                file.write_bytes(self.inputs[Port.find(self.inputs, name)].convert(value).tobytes())
                flags.append(f"--input={name}={file}")
            archive = self.export_archive(Path(scratch, "model.tar"), executor)
            return Project._create(folder, archive, flags, options)

    def session(
        self, device: str | None = None, *, profile: bool = False, timeout: int = 120
    ) -> Session:
        """Loads the model on a device: any that `ingot run --device` takes.

        `timeout` is in seconds, for one run.
        """
        if device and device.partition(":")[0] == "farm":
            label = device.partition(":")[2]
            return Session._on_farm(
                self.report, self._connection, self._build_id, label, profile, timeout
            )
        flags = [f"--target={self._options.target}", *([f"--device={device}"] if device else [])]
        with tempfile.TemporaryDirectory() as folder:
            self.save(folder)
            report = Path(folder, f"{self.name}.json")
            return Session._in_child(self.report, report, flags, profile, timeout)
