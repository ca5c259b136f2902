"""Collects the ops of a loop's pass, the blocks of memory that they use, and the table that varies them."""

from collections.abc import Callable, Mapping
from math import prod
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from allocator.backends.tflm.loops.tensors import BlockPlace, Tensors
from allocator.frontends.tflite.model import ARENA_ALIGNMENT, ModelTensor, Operator

Column: TypeAlias = Callable[[Mapping[str, int]], NDArray[np.int64]]
"""Columns of the table, with a row for each pass, once the blocks have their offsets."""

CONTROL, WORKSPACE = "control", "workspace"
"""The block with the table's current row, and the one that is all blocks together."""
_INDEX_BYTES = 4


class PassBuilder:
    """A pass as it is built. The op that fetches the table's row is not among its `operators`."""

    def __init__(self, passes: int) -> None:
        self.passes, self.tensors, self.operators = passes, Tensors(), list[Operator]()
        self.numbers = np.arange(passes)[:, None]
        """The numbers of the passes, as a column."""
        self.sizes = {CONTROL: 0}
        """The bytes of each block."""
        self._carried = {CONTROL}
        self._used: dict[str, tuple[int, int]] = {}
        self._columns: list[Column] = []
        self._update_columns: set[int] = set()
        self.counter = self.index(1, lambda _: self.numbers + 1)
        self.goes_on = self.index(1, lambda _: np.minimum(1, self.numbers[::-1]), "BOOL")

    @property
    def live(self) -> dict[str, tuple[int, int]]:
        """For each block, the positions of the ops during which it holds something: [first, end)."""
        return self._used | dict.fromkeys(self._carried, (0, len(self.operators)))

    @property
    def workspace(self) -> ModelTensor:
        """A tensor of all the blocks together. It gets its length once they are placed."""
        return self.tensors.plain("INT8", (0,), BlockPlace(WORKSPACE))

    def table(self, offsets: Mapping[str, int], *, negate_updates: bool) -> bytes:
        """All the passes' numbers. Runtimes without DYNAMIC_UPDATE_SLICE need its starts negated."""
        table = np.hstack([column(offsets) for column in self._columns]).astype("<i4")
        if negate_updates:
            table[:, sorted(self._update_columns)] *= -1
        return table.tobytes()

    def block(self, size: int, *, carried: bool = False) -> str:
        """Adds a block and returns its name. One that is `carried` lasts from pass to pass."""
        name = f"block {len(self.sizes)}"
        self.sizes[name] = size
        if carried:
            self._carried.add(name)
        return name

    def fresh(self, like: ModelTensor, rows: int, axis: int = 1, *, carried: bool = False) -> ModelTensor:
        """A tensor with so many rows of another, in a block of its own."""
        block = self.block(like.size // like.shape[axis] * rows, carried=carried)
        return self.tensors.view(like, (*like.shape[:axis], rows, *like.shape[axis + 1 :]), BlockPlace(block))

    def index(self, count: int, column: Column, kind: str = "INT32") -> ModelTensor:
        """A tensor of `count` numbers that differ from pass to pass."""
        view = self.tensors.plain(kind, (count,), BlockPlace(CONTROL, self.sizes[CONTROL]))
        self.sizes[CONTROL] += count * _INDEX_BYTES
        self._columns.append(column)
        return view

    def as_bytes(self, view: ModelTensor, shape: tuple[int, ...] = ()) -> ModelTensor:
        """The same bytes as an int8 tensor of that shape, with one more axis for the bytes."""
        length = view.size // prod(shape)
        return self.tensors.plain("INT8", (*shape, length), self.tensors.places[view.index])

    def is_aligned(self, view: ModelTensor) -> bool:
        return self.tensors.places[view.index].offset % ARENA_ALIGNMENT == 0

    def aligned(self, view: ModelTensor) -> ModelTensor:
        """The view, or a copy in a block of its own if it does not start where a kernel expects."""
        if self.is_aligned(view):
            return view
        copy = self.fresh(view, view.shape[1])
        self.copy(view, copy)
        return copy

    def copy(self, source: ModelTensor, destination: ModelTensor) -> None:
        self.add(Operator(kind="RESHAPE", inputs=(source,), outputs=(destination,)))

    def gather(self, source: ModelTensor, rows: ModelTensor, stripe: ModelTensor, axis: int) -> None:
        if source.type not in ("FLOAT32", "INT8"):  # The only types that its kernel has.
            source, stripe = (self.as_bytes(each, each.shape[:3]) for each in (source, stripe))
        self.add(gather(source, rows, stripe, axis))

    def update(self, whole: ModelTensor, part: ModelTensor, start: ModelTensor, *blocks: str) -> None:
        """Writes flat bytes in place, at an `index` that no other kind of op reads, within those `blocks`."""
        self._update_columns.add(self.tensors.places[start.index].offset // _INDEX_BYTES)
        op = Operator(kind="DYNAMIC_UPDATE_SLICE", inputs=(whole, part, start), outputs=(whole,))
        self.add(op, *blocks)

    def add(self, op: Operator, *blocks: str) -> None:
        places, now = self.tensors.places, len(self.operators)
        named = (places[t.index].block for t in op.operands if t.index in places)
        for block in (*named, *blocks):
            if isinstance(block, str) and block != WORKSPACE:
                self._used[block] = self._used.get(block, (now,))[0], now + 1
        self.operators.append(op)


def gather(source: ModelTensor, indices: ModelTensor, output: ModelTensor, axis: int) -> Operator:
    options = {"Axis": axis, "BatchDims": 0}
    return Operator(kind="GATHER", inputs=(source, indices), outputs=(output,), options=options)
