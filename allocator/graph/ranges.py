"""The lifetime graph of a live-range instance, as arrays with one row for each tensor."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from allocator.native.arrays import IntArray
from allocator.packing.problem import UNPINNED, Packing, reduced_base
from allocator.problem import cost
from allocator.problem.hardware import Chip, Pool
from allocator.problem.homes import home_pools
from allocator.problem.plan import Buffer
from allocator.problem.workload import ALWAYS_LIVE, Gap, Tensor

Mask: TypeAlias = NDArray[np.bool_]
CycleTable: TypeAlias = NDArray[np.int64 | np.object_]
"""By tensor and pool. It holds Python integers if sums could pass 64 bits."""

NO_POOL = -1
_LONGEST_HORIZON = 2**40


@dataclass(frozen=True, eq=False)
class Assignment:
    """The decisions for live ranges: each tensor's pool, by index, and its offset."""

    ranges: "LiveRanges"
    pools: IntArray
    offsets: IntArray

    @property
    def sizes(self) -> dict[str, int]:
        tops = np.where(self.ranges.sizes > 0, self.offsets + self.ranges.sizes, 0)
        return {p.name: int(tops[self.pools == i].max(initial=0)) for i, p in enumerate(self.ranges.pools)}

    @property
    def cycles(self) -> int:
        return int(self.ranges.cycles[np.arange(len(self.pools)), self.pools].sum())

    def buffers(self) -> tuple[Buffer, ...]:
        names = [pool.name for pool in self.ranges.pools]
        places = zip(self.ranges.tensors, self.pools.tolist(), self.offsets.tolist(), strict=True)
        return tuple(
            Buffer(t.name, t.name, names[pool], offset, t.size, t.live) for t, pool, offset in places
        )


