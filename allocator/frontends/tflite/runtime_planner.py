"""Works out where TFLite Micro's own planner puts whatever an offline plan leaves to it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from allocator.frontends.tflite.model import Model, ModelTensor, aligned
from allocator.frontends.tflite.scratch import Scratch

Offsets: TypeAlias = Mapping[tuple[int, int], int]
"""An offline plan, by subgraph and tensor."""

_NEVER = -1


@dataclass(slots=True)
class _Request:
    """A buffer in the arena's head. Both ends of its lifetime are inclusive."""

    size: int
    offset: int | None = None
    first: int = _NEVER
    last: int = _NEVER


def head_size(model: Model, scratch: Scratch, offsets: Offsets, entry: int = 0) -> int:
    """The arena's head. With an `entry` other than 0 it counts only that subgraph and those that it calls."""
    return _first_fit(_walked(model, scratch, offsets, entry).requests)


def own_layout(model: Model, scratch: Scratch) -> tuple[dict[int, int], list[list[tuple[int, int]]]]:
    """Where the runtime puts everything, given no plan: the offset of each of the main subgraph's tensors,
    and for each of its ops the ranges of bytes that scratch and other subgraphs take while it runs."""
    walk = _walked(model, scratch, {}, 0)
    _first_fit(requests := walk.requests)
    main = walk.tensors[0]
    others = [(each, each.offset or 0) for each in requests[len(main) :]]
    ranges = [_held(others, first, last) for subgraph, _, first, last in walk.calls if subgraph == 0]
    return {index: each.offset or 0 for index, each in main.items()}, ranges


def overruns(
    model: Model, scratch: Scratch, offsets: Offsets, written: Mapping[tuple[int, int], int]
) -> tuple[int, bool]:
    """Where kernels that overrun their scratch stop writing, and whether they write over a live buffer.

    `written` has their bytes, by subgraph and position.
    """
    walk, top, is_spoilt = _walked(model, scratch, offsets, 0), 0, False
    _first_fit(requests := walk.requests)
    for (subgraph, position), size in written.items():
        own = walk.scratch[subgraph][position][0]
        start = own.offset or 0
        top = max(top, start + aligned(size))
        live = (each for each in requests if each.first <= own.last and each.last >= own.first)
        is_spoilt |= any(start < (each.offset or 0) < start + size for each in live)
    return top, is_spoilt


def _walked(model: Model, scratch: Scratch, offsets: Offsets, entry: int) -> "_Walk":
    walk = _Walk(model, scratch)
    walk.through(entry)
    if entry == 0:
        for index in range(len(model.subgraphs)):
            walk.admit(index)
    for (subgraph, index), offset in offsets.items():
        walk.tensors[subgraph][index].offset = offset
    return walk


def occupied(model: Model, offsets: Offsets) -> Iterator[tuple[int, int, list[tuple[int, int]]]]:
    """For each call of each op: its subgraph, its position, and the planned bytes that the runtime takes
    for live. It may put the op's scratch on any others."""
    walk = _Walk(model, [[[] for _ in subgraph.operators] for subgraph in model.subgraphs])
    walk.through(0)
    planned = [(walk.tensors[s][index], at) for (s, index), at in offsets.items() if s in walk.tensors]
    for subgraph, position, first, last in walk.calls:
        yield subgraph, position, _held(planned, first, last)


class _Walk:
    """Finds lifetimes, with each called subgraph in line."""

    def __init__(self, model: Model, sizes: Scratch) -> None:
        self.model, self.sizes, self.now = model, sizes, 0
        self.tensors: dict[int, dict[int, _Request]] = {}
        self.scratch: dict[int, list[list[_Request]]] = {}
        self.calls: list[tuple[int, int, int, int]] = []
        """Each op's subgraph and position, and when it starts and ends."""

    @property
    def requests(self) -> list[_Request]:
        """All the requests, in the order in which the runtime's planner is given them."""
        in_order = sorted(self.tensors)
        requests = [request for index in in_order for request in self.tensors[index].values()]
        return requests + [
            request for index in in_order for of_op in self.scratch[index] for request in of_op
        ]

    def admit(self, index: int) -> None:
        if index not in self.tensors:
            tensors = self.model.subgraphs[index].arena_tensors
            self.tensors[index] = {tensor.index: _Request(aligned(tensor.size)) for tensor in tensors}
            self.scratch[index] = [[_Request(aligned(size)) for size in op] for op in self.sizes[index]]

    def through(self, index: int) -> None:
        self.admit(index)
        subgraph, tensors = self.model.subgraphs[index], self.tensors[index]

        def requests(*named: ModelTensor) -> list[_Request]:
            return [tensors[tensor.index] for tensor in named if tensor.index in tensors]

        self.create(requests(*subgraph.inputs))
        for position, (op, scratch) in enumerate(zip(subgraph.operators, self.scratch[index], strict=True)):
            start = self.now = self.now + 1
            self.create([*requests(*op.outputs), *scratch])
            for callee in op.calls:
                self.now += 1
                self.through(callee)
            for request in (*requests(*op.operands), *scratch):
                request.last = self.now
            self.calls.append((index, position, start, self.now))
        self.create(requests(*subgraph.outputs))

    def create(self, requests: list[_Request]) -> None:
        for request in requests:
            request.first = self.now if request.first == _NEVER else request.first
            request.last = self.now


def _first_fit(requests: list[_Request]) -> int:
    """Gives each request an offset, and returns the head.

    Planned buffers go first; then the largest, and of equals the last, in the lowest gap that fits.
    """
    queue = sorted(requests, key=lambda request: (request.offset is not None, request.size))
    queue.reverse()
    firsts, lasts = np.array([r.first for r in queue]), np.array([r.last for r in queue])
    starts, ends = np.zeros((2, len(queue)), dtype=np.int64)
    for placed, request in enumerate(queue):
        offset = request.offset
        if offset is None:
            conflicts = np.flatnonzero((firsts[:placed] <= request.last) & (lasts[:placed] >= request.first))
            conflicts = conflicts[starts[conflicts].argsort()]
            tops = np.maximum.accumulate(np.append(0, ends[conflicts]))
            fits = np.append(starts[conflicts] - tops[:-1] >= request.size, True)
            offset = request.offset = int(tops[fits.argmax()])
        starts[placed], ends[placed] = offset, offset + request.size
    return int(ends.max(initial=0))


def _held(placed: Iterable[tuple[_Request, int]], first: int, last: int) -> list[tuple[int, int]]:
    """The bytes that requests at these offsets hold at some time from `first` to `last`, as merged ranges."""
    ranges = ((at, at + each.size) for each, at in placed if each.first <= last and each.last >= first)
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        elif low < high:
            merged.append((low, high))
    return merged
