"""Compiling."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ingot._compile_call import LocalFiles, Source
from ingot._connection import Connection
from ingot.errors import Diagnostic, Error
from ingot.module import Module
from ingot.v1 import compiler_pb2


def host_target() -> str:
    """The best target that this machine's CPU runs."""
    info = Path("/proc/cpuinfo")
    flags = set(info.read_text().split()) if info.exists() else set()
    if {"avx2", "fma", "bmi2"} <= flags:
        if not {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= flags:
            return "x86-64-v3"
        return "x86-64-v4+vnni" if "avx512_vnni" in flags else "x86-64-v4"
    if "asimd" in flags:
        return "aarch64+dotprod" if "asimddp" in flags else "aarch64"
    return "c"


def _default_name(model: Source) -> str:
    stem = model.stem if isinstance(model, Path) else ""
    name = re.sub(r"[^A-Za-z0-9_]+", "_", stem).lstrip("_") or "model"
    return f"model_{name}" if name[0].isdigit() else name


def _npy(value: ArrayLike) -> bytes:
    file = io.BytesIO()
    np.save(file, np.asarray(value), allow_pickle=False)
    return file.getvalue()


class Client:
    """A way to a daemon. Safe to share between threads.

    `server` and `token` default to the variables that the `ingot` program reads. With no server,
    that program starts the private daemon.
    """

    def __init__(self, server: str | None = None, token: str | None = None) -> None:
        self._connection = Connection(server, token)

    def compile(
        self,
        model: str | os.PathLike[str] | bytes,
        target: str = "host",
        *,
        name: str | None = None,
        input_shapes: Mapping[str, Sequence[int]] | None = None,
        bindings: Mapping[str, ArrayLike] | None = None,
        cut_at: Sequence[str] = (),
        states: Mapping[str, str] | None = None,
        optimize: Literal["speed", "size", "ram"] = "speed",
        opt_level: int = 3,
        disabled_passes: Sequence[str] = (),
        **more: Any,
    ) -> Module:
        """Compiles a TFLite or ONNX file, or its bytes. Raises Error if it is refused.

        The options are those of `ingot compile`. `states` maps outputs to inputs. `more` sets any
        other field of the API's CompileOptions, such as `ram_limit` or `threads`.
        """
        source = model if isinstance(model, bytes) else Path(model).absolute()
        files = LocalFiles(source)
        shapes = {key: compiler_pb2.Shape(sizes=s) for key, s in (input_shapes or {}).items()}
        try:
            options = compiler_pb2.CompileOptions(
                name=name or _default_name(source),
                target=host_target() if target == "host" else target,
                input_shapes=shapes,
                bindings={key: files.add(_npy(v)) for key, v in (bindings or {}).items()},
                cut_at=cut_at,
                states=[compiler_pb2.State(output=o, input=i) for o, i in (states or {}).items()],
                optimize=optimize,
                opt_level=opt_level,
                disabled_passes=disabled_passes,
                **more,
            )
        except ValueError as error:
            raise Error(Diagnostic("invalid-option", str(error))) from error
        return Module(self._connection, files, options)


def compile(model: str | os.PathLike[str] | bytes, target: str = "host", **options: Any) -> Module:
    """`Client().compile(...)`."""
    return Client().compile(model, target, **options)
