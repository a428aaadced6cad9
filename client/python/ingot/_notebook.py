"""How a model shows itself in a notebook."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any


def _size(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:.4g} GiB"


def _table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def row(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{row('th', headings)}{''.join(row('td', cells) for cells in rows)}</table>"


def summary_table(report: Mapping[str, Any], seconds: float | None = None) -> str:
    """`seconds` is what a run was measured to take."""
    facts = [
        f"{_size(report['arena_bytes'])} of RAM",
        f"{_size(report['weight_bytes'])} of weights",
    ]
    if seconds is not None:
        facts.append(f"{seconds * 1e3:.3g} ms a run")
    elif "milliseconds_estimate" in report:
        facts.append(f"an estimated {report['milliseconds_estimate']:.3g} ms a run")
    elif "cycles_estimate" in report:
        facts.append(f"an estimated {report['cycles_estimate']:,} cycles a run")
    ports = [
        (side, port["name"], f"{port['dtype']}{port['shape']}")
        for side in ("input", "output")
        for port in report.get(f"{side}s", [])
    ]
    layers = report.get("layers", [])
    total = max(sum(layer["macs"] for layer in layers), 1)
    rows = [
        (
            index,
            layer["nodes"],
            layer["kernel"],
            f"{layer['macs']:,}",
            f"{layer['macs'] / total:.0%}",
        )
        for index, layer in enumerate(layers)
    ]
    title = escape(f"{report['name']} for {report['target']}")
    return (
        f"<p><b>{title}</b>: {', '.join(facts)}</p>{_table(('', 'name', 'type'), ports)}"
        f"<details{' open' if len(rows) <= 30 else ''}><summary>{len(rows)} layers</summary>"
        f"{_table(('#', 'nodes', 'kernel', 'MACs', 'share'), rows)}</details>"
    )
