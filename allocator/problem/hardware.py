"""A chip's memories, and the paths along which data can be copied between them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Literal

from allocator.base.pickling import public
from allocator.problem.declarations import (
    Count,
    JsonKey,
    Meta,
    Name,
    PositiveSize,
    Rate,
    Real,
    size,
    validate,
)


@public
@dataclass(frozen=True, slots=True)
class Pool:
    """A memory. A capacity or bandwidth of `None` is unlimited.

    Its size, which the capacity limits, is the largest `offset + size` in it. A buffer's address is
    `base + offset`. Only a constant's home can lie in a `constant` pool.
    """

    name: Annotated[Name, "Unique among pools."]
    _: KW_ONLY
    kind: Annotated[Literal["scratch", "constant"], "A constant pool is read-only."] = "scratch"
    capacity: Annotated[Annotated[int, size(0, 2**62)] | None, "Its limit. Default: unbounded."] = None
    base: Annotated[int, size(0, 2**64 - 1), "The address of offset 0."] = 0
    alignment: Annotated[PositiveSize, "Every buffer's address is a multiple of this."] = 1
    weight: Annotated[Real | None, "What one byte adds to the peak. Default: 1, or 0 if constant."] = None
    read_bandwidth: Annotated[Rate | None, "Bytes a cycle of its own clock. Default: unlimited."] = None
    write_bandwidth: Annotated[Rate | None, "Bytes a cycle of its own clock. Default: unlimited."] = None
    read_latency: Annotated[Count, "Cycles of its own clock."] = 0
    write_latency: Annotated[Count, "Cycles of its own clock."] = 0
    burst: Annotated[PositiveSize, "Bytes move in whole bursts of this size."] = 1
    clock_hz: Annotated[Rate | None, "Its own clock. Needs the top-level clock_hz."] = None
    shared: Annotated[bool, "It has one port: commands that use it at once divide its bandwidth."] = False
    meta: Meta = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        validate(self, f"pool {self.name!r}")

    @property
    def peak_weight(self) -> Fraction:
        """What one byte adds to the peak: `weight`, or the default for the pool's kind."""
        return Fraction(self.kind == "scratch") if self.weight is None else Fraction(self.weight)


@public
@dataclass(frozen=True, slots=True)
class Path:
    """A link along which an engine copies from one pool to another, in that direction only.

    A pair of pools is listed once. Its bandwidth and latency are on the instance's clock.
    """

    source: Annotated[Name, JsonKey("from"), "The pool that is read."]
    destination: Annotated[Name, JsonKey("to"), "The pool that is written."]
    _: KW_ONLY
    engine: Annotated[Name, "What performs the copy."] = "dma"
    bandwidth: Annotated[Rate | None, "Bytes a cycle. Default: unlimited."] = None
    latency: Annotated[Count, "Cycles for each copy."] = 0
    meta: Meta = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        validate(self, f"path {self.source!r} -> {self.destination!r}")


@dataclass(frozen=True, eq=False)
class Chip:
    """The hardware of an instance: all that timing a plan needs to know."""

    pools: Sequence[Pool]
    paths: Sequence[Path]
    clock_hz: Real | None
    events: int | None

    @cached_property
    def pool_named(self) -> Mapping[str, Pool]:
        return {pool.name: pool for pool in self.pools}

    @cached_property
    def path_between(self) -> Mapping[tuple[str, str], Path]:
        return {(path.source, path.destination): path for path in self.paths}

    @cached_property
    def has_contention(self) -> bool:
        """Whether a command can slow another down."""
        return any(map(is_contended, self.pools))

    def peak(self, sizes: Mapping[str, int]) -> Fraction:
        """The weighted sum of the pools' sizes, which are given by name."""
        return sum((pool.peak_weight * sizes.get(pool.name, 0) for pool in self.pools), Fraction())


def is_contended(pool: Pool) -> bool:
    """Whether commands that use a pool at once slow each other down."""
    return pool.shared and bool(pool.read_bandwidth or pool.write_bandwidth)


def is_free(pool: Pool) -> bool:
    """Whether a pool's bytes cost nothing, since it has neither a weight nor a capacity."""
    return pool.capacity is None and not pool.peak_weight


def roominess(pool: Pool) -> tuple[bool, Fraction, int]:
    """A key that is larger for pools in which it costs less to keep data."""
    return pool.capacity is None, -pool.peak_weight, pool.capacity or 0
