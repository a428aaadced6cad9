"""Has the daemon read a command line, as proto/ingot/v1/command_line.proto describes it."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from google.protobuf.message import Message

from ingot._compile_call import LocalFiles, Source
from ingot._connection import Connection
from ingot.errors import Diagnostic, Error
from ingot.v1 import command_line_pb2, common_pb2

_MOST_PATHS = 100_000
_MOST_TEXT_BYTES = 8 << 20


def host_target() -> str:
    """The best target that this machine's CPU runs."""
    info = Path("/proc/cpuinfo")
    flags: set[str] = set()
    if info.exists():
        with info.open() as lines:  # One core's are enough, and reading all is slow.
            flags = set(next((x for x in lines if x.startswith(("flags", "Features"))), "").split())
    if {"avx2", "fma", "bmi2"} <= flags:
        if not {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= flags:
            if "avx_vnni" in flags:
                return "x86-64-v3+vnni"
            return "x86-64-v3+zen3" if {"sse4a", "vpclmulqdq"} <= flags else "x86-64-v3"
        return "x86-64-v4+vnni" if "avx512_vnni" in flags else "x86-64-v4"
    if {"asimd", "i8mm"} <= flags:
        return "aarch64+i8mm"
    if "asimd" in flags:
        return "aarch64+dotprod" if "asimddp" in flags else "aarch64"
    return "c"


def local_path(path: str) -> Path:
    """The daemon takes C:/net.onnx in a manifest for relative, and joins it to the folder."""
    return Path(re.sub(r"^.*/(?=[A-Za-z]:/)", "", path) if os.name == "nt" else path)


def _files_in(message: Message) -> Iterator[common_pb2.File]:
    if isinstance(message, common_pb2.File):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            items = value.values() if isinstance(value, Mapping) else value
            for item in [value] if isinstance(value, Message) else items:
                yield from _files_in(item) if isinstance(item, Message) else ()


class Planner:
    """Tells the daemon of the paths that the user named, and of no others.

    `in_memory` are further files, by the paths that stand for them in `arguments`.
    """

    def __init__(
        self,
        connection: Connection,
        arguments: Sequence[str],
        in_memory: Mapping[str, bytes] | None = None,
        *,
        only_options: bool = False,
        colour: bool = False,
    ) -> None:
        self._connection, self._in_memory = connection, in_memory or {}
        self.request = command_line_pb2.CommandRequest(
            arguments=arguments, host_target=host_target(), only_options=only_options, colour=colour
        )
        self._described: set[str] = set()
        # What the user wrote, each text with the folder that its paths start at.
        self._texts = [("", "\n".join([*arguments, "ingot.toml"]))]
        self._readable = [("", re.sub(r"(?m)^(-o|--output)[\n=]?.*$", "", self._texts[0][1]))]

    def plan(self) -> command_line_pb2.CommandPlan:
        while True:
            plan = self._connection.call(
                "/ingot.v1.CommandLine/Read", self.request, command_line_pb2.CommandPlan
            )
            if not plan.wanted and not plan.wanted_texts:
                return plan
            before = self.request.ByteSize()
            for path in (*plan.wanted, *plan.wanted_texts):
                if path not in self._described and self._may_read(path):
                    self._describe(path)
                self.request.paths.get_or_create(
                    path
                )  # Of any other, it hears that nothing is there.
            for path in plan.wanted_texts:
                self._add_text(path)
            if self.request.ByteSize() == before:
                raise Error(Diagnostic("protocol-error", "the daemon asks for what it was told"))

    def source(self, path: str) -> Source:
        """The file that the daemon means."""
        if path in self._in_memory:
            return self._in_memory[path]
        if self._may_read(path):
            return local_path(path)
        raise Error(Diagnostic("protocol-error", f"refusing to read '{path}', which is not named"))

    def destination(self, path: str, *, is_folder: bool = False) -> Path:
        """A place that the daemon says to write. A folder may be one target's, in a named one."""
        places = [path]
        if is_folder and posixpath.basename(path) != "..":
            places.append(posixpath.dirname(path) or ".")
        defaults = {".", *(posixpath.join(folder, "models") for folder, _ in self._texts)}
        for place in places:
            if (is_folder and place in defaults) or self._is_named(place, self._texts):
                return local_path(path)
        raise Error(Diagnostic("protocol-error", f"refusing to write '{path}', which is not named"))

    def files(self, job: command_line_pb2.PlannedJob) -> LocalFiles:
        """Puts digests in place of the paths in the job's options."""
        files = LocalFiles(self.source(job.model))
        added: dict[bytes, common_pb2.File] = {}
        for file in [f for options in job.request.options for f in _files_in(options)]:
            if file.content not in added:
                added[file.content] = files.add(self.source(file.content.decode()))
            file.CopyFrom(added[file.content])
        return files

    def _may_read(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        is_default = name in ("ingot.toml", "input_list.txt") and folder in self._described
        return path in self._described or is_default or self._is_named(path, self._readable)

    @staticmethod
    def _is_named(path: str, texts: list[tuple[str, str]]) -> bool:
        for folder, text in texts:
            for word in {path, path.removeprefix(folder.rstrip("/") + "/") if folder else path}:
                whole = rf"""(?:^|[\s"'=]|(?<!\S)-o){re.escape(word)}/*(?=$|[\s"'])"""
                if word and re.search(whole, text):
                    return True
        return False

    def _describe(self, path: str) -> None:
        """With all that is in it, if it is a folder."""
        if len(self.request.paths) >= _MOST_PATHS:
            raise Error(Diagnostic("over-limit", f"a command names at most {_MOST_PATHS} files"))
        self._described.add(path)
        facts, place = self.request.paths[path], local_path(path)
        facts.is_folder = os.path.isdir(place)
        facts.is_file = path in self._in_memory or (os.path.exists(place) and not facts.is_folder)
        if facts.is_folder:
            facts.entries.extend(os.listdir(place))
            for name in facts.entries:
                self._describe(posixpath.join(path, name))

    def _add_text(self, path: str) -> None:
        facts, source = self.request.paths[path], self.source(path)
        if not facts.is_file:
            return
        if isinstance(source, Path) and source.stat().st_size > _MOST_TEXT_BYTES:
            raise Error(Diagnostic("over-limit", f"'{path}' is too long for a list or a manifest"))
        facts.text = source if isinstance(source, bytes) else source.read_bytes()
        if os.name == "nt":  # In TOML's basic strings, a backslash is written twice.
            facts.text = re.sub(rb'\\\\|\\(?!"|u[0-9A-Fa-f]{4})', b"/", facts.text)
        text = facts.text.decode("utf-8-sig", "replace")
        self._texts.append((posixpath.dirname(path), text))
        self._readable.append((posixpath.dirname(path), re.sub(r"(?m)^\s*output\s*=.*$", "", text)))
