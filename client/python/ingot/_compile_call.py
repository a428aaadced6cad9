"""The client's side of one Compile call, as proto/ingot/v1/compiler.proto describes it."""

from __future__ import annotations

import hashlib
import io
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from ingot._connection import PART_BYTES, Call, Connection
from ingot.errors import Diagnostic, Error, diagnostics_of
from ingot.v1 import common_pb2, compiler_pb2

Source = Path | bytes

_ATTEMPTS = 4
_CHUNKS_PER_PAGE = 4096


def _open(source: Source) -> BinaryIO:
    try:
        return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    except OSError as error:
        raise Error(Diagnostic("missing-file", f"cannot read '{source!s}': {error}")) from error


def _pieces(source: Source) -> Iterator[bytes]:
    with _open(source) as file:
        yield from iter(lambda: file.read(PART_BYTES), b"")


def is_plain_path(name: str) -> bool:
    """Whether it stays inside the folder that it is joined to."""
    path = PurePosixPath(name)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts


class LocalFiles:
    """The files that a request names. The daemon may ask for these and no others."""

    def __init__(self, model: Source) -> None:
        self._folder = model.parent if isinstance(model, Path) else None
        self._sources: dict[str, Source] = {}
        self.model = self.add(model)

    def add(self, source: Source) -> common_pb2.File:
        digest, size = hashlib.sha256(), 0
        for piece in _pieces(source):
            digest.update(piece)
            size += len(piece)
        self._sources[digest.hexdigest()] = source
        return common_pb2.File(sha256=digest.hexdigest(), size=size)

    def locate(self, request: compiler_pb2.LocateRequest) -> compiler_pb2.LocateResponse:
        found = {
            name: self.add(self._folder / name)
            for name in request.paths
            if self._folder and is_plain_path(name) and (self._folder / name).is_file()
        }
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


class _CompileCall:
    def __init__(self, connection: Connection, files: LocalFiles) -> None:
        self._call = Call(connection, "/ingot.v1.Compiler/Compile", compiler_pb2.DaemonMessage)
        self._files = files

    def close(self) -> None:
        self._call.close()

    def result(self, options: compiler_pb2.CompileOptions) -> compiler_pb2.CompileResult:
        request = compiler_pb2.CompileRequest(model=self._files.model, options=[options])
        self._call.send(compiler_pb2.ClientMessage(request=request))
        result = compiler_pb2.CompileResult()
        while True:
            page = self._receive().result
            result.MergeFrom(page.part)
            if page.last:
                return result

    def download(self, output: compiler_pb2.Output) -> bytes:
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
    connection: Connection, files: LocalFiles, options: compiler_pb2.CompileOptions
) -> tuple[compiler_pb2.CompileResult, dict[str, bytes]]:
    """Returns the result and its outputs by name. A broken call is started again."""
    attempt = 0
    while True:
        try:
            with closing(_CompileCall(connection, files)) as call:
                result = call.result(options)
                if not result.ok:
                    raise Error(*diagnostics_of(result.diagnostics))
                return result, {output.path: call.download(output) for output in result.outputs}
        except Error as error:
            attempt += 1
            if error.code != "unavailable" or attempt == _ATTEMPTS:
                raise
            time.sleep(0.05 * 2**attempt)
