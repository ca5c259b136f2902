"""The lifetime graph of a live-range instance, as arrays with one row for each tensor."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from allocator.native.arrays import IntArray
from allocator.packing.problem import UNPINNED, Packing, reduced_base
from allocator.problem import cost
from allocator.problem.columns import Columns, Mask, distinct
from allocator.problem.hardware import Chip
from allocator.problem.holdings import gap_table
from allocator.problem.homes import home_pools
from allocator.problem.plan import Buffer, home_buffers
from allocator.problem.workload import ALWAYS_LIVE, Gap, Tensor, Way

CycleTable: TypeAlias = NDArray[np.int64 | np.object_]
"""An array of cycles by tensor and pool. It holds Python integers if sums could pass 64 bits."""

NO_POOL = -1
_LONGEST_HORIZON = 2**40


@dataclass(frozen=True, eq=False)
class Assignment:
    """The decisions for live ranges: each tensor's pool, by index, and its offset."""

    ranges: "LiveRanges"
    pools: IntArray
    offsets: IntArray

    @cached_property
    def sizes(self) -> dict[str, int]:
        tops = np.where(self.ranges.sizes > 0, self.offsets + self.ranges.sizes, 0)
        return {p.name: int(tops[self.pools == i].max(initial=0)) for i, p in enumerate(self.ranges.pools)}

    @cached_property
    def cycles(self) -> int:
        return int(self.ranges.cycles[np.arange(len(self.pools)), self.pools].sum())

    @property
    def extent(self) -> tuple[int, int]:
        """How many buffers and commands its plan has."""
        return len(self.pools), 0

    def buffers(self) -> Columns[Buffer]:
        names = np.array([pool.name for pool in self.ranges.pools], dtype=object)
        return home_buffers(self.ranges.tensors, names[self.pools].tolist(), self.offsets)


class LiveRanges:
    """The tensors of a live-range instance, as arrays. Times keep the instance's order but not its values.

    A `constant` or `state` tensor spans them all. It may not share bytes even with a tensor that
    is never live, so each of those then gets a moment of its own after the end.
    """

    def __init__(
        self, chip: Chip, tensors: Sequence[Tensor], removed: Collection[tuple[str, str]] = ()
    ) -> None:
        """Tabulates the tensors, without the candidates in `removed`: pairs of a tensor and a pool."""
        self.chip, self.pools = chip, chip.pools
        self.tensors = tensors = Columns.of(Tensor, tensors)
        self.sizes, self.alignments = tensors.array("size"), tensors.array("alignment", 1)
        self.pins, self.hints = tensors.array("offset", UNPINNED), tensors.array("hint", -1)
        self.always_live = tensors.having("kind", ALWAYS_LIVE)
        self.gaps: dict[int, Sequence[Gap]] = tensors.sparse("gaps")
        for index in np.flatnonzero(self.always_live).tolist():
            self.gaps.pop(index, None)
        self.starts, self.ends = self._times(*tensors.spans("live"))
        if self.always_live.any():
            self._span_everything()
        self.conflicts = self._conflicts()
        self.preferences = self._preferences(removed)
        """For each tensor, its candidate pools, first choice first, and then `NO_POOL`."""
        self.allowed: Mask = np.stack([self._can_hold(pool) for pool in range(len(self.pools))], axis=1)
        """Whether each pool is a candidate that could hold the tensor if it held nothing else."""

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def cycles(self) -> CycleTable:
        if not any(
            cost.access_cycles(self.chip, pool, way, 1) for pool in self.pools for way in get_args(Way)
        ):
            return np.broadcast_to(0, self.allowed.shape)
        samples, group = self.tensors.groups("size", "reads", "writes", "run", "kind")
        rows = [[cost.residence_cycles(self.chip, tensor, pool) for pool in self.pools] for tensor in samples]
        total = sum(sum(row) * count for row, count in zip(rows, np.bincount(group).tolist(), strict=True))
        return np.array(rows, dtype=np.int64 if total < 2**62 else object).reshape(-1, len(self.pools))[group]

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
        return np.asarray(self.preferences[rows, usable.argmax(axis=1)], dtype=np.int64)

    def members(self, chosen: Mask) -> IntArray:
        """The indices of those of the chosen tensors that take room."""
        return np.flatnonzero(chosen & (self.sizes > 0))

    def packing(self, pool: int, members: IntArray) -> Packing:
        memory, alignments = self.pools[pool], self._alignments_in(pool)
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
        """Makes an assignment from copies of the arrays, ignoring what they say of a tensor of size 0."""
        empty = self.sizes == 0
        pools = np.where(empty, self.first_choices, pools)
        return Assignment(self, pools, np.where(empty, np.maximum(self.pins, 0), offsets))

    def _times(self, starts: IntArray, ends: IntArray) -> tuple[IntArray, IntArray]:
        """Brings the times, those of the gaps too, into a range in which no length overflows."""
        if starts.min(initial=0) >= 0 and ends.max(initial=0) <= _LONGEST_HORIZON:
            return starts, ends
        times = distinct(np.concatenate([starts, ends, *gap_table(self.gaps)[1:3]]))
        for index, gaps in self.gaps.items():
            self.gaps[index] = [Gap(tuple(times.searchsorted(gap.live).tolist()), gap.window) for gap in gaps]
        return times.searchsorted(starts), times.searchsorted(ends)

    def _span_everything(self) -> None:
        self.starts, self.ends = self.starts.copy(), self.ends.copy()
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
        """The listed conflicts, each once, but for pairs that other rules keep apart or that take no room."""
        one, other = self.tensors.references("conflicts")
        if not len(one):
            return np.zeros((0, 2), dtype=np.int64)
        matters = (self.sizes > 0) & ~self.always_live
        keys = np.minimum(one, other) * len(self) + np.maximum(one, other)
        keys = keys[matters[one] & matters[other] & (one != other)]
        return np.stack(np.divmod(distinct(keys), len(self)), axis=1)

    def _preferences(self, removed: Collection[tuple[str, str]]) -> NDArray[np.int8]:
        number = {pool.name: index for index, pool in enumerate(self.pools)}
        samples, group = self.tensors.groups("home", "pools", "kind")
        table = np.full((len(samples), len(self.pools)), NO_POOL, dtype=np.int8)
        for row, tensor in zip(table, samples, strict=True):
            names = home_pools(self.chip, tensor)
            row[: len(names)] = [number[name] for name in names]
        table = table[group]
        for index, (_, pool) in zip(self.tensors.find([name for name, _ in removed]), removed, strict=True):
            left = [each for each in table[index].tolist() if each != number[pool]]
            table[index] = left + [NO_POOL] * (len(self.pools) - len(left))
        return table

    def _alignments_in(self, pool: int) -> IntArray:
        alignment = self.pools[pool].alignment
        return self.alignments if alignment == 1 else np.lcm(self.alignments, alignment)

    def _can_hold(self, pool: int) -> Mask:
        memory, alignments = self.pools[pool], self._alignments_in(pool)
        lowest = -(np.uint64(memory.base) % alignments.astype(np.uint64)).astype(np.int64) % alignments
        offsets = np.where(self.pins == UNPINNED, lowest, self.pins)
        fits = offsets % alignments == lowest
        if memory.capacity is not None:
            fits &= offsets + self.sizes <= memory.capacity
        return np.asarray((self.preferences == pool).any(axis=1) & (fits | (self.sizes == 0)))
