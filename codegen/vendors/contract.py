"""The back end's side of the contract with ingotd, which docs/npus.md specifies."""

import difflib
import json
import os
import sys
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

EVENTS_DESCRIPTOR = 4


class Refusal(Exception):
    """A failure that the user can act on."""

    def __init__(self, code: str, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.hint = hint


@dataclass(frozen=True)
class Request:
    name: str
    target: str
    model: Path
    model_format: str
    # For each shape that is wanted, the sizes of inputs by name. Some may be missing.
    shapes: list[dict[str, list[int]]]
    options: dict[str, str]
    optimize: str = "speed"
    ram_limit: int = 0


def send(**event: Any) -> None:
    os.write(EVENTS_DESCRIPTOR, json.dumps(event).encode() + b"\n")


def tell(severity: str, message: str, hint: str = "") -> None:
    send(diagnostic={"severity": severity, "message": message, "hint": hint})


def require_known(name: str, known: Iterable[str], what: str) -> None:
    names = sorted(known)
    if name not in names:
        near = difflib.get_close_matches(name, names) or names[:24]
        raise Refusal("invalid-option", f"there is no {what} '{name}'", "try " + ", ".join(near))


def serve(compile_model: Callable[[Request, Path], dict[str, Any]]) -> None:
    """Runs `compile_model(request, output folder)`, which gives the back end's report."""
    fields = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    # Vendors' tools tell formats by their suffix.
    model = Path(fields["model"]).rename(f"{fields['model']}.{fields['model_format']}")
    shapes = [{port["name"]: port["shape"] for port in each["inputs"]} for each in fields["shapes"]]
    request = Request(
        **{key: fields[key] for key in ("name", "target", "model_format", "options")},
        model=model,
        shapes=shapes,
        optimize=fields["optimize"],
        ram_limit=fields["ram_limit"],
    )
    try:
        send(report=compile_model(request, Path("out")))
        return
    except Refusal as refusal:
        send(diagnostic={"code": refusal.code, "message": str(refusal), "hint": refusal.hint})
    except Exception as error:
        traceback.print_exc()
        cause = (str(error).strip().splitlines() or [type(error).__name__])[-1]
        send(diagnostic={"message": f"the vendor's compiler failed: {cause[:1000]}"})
    sys.exit(1)
