"""A model that is loaded on a device."""

from __future__ import annotations

import contextlib
import math
import subprocess
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ingot._connection import PART_BYTES, Call, Connection
from ingot._program import find_program
from ingot.errors import Diagnostic, Error, diagnostics_of
from ingot.v1 import common_pb2, farm_pb2


@dataclass(frozen=True)
class Port:
    """An input or an output. If it has a scale, it stands for `(value - zero_point) * scale`."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    scale: float | None = None
    zero_point: int = 0
    signature_name: str | None = None
    #: If the shape varies, the least that it can be; `shape` is then the largest.
    min_shape: tuple[int, ...] | None = None

    @classmethod
    def from_report(cls, entry: Mapping[str, Any]) -> Port:
        dtype, shape = np.dtype(entry["dtype"]).newbyteorder("<"), tuple(entry["shape"])
        scale, zero_point = entry.get("scale"), entry.get("zero_point", 0)
        least = tuple(entry["min_shape"]) if "min_shape" in entry else None
        name = entry["name"]
        return cls(name, dtype, shape, scale, zero_point, entry.get("signature_name"), least)

    @staticmethod
    def find(ports: Sequence[Port], key: str | int) -> int:
        """The position of the port with this name or position."""
        for index, port in enumerate(ports):
            if key in (index, port.name, port.signature_name):
                return index
        hint = "there are " + ", ".join(repr(port.name) for port in ports)
        raise Error(Diagnostic("invalid-input", f"there is no tensor {key!r}", hint=hint))

    def convert(self, value: ArrayLike) -> NDArray[Any]:
        """`value` in this type and shape. Floats may be rounded, but nothing else changes."""
        given = np.asarray(value)
        if self.min_shape is not None:
            sizes = zip(self.min_shape, given.shape, self.shape, strict=False)
            if given.ndim == len(self.shape) and all(low <= n <= high for low, n, high in sizes):
                return replace(self, shape=given.shape, min_shape=None).convert(given)
            between = f"from {list(self.min_shape)} to {list(self.shape)}"
            message = f"'{self.name}' is {between}, not {list(given.shape)}"
            raise Error(Diagnostic("invalid-input", message))
        expected = f"'{self.name}' is {self.dtype.name}{list(self.shape)}"
        fits = [size for size in given.shape if size != 1] == [s for s in self.shape if s != 1]
        if not fits and given.shape != (math.prod(self.shape),):
            raise Error(Diagnostic("invalid-input", f"{expected}, not {list(given.shape)}"))
        if given.dtype.kind in "biuf":
            with np.errstate(invalid="ignore"):
                converted = given.astype(self.dtype)
            if self.dtype.kind == "f" or np.array_equal(converted, given):
                return converted.reshape(self.shape)
        raise Error(Diagnostic("invalid-input", f"{expected}, which cannot hold these values"))


@dataclass(frozen=True)
class Cost:
    """What the model's run function alone took."""

    #: "nanoseconds", "instructions" or "emulated_nanoseconds".
    unit: str
    #: One per repeat.
    runs: list[int]
    #: When profiling: the mean of each of the report's layers.
    layers: list[int]


class _Line(Protocol):
    def send(self, request: farm_pb2.DeviceRequest) -> None: ...
    def receive(self) -> farm_pb2.DeviceReply: ...
    def close(self) -> None: ...


class _ChildLine:
    """`ingot run --serve`, which takes the farm's messages, each after its size."""

    def __init__(self, arguments: list[str]) -> None:
        command = [find_program(), "run", "--serve", *arguments]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._child.stdin and self._child.stdout
        self._requests, self._replies = self._child.stdin, self._child.stdout

    def send(self, request: farm_pb2.DeviceRequest) -> None:
        data = request.SerializeToString()
        with contextlib.suppress(BrokenPipeError):  # `receive` reports it.
            self._requests.write(len(data).to_bytes(4, "little") + data)
            self._requests.flush()

    def receive(self) -> farm_pb2.DeviceReply:
        size = int.from_bytes(self._replies.read(4), "little")
        data = self._replies.read(size)
        if size == 0 or len(data) != size:
            message = f"ingot run ended with status {self._child.wait()}"
            raise Error(Diagnostic("device-failed", message))
        return farm_pb2.DeviceReply.FromString(data)

    def close(self) -> None:
        self._child.terminate()  # Cancels a run that is under way.
        self._replies.close()
        with contextlib.suppress(BrokenPipeError):
            self._requests.close()
        self._child.wait()


