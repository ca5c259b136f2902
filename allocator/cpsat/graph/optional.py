"""A buffer that a plan may or may not have."""

from dataclasses import dataclass, field
from typing import TypeAlias

from ortools.sat.python.cp_model import IntVar

from allocator.cpsat.model import Expression
from allocator.problem.workload import Tensor

Choice: TypeAlias = dict["OptionalBuffer", IntVar]
"""A literal for each buffer that might be the one."""


@dataclass(eq=False)
class OptionalBuffer:
    """If `present`, it owns its bytes from `start` to `end`."""

    tensor: Tensor
    pool: str
    size: int
    present: IntVar
    start: IntVar
    end: Expression
    role: str = "copy"
    ready: Expression = 0
    """When a whole copy is complete."""
    sources: Choice = field(default_factory=dict)
    needed_by: list[IntVar] = field(default_factory=list)
