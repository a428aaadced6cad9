"""Fixtures: one real daemon for a whole suite, with the built programs on PATH."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
from helpers import BUILD, run, running, wait_until_serving


@pytest.fixture(scope="session", autouse=True)
def daemon(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    folder = tmp_path_factory.mktemp("daemon")
    programs = BUILD / "bin"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("INGOT_")]:
            patch.delenv(name)
        patch.setenv("PATH", f"{programs}:{Path(sys.executable).parent}", prepend=":")
        patch.setenv("INGOT_CACHE_DIR", str(folder / "client"))
        patch.setenv("XDG_DATA_HOME", str(folder / "data"))
        patch.setenv("INGOT_SERVER", f"unix:{folder}/socket")
        with running(
            "ingotd", "--listen", f"unix:{folder}/socket", "--cache-dir", folder / "cache"
        ):
            wait_until_serving()
            yield


@pytest.fixture
def own_daemon(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    """Works in `tmp_path`, with a private daemon that starts on first use in the folder given."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("INGOT_SERVER")
    monkeypatch.setenv("INGOT_CACHE_DIR", str(tmp_path / "cache"))
    yield tmp_path / "cache"
    run("ingot", "daemon", "stop")
