#!/usr/bin/env python3
"""Prints speed.svg, the README's chart, from the tables of benchmarks.md."""

from html import escape
from pathlib import Path

# Each panel's title, and the first heading of its table in benchmarks.md.
PANELS = [
    ("Cortex-M4, beside TensorFlow Lite Micro with CMSIS-NN (emulated)", "Cortex-M4"),
    ("Float32 on one AVX2 core, beside the fastest peer", "Float32"),
    ("Int8 on one AVX2 core, beside the fastest peer", "Int8"),
]
WIDTH, BARS_LEFT, UNIT, ROW = 720, 200, 88, 20


def read_bars(heading: str) -> list[tuple[str, float, str]]:
    """Each model's name, its speed, and the peer if the table names one."""
    text = Path(__file__).with_name("benchmarks.md").read_text()
    table = text[text.index(f"\n| {heading} |") + 1 :].split("\n\n")[0]
    head, _, *lines = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()
    )
    rows = [dict(zip(head, line, strict=True)) for line in lines if not line[0].startswith("**")]
    return [
        (row[heading], float(row["Speed"].rstrip("×")), row.get("Fastest peer", "")) for row in rows
    ]


def label(x: float, y: int, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(text)}</text>'


def main() -> None:
    shapes, y = [], 6
    for title, heading in PANELS:
        y += ROW
        shapes.append(label(12, y, title, 'font-weight="bold"'))
        top = y + 8
        for name, speed, fastest in read_bars(heading):
            y += ROW
            bar = f'x="{BARS_LEFT}" y="{y - 13}" width="{speed * UNIT:.0f}" height="16"'
            shapes.append(label(BARS_LEFT - 8, y, name, 'text-anchor="end"'))
            shapes.append(f'<rect {bar} fill="#d98c2b"/>')
            shapes.append(label(BARS_LEFT + speed * UNIT + 6, y, f"{speed:.2f}× {fastest}".strip()))
        y += ROW
        peer = f"M{BARS_LEFT + UNIT} {top}V{y - 14}"
        shapes.append(f'<path d="{peer}" stroke="#222" stroke-dasharray="3"/>')
        shapes.append(label(BARS_LEFT + UNIT, y, "the peer's speed", 'text-anchor="middle"'))
        y += 8
    size = f'width="{WIDTH}" height="{y + 4}"'
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    print(f'<rect {size} fill="white"/>', *shapes, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
