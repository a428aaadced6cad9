"""Firmware projects."""

from __future__ import annotations

import json
import os
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ingot._program import run_program
from ingot.errors import Diagnostic, Error
from ingot.session import Session


class Project:
    """A project's folder, from `Module.create_project` or `ingot project create`.

    `options` are those of `--option`, such as `port`.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        options: Mapping[str, str | int | bool] | None = None,
    ) -> None:
        self.folder = Path(folder).absolute()
        self._flags = [f"--option={name}={value}" for name, value in (options or {}).items()]

    @classmethod
    def _create(
        cls,
        folder: str | os.PathLike[str],
        archive: Path,
        flags: list[str],
        options: Mapping[str, str | int | bool] | None,
    ) -> Project:
        project = cls(folder, options)
        project._run("project create", f"--model={archive}", *flags)
        return project

    def _run(self, command: str, *flags: str) -> dict[str, Any]:
        return run_program(*command.split(), str(self.folder), *flags, *self._flags)

    def build(self) -> None:
        self._run("project build")

    def flash(self) -> None:
        self._run("project flash")

    def session(self, *, profile: bool = False, timeout: int = 120) -> Session:
        """Connects to host-driven firmware. `timeout` is in seconds, for one run."""
        return Session._in_child(self._model_report(), self.folder, self._flags, profile, timeout)

    def standalone_report(self) -> str:
        """What standalone firmware prints for one run."""
        return str(self._run("run")["report"])

    def _model_report(self) -> Any:
        manifest = self.folder / "ingot-project.json"
        if manifest.is_file():
            report = self.folder / json.loads(manifest.read_bytes())["report"]
            return json.loads(report.read_bytes())
        for path in self.folder.rglob("model.tar"):  # A third party's project.
            with tarfile.open(path) as archive:
                for member in archive:
                    if Path(member.name).match("ingot/*.json"):
                        return json.load(archive.extractfile(member))  # type: ignore[arg-type]
        raise Error(Diagnostic("invalid-option", f"'{self.folder}' holds no model of Ingot's"))
