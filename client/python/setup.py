"""Generates ingot/v1 from the repository's proto/ folder, and takes the version from CMake."""

import re
from pathlib import Path

from grpc_tools import protoc
from setuptools import setup

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def generate_messages() -> str:
    """Returns the oldest protobuf runtime that the generated code accepts."""
    protos = [f"ingot/v1/{name}.proto" for name in ("common", "compiler", "farm")]
    arguments = [f"-I{ROOT / 'proto'}", f"--python_out={HERE}", f"--pyi_out={HERE}", *protos]
    if protoc.main(["protoc", *arguments]) != 0:
        raise SystemExit("protoc failed")
    (HERE / "ingot/v1/__init__.py").touch()
    generated = (HERE / "ingot/v1/common_pb2.py").read_text()
    stamp = re.search(r"Protobuf Python Version: ([\d.]+)", generated)
    return stamp[1] if stamp else "4.21"


version = re.findall(r"project\(Ingot VERSION ([\d.]+)", (ROOT / "CMakeLists.txt").read_text())[0]
setup(
    version=version,
    install_requires=["grpcio>=1.51", "numpy>=1.24", f"protobuf>={generate_messages()}"],
)
