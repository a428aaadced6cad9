"""Keyword arguments, turned into the flags of `ingot compile`."""

from __future__ import annotations

import hashlib
import inspect
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import Message

from ingot._compile_call import LocalFiles
from ingot._connection import Connection
from ingot._plan import Planner
from ingot.errors import Diagnostic, Error, diagnostics_of
from ingot.v1 import compiler_pb2

# The API's names for flags that may be repeated.
_FLAGS = {
    "backend_options": "backend-option",
    "bindings": "bind",
    "custom_operators": "custom-op",
    "disabled_passes": "disable-pass",
    "input_shapes": "input-shape",
    "max_shapes": "max-shape",
    "shapes": "shape",
    "states": "state",
}


def _npy(value: Any) -> bytes:
    file = io.BytesIO()
    np.save(file, np.asarray(value), allow_pickle=False)
    return file.getvalue()


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_torch_module(model: object) -> bool:
    return any(kind.__module__ == "torch.nn.modules.module" for kind in type(model).__mro__)


def _exported(module: Any, examples: Any) -> bytes:
    """A PyTorch module as ONNX, with its inputs named after the parameters of `forward`."""
    if examples is None:
        hint = "add example_inputs=(x,), with tensors of the shapes that it will get"
        raise Error(Diagnostic("invalid-option", "a PyTorch module needs examples", hint=hint))
    import torch

    examples = examples if isinstance(examples, tuple | list) else [examples]
    names = list(inspect.signature(module.forward).parameters)[: len(examples)]
    # The tracing exporter needs no package but onnx.
    has_choice = "dynamo" in inspect.signature(torch.onnx.export).parameters
    settings: dict[str, Any] = {"input_names": names, **({"dynamo": False} if has_choice else {})}
    file = io.BytesIO()
    try:
        torch.onnx.export(module, tuple(map(torch.as_tensor, examples)), file, **settings)
    except (RuntimeError, TypeError, ValueError) as error:
        hint = "it needs the package onnx; or export it yourself, and give that file"
        message = f"PyTorch cannot export the module: {error}"
        raise Error(Diagnostic("invalid-model", message, hint=hint)) from error
    return file.getvalue()


def _holds_messages(key: str, value: Any) -> bool:
    """Whether it is given as the API's own field, in messages or in dictionaries for them."""
    if key not in compiler_pb2.CompileOptions.DESCRIPTOR.fields_by_name:
        return False
    if key in ("quantization", "tuning_log") or isinstance(value, Message):
        return True
    items = value.values() if isinstance(value, Mapping) else value
    return isinstance(value, Mapping | list | tuple) and any(
        isinstance(item, Message)
        or (isinstance(item, Mapping) and items is value)
        or (isinstance(item, Mapping) and key in ("custom_operators", "runtime"))
        for item in items
    )


class Request:
    """A model and its options. Arrays become files in memory, whose paths hold their digests."""

    def __init__(self, model: Any, target: str, options: Mapping[str, Any]) -> None:
        options = dict(options)
        self._in_memory: dict[str, bytes] = {}
        self._fields = {k: options.pop(k) for k in list(options) if _holds_messages(k, options[k])}
        examples = options.pop("example_inputs", None)
        if _is_torch_module(model):
            model = _exported(model, examples)
        elif examples is not None:
            raise Error(Diagnostic("invalid-option", "example_inputs go with a PyTorch module"))
        elif hasattr(model, "SerializeToString"):
            model = model.SerializeToString()
        if isinstance(model, bytes | bytearray | memoryview):
            self.arguments = [self._keep(bytes(model), "model")]
        elif _is_path(model):
            self.arguments = [Path(model).absolute().as_posix()]
        else:
            hint = "give a path, bytes, an onnx.ModelProto or a PyTorch module"
            raise Error(Diagnostic("invalid-model", f"{type(model)} is no model", hint=hint))
        self.arguments.append(f"--target={target}")
        for key, value in options.items():
            try:
                self.arguments += self._flags(key, value)
            except (TypeError, ValueError) as error:
                raise Error(Diagnostic("invalid-option", f"{key}: {error}")) from error

    @property
    def identity(self) -> str:
        """Equal for equal requests, but for what the files on disk hold."""
        return repr((os.getcwd(), self.arguments, self._fields))

    def resolve(self, connection: Connection) -> Resolved:
        planner = Planner(connection, self.arguments, self._in_memory, only_options=True)
        plan = planner.plan()
        if not plan.jobs:
            found = diagnostics_of(plan.answer.diagnostics)
            raise Error(
                *(replace(d, code="invalid-option") if d.code == "usage" else d for d in found)
            )
        (job,) = plan.jobs
        files, options = planner.files(job), job.request.options[0]
        try:
            options.MergeFrom(compiler_pb2.CompileOptions(**self._fields))
        except (TypeError, ValueError) as error:
            raise Error(Diagnostic("invalid-option", str(error))) from error
        consulted = [Path(path) for path in planner.request.paths if path not in self._in_memory]
        return Resolved(files, options, diagnostics_of(job.warnings), consulted)

    def _keep(self, data: bytes, name: str) -> str:
        path = f"/in-memory/{hashlib.sha256(data).hexdigest()[:32]}/{name}"
        self._in_memory[path] = data
        return path

    def _file(self, value: Any) -> str:
        if _is_path(value):
            return Path(value).absolute().as_posix()
        return self._keep(_npy(value), "array.npy")

    def _samples(self, samples: Any) -> str:
        """A path as it is; anything else as a list with one line for each sample, or stack."""
        if _is_path(samples):
            return self._file(samples)
        lines = []
        is_one = isinstance(samples, Mapping) or hasattr(samples, "__array__")
        for sample in [samples] if is_one else samples:
            if isinstance(sample, Mapping):
                words = [f"{name}:={self._file(value)}" for name, value in sample.items()]
            else:
                words = [*map(self._file, sample if isinstance(sample, tuple) else [sample])]
            lines.append(" ".join(f'"{word}"' for word in words))
        return self._keep("\n".join(lines).encode(), "samples.txt")

    def _flags(self, key: str, value: Any) -> list[str]:
        flag = "--" + _FLAGS.get(key, key.replace("_", "-"))
        # The API takes an empty text, or no threads, for the default.
        is_default = (
            isinstance(value, str | int) and not value and (value == "" or key == "threads")
        )
        if value is None or value is False or is_default:
            return []
        if value is True:
            return [flag]
        if flag == "--calibration":
            return [f"{flag}={self._samples(value)}"]
        if flag == "--bind":
            return [f"{flag}={name}={self._file(item)}" for name, item in dict(value).items()]
        return [f"{flag}={text}" for text in self._values(value)]

    def _values(self, value: Any) -> Iterator[str]:
        """A mapping gives KEY=VALUE for each item, numbers one list, and other items one each."""
        if isinstance(value, Mapping):
            for key, item in value.items():
                texts = list(self._values(item))
                for text in texts if isinstance(item, Mapping) else [",".join(texts)]:
                    yield f"{key}={text}"
        elif isinstance(value, os.PathLike):
            yield self._file(value)
        elif isinstance(value, range):
            yield f"{value[0]}..{value[-1]}"
        elif isinstance(value, Iterable) and not isinstance(value, str):
            items = list(value)
            texts = [text for item in items for text in self._values(item)]
            yield from texts if all(map(_is_path, items)) else [",".join(texts)]
        else:
            yield str(value)


@dataclass(frozen=True)
class Resolved:
    files: LocalFiles
    options: compiler_pb2.CompileOptions
    warnings: list[Diagnostic]
    #: Every path that decided which files those are.
    consulted: list[Path]
