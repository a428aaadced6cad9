"""A model that runs in this process."""

from __future__ import annotations

import contextlib
import ctypes
import json
import mmap
import os
import tempfile
import threading
import time
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ingot._library import FORMAT, MARK
from ingot._notebook import summary_table
from ingot._own_files import OwnFiles
from ingot.errors import Diagnostic, Error
from ingot.session import Port

Feeds = Mapping[Any, ArrayLike]


def _is_saved_model(path: Path) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.rfind(MARK) >= 0


def _open_library(path: Path) -> tuple[ctypes.CDLL, mmap.mmap, dict[str, Any]]:
    """With its bytes, which outlast the file, and its description."""
    try:
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if data.find(MARK) < 0:
            raise ValueError("it is not a file from Model.save")
        # The loader knows libraries by name, and would give the one that was there before.
        with tempfile.TemporaryDirectory() as folder:
            (link := Path(folder, path.name)).symlink_to(path.absolute())
            library = ctypes.CDLL(str(link))
        description = json.loads(
            ctypes.string_at(ctypes.byref(ctypes.c_char.in_dll(library, "ingot_saved_model")))
        )
        if description["ingot_saved_model"] != FORMAT:
            raise ValueError("a newer Ingot saved it")
    except (OSError, ValueError) as error:
        code = "invalid-model" if path.exists() else "missing-file"
        raise Error(Diagnostic(code, f"cannot load '{path}': {error}")) from error
    return library, data, description


