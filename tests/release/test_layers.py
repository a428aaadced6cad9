"""Which folders may include which."""

import graphlib
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath

from helpers import ROOT

COMPILER = {"driver", "codegen", "passes", "support"}
PRODUCT = COMPILER | {"cache", "client", "daemon", "devices", "html", "wire"}


def includes() -> Iterator[tuple[PurePath, PurePath]]:
    for folder in PRODUCT | {"tests"}:
        for file in (ROOT / folder).rglob("*"):
            if file.suffix in (".cc", ".h"):
                for name in re.findall(r'^#include [<"](.+)[>"]', file.read_text(), re.MULTILINE):
                    yield file.relative_to(ROOT), PurePath(name)


def test_no_folder_includes_one_that_includes_it() -> None:
    """A folder counts with its subfolders, among those that lie beside it."""
    needs = defaultdict(set)
    for file, header in includes():
        if not (ROOT / header).is_file():
            continue
        for ours, theirs in zip(reversed(file.parents), reversed(header.parents), strict=False):
            if ours != theirs:
                needs[ours].add(theirs)
                break
    assert PurePath("driver") in needs[PurePath("daemon")]
    graphlib.TopologicalSorter(needs).prepare()  # Raises an error that lists a cycle.


def test_the_compiler_knows_nothing_of_the_service() -> None:
    foreign = PRODUCT - COMPILER | {"grpc", "grpcpp", "ingot", "rocksdb"}
    assert not [
        f"{file} includes {header}"
        for file, header in includes()
        if file.parts[0] in COMPILER and header.parts[0] in foreign
    ]
