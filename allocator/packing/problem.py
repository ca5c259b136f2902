"""The packing problem of one pool, an offset for each buffer, and its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import gcd, lcm
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from allocator.base.errors import FalseProofError
from allocator.native.arrays import IntArray
from allocator.problem.columns import distinct
from allocator.problem.workload import Gap

UNPINNED = -1


def reduced_base(base: int, alignments: ArrayLike) -> int:
    """A base that aligns buffers the same way. The instance's checks make sure that it fits 64 bits."""
    return base and base % lcm(*distinct(np.asarray(alignments)).tolist())


class InPlacePair(NamedTuple):
    """An output and an input that may overlap although they are live together.

    `output` may lie at exactly `input`'s offset or, with a `lead`, at least that far below it.
    """

    output: int
    input: int
    lead: int | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Packing:
    """Buffers of one pool, by index. None has size 0.

    Two may not share bytes if both hold them at one time, or if they are listed in `conflicts`.
    A buffer whose start equals its end has no live range, but still counts toward the size.
    """

    sizes: IntArray
    starts: IntArray
    ends: IntArray
    alignments: IntArray
    """What each `base + offset` must be a multiple of, which includes the pool's own alignment."""
    pins: IntArray
    """Each buffer's fixed offset, or `UNPINNED`."""
    base: int = 0
    """The address of offset 0, as `reduced_base` gives it."""
    capacity: int | None = None
    gaps: Mapping[int, Sequence[Gap]] = field(default_factory=dict)
    conflicts: IntArray = field(default_factory=lambda: np.zeros((0, 2), dtype=np.int64))
    """The pairs of buffers that may not share bytes, one in each row."""
    sharings: Sequence[InPlacePair] = ()

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def grain(self) -> int:
        """A number of bytes such that valid offsets, rounded down to its multiples, are still valid."""
        windows = [edge for gaps in self.gaps.values() for gap in gaps for edge in gap.window or ()]
        leads = [sharing.lead or 0 for sharing in self.sharings]
        sizes_and_pins = np.gcd.reduce([self.sizes, np.maximum(self.pins, 0)], axis=1).tolist()
        grain = gcd(*sizes_and_pins, *windows, *leads) or 1
        alignments = distinct(self.alignments).tolist()
        while awkward := [a for a in alignments if (grain % a and a % grain) or self.base % gcd(a, grain)]:
            grain = gcd(grain, awkward[0], self.base)
        return grain

    def size(self, offsets: IntArray) -> int:
        return int((offsets + self.sizes).max(initial=0))

    def fits(self, size: int) -> bool:
        return self.capacity is None or size <= self.capacity

    def select(self, members: IntArray) -> "Packing":
        """The packing of these buffers alone, numbered in this order, with no in-place pairs."""
        if np.array_equal(members, np.arange(len(self))):
            return replace(self, sharings=())
        position = np.full(len(self), -1)
        position[members] = np.arange(len(members))
        pairs = position[self.conflicts]
        columns = ("sizes", "starts", "ends", "alignments", "pins")
        return replace(
            self,
            **{name: getattr(self, name)[members] for name in columns},
            gaps={int(position[i]): gaps for i, gaps in self.gaps.items() if position[i] >= 0},
            conflicts=pairs[(pairs >= 0).all(axis=1)],
            sharings=(),
        )


@dataclass(frozen=True, eq=False)
class Packed:
    """The best offsets found, which may exceed the capacity, and a proved bound on any size.

    `offsets` is `None` only if the pins clash or are misaligned, so that nothing can work.
    """

    offsets: IntArray | None
    size: int
    bound: int

    def __post_init__(self) -> None:
        if self.offsets is not None:
            FalseProofError.unless_below("pool size", self.bound, self.size)
