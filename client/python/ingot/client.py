"""Compiling and loading."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from numpy.typing import ArrayLike

from ingot._connection import Connection
from ingot._library import library_for
from ingot._options import Request
from ingot.errors import Diagnostic, Error
from ingot.model import Model
from ingot.module import Module


class Client:
    """A way to a daemon. Safe to share between threads.

    `server` and `token` default to the variables that the `ingot` program reads. With no server,
    that program starts the private daemon.
    """

    def __init__(self, server: str | None = None, token: str | None = None) -> None:
        self._connection = Connection(server, token)

    def compile(
        self,
        model: Any,
        target: str = "host",
        *,
        name: str | None = None,
        input_shapes: Mapping[str, Sequence[int | range | str]] | None = None,
        bindings: Mapping[str, ArrayLike | os.PathLike[str]] | None = None,
        cut_at: Sequence[str] = (),
        states: Mapping[str, str] | None = None,
        optimize: Literal["speed", "size", "ram"] = "speed",
        opt_level: int = 3,
        disabled_passes: Sequence[str] = (),
        **more: Any,
    ) -> Module:
        """Compiles a TFLite or ONNX model. Raises Error if it is refused.

        `model` is a path, bytes, an `onnx.ModelProto`, or a PyTorch module with `example_inputs`.
        The options are the flags of `ingot compile`, with underscores and Python's types:

            ram_limit="64K", self_test=True, input_shapes={"x": (1, 3, 96, 96)},
            states={"next": "past"}, quantize="8a8w", calibration=[array, array]
        """
        options = dict(more, name=name, input_shapes=input_shapes, bindings=bindings, cut_at=cut_at)
        options.update(states=states, optimize=optimize, opt_level=opt_level)
        options.update(disabled_passes=disabled_passes)
        return Module(self._connection, Request(model, target, options).resolve(self._connection))

    def load(self, model: Any, target: str = "host", **options: Any) -> Model:
        """Compiles as `compile` does, builds with `cc`, and loads the result into this process.

        The library is cached. `model` may also be a file from `Model.save`, which needs neither a
        daemon nor a C compiler.
        """
        if isinstance(model, str | os.PathLike) and Path(model).suffix == ".so":
            if options or target != "host":
                raise Error(Diagnostic("invalid-option", "a saved model takes no options"))
            return Model(Path(model))
        return Model(library_for(self._connection, Request(model, target, options)))


def compile(model: Any, target: str = "host", **options: Any) -> Module:
    """`Client().compile(...)`."""
    return Client().compile(model, target, **options)


def load(model: Any, target: str = "host", **options: Any) -> Model:
    """`Client().load(...)`."""
    return Client().load(model, target, **options)
