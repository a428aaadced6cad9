"""Streaming calls to a daemon."""

from __future__ import annotations

import ipaddress
import os
import queue
import random
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import grpc
from google.protobuf.message import Message

from ingot._program import run_program
from ingot.errors import Diagnostic, Error, error_of

Reply = TypeVar("Reply", bound=Message)

Result = TypeVar("Result")

PART_BYTES = 512 * 1024


def _stays_on_this_machine(target: str) -> bool:
    host = target.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or target.startswith("unix:")


def _check_server(server: str, has_token: bool) -> None:
    """Has the same rules as the `ingot` program, but for its word `once`."""
    if ":" not in server:
        message = f"the server '{server}' is not HOST:PORT, grpcs://HOST:PORT or unix:PATH"
        raise Error(Diagnostic("usage", message))
    has_scheme = server.startswith(("grpc://", "grpcs://"))
    if has_token and not has_scheme and not _stays_on_this_machine(server):
        message = f"refusing to send a token to {server} without TLS"
        hint = f"write grpcs://{server} for TLS, or grpc://{server} if you mean it"
        raise Error(Diagnostic("usage", message, hint=hint))


def _private_daemon() -> str:
    run_program("targets", "--server", "")  # Starts it, if need be.
    return str(run_program("daemon", "status", "--server", "")["addresses"][0])


class Connection:
    """Where the daemon is, and who we are to it. `settings` override the environment's."""

    def __init__(
        self, server: str | None, token: str | None, settings: Mapping[str, str] | None = None
    ) -> None:
        self._settings = {**os.environ, **(settings or {})}
        self.server = server or self._settings.get("INGOT_SERVER")
        from_file = (self._file("INGOT_TOKEN_FILE") or b"").decode("utf-8-sig").strip()
        self.token = token or from_file or self._settings.get("INGOT_TOKEN")
        if self.server:
            _check_server(self.server, has_token=bool(self.token))
        self._private: str | None = None
        self._patience = self._setting("INGOT_RETRY_FOR", str.isdecimal, "a whole number")
        on, off = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
        self._falls_back = self._setting("INGOT_FALLBACK", (on + off).__contains__, "1 or 0") in on

    def _setting(self, variable: str, is_valid: Callable[[str], bool], form: str) -> str:
        value = self._settings.get(variable, "").lower()
        if value and not is_valid(value):
            raise Error(Diagnostic("usage", f"{variable} is '{value}', but must be {form}"))
        return value

    def _file(self, variable: str) -> bytes | None:
        path = self._settings.get(variable)
        try:
            return Path(path).read_bytes() if path else None
        except OSError as error:
            message = f"cannot read '{path}', which {variable} names: {error.strerror}"
            raise Error(Diagnostic("missing-file", message)) from error

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token}"),) if self.token else ()

    def open_channel(self) -> grpc.Channel:
        if not self.server and not self._private:
            self._private = _private_daemon()
        address = self.server or self._private or ""
        # A new channel then dials at once, rather than sharing a failed one's back-off.
        options = [("grpc.use_local_subchannel_pool", 1)]
        options.append(("grpc.max_receive_message_length", 64 << 20))
        target = address.removeprefix("grpc://").removeprefix("grpcs://")
        if _stays_on_this_machine(target):
            options.append(("grpc.enable_http_proxy", 0))  # A proxy has its own loopback network.
        if not address.startswith("grpcs://"):
            return grpc.insecure_channel(target, options)
        files = map(self._file, ("INGOT_TLS_CA", "INGOT_TLS_KEY", "INGOT_TLS_CERT"))
        return grpc.secure_channel(target, grpc.ssl_channel_credentials(*files), options)

    def retry(self, attempt: Callable[[], Result]) -> Result:
        """Repeats it while the daemon is away or full, for as long as the program would."""
        paused = 0.0
        while True:
            try:
                return attempt()
            except Error as error:
                if error.code not in ("unavailable", "overloaded"):
                    raise
                self._private = None
                waits_long = error.code == "overloaded" and not self._falls_back
                left = float(self._patience or (600 if waits_long else 5)) - paused
                if left > 0:
                    pause = min(random.uniform(0.5, 1) * min(0.05 + paused, 5), left + 1e-3)
                    time.sleep(pause)
                    paused += pause
                elif self._falls_back and self.server:
                    warnings.warn(f"{self.server} failed; using a private daemon", stacklevel=1)
                    self.server, self.token, paused = None, None, 0
                else:
                    raise

    def call(self, method: str, request: Message, reply_type: type[Reply]) -> Reply:
        """One unary call, with retries."""

        def attempt() -> Reply:
            with self.open_channel() as channel:
                start: Any = channel.unary_unary(method)
                try:
                    reply = start(request.SerializeToString(), metadata=self.metadata, timeout=90)
                except grpc.RpcError as failure:
                    raise error_of(failure) from None
                return reply_type.FromString(reply)

        return self.retry(attempt)


class Call(Generic[Reply]):
    """One bidirectional call, used from one thread."""

    def __init__(self, connection: Connection, method: str, reply_type: type[Reply]) -> None:
        self._channel = connection.open_channel()
        self._requests: queue.Queue[bytes | None] = queue.Queue(maxsize=8)
        self._reply_type = reply_type
        self.sent_bytes = self.received_bytes = 0
        start: Any = self._channel.stream_stream(method)
        self._call = start(iter(self._requests.get, None), metadata=connection.metadata)

    def send(self, request: Message) -> None:
        """If the call has ended, the next `receive` says why."""
        data = request.SerializeToString()
        self.sent_bytes += len(data)
        self._put(data)

    def _put(self, item: bytes | None) -> None:
        while not self._call.done():
            try:
                return self._requests.put(item, timeout=0.1)
            except queue.Full:
                continue

    def receive(self) -> Reply:
        try:
            data = next(self._call)
            self.received_bytes += len(data)
            return self._reply_type.FromString(data)
        except grpc.RpcError as failure:
            raise error_of(failure) from None
        except StopIteration:
            raise Error(Diagnostic("unavailable", "the daemon ended the call early")) from None

    def close(self) -> None:
        self._call.cancel()
        if not self._requests.full():
            self._requests.put(None)  # Frees the thread that gRPC reads the queue from.
        self._channel.close()
