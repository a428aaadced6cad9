"""The `ingot` command where there is no program: compile, inspect, watch and build.

The daemon reads the flags and words the messages, with the program's own code. This moves files.
"""

from __future__ import annotations

import argparse
import io
import json
import os
import re
import sys
import time
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import NoReturn

from ingot._compile_call import LocalFiles, Result, file_message, is_plain_path, run_compile
from ingot._connection import Connection
from ingot._own_files import OutputFolder, OwnFiles, is_own_depfile, is_own_page, locked
from ingot._plan import Planner, local_path
from ingot._program import native_program
from ingot.errors import Diagnostic, Error, message_of
from ingot.v1.command_line_pb2 import FinishedJob, PlannedJob, Presentation, PresentRequest

_UNREACHABLE = ("unavailable", "overloaded", "access-denied")
_WATCH_SECONDS = 0.05
_FAILURE_GRACE_SECONDS = 0.5
_RECONNECT_SECONDS = 5


class _ConnectionFlags(argparse.ArgumentParser):
    """The only flags that the daemon cannot read for us. Each stands for a variable."""

    def __init__(self) -> None:
        usage = "ingot compile|inspect|watch|build ..."
        super().__init__("ingot", usage, add_help=False, allow_abbrev=False)
        group = self.add_argument_group("Which daemon to call, also as $INGOT_SERVER and so on")
        group.add_argument("--server", metavar="ADDRESS", help="HOST:PORT or grpcs://HOST:PORT")
        for flag in ("--token-file", "--tls-ca", "--tls-cert", "--tls-key"):
            group.add_argument(flag, metavar="FILE")
        group.add_argument("--retry-for", metavar="SECONDS")
        group.add_argument("--fallback", action="store_const", const="1")

    def error(self, message: str) -> NoReturn:
        raise Error(Diagnostic("usage", message))


def _stamps(paths: set[Path]) -> dict[Path, object]:
    """Each changes when its file is rewritten."""

    def stamp(path: Path) -> object:
        try:
            status = path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    return {path: stamp(path) for path in paths}


def _is_in_place(folder: Path, result: Result) -> bool:
    return all(
        is_plain_path(output.path)
        and (folder / output.path).is_file()
        and file_message(folder / output.path) == output.file
        for output in result.outputs
    )


def _refuse_namesakes(model: Path, name: str) -> None:
    def words(path: Path) -> str:
        has_letter = re.search("[A-Za-z]", path.stem)
        return re.sub(r"\W+", "_", path.stem, flags=re.ASCII if has_letter else 0).lstrip("_")

    for other in model.absolute().parent.glob(f"[!.]*{model.suffix}"):
        if words(other) == words(model) and not other.samefile(model):
            message = f"this model and '{other.name}' beside it both get the name '{name}'"
            raise Error(
                Diagnostic("would-overwrite", message, hint="give each its own with --name")
            )


class _Run:
    """One run of a command's jobs."""

    def __init__(self, connection: Connection, arguments: list[str], colour: bool) -> None:
        self._connection = connection
        self._planner = Planner(connection, arguments, colour=colour)
        self.plan = plan = self._planner.plan()
        self._own = OwnFiles(map(local_path, [plan.manifest, *(job.model for job in plan.jobs)]))
        self._page, self._depfile, self._stamp = (
            self._planner.destination(path) if path else None
            for path in (plan.page, plan.depfile, plan.stamp)
        )
        #: What the jobs depend on, as it was before each was read.
        self.stamps = _stamps({local_path(path) for job in plan.jobs for path in job.depends_on})

    def has_changed(self) -> bool:
        return _stamps(set(self.stamps)) != self.stamps

    def finish(self, version: int = 0) -> Presentation:
        request = PresentRequest(command=self._planner.request, version=version)
        request.anchor, request.for_make = (
            Path(sys.executable).as_posix(),
            "MAKELEVEL" in os.environ,
        )
        for job in self.plan.jobs:
            try:
                request.jobs.append(self._compile(job))
            except Error as error:
                if error.code in _UNREACHABLE:
                    raise
                request.jobs.add(errors=map(message_of, error.diagnostics))
        said = self._connection.call("/ingot.v1.CommandLine/Present", request, Presentation)
        if said.exit_status == 0 and self._page:
            self._own.write(self._page, said.page_text.encode(), is_own_page)
        if said.exit_status == 0 and self._depfile:
            self._own.write(self._depfile, said.depfile_text.encode(), is_own_depfile)
        if said.exit_status == 0 and self._stamp:
            self._stamp.parent.mkdir(parents=True, exist_ok=True)
            self._stamp.touch()
        return said

    def _watch(self, files: LocalFiles) -> None:
        self.stamps = _stamps({*files.read, *files.missing}) | self.stamps

    def _compile(self, job: PlannedJob) -> FinishedJob:
        self.stamps |= _stamps({local_path(job.model)})
        files = self._planner.files(job)
        self._watch(files)
        finished, downloads = FinishedJob(), []
        for options, place in zip(job.request.options, job.output_dirs, strict=True):
            folder = self._planner.destination(place, is_folder=True) if place else None

            def wanted(result: Result, folder: Path | None = folder) -> bool:
                return folder is not None and not _is_in_place(folder, result)

            got = run_compile(self._connection, files, options, job.request.details, wanted)
            self._watch(files)
            outcome = finished.outcomes.add(
                result=got.result,
                uploaded_bytes=got.uploaded_bytes,
                downloaded_bytes=got.downloaded_bytes,
            )
            if folder and got.files:
                downloads.append((folder, options.name, got.files, outcome))
        finished.files_read.extend([*job.depends_on, *(path.as_posix() for path in files.read)])

        self._own.add_inputs(map(local_path, finished.files_read))
        for path, is_own in (
            (self._page, is_own_page),
            (self._depfile, is_own_depfile),
            (self._stamp, Path.exists),
        ):
            if path:
                self._own.check(path, is_own)
        with locked(folder for folder, *_ in downloads):
            folders = [OutputFolder(f, name, data, self._own) for f, name, data, _ in downloads]
            if job.has_default_name and any(each.earlier and each.changed for each in folders):
                _refuse_namesakes(local_path(job.model), job.request.options[0].name)
            for each, (*_, outcome) in zip(folders, downloads, strict=True):
                each.commit()
                outcome.changed_files.extend(each.changed)
        return finished


