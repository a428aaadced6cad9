"""Adds what the rest of the repository gives: ingot/v1, the CMake package and the version."""

import re
import shutil
from pathlib import Path

from grpc_tools import protoc
from setuptools import setup

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def generate_messages() -> str:
    """Returns the oldest protobuf runtime that the generated code accepts."""
    protos = [f"ingot/v1/{name}.proto" for name in ("command_line", "common", "compiler", "farm")]
    arguments = [f"-I{ROOT / 'proto'}", f"--python_out={HERE}", f"--pyi_out={HERE}", *protos]
    if protoc.main(["protoc", *arguments]) != 0:
        raise SystemExit("protoc failed")
    (HERE / "ingot/v1/__init__.py").touch()
    generated = (HERE / "ingot/v1/common_pb2.py").read_text()
    stamp = re.search(r"Protobuf Python Version: ([\d.]+)", generated)
    return stamp[1] if stamp else "4.21"


def stage_cmake_package(version: str) -> list[str]:
    folder = HERE / "build/cmake"
    folder.mkdir(parents=True, exist_ok=True)
    for file in (ROOT / "client/cmake").glob("*.cmake"):
        shutil.copyfile(file, folder / file.name)
    template = (ROOT / "client/cmake/IngotConfigVersion.cmake.in").read_text()
    (folder / "IngotConfigVersion.cmake").write_text(template.replace("@PROJECT_VERSION@", version))
    return [file.relative_to(HERE).as_posix() for file in folder.iterdir()]


version = re.findall(r"project\(Ingot VERSION ([\d.]+)", (ROOT / "CMakeLists.txt").read_text())[0]
setup(
    version=version,
    data_files=[("lib/cmake/Ingot", stage_cmake_package(version))],
    install_requires=["grpcio>=1.51", "numpy>=1.24", f"protobuf>={generate_messages()}"],
)
