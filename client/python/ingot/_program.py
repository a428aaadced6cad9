"""The `ingot` program, which starts the private daemon and owns compilers, emulators and ports."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from ingot.errors import Diagnostic, Error


def _is_native(path: Path) -> bool:
    """This package's own `ingot` command is a script."""
    try:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF" and os.access(path, os.X_OK)
    except OSError:
        return False


def native_program() -> str | None:
    """The one that INGOT_PROGRAM names, or that came in this wheel, or the first on PATH."""
    if named := os.environ.get("INGOT_PROGRAM"):
        return shutil.which(named)
    prefixes = [p for p in Path(__file__).parents[1:5] if (p / "lib/ingot").is_dir()]
    folders = [*(prefix / "bin" for prefix in prefixes), *map(Path, os.get_exec_path())]
    return next((str(f / "ingot") for f in folders if _is_native(f / "ingot")), None)


def find_program() -> str:
    path = native_program()
    if path is None:
        hint = "put it on PATH or set INGOT_PROGRAM; compiles and the farm need only INGOT_SERVER"
        raise Error(Diagnostic("tool-failed", "cannot find the program 'ingot'", hint=hint))
    return path


def run_program(*arguments: str) -> dict[str, Any]:
    """Runs a subcommand and returns its JSON."""
    command = [find_program(), *arguments, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    result: dict[str, Any] = json.loads(done.stdout or "{}")
    if done.returncode != 0:
        found = [Diagnostic(**fields) for fields in result.get("diagnostics", [])]
        raise Error(*found or [Diagnostic("tool-failed", f"ingot failed: {done.stderr}")])
    return result
