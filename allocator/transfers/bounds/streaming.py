"""A lower bound on cycles where one engine computes and a small memory is the limit.

The graph is cut at the ops that every other op precedes or follows. All that crosses a cut is
how far ahead the copy engine is, and that is limited by the bytes that are free there. A dynamic
programme over the cuts then tries every way to run each op.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from heapq import heappop, heappush
from itertools import accumulate, groupby, pairwise
from math import ceil, inf
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from allocator.base.budget import Deadline
from allocator.graph.lifetimes import LifetimeGraph, candidates_of, default_order, instance_of
from allocator.graph.routes import uses_by_tensor
from allocator.problem.instance import Instance, Weights
from allocator.transfers.bounds.modes import OpWays, Read, Way

_MOST_LABELS = 24
_SECONDS_TO_LIST_A_WAY, _SECONDS_TO_TRY_A_WAY = 1e-4, 5e-6


class _Trail(NamedTuple):
    reads: tuple[Read, ...]
    earlier: "_Trail | None"


_Label: TypeAlias = tuple[int, int, _Trail | None]
"""Two figures to make small, and the choices that led to them."""


@dataclass(frozen=True)
class _Stage:
    """A cut, or the ops between two cuts in any order, each with its ways."""

    ops: Sequence[Sequence[Way]]
    is_cut: bool


class StreamingBound:
    def __init__(self, op_ways: OpWays, stages: Sequence[_Stage]) -> None:
        self.pool, self._stages = op_ways.pool, stages
        # Empty copies take no room; of the others, the dearest per byte would be made first.
        dearest = sorted(
            op_ways.pieces.values(), key=lambda piece: -piece[1] / piece[0] if piece[0] else -inf
        )
        self._bytes_ahead = [0, *accumulate(size for size, _ in dearest)]
        self._cycles_ahead = [0, *accumulate(cycles for _, cycles in dearest)]

    @staticmethod
    def of(graph: LifetimeGraph, deadline: Deadline) -> "StreamingBound | None":
        """`None` unless one engine runs every op, or if time runs out."""
        instance = instance_of(graph)
        engines = {op.engine for op in instance.ops or ()}
        if len(engines) != 1:
            return None
        op_ways, order = OpWays(graph, engines.pop()), default_order(instance)
        cuts, resident = _cuts(instance, order), _resident(graph, order, op_ways.pool.name)
        stages = []
        for is_cut, positions in groupby(range(len(order)), key=cuts.__getitem__):
            ways = []
            for position in positions:
                if deadline.expired:
                    return None
                ways.append(op_ways.of(instance.op_named[order[position]], resident[position] * is_cut))
                deadline.spend(_SECONDS_TO_LIST_A_WAY * len(ways[-1]))
            stages += [_Stage([each], True) for each in ways] if is_cut else [_Stage(ways, False)]
        return StreamingBound(op_ways, stages)

    def _most_ahead(self, free: int) -> int:
        """The most copying that this many bytes can hold."""
        whole = bisect_right(self._bytes_ahead, free) - 1
        if whole == len(self._bytes_ahead) - 1:
            return self._cycles_ahead[whole]
        size = self._bytes_ahead[whole + 1] - self._bytes_ahead[whole]
        cycles = self._cycles_ahead[whole + 1] - self._cycles_ahead[whole]
        return self._cycles_ahead[whole] + cycles * (free - self._bytes_ahead[whole]) // size

    def cycles(self, capacity: int | None) -> int | None:
        """For plans that use at most this much of the pool. `None` if there is no such plan."""
        best = self._best(capacity)
        return None if best is None else best[0]

    def reads(self, capacity: int | None) -> Sequence[Read]:
        """How constants are read on the way to that bound, which is a good guess at the best plan."""
        best = self._best(capacity)
        return _reads(best[2] if best else None)

    def _best(self, capacity: int | None) -> _Label | None:
        room = inf if capacity is None else capacity
        labels: list[_Label] = [(0, 0, None)]  # The time, and the copying done for later ops, negated.
        for stage in self._stages:
            fitting = [[way for way in ways if max(way.size, way.most) <= room] for ways in stage.ops]
            if not all(fitting):
                return None
            reached: list[_Label] = []
            for way in fitting[0] if stage.is_cut else _in_any_order(fitting):
                most_ahead = inf if capacity is None else self._most_ahead(capacity - way.size)
                for time, behind, trail in labels:
                    stall = max(0, way.before_first + behind)
                    length = max(stall + way.span, way.copying + behind + way.last_part)
                    ahead = int(min(most_ahead, length - way.copying - behind))
                    reached.append((time + length, -ahead, _Trail(way.reads, trail)))
            labels = _front(reached)
        return labels[0]

    def objective(self, weights: Weights, least_size: int, to_beat: Fraction, deadline: Deadline) -> Fraction:
        """Bounds the pool's share of the peak and the cycles together, by halving ranges of its size."""
        per_byte, per_cycle = Fraction(weights.peak) * self.pool.peak_weight, Fraction(weights.cycles)
        ranges: list[tuple[Fraction, int, int, int]] = []

        count = sum(len(ways) for stage in self._stages for ways in stage.ops)

        def add(low: int, high: int, cycles: int | None) -> None:
            deadline.spend(_SECONDS_TO_TRY_A_WAY * count)
            if cycles is not None:
                heappush(ranges, (per_byte * low + per_cycle * cycles, low, high, cycles))

        most = min(ceil(to_beat / per_byte), inf if self.pool.capacity is None else self.pool.capacity)
        add(least_size, int(most), self.cycles(int(most)))
        while ranges and not deadline.expired and (ranges[0][2] - ranges[0][1]) * per_byte > to_beat / 2000:
            _, low, high, cycles = heappop(ranges)
            add(low, (low + high) // 2, self.cycles((low + high) // 2))
            add((low + high) // 2 + 1, high, cycles)
        return min(ranges[0][0], to_beat) if ranges else to_beat


def _resident(graph: LifetimeGraph, order: Sequence[str], pool: str) -> list[int]:
    """For each op, if it is a cut, the bytes of the live tensors that can never leave a pool."""
    instance, position = instance_of(graph), {name: index for index, name in enumerate(order)}
    changes = [0] * (len(order) + 1)
    for name, uses in uses_by_tensor(instance).items():
        if list(candidates_of(graph)[name].fills) == [pool]:
            positions, size = [position[use.op.name] for use in uses], instance.tensor_named[name].size
            changes[0 if instance.held_at_start(name) else min(positions)] += size
            changes[len(order) if name in instance.kept else max(positions) + 1] -= size
    return list(accumulate(changes))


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


def _in_any_order(ops: Iterable[Sequence[Way]]) -> list[Way]:
    totals: list[_Label] = [(0, 0, None)]
    for ways in ops:
        totals = _front(
            (span + way.span, copying + way.copying, _Trail(way.reads, trail))
            for span, copying, trail in totals
            for way in ways
        )
    return [Way(span, copying, reads=_reads(trail)) for span, copying, trail in totals]


def _reads(trail: _Trail | None) -> tuple[Read, ...]:
    reads: list[Read] = []
    while trail:
        reads += trail.reads
        trail = trail.earlier
    return tuple(reads)


def _front(labels: Iterable[_Label]) -> list[_Label]:
    """Those that no other beats in both figures. Past a count, neighbours merge into their best."""
    front: list[_Label] = []
    for label in sorted(labels, key=itemgetter(0, 1)):
        if not front or label[1] < front[-1][1]:
            front.append(label)
    while len(front) > _MOST_LABELS:
        losses = [min(second[0] - first[0], first[1] - second[1]) for first, second in pairwise(front)]
        index = losses.index(min(losses))
        front[index : index + 2] = [(front[index][0], front[index + 1][1], front[index][2])]
    return front
