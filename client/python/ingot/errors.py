"""What goes wrong, in the daemon's own words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import grpc

from ingot.v1 import common_pb2


@dataclass(frozen=True)
class Diagnostic:
    """Where, why and what to do next. Programs should match on `code` alone."""

    code: str
    message: str
    severity: str = "error"
    node: str = ""
    input: str = ""
    notes: Sequence[str] = ()
    hint: str = ""

    def __str__(self) -> str:
        place = f"{self.node}: " if self.node else ""
        lines = [f"{place}{self.severity}[{self.code}]: {self.message}"]
        lines += [f"  note: {note}" for note in self.notes]
        return "\n".join(lines + ([f"  hint: {self.hint}"] if self.hint else []))


class Error(Exception):
    """The one exception of this package. `code` is that of the first error."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics
        self.code = next((d.code for d in diagnostics if d.severity == "error"), "internal")

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def diagnostics_of(messages: Iterable[common_pb2.Diagnostic]) -> list[Diagnostic]:
    def severity(message: common_pb2.Diagnostic) -> str:
        return common_pb2.Diagnostic.Severity.Name(message.severity).split("_")[1].lower()

    return [
        Diagnostic(m.code, m.message, severity(m), m.node, m.input, tuple(m.notes), m.hint)
        for m in messages
    ]


def message_of(diagnostic: Diagnostic) -> common_pb2.Diagnostic:
    fields = asdict(diagnostic) | {"severity": f"SEVERITY_{diagnostic.severity.upper()}"}
    return common_pb2.Diagnostic(**fields)


def error_of(failure: grpc.RpcError) -> Error:
    trailers: Iterable[Any] = failure.trailing_metadata() or ()
    for key, value in trailers:
        if key == "grpc-status-details-bin":
            details = common_pb2.ErrorDetails.FromString(value)
            if details.diagnostics:
                return Error(*diagnostics_of(details.diagnostics))
    if failure.code() == grpc.StatusCode.UNIMPLEMENTED:
        message = "the daemon is older than this package"
        return Error(Diagnostic("invalid-option", message, hint="upgrade the daemon"))
    denied = failure.code() in (grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.UNAUTHENTICATED)
    return Error(Diagnostic("access-denied" if denied else "unavailable", failure.details() or ""))
