"""A buffer that a plan may or may not have."""

from dataclasses import dataclass, field
from typing import TypeAlias

from ortools.sat.python.cp_model import IntVar

from allocator.cpsat.model import Expression
from allocator.graph.records import Value
from allocator.schedule.steps import COPY

Choice: TypeAlias = dict["OptionalBuffer", IntVar]
"""A literal for each buffer that might be the one."""


@dataclass(eq=False)
class OptionalBuffer:
    """A candidate buffer. If `present`, it owns its bytes from `start` to `end`."""

    value: Value
    pool: int
    size: int
    present: IntVar
    start: IntVar
    end: Expression
    role: str = COPY
    ready: Expression = 0
    """When a whole copy is complete."""
    sources: Choice = field(default_factory=dict)
    needed_by: list[IntVar] = field(default_factory=list)