class Model:
    """One instance of a compiled model, with its own memory and state. Made by `ingot.load`.

    A run lets other Python threads go on. Runs of one instance take turns, so load one per thread.
    """

    def __init__(self, path: Path) -> None:
        self._library, self._bytes, description = _open_library(path)
        self.report: dict[str, Any] = description["report"]
        self._errors: dict[str, str] = description["errors"]
        #: The shape of a tensor that varies is its largest.
        self.inputs = [Port.from_report(entry) for entry in self.report["inputs"]]
        self.outputs = [Port.from_report(entry) for entry in self.report["outputs"]]
        self._names = {port.name for port in self.inputs}
        self._least = [entry.get("min_shape") for entry in self.report["inputs"]]
        self._output_varies = ["min_shape" in entry for entry in self.report["outputs"]]

        address, index, status = ctypes.c_void_p, ctypes.c_int, ctypes.c_int32
        self._run = self._function("run", status, address)
        self._input = self._function("input", address, address, index)
        self._output = self._function("output", address, address, index)
        sizes = ctypes.POINTER(ctypes.c_int32)
        if any(least is not None for least in self._least):
            self._set_shape = self._function("set_input_shape", status, address, index, sizes)
        if any(self._output_varies):
            self._output_shape = self._function("output_shape", sizes, address, index)

        self._lock = threading.Lock()
        self._seconds: float | None = None
        # Private, so that a forked process has a state of its own.
        self._arena = mmap.mmap(-1, self.report["arena_bytes"] + 1, access=mmap.ACCESS_COPY)
        self._address = ctypes.addressof(ctypes.c_char.from_buffer(self._arena))
        self._stop: Any = None
        self._start()

    def _function(self, name: str, result: Any, *arguments: Any) -> Any:
        function = self._library[f"{self.report['name']}_{name}"]
        function.restype, function.argtypes = result, arguments
        return function

    def _start(self) -> None:
        self._check(self._function("init", ctypes.c_int32, ctypes.c_void_p)(self._address))
        stop, address = self._function("deinit", None, ctypes.c_void_p), self._address
        # The arena must outlive the threads.
        self._stop = weakref.finalize(self, lambda arena: stop(address), self._arena)
        self._stop.atexit = False

    def _check(self, status: int) -> None:
        if status != 0:
            reason = self._errors.get(str(status), f"status {status}")
            raise Error(Diagnostic("device-failed", f"the model failed: {reason}"))

    def run(
        self, feeds: Feeds | Sequence[Any] | None, values: Feeds | None = None, /
    ) -> list[NDArray[Any]]:
        """Takes every input, by name or position, and returns the outputs in the model's order.

        As with an InferenceSession, `run(output_names, feeds)` picks outputs; None means all.
        """
        if values is not None:
            chosen = [Port.find(self.outputs, name) for name in feeds or ()]
            outputs = self.run(values)
            return [outputs[index] for index in chosen] or outputs
        arrays = self._arrays(feeds)
        arena, base = self._arena, self._address
        with self._lock:
            if not self._stop.alive:
                raise Error(Diagnostic("invalid-option", "the model is closed"))
            for index, least in enumerate(self._least):
                if least is not None:
                    shape = arrays[index].shape
                    self._check(self._set_shape(base, index, (ctypes.c_int32 * len(shape))(*shape)))
            for index, array in enumerate(arrays):
                if array.size:
                    offset = self._input(base, index) - base
                    np.ndarray(array.shape, array.dtype, arena, offset)[...] = array
            start = time.perf_counter()
            status = self._run(base)
            self._seconds = time.perf_counter() - start
            self._check(status)
            outputs = []
            for index, port in enumerate(self.outputs):
                shape = port.shape
                if self._output_varies[index]:
                    shape = tuple(self._output_shape(base, index)[: len(shape)])
                offset = 0 if 0 in shape else self._output(base, index) - base
                outputs.append(np.ndarray(shape, port.dtype, arena, offset).copy())
            return outputs

    def _arrays(self, feeds: Any) -> list[NDArray[Any]]:
        """One for each input, of its type and of a shape that it takes."""
        if type(feeds) is not dict or feeds.keys() != self._names:
            feeds = self._by_name(feeds)
        arrays = []
        for port, least in zip(self.inputs, self._least, strict=False):
            array = feeds[port.name]
            if least is not None:
                shape = np.shape(array)
                sizes = zip(least, shape, port.shape, strict=False)
                if len(shape) != len(least) or not all(low <= n <= high for low, n, high in sizes):
                    message = (
                        f"'{port.name}' is from {least} to {list(port.shape)}, not {list(shape)}"
                    )
                    raise Error(Diagnostic("invalid-input", message))
                if type(array) is not np.ndarray or array.dtype != port.dtype:
                    array = replace(port, shape=shape).convert(array)
            elif type(array) is not np.ndarray or (array.dtype, array.shape) != (
                port.dtype,
                port.shape,
            ):
                array = port.convert(array)
            arrays.append(array)
        return arrays

    def _by_name(self, feeds: Any) -> dict[str, Any]:
        if isinstance(feeds, list | tuple) and all(isinstance(x, np.ndarray) for x in feeds):
            feeds = dict(enumerate(feeds))
        if not isinstance(feeds, Mapping):
            hint = f"its inputs are {[port.name for port in self.inputs]}"
            raise Error(
                Diagnostic(
                    "invalid-input", "run takes a dictionary, or a list of arrays", hint=hint
                )
            )
        named = {self.inputs[Port.find(self.inputs, key)].name: feeds[key] for key in feeds}
        if missing := sorted(self._names - named.keys()):
            raise Error(Diagnostic("invalid-input", f"input '{missing[0]}' has no value"))
        if len(named) < len(feeds):
            raise Error(Diagnostic("invalid-input", "an input is given twice"))
        return named

    def get_inputs(self) -> list[Port]:
        """As an InferenceSession has it."""
        return self.inputs

    def get_outputs(self) -> list[Port]:
        return self.outputs

    def reset(self) -> None:
        """Returns a stateful model to its first state."""
        with self._lock:
            self._stop()
            self._start()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model, without its state, as one shared library that `ingot.load` takes."""
        if Path(path).suffix != ".so":
            raise Error(Diagnostic("invalid-option", "a saved model's name ends in .so"))
        OwnFiles().write(Path(path), self._bytes[:], _is_saved_model)

    def close(self) -> None:
        """Stops its threads now, rather than when it is collected."""
        with self._lock:
            self._stop()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _repr_html_(self) -> str:
        """With the time of the last run, or of one on zeros if that cannot disturb a state."""
        if self._seconds is None and not self.report.get("state_bytes"):
            with contextlib.suppress(Error):
                self.run({port.name: np.zeros(port.shape, port.dtype) for port in self.inputs})
        return summary_table(self.report, self._seconds)
