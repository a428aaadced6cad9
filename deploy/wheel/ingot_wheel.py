"""Makes the wheel that holds both programs. It is the repository's build backend, and a script:

    ingot_wheel.py BUILD_FOLDER FOLDER    leaves that wheel and the one for any machine in FOLDER

The wheel installs what `cmake --install` does into the environment's prefix, so `ingot` is the
program itself and starts as quickly. The daemon's libraries go to lib/ingot.
"""

from __future__ import annotations

import base64
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Every manylinux system has these, and they must be its own.
SYSTEM_LIBRARIES = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|z)\.so")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def portable_wheel(folder: Path) -> Path:
    package = ROOT / "client/python"
    shutil.rmtree(package / "build", ignore_errors=True)  # setuptools would add what is left there.
    script = "import sys; from setuptools import build_meta; build_meta.build_wheel(sys.argv[1])"
    with tempfile.TemporaryDirectory() as made:
        command = [sys.executable, "-c", script, made]
        subprocess.run(command, cwd=package, check=True, stdout=subprocess.DEVNULL)
        (wheel,) = Path(made).glob("*.whl")
        return Path(shutil.move(wheel, folder / wheel.name))


def add_notice(library: Path, prefix: Path) -> None:
    """That of the Debian package which a bundled library comes from."""
    if shutil.which("dpkg-query"):
        package = output_of("dpkg-query", "--search", f"*/{library.resolve().name}").split(":")[0]
        notice = prefix / "share/doc/ingot/notices" / f"{package}.txt"
        shutil.copyfile(f"/usr/share/doc/{package}/copyright", notice)


def bundle_libraries(prefix: Path) -> str:
    """Returns the platform tag of the oldest glibc that runs all of it."""
    programs, folder = sorted((prefix / "bin").iterdir()), prefix / "lib/ingot"
    folder.mkdir()
    for program in programs:
        for name, path in re.findall(r"(\S+) => (/\S+)", output_of("ldd", program)):
            if not SYSTEM_LIBRARIES.match(name) and not (folder / name).exists():
                shutil.copyfile(path, folder / name)
                add_notice(Path(path), prefix)
        # Unlike a RUNPATH, an RPATH also serves the libraries' own needs.
        output_of("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib/ingot", program)
    needs = output_of("objdump", "--private-headers", *programs, *folder.iterdir())
    glibc = max(map(int, re.findall(r" GLIBC_2\.(\d+)", needs)))
    # GCC 12's C++ library first came with the systems that have glibc 2.35.
    return f"manylinux_2_{max(glibc, 35)}_{platform.machine()}"


def full_wheel(build: Path, portable: Path, folder: Path) -> Path:
    release = "-".join(portable.name.split("-")[:2])
    info, data = f"{release}.dist-info", f"{release}.data"
    with tempfile.TemporaryDirectory() as scratch:
        prefix, tree = Path(scratch, "prefix"), Path(scratch, "tree")
        output_of("cmake", "--install", build, "--strip", "--prefix", prefix)
        for unusable in ("lib/systemd", "lib/sysusers.d"):
            shutil.rmtree(prefix / unusable)
        tag = f"py3-none-{bundle_libraries(prefix)}"

        with zipfile.ZipFile(portable) as source:
            source.extractall(tree)
        for replaced in ("entry_points.txt", "RECORD"):
            (tree / info / replaced).unlink()
        shutil.rmtree(tree / data / "data")
        (prefix / "bin").rename(tree / data / "scripts")
        prefix.rename(tree / data / "data")
        (tree / info / "WHEEL").write_text(
            f"Wheel-Version: 1.0\nGenerator: ingot_wheel\nRoot-Is-Purelib: false\nTag: {tag}\n"
        )

        wheel, record = folder / f"{release}-{tag}.whl", ""
        with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for file in sorted(filter(Path.is_file, tree.rglob("*"))):
                name = file.relative_to(tree).as_posix()
                archive.write(file, name)
                digest = base64.urlsafe_b64encode(hashlib.sha256(file.read_bytes()).digest())
                record += f"{name},sha256={digest.decode().rstrip('=')},{file.stat().st_size}\n"
            archive.writestr(f"{info}/RECORD", f"{record}{info}/RECORD,,\n")
        return wheel


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    """What pip calls. The setting `build=FOLDER` takes the programs of an earlier build."""
    if sys.platform != "linux":
        return portable_wheel(Path(wheel_directory)).name
    build = (config_settings or {}).get("build")
    if build is None:
        # pip hides the output, so sudo could not ask for a password.
        mode = [] if os.geteuid() == 0 else ["--check"]
        subprocess.run([ROOT / "deploy/install-deps", "--build-only", *mode], check=True)
        subprocess.run([ROOT / "deploy/build-programs"], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        programs, portable = Path(build or ROOT / "build-package"), portable_wheel(Path(scratch))
        return full_wheel(programs, portable, Path(wheel_directory)).name


if __name__ == "__main__":
    programs, destination = map(Path, sys.argv[1:])
    full_wheel(programs, portable_wheel(destination), destination)