def _show(said: Presentation) -> int:
    print(said.standard_error, end="", file=sys.stderr, flush=True)
    print(said.standard_output, end="", flush=True)
    return said.exit_status


def _failure(error: Error, wants_json: bool) -> Presentation:
    """For what the daemon cannot word, since it was not reached."""
    found = [{k: v for k, v in asdict(d).items() if v} for d in error.diagnostics]
    return Presentation(
        standard_error="".join(f"ingot: {diagnostic}\n" for diagnostic in error.diagnostics),
        standard_output=json.dumps({"diagnostics": found}) + "\n" if wants_json else "",
        exit_status=2 if error.code == "usage" else 3 if error.code in _UNREACHABLE else 1,
    )


def _await_change(run: _Run, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not run.has_changed():
        if time.monotonic() >= deadline:
            return False
        time.sleep(_WATCH_SECONDS)
    return True


def _watch(connection: Connection, arguments: list[str], colour: bool, run: _Run) -> NoReturn:
    print(f"Watching {run.plan.jobs[0].model}; Ctrl-C stops.", file=sys.stderr, flush=True)
    version = 1
    while True:
        try:
            fresh = _Run(connection, arguments, colour)
            run = fresh if fresh.plan.jobs else run
            said = run.finish(version) if fresh.plan.jobs else fresh.plan.answer
        except Error as error:
            said = _failure(error, "--json" in arguments)
        # A failure is held back, in case the file was between two steps of being saved.
        if said.exit_status == 0 or not _await_change(run, _FAILURE_GRACE_SECONDS):
            version += 1
            _await_change(run, _RECONNECT_SECONDS if _show(said) == 3 else float("inf"))
        while run.has_changed():
            run.stamps = _stamps(set(run.stamps))
            time.sleep(_WATCH_SECONDS)


def _execute(arguments: list[str]) -> int:
    flags = _ConnectionFlags()
    given, arguments = flags.parse_known_args(arguments)
    settings = {f"INGOT_{key.upper()}": value for key, value in vars(given).items() if value}
    connection = Connection(None, None, settings)
    wants_help = "--help" in arguments or "-h" in arguments
    if not connection.server and not native_program():
        if wants_help:
            print(
                flags.format_help() + "\nThe daemon lists the other flags: name one, and ask again."
            )
            return 0
        hint = "set INGOT_SERVER or --server to your team's daemon"
        raise Error(Diagnostic("unavailable", "no server is named", hint=hint))
    is_terminal = sys.stderr.isatty() and os.environ.get("TERM", "dumb") != "dumb"
    colour = (
        is_terminal or (sys.stderr.isatty() and "WT_SESSION" in os.environ)
    ) and not os.environ.get("NO_COLOR")

    run = _Run(connection, arguments, colour)
    if not run.plan.jobs:
        status = _show(run.plan.answer)
        if any(d.message.startswith("there is no command") for d in run.plan.answer.diagnostics):
            print("  note: only the program for Linux has further commands", file=sys.stderr)
        if wants_help:
            print(flags.format_help().partition("\n\n")[2], end="")
        return status
    if run.plan.watch:
        _watch(connection, arguments, colour, run)
    said = run.finish()
    if run.has_changed():  # Or else a build system would take the outputs for newer than the edit.
        said = _Run(connection, arguments, colour).finish()
    return _show(said)


def run_command(arguments: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")
    if arguments == ["--version"]:
        print("ingot", metadata.version("ingot"))
        return 0
    if os.name == "nt":
        arguments = [argument.replace("\\", "/") for argument in arguments]
    try:
        return _execute(arguments)
    except Error as error:
        return _show(_failure(error, "--json" in arguments))
    except (OSError, UnicodeError) as error:
        return _show(_failure(Error(Diagnostic("io-error", str(error))), "--json" in arguments))
    except KeyboardInterrupt:
        return 130


def main() -> int:
    """The installed command. It makes way for the program, which does more."""
    program = native_program()
    if program and not os.path.samefile(program, sys.argv[0]):
        os.execv(program, [program, *sys.argv[1:]])
    return run_command(sys.argv[1:])
