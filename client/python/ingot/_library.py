"""Builds a model into a shared library, and keeps it.

In the cache's `python-1` folder, REQUEST.json names a library and says what each file and folder
of that request held. DIGEST.so is built from the outputs with that digest.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from ingot._compile_call import file_message
from ingot._connection import Connection
from ingot._options import Request
from ingot._own_files import replace_files
from ingot._plan import host_target
from ingot._program import native_program
from ingot.errors import Diagnostic, Error
from ingot.module import Module

#: Starts the description that each library holds under the symbol `ingot_saved_model`.
MARK = b'{"ingot_saved_model": '
FORMAT = 1

_MOST_CACHED_BYTES = 4 << 30


def _cache_folder() -> Path:
    xdg = os.environ.get("XDG_CACHE_HOME", "")
    default = Path(xdg if os.path.isabs(xdg) else os.path.expanduser("~/.cache"), "ingot")
    return Path(os.environ.get("INGOT_CACHE_DIR") or default).absolute() / "python-1"


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _content(path: Path) -> str:
    if path.is_dir():
        return _digest(sorted(os.listdir(path)))
    return file_message(path).sha256 if path.exists() else ""


def _stamp(path: str | None) -> object:
    status = os.stat(path) if path else None
    return status and (path, status.st_size, status.st_mtime_ns)


def _build(module: Module, compiler: list[str], library: Path) -> None:
    if "shapes" in module.report:
        hint = "give the axes that vary as ranges: input_shapes={'x': (1, range(1, 513))}"
        raise Error(Diagnostic("invalid-option", "`load` takes no labelled shapes", hint=hint))
    header = module.sources[f"{module.name}.h"]
    found = re.findall(r"_ERROR_(\w+)[ =(]+(-\d+)\)?,? *(?:/\* *(.*?) *\*/)?", header)
    errors = {status: text or word.lower().replace("_", " ") for word, status, text in found}
    description = {"ingot_saved_model": FORMAT, "report": module.report, "errors": errors}
    numbers = ",".join(map(str, json.dumps(description).encode()))
    with tempfile.TemporaryDirectory() as folder:
        module.save(folder)
        Path(folder, "saved-model.c").write_text(
            f"const char ingot_saved_model[] = {{{numbers},0}};"
        )
        sources = [
            *(f"{module.name}{end}.c" for end in ("", "_kernels", "_weights")),
            "saved-model.c",
        ]
        command = [*compiler, "-O2", "-shared", "-fPIC", "-I.", "-o", "built", *sources]
        command += module.report["cflags"] + module.report["ldflags"]
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        except OSError as error:
            hint = "install one (on Debian: apt install gcc libc6-dev), or name it in CC"
            message = f"cannot start the C compiler '{compiler[0]}': {error.strerror}"
            raise Error(Diagnostic("tool-failed", message, hint=hint)) from error
        if done.returncode != 0:
            message = f"{compiler[0]} cannot build the model for {module.report['target']}"
            raise Error(Diagnostic("tool-failed", message, notes=done.stderr.splitlines()[:20]))
        replace_files({library: Path(folder, "built").read_bytes()})


def _evict(folder: Path, spared: Path) -> None:
    """Removes the least recently used. A process that has one loaded keeps it."""
    with contextlib.suppress(OSError):  # Another process may be at it too.
        files = [(p.stat(), p) for p in folder.iterdir() if re.fullmatch("[0-9a-f]{64}", p.stem)]
        total = 0
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
            total += max(status.st_size, 4096)
            if total > _MOST_CACHED_BYTES and path != spared:
                path.unlink()


def library_for(connection: Connection, request: Request) -> Path:
    folder, compiler = _cache_folder(), shlex.split(os.environ.get("CC") or "cc")
    makers = connection.server, _stamp(native_program()), _stamp(__file__), compiler, host_target()
    note = folder / f"{_digest(request.identity, makers)}.json"
    with contextlib.suppress(OSError, ValueError, LookupError, Error):
        known = json.loads(note.read_bytes())
        if all(_content(Path(path)) == content for path, content in known["paths"].items()):
            os.utime(library := folder / str(known["library"]))
            os.utime(note)
            return library

    resolved = request.resolve(connection)
    paths = {
        str(path): _content(path) for path in resolved.consulted if path not in resolved.files.read
    }
    module = Module(connection, resolved)
    paths |= {str(path): digest for path, digest in resolved.files.read.items()}
    outputs = [(name, hashlib.sha256(data).digest()) for name, data in module.files.items()]
    library = folder / f"{_digest(outputs, compiler)}.so"
    if not library.exists():
        _build(module, compiler, library)
        _evict(folder, library)
    if not resolved.options.tuning.startswith("latest"):  # Which only the daemon can tell.
        replace_files({note: json.dumps({"library": library.name, "paths": paths}).encode()})
    return library
