"""What each release stored must open in this one. `store` adds a release's folder."""

import json
import shutil
from pathlib import Path
from typing import Any

import pytest
from helpers import ingot_json, run
from programs import SHAPES

RELEASES = sorted((Path(__file__).parent / "stored").glob("[0-9]*"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def expect_records_of(release: Path) -> None:
    """The daemon has exactly the records of the release's log, which may have gained fields."""
    old: list[Any] = [json.loads(line) for line in (release / "tuning.jsonl").open()]
    new: list[Any] = [json.loads(x) for x in run("ingot", "tune", "export").stdout.splitlines()]
    assert len(new) == len(old) > 0
    for record in old:
        assert any(all(one[key] == record[key] for key in ("config", "result")) for one in new)


def test_cache(release: Path, own_daemon: Path) -> None:
    shutil.copytree(release / "cache", own_daemon)
    verified = ingot_json("cache", "verify")
    assert verified["removed_entries"] == 0
    assert verified["kept_entries"] == int((release / "cache_entries").read_text()) > 0
    run("ingot", "compile", SHAPES, "-t", "cortex-m4", "-o", "warm")
    run("ingot", "compile", SHAPES, "-t", "cortex-m4", "-o", "cold", "--server", "once")
    run("diff", "-r", "warm", "cold")


def test_records_and_jobs(release: Path, own_daemon: Path) -> None:
    shutil.copytree(release / "cache", own_daemon)
    expect_records_of(release)
    (job,) = ingot_json("tune", "list")["jobs"]
    assert (job["state"], job["trials"] > 0) == ("done", True)

    # They outlive the cache, and a copy of it that is put back adds only what is missing.
    for restored in (False, True):
        run("ingot", "daemon", "stop")
        shutil.rmtree(own_daemon)
        if restored:
            shutil.copytree(release / "cache", own_daemon)
        expect_records_of(release)
        assert not (own_daemon / "records").exists()


@pytest.mark.usefixtures("own_daemon")
def test_log(release: Path) -> None:
    assert ingot_json("tune", "import", release / "tuning.jsonl")["diagnostics"] == []
    expect_records_of(release)


@pytest.mark.usefixtures("own_daemon")
def test_backup(release: Path) -> None:
    run("ingot", "daemon", "restore", release / "records.backup")
    expect_records_of(release)


@pytest.mark.parametrize("source", ["log", "records"])
def test_records_still_apply(release: Path, own_daemon: Path, source: str) -> None:
    tuning: str | Path = release / "tuning.jsonl"
    if source == "records":
        shutil.copytree(release / "cache", own_daemon)
        ingot_json("tune", "import", tuning)
        expect_records_of(release)  # They were known already.
        tuning = "latest"
    reply = ingot_json("compile", SHAPES, "-t", "cortex-m4", "--tuning", tuning, "-o", "tuned")
    (note,) = [each for each in reply["diagnostics"] if each["code"] == "tuning"]
    assert note["message"].startswith("1 of ")