class LiveRanges:
    """Times here keep the instance's order but not its values.

    A `constant` or `state` tensor spans them all. It may not share bytes even with a tensor that
    is never live, so each of those then gets a moment of its own after the end.
    """

    def __init__(self, chip: Chip, tensors: Sequence[Tensor], removed: Collection[object] = ()) -> None:
        """`removed` has the pairs of a tensor's name and a pool's that are no longer candidates."""
        self.chip, self.pools, self.tensors = chip, chip.pools, tensors
        self.sizes = _array([tensor.size for tensor in tensors])
        self.alignments = _array([tensor.alignment for tensor in tensors])
        self.pins = _array([UNPINNED if tensor.offset is None else tensor.offset for tensor in tensors])
        self.hints = _array([-1 if tensor.hint is None else tensor.hint for tensor in tensors])
        self.always_live: Mask = np.array([t.kind in ALWAYS_LIVE for t in tensors], dtype=bool)
        self.gaps = {i: t.gaps for i, t in enumerate(tensors) if t.gaps and not self.always_live[i]}
        self.starts, self.ends = self._times([tensor.live or (0, 0) for tensor in tensors])
        if self.always_live.any():
            self._span_everything()
        self.conflicts = self._conflicts()
        self.preferences = self._preferences(_candidates(chip, tensors, removed))
        """Each row lists a tensor's candidate pools, first choice first, and then `NO_POOL`."""
        self.allowed: Mask = np.stack([self._can_hold(pool) for pool in range(len(self.pools))], axis=1)
        """Whether each pool is a candidate that could hold the tensor if it held nothing else."""

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def cycles(self) -> CycleTable:
        columns = [_residence_cycles(self.chip, self.tensors, pool) for pool in self.pools]
        fits = sum(map(sum, columns)) < 2**62
        return np.array(columns, dtype=np.int64 if fits else object).T

    @cached_property
    def least_cycles(self) -> CycleTable:
        """Each tensor's cycles in the fastest of its allowed pools."""
        least: CycleTable = np.where(self.allowed, self.cycles, self.cycles.max(initial=0)).min(axis=1)
        return least

    def cost_deltas(self, weight: float) -> NDArray[np.float64]:
        """For the tensors that take room, the weighted cycles lost in each pool; infinite if not allowed."""
        lost = np.subtract(self.cycles, self.least_cycles[:, None]).astype(float)
        return np.where(self.allowed, weight * lost, np.inf)[self.sizes > 0]

    @cached_property
    def forced(self) -> Mask:
        """The tensors that have no choice of pool, or none that matters."""
        return np.asarray((self.allowed.sum(axis=1) == 1) | (self.sizes == 0))

    @cached_property
    def first_choices(self) -> IntArray:
        """Each tensor's first allowed pool. It must have one."""
        rows = np.arange(len(self))
        usable = self.allowed[rows[:, None], self.preferences] & (self.preferences != NO_POOL)
        return np.asarray(self.preferences[rows, usable.argmax(axis=1)])

    def members(self, chosen: Mask) -> IntArray:
        """The indices of those of the chosen tensors that take room."""
        return np.flatnonzero(chosen & (self.sizes > 0))

    def packing(self, pool: int, members: IntArray) -> Packing:
        memory = self.pools[pool]
        alignments = np.lcm(self.alignments, memory.alignment)
        return Packing(
            sizes=self.sizes,
            starts=self.starts,
            ends=self.ends,
            alignments=alignments,
            pins=self.pins,
            base=reduced_base(memory.base, alignments[members]),
            capacity=memory.capacity,
            gaps=self.gaps,
            conflicts=self.conflicts,
        ).select(members)

    def assignment(self, pools: IntArray, offsets: IntArray) -> Assignment:
        """Copies the arrays. What they say of a tensor of size 0 is ignored."""
        empty = self.sizes == 0
        pools = np.where(empty, self.first_choices, pools)
        return Assignment(self, pools, np.where(empty, np.maximum(self.pins, 0), offsets))

    def _times(self, lives: Sequence[tuple[int, int]]) -> tuple[IntArray, IntArray]:
        """Brings the times, those of the gaps too, into a range in which no length overflows."""
        starts, ends = _array([start for start, _ in lives]), _array([end for _, end in lives])
        if starts.min(initial=0) >= 0 and ends.max(initial=0) <= _LONGEST_HORIZON:
            return starts, ends
        inner = _array([time for gaps in self.gaps.values() for gap in gaps for time in gap.live])
        times = np.unique(np.concatenate([starts, ends, inner]))
        for index, gaps in self.gaps.items():
            self.gaps[index] = [Gap(tuple(times.searchsorted(gap.live).tolist()), gap.window) for gap in gaps]
        return times.searchsorted(starts), times.searchsorted(ends)

    def _span_everything(self) -> None:
        end = int(self.ends.max())
        for index, gaps in self.gaps.items():
            since, until = int(self.starts[index]), int(self.ends[index])
            if since < until == since + sum(gap.live[1] - gap.live[0] for gap in gaps):  # Never whole.
                self.gaps[index] = [*gaps, Gap((until, end))] if until < end else gaps
                self.ends[index] = end = end + 1
        timeless = np.flatnonzero((self.starts == self.ends) & ~self.always_live)
        self.gaps = {i: gaps for i, gaps in self.gaps.items() if self.starts[i] < self.ends[i]}
        self.starts[timeless] = end + np.arange(len(timeless))
        self.ends[timeless] = self.starts[timeless] + 1
        self.starts[self.always_live], self.ends[self.always_live] = 0, max(end + len(timeless), 1)

    def _conflicts(self) -> IntArray:
        """Each pair once, without those that other rules keep apart or that take no room."""
        if not any(tensor.conflicts for tensor in self.tensors):
            return np.zeros((0, 2), dtype=np.int64)
        index = {tensor.name: i for i, tensor in enumerate(self.tensors)}
        listed = [tensor.conflicts or () for tensor in self.tensors]
        one = np.repeat(np.arange(len(self)), [len(others) for others in listed])
        other = _array([index[name] for others in listed for name in others])
        matters = (self.sizes > 0) & ~self.always_live
        keys = (np.minimum(one, other) * len(self) + np.maximum(one, other))[
            matters[one] & matters[other] & (one != other)
        ]
        return np.stack(np.divmod(np.unique(keys), len(self)), axis=1)

    def _preferences(self, candidates: Sequence[tuple[str, ...]]) -> IntArray:
        number = {pool.name: index for index, pool in enumerate(self.pools)}
        distinct = {names: row for row, names in enumerate(dict.fromkeys(candidates))}
        table = np.full((len(distinct), len(self.pools)), NO_POOL)
        for names, row in distinct.items():
            table[row, : len(names)] = [number[name] for name in names]
        return table[_array([distinct[names] for names in candidates])]

    def _can_hold(self, pool: int) -> Mask:
        memory = self.pools[pool]
        alignments = np.lcm(self.alignments, memory.alignment)
        lowest = -(np.uint64(memory.base) % alignments.astype(np.uint64)).astype(np.int64) % alignments
        offsets = np.where(self.pins == UNPINNED, lowest, self.pins)
        fits = offsets % alignments == lowest
        if memory.capacity is not None:
            fits &= offsets + self.sizes <= memory.capacity
        return np.asarray((self.preferences == pool).any(axis=1) & (fits | (self.sizes == 0)))


def _candidates(chip: Chip, tensors: Sequence[Tensor], removed: Collection[object]) -> list[tuple[str, ...]]:
    """Each tensor's candidate pools, first choice first."""
    keys = [(tensor.home, tensor.pools, tensor.kind) for tensor in tensors]
    known = {key: home_pools(chip, tensor) for key, tensor in dict(zip(keys, tensors, strict=True)).items()}
    if not removed:
        return [known[key] for key in keys]
    return [
        tuple(pool for pool in known[key] if (tensor.name, pool) not in removed)
        for key, tensor in zip(keys, tensors, strict=True)
    ]


def _residence_cycles(chip: Chip, tensors: Sequence[Tensor], pool: Pool) -> list[int]:
    """What each tensor's accesses would take in the pool, worked out once for tensors that are alike."""
    if not cost.access_cycles(chip, pool, "read", 1) + cost.access_cycles(chip, pool, "write", 1):
        return [0] * len(tensors)
    keys = [(t.size, t.reads, t.writes, t.run, t.kind) for t in tensors]
    samples = dict(zip(keys, tensors, strict=True))
    known = {key: cost.residence_cycles(chip, tensor, pool) for key, tensor in samples.items()}
    return [known[key] for key in keys]


def _array(values: Sequence[int]) -> IntArray:
    return np.array(values, dtype=np.int64)
