"""Writes seeded single-operator TFLite models, with reference outputs, as case folders.

It needs the packages ai-edge-litert, tflite-micro, pyyaml and bitarray. interpret_cases checks the
folders, and integers must match exactly, so the sweep steers around the departures that
docs/models.md lists. Its models and tensors are also good seeds for the fuzzers.
"""

from __future__ import annotations

import argparse
import re
import zlib
from collections import Counter
from pathlib import Path

import elementwise
import extensions
import layers
import movement
import signals
from sketch import Sketch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=4, help="models per operator and type")
    parser.add_argument("--only", default="", help="a pattern that case names must contain")
    arguments = parser.parse_args()
    references: Counter[str] = Counter()
    families = elementwise.FAMILIES + layers.FAMILIES + movement.FAMILIES + extensions.FAMILIES
    for names, dtypes, make in families + signals.FAMILIES:
        for name in names.split():
            used: Counter[str] = Counter()
            for dtype in dtypes.split():
                for seed in range(arguments.count):
                    label = f"{make.__name__}-{name}-{dtype}-{seed}"
                    if re.search(arguments.only, label):
                        sketch = Sketch([zlib.crc32(label.encode())])
                        make(sketch, name, dtype)
                        used[sketch.write(arguments.folder / label)] += 1
            if set(used) == {""}:
                print(f"neither reference runs any model of {name}")
            references += used
    for reference, count in sorted(references.items()):
        print(
            f"{count} cases from {reference}"
            if reference
            else f"{count} models that neither reference takes"
        )


if __name__ == "__main__":
    main()
