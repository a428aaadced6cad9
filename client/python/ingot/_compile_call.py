"""The client's side of one Compile call, as proto/ingot/v1/compiler.proto describes it."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ingot._connection import PART_BYTES, Call, Connection
from ingot.errors import Diagnostic, Error, diagnostics_of
from ingot.v1 import common_pb2, compiler_pb2

Source = Path | bytes
Result = compiler_pb2.CompileResult

_CHUNKS_PER_PAGE = 4096


def _open(source: Source) -> BinaryIO:
    try:
        return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    except OSError as error:
        code = "missing-file" if isinstance(error, FileNotFoundError) else "io-error"
        raise Error(Diagnostic(code, f"cannot read '{source!s}': {error.strerror}")) from error


def _pieces(source: Source) -> Iterator[bytes]:
    with _open(source) as file:
        yield from iter(lambda: file.read(PART_BYTES), b"")


def file_message(source: Source) -> common_pb2.File:
    digest, size = hashlib.sha256(), 0
    for piece in _pieces(source):
        digest.update(piece)
        size += len(piece)
    return common_pb2.File(sha256=digest.hexdigest(), size=size)


def is_plain_path(name: str) -> bool:
    """Whether it stays inside the folder that it is joined to."""
    path = Path(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts


class LocalFiles:
    """The files that a request names. The daemon may ask for these and no others."""

    def __init__(self, model: Source) -> None:
        self._folder = model.parent if isinstance(model, Path) else None
        self._sources: dict[str, Source] = {}
        #: The files on disk, with their digests.
        self.read: dict[Path, str] = {}
        #: Files that the model names, and that are not there.
        self.missing: set[Path] = set()
        self.model = self.add(model)

    def add(self, source: Source) -> common_pb2.File:
        file = file_message(source)
        self._sources[file.sha256] = source
        if isinstance(source, Path):
            self.read[source] = file.sha256
        return file

    def locate(self, request: compiler_pb2.LocateRequest) -> compiler_pb2.LocateResponse:
        found = {}
        for name in filter(is_plain_path, request.paths):
            if self._folder and (self._folder / name).is_file():
                found[name] = self.add(self._folder / name)
            elif self._folder:
                self.missing.add(self._folder / name)
        return compiler_pb2.LocateResponse(files=found)

    def answer(self, request: common_pb2.Transfer) -> Iterator[common_pb2.Transfer]:
        sha256 = request.sha256
        if sha256 not in self._sources:
            yield common_pb2.Transfer(sha256=sha256, failure="the request names no such file")
        elif request.HasField("want_chunk_list"):
            for page in self._chunk_list(self._sources[sha256]):
                yield common_pb2.Transfer(sha256=sha256, chunk_list=page)
        else:
            for data in self._ranges(self._sources[sha256], request.want_ranges):
                yield common_pb2.Transfer(sha256=sha256, data=data)

    @staticmethod
    def _chunk_list(source: Source) -> Iterator[common_pb2.ChunkListPage]:
        # Even pieces are correct, and match those of this package's earlier uploads.
        page = common_pb2.ChunkListPage()
        for piece in _pieces(source):
            if len(page.sizes) == _CHUNKS_PER_PAGE:
                yield page
                page = common_pb2.ChunkListPage()
            page.sizes.append(len(piece))
            page.fingerprints += hashlib.blake2b(piece, digest_size=16).digest()
        page.last = True
        yield page

    @staticmethod
    def _ranges(source: Source, ranges: common_pb2.RangesRequest) -> Iterator[bytes]:
        with _open(source) as file:
            for offset, size in zip(ranges.offsets, ranges.sizes, strict=True):
                file.seek(offset)
                for done in range(0, size, PART_BYTES):
                    wanted = min(PART_BYTES, size - done)
                    if len(data := file.read(wanted)) != wanted:
                        raise Error(Diagnostic("file-changed", f"'{source!s}' was cut short"))
                    yield data


@dataclass(frozen=True)
class Outcome:
    result: Result
    files: dict[str, bytes]
    uploaded_bytes: int
    downloaded_bytes: int

    def accepted(self) -> Outcome:
        if not self.result.ok:
            raise Error(*diagnostics_of(self.result.diagnostics))
        return self


class _CompileCall:
    def __init__(self, connection: Connection, files: LocalFiles) -> None:
        self._call = Call(connection, "/ingot.v1.Compiler/Compile", compiler_pb2.DaemonMessage)
        self._files = files

    def close(self) -> None:
        self._call.close()

    def outcome(
        self, request: compiler_pb2.CompileRequest, wanted: Callable[[Result], bool]
    ) -> Outcome:
        result = self._result(request)
        if any(d.code in ("unavailable", "overloaded") for d in result.diagnostics[:1]):
            raise Error(*diagnostics_of(result.diagnostics))
        files = {o.path: self._download(o) for o in (result.outputs if wanted(result) else ())}
        return Outcome(result, files, self._call.sent_bytes, self._call.received_bytes)

    def _result(self, request: compiler_pb2.CompileRequest) -> Result:
        self._call.send(compiler_pb2.ClientMessage(request=request))
        result = compiler_pb2.CompileResult()
        while True:
            page = self._receive().result
            result.MergeFrom(page.part)
            if page.last:
                return result

    def _download(self, output: compiler_pb2.Output) -> bytes:
        file, data = output.file, bytearray()
        if file.size > 0:
            whole = common_pb2.RangesRequest(offsets=[0], sizes=[file.size])
            transfer = common_pb2.Transfer(sha256=file.sha256, want_ranges=whole)
            self._call.send(compiler_pb2.ClientMessage(transfer=transfer))
        while len(data) < file.size and (piece := self._receive().transfer.data):
            data += piece
        if hashlib.sha256(data).hexdigest() != file.sha256 or not is_plain_path(output.path):
            raise Error(Diagnostic("unavailable", f"the daemon sent a damaged '{output.path}'"))
        return bytes(data)

    def _receive(self) -> compiler_pb2.DaemonMessage:
        """The next message that is neither a question nor progress."""
        while True:
            message = self._call.receive()
            if message.HasField("locate"):
                located = self._files.locate(message.locate)
                self._call.send(compiler_pb2.ClientMessage(located=located))
            elif message.transfer.WhichOneof("step") in ("want_chunk_list", "want_ranges"):
                for step in self._files.answer(message.transfer):
                    self._call.send(compiler_pb2.ClientMessage(transfer=step))
            elif not message.HasField("progress"):
                return message


def run_compile(
    connection: Connection,
    files: LocalFiles,
    options: compiler_pb2.CompileOptions,
    details: compiler_pb2.Details | None = None,
    wanted: Callable[[Result], bool] = lambda result: True,
) -> Outcome:
    """The outputs are fetched if they are `wanted`. A broken call is started again."""
    request = compiler_pb2.CompileRequest(model=files.model, options=[options], details=details)

    def attempt() -> Outcome:
        with closing(_CompileCall(connection, files)) as call:
            return call.outcome(request, wanted)

    return connection.retry(attempt)
