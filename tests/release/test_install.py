"""Installations away from the checkout, in folders with awkward names."""

import json
import platform
import re
import shutil
import sys
from pathlib import Path

import pytest
from helpers import ADD, BUILD, ROOT, run
from programs import SHAPES, TRIANGLE, commands


def install(folder: Path, *flags: str) -> Path:
    """Installs, and then moves the installation."""
    run("cmake", "--install", BUILD, "--prefix", folder / "first", *flags)
    return (folder / "first").rename(folder / "à part")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return install(tmp_path_factory.mktemp("installed"))


@pytest.mark.usefixtures("own_daemon")
def test_an_installation_compiles_and_runs(prefix: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PATH", f"{prefix}/bin:/usr/bin:/bin")
    Path("add.onnx").write_bytes(ADD)
    run("ingot", "project", "create", "firmware", "--model", "add.onnx")
    run("ingot", "project", "build", "firmware")
    run("ingot", "project", "flash", "firmware")
    assert run("ingot", "run", "firmware", "--input", "4", "7").stdout == "sum float32[1]: 11\n"

    run("cmake", "-S", ROOT / "tests/release/surface", "-B", "made", "-G", "Ninja")
    run("cmake", "--build", "made")
    assert f"INGOT_EXECUTABLE:FILEPATH={prefix}/bin" in Path("made/CMakeCache.txt").read_text()
    scores = run("ingot", "run", SHAPES, "--input", TRIANGLE).stdout.split(":")[1]
    assert run("made/classify", TRIANGLE).stdout == f"scores:{scores}"
    assert "shapes_self_test" in Path("made/elsewhere/shapes.h").read_text()
    assert json.loads(Path("made/ingot/portable/portable.json").read_text())["target"] == "c"


@pytest.mark.skipif(platform.libc_ver() != ("glibc", "2.36"), reason="wheels are made on Debian 12")
def test_the_programs_and_their_libraries_need_no_glibc_after_ubuntu_22(prefix: Path) -> None:
    for program in (prefix / "bin").iterdir():
        libraries = re.findall(r"(\S+) => (/\S+)", run("ldd", program).stdout)
        bundled = [path for name, path in libraries if not re.match(r"lib(c|m|stdc\+\+)\.", name)]
        for file in (program, *bundled):
            assert "GLIBC_2.36" not in run("objdump", "--private-headers", file).stdout, file


def test_an_installation_has_what_the_manual_names(prefix: Path) -> None:
    for command, flags in commands().items():
        page = (prefix / "share/man/man1" / f"{command.replace(' ', '-')}.1").read_text()
        assert [flag for flag in flags if f"\\fB{flag}\\fR" not in page.replace("\\-", "-")] == []
    for file in [
        "lib/systemd/system/ingotd.service",
        "lib/sysusers.d/ingot.conf",
        "share/bash-completion/completions/ingotd",
        "share/doc/ingot/docs/installing.md",
        "share/fish/vendor_completions.d/ingot.fish",
        "share/ingot/bazel/ingot.bzl",
        "share/ingot/ingotd.toml",
        "share/ingot/install-backend",
        "share/ingot/proto/ingot/v1/compiler.proto",
        "share/ingot/vendors/rknn-requirements.txt",
        "share/zsh/site-functions/_ingot",
    ]:
        assert (prefix / file).stat().st_size > 0


def test_the_client_needs_few_libraries(prefix: Path) -> None:
    headers = run("objdump", "-p", prefix / "bin/ingot").stdout
    libraries = set(re.findall(r"NEEDED +lib([a-z]+)", headers))
    if "tsan" in libraries:
        pytest.skip("ThreadSanitizer keeps the linker from dropping unused libraries")
    # A release build drops the C++ ones too.
    assert {"c"} <= libraries <= {"c", "m", "fmt", "gcc", "stdc", "asan", "ubsan"}


def test_the_client_alone_asks_for_a_server(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    client = install(tmp_path, "--component", "client") / "bin/ingot"
    run(client, "compile", SHAPES, "-o", tmp_path)
    assert (tmp_path / "shapes.h").exists()
    monkeypatch.delenv("INGOT_SERVER")
    assert "set INGOT_SERVER" in run(client, "compile", SHAPES, "-o", tmp_path, status=3).stderr


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="the sources are not a git checkout")
def test_the_wheel_of_a_git_url_runs_a_model(tmp_path: Path) -> None:
    pip = [sys.executable, "-m", "pip"]
    source = f"git+{ROOT.as_uri()}#subdirectory=client/python"
    run(*pip, "wheel", "--no-index", "--no-deps", "--no-build-isolation", "-w", tmp_path, source)
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.name.split("-")[:2] == run("ingot", "--version").stdout.split()
    run(*pip, "install", "--no-index", "--no-deps", "--target", tmp_path / "site", wheel)
    shutil.copy(SHAPES, tmp_path)
    script = """if True:
        import ingot, numpy
        with ingot.compile("shapes.tflite").session() as session:
            session.set_input("image", numpy.zeros((1, 32, 32, 1)))
            session.run()
            print(ingot.__file__, session.get_output().shape)"""
    done = run("env", "-C", tmp_path, "PYTHONPATH=site", sys.executable, "-c", script)
    assert done.stdout == f"{tmp_path}/site/ingot/__init__.py (1, 4)\n"
