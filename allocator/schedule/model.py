"""Solutions: what every solver starts from and returns. Waits, times and figures follow from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from allocator.graph.ranges import Assignment


class Slot(NamedTuple):
    """A buffer of a graph, without its name or offset."""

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

    @property
    def inputs(self) -> tuple[int]:
        return (self.source,)

    @property
    def outputs(self) -> tuple[int]:
        return (self.destination,)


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

    def ordered_by(self, times: Sequence[tuple[int, int]]) -> "Schedule":
        """The same steps, listed by these times."""
        order = sorted(range(len(self.steps)), key=times.__getitem__)
        return replace(self, steps=[self.steps[at] for at in order], times=[times[at] for at in order])

    @property
    def op_order(self) -> list[str]:
        return [step.op for step in self.steps if isinstance(step, OpStep) and not step.part]


Solution: TypeAlias = Assignment | Schedule
