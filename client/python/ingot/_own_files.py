"""Ingot replaces or deletes only what it wrote, and never a file that the same command reads."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import secrets
import shutil
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from ingot._compile_call import is_plain_path
from ingot.errors import Diagnostic, Error

IsOwn = Callable[[Path], bool]


def start_of(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(4096)


def is_own_page(path: Path) -> bool:
    start = start_of(path)
    return start.startswith(b'<!doctype html>\n<html lang="en">') and b'href="data:,"' in start


def is_own_depfile(path: Path) -> bool:
    first, *rest = path.read_bytes().splitlines()
    return first.endswith(b": \\") and all(x.startswith(b"  ") or x.endswith(b":") for x in rest)


def is_own_archive(path: Path) -> bool:
    if not tarfile.is_tarfile(path):
        return False
    with tarfile.open(path) as archive:
        return any(Path(name).match("ingot/*.json") for name in archive.getnames())


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(Diagnostic("io-error", f"cannot write '{path}': {error.strerror}")) from error


def replace_files(files: Mapping[Path, bytes]) -> None:
    """Writes all beside their places, and only then renames each. Links are written through."""
    staged: dict[Path, Path] = {}
    try:
        for path, data in files.items():
            with _writing(path):
                place = path.resolve()
                if place.exists() and not place.is_file():
                    raise OSError(0, "it is not a regular file")
                place.parent.mkdir(parents=True, exist_ok=True)
                staged[place] = place.with_name(f".ingot-{secrets.token_hex(8)}.tmp")
                staged[place].write_bytes(data)
                if place.exists():
                    shutil.copymode(place, staged[place])
        for place, hidden in staged.items():
            with _writing(place):
                hidden.replace(place)
    finally:
        for hidden in staged.values():
            hidden.unlink(missing_ok=True)


def _holds(path: Path, data: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data


class OwnFiles:
    """What one command may write."""

    def __init__(self, inputs: Iterable[Path] = ()) -> None:
        self._inputs: set[Path] = set()
        self.add_inputs(inputs)

    def add_inputs(self, paths: Iterable[Path]) -> None:
        self._inputs.update(path.resolve() for path in paths)

    def is_input(self, path: Path) -> bool:
        return path.resolve() in self._inputs

    def check(self, path: Path, is_own: IsOwn) -> None:
        if not path.is_file():
            return
        if self.is_input(path):
            reason, hint = "this command reads it", "write to another place"
        elif path.stat().st_size > 0 and not is_own(path):
            reason = "it is not an earlier output of this command"
            hint = "write to another place, or remove that file yourself"
        else:
            return
        message = f"'{path}' would be replaced, but {reason}"
        raise Error(Diagnostic("would-overwrite", message, hint=hint))

    def write(self, path: Path, data: bytes, is_own: IsOwn) -> None:
        self.check(path, is_own)
        if not _holds(path, data):
            replace_files({path: data})


@contextlib.contextmanager
def locked(folders: Iterable[Path]) -> Iterator[None]:
    """Makes these folders, and keeps other compiles out of them."""
    with contextlib.ExitStack() as stack:
        for folder in sorted({folder.resolve() for folder in folders}):
            with _writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
                stack.callback(os.close, _lock(folder))
        yield


def _lock(folder: Path) -> int:
    if sys.platform == "win32":  # Which cannot open a folder.
        import msvcrt

        name = hashlib.sha256(os.fsencode(os.path.normcase(folder))).hexdigest()[:16]
        handle = os.open(Path(tempfile.gettempdir(), f"ingot-{name}.lock"), os.O_RDWR | os.O_CREAT)
        while True:
            with contextlib.suppress(PermissionError):
                msvcrt.locking(handle, msvcrt.LK_NBLCK, 1)
                return handle
            time.sleep(0.01)
    else:
        import fcntl

        handle = os.open(folder, os.O_RDONLY)
        fcntl.flock(handle, fcntl.LOCK_EX)
        return handle


def _is_platform_file(name: str, path: str) -> bool:
    """Whether a platform prescribes this path, as in the folders of support/platforms/files."""
    zephyr = ("CMakeLists.txt", "Kconfig", "zephyr/module.yml")
    others = ("idf_component.yml", "library.properties", "library.json", f"Ingot.{name}.pdsc")
    return path in zephyr + others


def _belongs_to(name: str, path: str) -> bool:
    is_named = is_plain_path(path) and path.startswith((name, f"lib{name}"))
    return name.isidentifier() and (is_named or _is_platform_file(name, path))


def _files_in_report(folder: Path, name: str) -> set[str]:
    try:
        report = json.loads((folder / f"{name}.json").read_bytes())
        is_ours = report["name"] == name and "arena_bytes" in report
        return {path for path in report["files"] if is_ours and _belongs_to(name, path)}
    except (OSError, ValueError, LookupError, TypeError):
        return set()


class OutputFolder:
    """Brings one name's files up to date, by the program's rules. The folder must be `locked`.

    Making it changes nothing, and raises if a file is in the way that must stay.
    """

    def __init__(self, folder: Path, name: str, files: Mapping[str, bytes], own: OwnFiles) -> None:
        self._folder, self._name, self._files, self._own = folder, name, files, own
        self.earlier = _files_in_report(folder, name)
        for path in files:
            if not _belongs_to(name, path):
                raise Error(Diagnostic("protocol-error", f"refusing the daemon's output '{path}'"))
        self.changed = sorted(path for path in files if not _holds(folder / path, files[path]))
        for path in self.changed:
            own.check(folder / path, self._is_earlier_output)

    def _is_earlier_output(self, file: Path) -> bool:
        name, path = self._name, file.relative_to(self._folder).as_posix()
        is_source = path.removeprefix(name) in (".h", ".c", "_kernels.c", "_weights.c")
        is_marked = is_source or _is_platform_file(name, path)
        if is_marked and b"generated by ingot" not in start_of(file).lower():
            return False
        if path in self.earlier:
            return True
        others = (path.rpartition(separator)[0] for separator in "_.")
        if any(path in _files_in_report(self._folder, other) for other in others):
            return False
        weights = start_of(self._folder / f"{name}_weights.c")
        return is_source or (path == f"{name}_weights.bin" and path.encode() in weights)

    def commit(self) -> None:
        for path in self.earlier - set(self._files) if self.changed else ():
            if not self._own.is_input(self._folder / path):
                with contextlib.suppress(OSError):
                    (self._folder / path).unlink()
                    if "/" in path:
                        (self._folder / path).parent.rmdir()
        # The report goes first, so that it lists whatever an interrupted compile leaves.
        order = sorted(self.changed, key=lambda path: path != f"{self._name}.json")
        replace_files({self._folder / path: self._files[path] for path in order})