class Session:
    """Sets inputs, runs and reads outputs, any number of times. For one thread at a time.

    Made by `Module.session` or `Project.session`. Close it, or use `with`, to free the device.
    """

    def __init__(self, report: Mapping[str, Any], line: _Line) -> None:
        self.inputs = [Port.from_report(entry) for entry in report["inputs"]]
        self.outputs = [Port.from_report(entry) for entry in report["outputs"]]
        self._line = line
        self._finalizer = weakref.finalize(self, line.close)
        self._values: dict[int, NDArray[Any]] = {}
        self._shapes: dict[int, tuple[int, ...]] = {}
        self._results: list[bytearray] | None = None
        try:
            self._receive()  # `loaded`
        except BaseException:
            self.close()
            raise

    @classmethod
    def _in_child(
        cls, report: Mapping[str, Any], model: Path, flags: list[str], profile: bool, timeout: int
    ) -> Session:
        more = [f"--timeout={timeout}", *(["--profile"] if profile else [])]
        return cls(report, _ChildLine([str(model), *flags, *more]))

    @classmethod
    def _on_farm(
        cls,
        report: Mapping[str, Any],
        connection: Connection,
        build_id: str,
        label: str,
        profile: bool,
        timeout: int,
    ) -> Session:
        call = Call(connection, "/ingot.v1.Farm/Session", farm_pb2.DeviceReply)
        settings = farm_pb2.RunSettings(profile=profile, timeout_milliseconds=1000 * timeout)
        request = farm_pb2.OpenDevice(build_id=build_id, label=label, settings=settings)
        call.send(farm_pb2.DeviceRequest(open=request))
        return cls(report, call)

    def set_input(self, key: str | int, value: ArrayLike) -> None:
        """By name or position. An input keeps its value between runs."""
        index = Port.find(self.inputs, key)
        self._values[index] = self.inputs[index].convert(value)
        self._send_input(index)

    def run(self, repeat: int = 1) -> Cost:
        """Runs `repeat` times on the same inputs. A model's state advances each time."""
        self._results = None
        results = [bytearray() for _ in self.outputs]
        try:
            self._send(farm_pb2.DeviceRequest(run=farm_pb2.RunModel(repeat=repeat)))
            while (reply := self._receive()).HasField("output"):
                results[reply.output.index] += reply.output.data
                self._shapes[reply.output.index] = tuple(reply.output.shape)
        except KeyboardInterrupt:
            self.close()  # Otherwise this run's answer would pass for the next one's.
            raise
        self._results = results
        unit = common_pb2.CostUnit.Name(reply.ran.unit).removeprefix("COST_UNIT_").lower()
        return Cost(unit, list(reply.ran.runs), list(reply.ran.layers))

    def get_output(self, key: str | int = 0) -> NDArray[Any]:
        """Of the last run, by name or position."""
        index = Port.find(self.outputs, key)
        if self._results is None:
            raise Error(Diagnostic("invalid-input", "there are no outputs until a run succeeds"))
        port = self.outputs[index]
        shape = self._shapes.get(index) or port.shape
        return np.frombuffer(self._results[index], port.dtype).reshape(shape).copy()

    def reset(self) -> None:
        """Returns a stateful model to its first state."""
        self._send(farm_pb2.DeviceRequest(select=0))
        for index in self._values:
            self._send_input(index)

    def close(self) -> None:
        self._finalizer()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, request: farm_pb2.DeviceRequest) -> None:
        if not self._finalizer.alive:
            raise Error(Diagnostic("device-failed", "the session is closed"))
        self._line.send(request)

    def _send_input(self, index: int) -> None:
        data = self._values[index].tobytes()
        shape = () if self.inputs[index].min_shape is None else self._values[index].shape
        for offset in range(0, max(len(data), 1), PART_BYTES):
            piece = data[offset : offset + PART_BYTES]
            part = farm_pb2.TensorPart(index=index, offset=offset, data=piece, shape=shape)
            self._send(farm_pb2.DeviceRequest(input=part))

    def _receive(self) -> farm_pb2.DeviceReply:
        while (reply := self._line.receive()).HasField("progress"):
            pass
        if reply.HasField("failure"):
            raise Error(*diagnostics_of(reply.failure.diagnostics))
        return reply
