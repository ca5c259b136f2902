"""A lower bound on cycles where one engine computes and a small memory is the limit.

The graph is cut at the ops that every other op precedes or follows. All that crosses a cut is
how far ahead the copy engine is, and that is limited by the bytes that are free there. A dynamic
programme over the cuts then tries every mode of each op.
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
from allocator.base.timings import Seconds
from allocator.graph.tables import Tables
from allocator.problem.objective import Weights
from allocator.search.transfers.bounds.modes import Mode, Read, TaskModes

_MOST_LABELS = 24


class _Backpointer(NamedTuple):
    reads: tuple[Read, ...]
    earlier: "_Backpointer | None"


_Label: TypeAlias = tuple[int, int, _Backpointer | None]
"""Two figures to make small, and the choices that led to them."""


@dataclass(frozen=True)
class _OpGroup:
    """A cut, or the ops between two cuts in any order, each with its modes."""

    ops: Sequence[Sequence[Mode]]
    is_cut: bool


class StreamingBound:
    """Bounds the cycles for any size of the fast pool, whose number is `pool`."""

    def __init__(self, tables: Tables, task_modes: TaskModes, stages: Sequence[_OpGroup]) -> None:
        self.pool, self.memory, self._stages = task_modes.pool, tables.pools[task_modes.pool], stages
        # Empty copies take no room; of the others, the dearest per byte would be made first.
        dearest = sorted(
            task_modes.pieces.values(), key=lambda piece: -piece[1] / piece[0] if piece[0] else -inf
        )
        self._bytes_ahead = [0, *accumulate(size for size, _ in dearest)]
        self._cycles_ahead = [0, *accumulate(cycles for _, cycles in dearest)]

    @staticmethod
    def of(tables: Tables, deadline: Deadline) -> "StreamingBound | None":
        """The bound of a graph in which one engine runs every task. `None` if time runs out."""
        task_modes, order = TaskModes(tables, tables.tasks[0].engine), tables.tasks
        cuts, resident = [task in tables.cut_tasks for task in order], _resident(tables, task_modes.pool)
        stages = []
        for is_cut, positions in groupby(range(len(order)), key=cuts.__getitem__):
            modes = []
            for position in positions:
                if deadline.expired:
                    return None
                modes.append(task_modes.of(order[position], resident[position] if is_cut else 0))
                deadline.spend(Seconds.LIST_MODE * len(modes[-1]))
            stages += [_OpGroup([each], True) for each in modes] if is_cut else [_OpGroup(modes, False)]
        return StreamingBound(tables, task_modes, stages)

    def _most_ahead(self, free: int) -> int:
        """The most copying that this many bytes can hold."""
        whole = bisect_right(self._bytes_ahead, free) - 1
        if whole == len(self._bytes_ahead) - 1:
            return self._cycles_ahead[whole]
        size = self._bytes_ahead[whole + 1] - self._bytes_ahead[whole]
        cycles = self._cycles_ahead[whole + 1] - self._cycles_ahead[whole]
        return self._cycles_ahead[whole] + cycles * (free - self._bytes_ahead[whole]) // size

    def cycles(self, capacity: int | None) -> int | None:
        """The least cycles of plans that use at most this much of the pool. `None` if there are none."""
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
            fitting = [[mode for mode in modes if max(mode.size, mode.most) <= room] for modes in stage.ops]
            if not all(fitting):
                return None
            reached: list[_Label] = []
            for mode in fitting[0] if stage.is_cut else _in_any_order(fitting):
                most_ahead = inf if capacity is None else self._most_ahead(capacity - mode.size)
                for time, behind, previous in labels:
                    stall = max(0, mode.before_first + behind)
                    length = max(stall + mode.span, mode.copying + behind + mode.last_part)
                    ahead = int(min(most_ahead, length - mode.copying - behind))
                    reached.append((time + length, -ahead, _Backpointer(mode.reads, previous)))
            labels = _non_dominated(reached)
        return labels[0]

    def objective(self, weights: Weights, least_size: int, to_beat: Fraction, deadline: Deadline) -> Fraction:
        """Bounds the pool's share of the peak and the cycles together, by halving ranges of its size."""
        per_byte, per_cycle = Fraction(weights.peak) * self.memory.peak_weight, Fraction(weights.cycles)
        ranges: list[tuple[Fraction, int, int, int]] = []

        count = sum(len(modes) for stage in self._stages for modes in stage.ops)

        def add(low: int, high: int, cycles: int | None) -> None:
            deadline.spend(Seconds.TRY_MODE * count)
            if cycles is not None:
                heappush(ranges, (per_byte * low + per_cycle * cycles, low, high, cycles))

        most = min(ceil(to_beat / per_byte), inf if self.memory.capacity is None else self.memory.capacity)
        add(least_size, int(most), self.cycles(int(most)))
        while ranges and not deadline.expired and (ranges[0][2] - ranges[0][1]) * per_byte > to_beat / 2000:
            _, low, high, cycles = heappop(ranges)
            add(low, (low + high) // 2, self.cycles((low + high) // 2))
            add((low + high) // 2 + 1, high, cycles)
        return min(ranges[0][0], to_beat) if ranges else to_beat


def _resident(tables: Tables, pool: int) -> list[int]:
    """For each task, if it is a cut, the bytes of the live values that can never leave a pool."""
    changes = [0] * (len(tables.tasks) + 2)
    for value, (first, end) in zip(tables.values, tables.live_ranges(tables.tasks), strict=True):
        if list(value.candidates.fills) == [pool]:
            changes[first] += value.size
            changes[end] -= value.size
    return list(accumulate(changes))


def _in_any_order(ops: Iterable[Sequence[Mode]]) -> list[Mode]:
    totals: list[_Label] = [(0, 0, None)]
    for modes in ops:
        totals = _non_dominated(
            (span + mode.span, copying + mode.copying, _Backpointer(mode.reads, previous))
            for span, copying, previous in totals
            for mode in modes
        )
    return [Mode(span, copying, reads=_reads(previous)) for span, copying, previous in totals]


def _reads(previous: _Backpointer | None) -> tuple[Read, ...]:
    reads: list[Read] = []
    while previous:
        reads += previous.reads
        previous = previous.earlier
    return tuple(reads)


def _non_dominated(labels: Iterable[_Label]) -> list[_Label]:
    """The labels that no other beats in both figures. Past a count, neighbours merge into their best."""
    front: list[_Label] = []
    for label in sorted(labels, key=itemgetter(0, 1)):
        if not front or label[1] < front[-1][1]:
            front.append(label)
    while len(front) > _MOST_LABELS:
        losses = [min(second[0] - first[0], first[1] - second[1]) for first, second in pairwise(front)]
        index = losses.index(min(losses))
        front[index : index + 2] = [(front[index][0], front[index + 1][1], front[index][2])]
    return front
