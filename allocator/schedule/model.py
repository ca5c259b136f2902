"""Solutions: what every solver starts from and returns. Waits, times and figures follow from them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from allocator.graph.ranges import Assignment
from allocator.problem.accesses import Stripe
from allocator.problem.workload import View


class Slot(NamedTuple):
    """A buffer of a graph, without its name or offset."""

    tensor: str
    pool: str
    size: int
    role: str
    """`home`, `copy`, `stream` (a single buffer for slices), `half0` or `half1`."""
    ring: int = 0
    """If it is a ring, how many rows it holds."""


class OpStep(NamedTuple):
    """One part of an op, with a slot for each operand."""

    op: str
    part: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    stripe: Stripe | None = None

    @property
    def slots(self) -> tuple[int, ...]:
        return self.inputs + self.outputs


class CopyStep(NamedTuple):
    """A copy between two slots, of the whole tensor or of a byte range."""

    source: int
    destination: int
    slice: tuple[int, int] | None = None

    @property
    def inputs(self) -> tuple[int]:
        return (self.source,)

    @property
    def outputs(self) -> tuple[int]:
        return (self.destination,)

    @property
    def slots(self) -> tuple[int, int]:
        return self.source, self.destination


Step: TypeAlias = OpStep | CopyStep


@dataclass(frozen=True, eq=False)
class Schedule:
    """The solution of a graph: its buffers, and steps that give the right result when run one at a time."""

    slots: Sequence[Slot]
    steps: Sequence[Step]
    times: Sequence[tuple[int, int]] | None = None
    """When each step is meant to run, in any unit, which guides the packer. `None` is one at a time."""
    offsets: Mapping[int, int] = field(default_factory=dict)
    """By slot, for the pools that are packed. A plan needs them all."""
    views: Collection[tuple[str, View]] = ()
    """The ops and views that the packer is to share, where it can. In the end only the offsets say."""

    def ordered_by(self, times: Sequence[tuple[int, int]]) -> "Schedule":
        """The same steps, listed by these times."""
        order = sorted(range(len(self.steps)), key=times.__getitem__)
        return replace(self, steps=[self.steps[at] for at in order], times=[times[at] for at in order])

    @property
    def op_order(self) -> list[str]:
        return list(dict.fromkeys(step.op for step in self.steps if isinstance(step, OpStep)))


Solution: TypeAlias = Assignment | Schedule
