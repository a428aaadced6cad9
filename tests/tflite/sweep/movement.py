"""Models of operators that move, select or index elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from elementwise import Family
from sketch import Sketch


class Mover:
    """Makes a model of one operator whose data and results share a type and quantisation."""

    def __init__(self, s: Sketch, name: str, dtype: str) -> None:
        self.s, self.name, self.dtype, self.affine = s, name, dtype, s.affine(dtype)

    def x(self, *shape: int) -> int:
        return self.s.input(self.dtype, shape, self.affine)

    def scalar(self) -> int:
        return self.s.const(self.s.values(self.dtype, []), self.dtype, self.affine)

    def ids(self, size: int, *shape: int) -> int:
        return self.s.input("int32", shape, limits=(0, size - 1))

    def apply(self, inputs: list[Any], table: str = "", results: int = 1, **options: Any) -> None:
        """An input that is a list becomes a constant."""
        tensors = [self.s.const(i) if isinstance(i, list) else i for i in inputs]
        outputs = [self.s.output(self.dtype, self.affine) for _ in range(results)]
        self.s.op(self.name, tensors, outputs, table, **options)


def strided_slice(m: Mover, s: Sketch) -> None:
    rank, plain = s.between(1, 4), s.flip()
    entries = rank if plain else s.between(1, rank)
    masks = {key: s.between(0, 2**entries - 1) for key in ("beginMask", "endMask")}
    shrink = s.between(0, 2**entries - 1) & s.between(0, 15) & ~masks["beginMask"]
    special = 0 if plain else (1 << s.between(0, entries - 1)) & ~shrink
    masks |= {"shrinkAxisMask": shrink, s.pick("ellipsisMask", "newAxisMask"): special}
    steps = [1 if shrink >> i & 1 else s.pick(1, 2, 3, -1, -2) for i in range(entries)]
    begins = [s.pick(0, 1, -5) if step > 0 else s.pick(4, -1, 9) for step in steps]
    ends = [s.pick(3, -1, 9) if step > 0 else s.pick(0, 1, -9) for step in steps]
    s.trust_micro = plain
    m.apply([m.x(*[5] * rank), begins, ends, steps], "StridedSlice", **masks)


def concatenation(m: Mover, s: Sketch) -> None:
    other = s.input(m.dtype, [2, 4, 3], s.affine(m.dtype) if m.dtype == "uint8" else m.affine)
    m.apply([m.x(2, 1, 3), other], "Concatenation", axis=s.pick(1, -2))


def gather(m: Mover, s: Sketch) -> None:
    batch = s.between(0, 2)
    indices = m.ids(3, *[3, 4][:batch], *s.shape(0, 2))
    m.apply([m.x(3, 4, 5, 3), indices], "Gather", axis=s.between(batch, 3), batchDims=batch)


def densify(m: Mover, s: Sketch) -> None:
    """A [4, 6] matrix in blocks of [2, 3], of which three are stored."""

    def indices(values: list[int]) -> Any:
        vector = schema.Int32VectorT()
        vector.values = values
        return vector

    stored = s.const(s.values(m.dtype, [18]), m.dtype, m.affine)
    levels = [schema.DimensionMetadataT() for _ in range(4)]
    levels[0].denseSize, levels[2].denseSize, levels[3].denseSize = 2, 2, 3
    levels[1].format = levels[1].arraySegmentsType = levels[1].arrayIndicesType = 1
    levels[1].arraySegments, levels[1].arrayIndices = (
        indices([0, 1, 3]),
        indices([s.between(0, 1), 0, 1]),
    )
    tensor = s.graph.tensors[stored]
    tensor.shape, tensor.sparsity = [4, 6], schema.SparsityParametersT()
    tensor.sparsity.traversalOrder, tensor.sparsity.blockMap, tensor.sparsity.dimMetadata = (
        [0, 1, 2, 3],
        [0, 1],
        levels,
    )
    dense = s.tensor(m.dtype, [4, 6], m.affine)
    s.op(m.name, [stored], dense)
    s.op("MAXIMUM", [dense, m.x(4, 6)], s.output(m.dtype, m.affine))


def pads(s: Sketch, rank: int, most: int) -> list[list[int]]:
    return [[s.between(0, most), s.between(0, most)] for _ in range(rank)]


def space_to_batch(m: Mover, s: Sketch) -> None:
    s.trust_micro = False  # It pads with 0 instead of the zero point.
    m.apply(
        [m.x(2, 3, 5, 2), [2, 3], [[1, 0], [2, 2]]] if s.flip() else [m.x(1, 7, 2), [4], [[0, 1]]]
    )


def unsorted_segment(m: Mover, s: Sketch) -> None:
    m.apply([s.input(m.dtype, [4, 3], limits=(-3, 3)), s.input("int32", [4], limits=(-1, 4)), [5]])


RECIPES: dict[str, Callable[[Mover, Sketch], object]] = {
    "BATCH_TO_SPACE_ND": lambda m, s: m.apply([m.x(12, 2, 3, 2), [2, 3], pads(s, 2, 1)]),
    "BROADCAST_TO": lambda m, s: m.apply([m.x(3, 1), [2, 3, 4]]),
    "BUCKETIZE": lambda m, s: s.op(
        m.name, [m.x(30)], s.output("int32"), "Bucketize", boundaries=[-2, 0, 1.5, 50]
    ),
    "CONCATENATION": concatenation,
    "DENSIFY": densify,
    "DEPTH_TO_SPACE": lambda m, s: m.apply([m.x(2, 2, 3, 8)], "DepthToSpace", blockSize=2),
    "DILATE": lambda m, s: m.apply([m.x(2, 3), [s.between(1, 3), 2], m.scalar()]),
    "DYNAMIC_UPDATE_SLICE": lambda m, s: m.apply(
        [m.x(4, 5, 3), m.x(2, s.pick(1, 5), 3), m.ids(5, 3)]
    ),
    "EMBEDDING_LOOKUP": lambda m, s: m.apply([m.ids(6, 4), m.x(6, 3)]),
    "EXPAND_DIMS": lambda m, s: m.apply([m.x(2, 3), [s.between(-3, 2)]]),
    "FILL": lambda m, s: m.apply([[2, 3], m.x()]),
    "GATHER": gather,
    "GATHER_ND": lambda m, s: m.apply([m.x(3, 4, 5), m.ids(3, 2, 2, s.between(1, 3))]),
    "HASHTABLE_LOOKUP": lambda m, s: s.op(
        m.name,
        [m.ids(6, 5), s.const([1, 2, 4]), s.input(m.dtype, [3, 2])],
        [s.output(m.dtype), s.output("uint8")],
    ),
    "MATRIX_DIAG": lambda m, s: m.apply([m.x(2, 3)]),
    "MATRIX_SET_DIAG": lambda m, s: m.apply([m.x(2, *s.pick((3, 4), (4, 3))), m.x(2, 3)]),
    "MIRROR_PAD": lambda m, s: m.apply(
        [m.x(3, 4, 5), pads(s, 3, 2)], "MirrorPad", mode=s.between(0, 1)
    ),
    "ONE_HOT": lambda m, s: m.apply(
        [m.ids(6, 2, 3), [5], m.scalar(), m.scalar()], "OneHot", axis=s.between(-1, 2)
    ),
    "PACK": lambda m, s: m.apply(
        [m.x(2, 3), m.x(2, 3)], "Pack", valuesCount=2, axis=s.between(-3, 2)
    ),
    "PAD": lambda m, s: m.apply([m.x(2, 3, 4), pads(s, 3, 2)]),
    "PADV2": lambda m, s: m.apply([m.x(2, 3, 4, 2), pads(s, 4, 2), m.scalar()]),
    "RANGE": lambda m, s: m.apply(
        [s.const(v, m.dtype) for v in np.array(s.pick((1, 9.5, 2), (7, -3, -3))).astype(m.dtype)]
    ),
    "RANK": lambda m, s: s.op(m.name, [m.x(*s.shape())], s.output("int32")),
    "RESHAPE": lambda m, s: m.apply(
        [m.x(2, 6), *s.pick([], [[3, -1]])], "Reshape", newShape=[4, -1]
    ),
    "REVERSE_SEQUENCE": lambda m, s: m.apply(
        [m.x(4, 3, 2), m.ids(5, 3)], "ReverseSequence", seqDim=0, batchDim=1
    ),
    "REVERSE_V2": lambda m, s: m.apply([m.x(2, 3, 4), s.pick([0], [1, 2], [-1])]),
    "SCATTER_ND": lambda m, s: m.apply([m.ids(3, 5, 2), m.x(5, 4), [3, 3, 4]]),
    "SEGMENT_SUM": lambda m, s: m.apply([m.x(4, 3), [0, 0, 1, 2]]),
    "SHAPE": lambda m, s: s.op(m.name, [m.x(*s.shape())], s.output("int32"), "Shape", outType=2),
    "SLICE": lambda m, s: m.apply([m.x(4, 5, 6), [1, 0, s.between(0, 3)], [2, -1, s.pick(-1, 2)]]),
    "SPACE_TO_BATCH_ND": space_to_batch,
    "SPACE_TO_DEPTH": lambda m, s: m.apply([m.x(2, 4, 6, 3)], "SpaceToDepth", blockSize=2),
    "SPARSE_TO_DENSE": lambda m, s: m.apply(
        [m.ids(4, 3, 2), [4, 5], m.x(*s.pick([3], [])), m.scalar()]
    ),
    "SPLIT": lambda m, s: m.apply([[s.between(-2, 1)], m.x(6, 3)], "Split", results=3, numSplits=3),
    "SPLIT_V": lambda m, s: m.apply(
        [m.x(2, 7), [2, s.pick(-1, 4), 1], [1]], "SplitV", results=3, numSplits=3
    ),
    "SQUEEZE": lambda m, s: m.apply(
        [m.x(1, 3, 1, 2)], "Squeeze", squeezeDims=s.pick([], [0], [-2])
    ),
    "STRIDED_SLICE": strided_slice,
    "TILE": lambda m, s: m.apply([m.x(2, 1, 3), s.shape(3, 3)]),
    "TRANSPOSE": lambda m, s: m.apply([m.x(2, 3, 4, 5), s.random.permutation(4).tolist()]),
    "UNPACK": lambda m, s: m.apply(
        [m.x(2, 2, 2)], "Unpack", results=2, num=2, axis=s.between(-3, 2)
    ),
    "UNSORTED_SEGMENT_MAX": unsorted_segment,
    "UNSORTED_SEGMENT_MIN": unsorted_segment,
    "UNSORTED_SEGMENT_PROD": unsorted_segment,
    "UNSORTED_SEGMENT_SUM": unsorted_segment,
    "ZEROS_LIKE": lambda m, s: m.apply([m.x(2, 3)]),
}


def move(s: Sketch, name: str, dtype: str) -> None:
    RECIPES[name](Mover(s, name, dtype), s)


FAMILIES: list[Family] = [(" ".join(RECIPES), "float32 int8 uint8 int32", move)]
