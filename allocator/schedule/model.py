"""What every solver returns. Waits, times and figures all follow from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from allocator.graph.ranges import Assignment


class Slot(NamedTuple):
    """A buffer of a graph that has its pool, but no offset yet."""

    tensor: str
    pool: str
    size: int
    role: str
    """`home`, `copy`, `stream` (a single buffer for slices), `half0` or `half1`."""


class OpStep(NamedTuple):
    """One part of an op, with a slot for each operand."""

    op: str
    part: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class CopyStep(NamedTuple):
    """A copy between two slots, of the whole tensor or of a byte range."""

    source: int
    destination: int
    slice: tuple[int, int] | None = None


Step: TypeAlias = OpStep | CopyStep


@dataclass(frozen=True)
class Schedule:
    """A graph's buffers, and steps that give the right result when run one at a time."""

    slots: Sequence[Slot]
    steps: Sequence[Step]


@dataclass(frozen=True)
class Draft:
    """A schedule that still has to be packed."""

    schedule: Schedule
    times: Sequence[tuple[int, int]] | None = None
    """When each step is meant to run, in any unit. `None` is one at a time."""
    offsets: Mapping[int, int] = field(default_factory=dict)
    """Those of the slots in pools that are packed already."""


@dataclass(frozen=True, eq=False)
class Placement:
    """The decisions for a graph: a schedule, and an offset for each of its slots."""

    schedule: Schedule
    offsets: Sequence[int]


Decisions: TypeAlias = Assignment | Placement
