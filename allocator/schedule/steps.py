"""What a schedule is made of: slots, and the steps that fill and read them."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from allocator.graph.records import Task, Value
from allocator.problem.accesses import Stripe

HOME, COPY, AGAIN = "home", "copy", "again"


class Slot(NamedTuple):
    """A buffer of a graph, without its name or offset."""

    value: Value
    pool: int
    size: int
    role: str
    """What the slot is for: `HOME`, `COPY`, `AGAIN` for another run's output, or a stream's buffer."""
    ring: int = 0
    """The number of rows that it holds if it is a ring, or else 0."""

    @property
    def pin(self) -> int | None:
        return self.value.pin if self.role == HOME else None


class OpStep(NamedTuple):
    """One part or stripe of a task, with a slot for each operand."""

    task: Task
    part: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    stripe: Stripe | None = None

    @property
    def slots(self) -> tuple[int, ...]:
        return self.inputs + self.outputs


class CopyStep(NamedTuple):
    """A copy between two slots, of the whole value or of a range of its bytes."""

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


def first_run_ends(steps: Sequence[Step]) -> dict[Task, int]:
    """For each task, the position of the last step of its first run."""
    ends: dict[Task, int] = {}
    for position, step in enumerate(steps):
        if isinstance(step, OpStep) and (step.part or step.stripe or step.task not in ends):
            ends[step.task] = position
    return ends
