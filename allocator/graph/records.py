"""The rows of the lifetime graph's tables. Pools and engines are numbers, and all costs are cycles."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from allocator.problem.accesses import OperandSpec, OpSpec
from allocator.problem.sharing import Sharing
from allocator.problem.workload import ALWAYS_LIVE, BODY, Kind, Way


class Link(NamedTuple):
    """A path between two pools, and the engine that copies along it."""

    source: int
    destination: int
    engine: int


@dataclass(frozen=True, eq=False, slots=True)
class Candidates:
    """The buffers that a value may have, by pool. Values that are alike have the same object."""

    origins: tuple[int, ...]
    """The pools where it can start or be written, first choice first. With none, there is no plan."""
    homes: tuple[int, ...]
    fills: Mapping[int, int]
    """For each pool that may hold any of it, how many times it may be brought there whole. That can be 0."""
    copies: tuple[Link, ...]
    rings: frozenset[int] = frozenset()
    """The pools in which it may pass through a ring."""

    @property
    def wholes(self) -> list[int]:
        """The pools in which it may lie whole."""
        return [pool for pool, count in self.fills.items() if count]


class Stream(NamedTuple):
    """A way to stream a sliced input over a link. Its buffers have these sizes, and take slices in turn."""

    link: Link
    sizes: tuple[int, ...]


@dataclass(eq=False, slots=True)
class Value:
    """Data that needs memory: a tensor, or a buffer that a transform adds."""

    name: str
    size: int
    alignment: int
    pin: int | None
    rows: int | None
    kind: Kind
    kept: bool
    """Whether it must be in its home at the end."""
    candidates: Candidates
    per_trip: bool = False
    """Whether each trip of a loop has its own."""
    index: int = field(init=False)
    uses: list["Use"] = field(init=False, repr=False)
    """Its uses, in the default order of the tasks. Those of an earlier trip's value come last."""

    @property
    def at_start(self) -> bool:
        """Whether it is in its home before any task runs."""
        return self.kind != "intermediate" and self.kind != "output"

    @property
    def permanent(self) -> bool:
        """Whether it stays in its home throughout."""
        return self.kind in ALWAYS_LIVE

    @property
    def producer(self) -> "Task | None":
        return None if self.at_start else self.uses[0].task

    @property
    def row_size(self) -> int:
        return self.size // (self.rows or 1)


@dataclass(eq=False, slots=True)
class Use:
    """An operand of a task, with the places in which the task may find it."""

    value: Value
    spec: OperandSpec
    pools: tuple[int, ...]
    streams: tuple[Stream, ...]
    cycles: Mapping[int, Sequence[int]] = field(repr=False)
    """The time of its accesses, by pool and part."""
    busy: Mapping[int, Sequence[Fraction]] = field(repr=False)
    """The time for which its accesses keep the pool from others, by pool and part."""
    initial: "Use | None" = None
    """What the first trips of a loop read instead, if it has a distance."""
    task: "Task" = field(init=False, repr=False)
    position: int = field(init=False)
    """Its place among the task's uses."""

    @property
    def way(self) -> Way:
        return self.spec.way

    @property
    def stream_links(self) -> list[Link]:
        """The links over which its slices can be streamed."""
        return list(dict.fromkeys(stream.link for stream in self.streams))

    @property
    def is_banked(self) -> bool:
        """Whether the buffers of one stream may lie in different pools, as banks."""
        return (self.spec.buffers or 1) > 1 and len({each.link.destination for each in self.streams}) > 1


@dataclass(eq=False, slots=True)
class Task:
    """Work for one engine: an op, or ops that a transform runs as one."""

    name: str
    engine: int
    spec: OpSpec = field(repr=False)
    compute: Sequence[int] = field(repr=False)
    """For each part, its time if memory were free."""
    uses: Sequence[Use] = field(repr=False)
    """The inputs, then the outputs."""
    sharings: Sequence[Sharing] = field(repr=False)
    prerequisites: list["Task"] = field(repr=False)
    follows: Collection["Task"] = field(default=(), repr=False)
    """The prerequisites that must have ended even before its first stripe."""
    phase: int = BODY
    """Whether it runs before a loop, in each trip, or after it."""
    repeatable: bool = False
    """Whether it may run again, whole."""
    outlets: int = 0
    """If so, the number of pools in which it can write each output, summed."""
    index: int = field(init=False)
    """Its place in the default order."""
    dependants: list["Task"] = field(init=False, repr=False)

    @property
    def parts(self) -> int:
        return len(self.compute)

    @property
    def inputs(self) -> list[Use]:
        return [use for use in self.uses if use.spec.way == "read"]

    @property
    def outputs(self) -> list[Use]:
        return [use for use in self.uses if use.spec.way == "write"]

    @property
    def views(self) -> Sequence[Sharing]:
        return self.sharings if self.sharings and not self.sharings[0].overwrites else ()

    @property
    def overlaps(self) -> Sequence[Sharing]:
        return self.sharings if self.sharings and self.sharings[0].overwrites else ()

    @property
    def has_windows(self) -> bool:
        return any(use.spec.window for use in self.uses)
