"""The `ingot` program, which starts the private daemon and owns compilers, emulators and ports."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from typing import Any

from ingot.errors import Diagnostic, Error


def find_program() -> str:
    path = shutil.which(os.environ.get("INGOT_PROGRAM", "ingot"))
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
