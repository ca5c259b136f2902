"""A lower bound on cycles where one engine computes while constants stream into a small memory.

The graph is cut at the ops that every other op precedes or follows. All that crosses a cut is
how far ahead the copy engine is, and that is limited by the bytes that are free there. A dynamic
programme over the cuts then tries every way to read each constant.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from heapq import heappop, heappush
from itertools import accumulate, groupby, product
from math import ceil, inf
from typing import NamedTuple

from allocator import cost
from allocator.bounds.cycles import least_part_cycles, operand_pools
from allocator.deadline import Deadline
from allocator.graph.lifetimes import LifetimeGraph, candidates_of, default_order, instance_of
from allocator.graph.routes import uses_by_tensor
from allocator.hardware import Path
from allocator.instance import Instance, Weights
from allocator.workload import Op, Operand

_MOST_LABELS = 24
_MOST_CONSTANTS_PER_OP = 3
_SECONDS_PER_OP = 6e-5


class _Way(NamedTuple):
    """One way to run an op, or several ops."""

    span: int
    """From the start of the first part to the end of the last."""
    copying: int = 0
    before_first: int = 0
    """The copying that must end before the first part starts."""
    last_part: int = 0
    size: int = 0
    """The fast memory that is in use as it ends."""
    most: int = 0
    """The fast memory that is in use at some point."""


@dataclass(frozen=True)
class _Stage:
    """A cut, or the ops between two cuts in any order, each with its ways."""

    ops: Sequence[Sequence[_Way]]
    is_cut: bool


class StreamingBound:
    def __init__(self, graph: LifetimeGraph, path: Path, constants: set[str]) -> None:
        self._graph, self._instance, self._path, self._constants = graph, instance_of(graph), path, constants
        self.pool = self._instance.pool_named[path.destination]
        # The size and cycles of each copy that could be made before its op starts.
        self._pieces: dict[tuple[str, int | None], tuple[int, int]] = {}
        order = default_order(self._instance)
        cuts, resident = _cuts(self._instance, order), self._resident(order)
        self._stages: list[_Stage] = []
        for is_cut, positions in groupby(range(len(order)), key=cuts.__getitem__):
            ways = [self._ways(self._instance.op_named[order[p]], resident[p] * is_cut) for p in positions]
            self._stages += [_Stage([each], True) for each in ways] if is_cut else [_Stage(ways, False)]
        # Empty copies take no room; of the others, the dearest per byte would be made first.
        dearest = sorted(self._pieces.values(), key=lambda piece: -piece[1] / piece[0] if piece[0] else -inf)
        self._bytes_ahead = [0, *accumulate(size for size, _ in dearest)]
        self._cycles_ahead = [0, *accumulate(cycles for _, cycles in dearest)]

    @staticmethod
    def of(graph: LifetimeGraph) -> "StreamingBound | None":
        """`None` unless one engine runs every op, and some constants have one path and one reader."""
        instance, candidates = instance_of(graph), candidates_of(graph)
        paths = {
            name: candidates[name].copies[0]
            for name, uses in uses_by_tensor(instance).items()
            if instance.kinds[name] == "constant"
            and len(uses) == len(candidates[name].origins) == len(candidates[name].copies) == 1
        }
        if not paths or len({op.engine for op in instance.ops or ()}) > 1:
            return None
        [(path, _)] = Counter(paths.values()).most_common(1)
        return StreamingBound(graph, path, {name for name in paths if paths[name] == path})

    def _resident(self, order: Sequence[str]) -> list[int]:
        """For each op, if it is a cut, the bytes of tensors that can never leave the fast memory."""
        instance, position = self._instance, {name: index for index, name in enumerate(order)}
        changes = [0] * (len(order) + 2)
        for name, uses in uses_by_tensor(instance).items():
            if list(candidates_of(self._graph)[name].fills) == [self.pool.name]:
                positions = [position[use.op.name] for use in uses]
                first = min(positions) if instance.kinds[name] in ("intermediate", "output") else 0
                changes[first] += instance.tensor_named[name].size
                changes[len(order) if name in instance.kept else max(positions) + 1] -= instance.tensor_named[
                    name
                ].size
        return list(accumulate(changes))

    def _ways(self, op: Op, resident: int) -> list[_Way]:
        instance, pools = self._instance, operand_pools(self._graph, op)
        sizes = {
            operand.tensor: instance.tensor_named[operand.tensor].size
            for (_, operand), names in zip(op.operands, pools, strict=True)
            if names == [self.pool.name] and operand.tensor not in self._constants and not operand.slices
        }
        shared = sum(instance.tensor_named[name].size for name in {overlap.input for overlap in op.overlaps})
        resident = max(resident, sum(sizes.values())) - shared
        streamed = [i for i, o in enumerate(op.inputs) if o.tensor in self._constants][
            :_MOST_CONSTANTS_PER_OP
        ]
        ways = []
        for buffers in product(*(self._buffer_counts(op.inputs[i], pools[i]) for i in streamed)):
            chosen = list(pools)
            for index, count in zip(streamed, buffers, strict=True):
                chosen[index] = [self._path.source if count is None else self.pool.name]
            parts = least_part_cycles(instance, op, chosen)
            copied = [
                self._copied(op.inputs[i], n, parts)
                for i, n in zip(streamed, buffers, strict=True)
                if n is not None
            ]
            ways.append(
                _Way(
                    span=max([sum(parts), *(way.span for way in copied)]),
                    copying=sum(way.copying for way in copied),
                    before_first=sum(way.before_first for way in copied),
                    last_part=parts[-1],
                    size=max(0, resident + sum(way.size for way in copied)),
                    most=resident + sum(way.most for way in copied),
                )
            )
        return ways

    def _buffer_counts(self, operand: Operand, pools: Sequence[str]) -> list[int | None]:
        """`None` reads in place and 0 copies whole."""
        counts: list[int | None] = [None] * (self._path.source in pools)
        return counts + ([0, 1, 2] if len(operand.slices or ()) > 1 else [0]) * (self.pool.name in pools)

    def _copied(self, operand: Operand, buffers: int, parts: Sequence[int]) -> _Way:
        sizes = (
            operand.slices
            if operand.slices and buffers
            else [self._instance.tensor_named[operand.tensor].size]
        )
        copies = [cost.copy_cycles(self._instance, self._path, size) for size in sizes]
        for index in range(buffers or 1):
            self._pieces[operand.tensor, index if buffers else None] = sizes[index], copies[index]
        if not buffers:
            return _Way(sum(parts), copies[0], copies[0], size=sizes[0], most=sizes[0])
        ends: list[int] = []
        copied = 0
        for index, part in enumerate(parts):
            if index >= buffers:
                copied = max(copied, ends[index - buffers]) + copies[index]
            ends.append(max([copied, *ends[-1:]]) + part)
        held = [max(sizes[index::buffers]) for index in range(buffers)]
        size, most = held[(len(sizes) - 1) % buffers], sum(held)
        if len(sizes) == 2 and buffers == 1:  # This also stands for two halves that are never live together.
            most, size = sizes
        return _Way(ends[-1], sum(copies), copies[0], size=size, most=most)

    def _most_ahead(self, free: int) -> int:
        """The most copying that this many bytes can hold."""
        whole = bisect_right(self._bytes_ahead, free) - 1
        if whole == len(self._pieces):
            return self._cycles_ahead[whole]
        size = self._bytes_ahead[whole + 1] - self._bytes_ahead[whole]
        cycles = self._cycles_ahead[whole + 1] - self._cycles_ahead[whole]
        return self._cycles_ahead[whole] + cycles * (free - self._bytes_ahead[whole]) // size

    def cycles(self, capacity: int | None) -> int | None:
        """For plans that use at most this much of the pool. `None` if there is no such plan."""
        room = inf if capacity is None else capacity
        labels = [(0, 0)]  # The time, and the copying done for later ops, negated.
        for stage in self._stages:
            fitting = [[way for way in ways if max(way.size, way.most) <= room] for ways in stage.ops]
            if not all(fitting):
                return None
            reached = []
            for way in fitting[0] if stage.is_cut else _in_any_order(fitting):
                most_ahead = inf if capacity is None else self._most_ahead(capacity - way.size)
                for time, behind in labels:
                    stall = max(0, way.before_first + behind)
                    length = max(stall + way.span, way.copying + behind + way.last_part)
                    reached.append((time + length, -int(min(most_ahead, length - way.copying - behind))))
            labels = _front(reached)
        return labels[0][0]

    def objective(self, weights: Weights, least_size: int, to_beat: Fraction, deadline: Deadline) -> Fraction:
        """Bounds the pool's share of the peak and the cycles together, by halving ranges of its size."""
        per_byte, per_cycle = Fraction(weights.peak) * self.pool.peak_weight, Fraction(weights.cycles)
        ranges: list[tuple[Fraction, int, int, int]] = []

        def add(low: int, high: int, cycles: int | None) -> None:
            deadline.spend(_SECONDS_PER_OP * len(self._instance.op_named))
            if cycles is not None:
                heappush(ranges, (per_byte * low + per_cycle * cycles, low, high, cycles))

        most = min(ceil(to_beat / per_byte), inf if self.pool.capacity is None else self.pool.capacity)
        add(least_size, int(most), self.cycles(int(most)))
        while ranges and not deadline.expired and (ranges[0][2] - ranges[0][1]) * per_byte > to_beat / 2000:
            _, low, high, cycles = heappop(ranges)
            add(low, (low + high) // 2, self.cycles((low + high) // 2))
            add((low + high) // 2 + 1, high, cycles)
        return min(ranges[0][0], to_beat) if ranges else to_beat


def _cuts(instance: Instance, order: Sequence[str]) -> list[bool]:
    """For each op of a valid order, whether every other op precedes or follows it in all orders."""
    position = {name: index for index, name in enumerate(order)}
    latest_before = [max((position[o] for o in instance.prerequisites[name]), default=-1) for name in order]
    first_after = [len(order)] * len(order)
    for index, name in enumerate(order):
        for earlier in instance.prerequisites[name]:
            first_after[position[earlier]] = min(first_after[position[earlier]], index)
    # It is a cut if no earlier op must first reach beyond it, and no later op only reaches back before it.
    furthest = [0, *accumulate(first_after, max)]
    earliest = [*list(accumulate(reversed(latest_before), min))[::-1], len(order)]
    return [furthest[index] <= index <= earliest[index + 1] for index in range(len(order))]


def _in_any_order(ops: Iterable[Sequence[_Way]]) -> list[_Way]:
    totals = [(0, 0)]
    for ways in ops:
        totals = _front((span + way.span, copying + way.copying) for span, copying in totals for way in ways)
    return [_Way(span, copying) for span, copying in totals]


def _front(pairs: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The pairs that no other beats in both figures. Past a count, neighbours merge into their best."""
    front: list[tuple[int, int]] = []
    for pair in sorted(pairs):
        if not front or pair[1] < front[-1][1]:
            front.append(pair)
    while len(front) > _MOST_LABELS:
        index = min(
            range(1, len(front)),
            key=lambda i: min(front[i][0] - front[i - 1][0], front[i - 1][1] - front[i][1]),
        )
        front[index - 1 : index + 1] = [(front[index - 1][0], front[index][1])]
    return front
