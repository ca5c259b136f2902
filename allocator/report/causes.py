"""The buffers and commands that an explanation of a pool's size refers to."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from allocator.base.text import printable
from allocator.problem.instance import Instance
from allocator.problem.plan import Explanation, OpCommand, Plan
from allocator.program.occupancy import Fullest, Occupancy

ExplainSize: TypeAlias = Callable[[Instance, Plan, Occupancy, str], Explanation]
"""A function that says what sets a pool's size. It is passed in, since pictures may not import it."""


class Cause(NamedTuple):
    """What sets a pool's size, with indices into the plan's buffers, largest first, and commands."""

    text: str
    buffers: list[int]
    commands: list[int]


def cause_of(plan: Plan, explanation: Explanation, fullest: Fullest) -> Cause:
    own = {i: b for i, b in enumerate(plan.buffers) if b.pool == explanation.pool and b.size}
    # In a graph, a tensor may have other copies in the pool at other times.
    names = set(explanation.tensors) if plan.commands is None else {e.buffer.name for e in fullest.intervals}
    buffers = {index for index, buffer in own.items() if buffer.name in names}
    highest = max(own, key=lambda index: own[index].offset + own[index].size)
    if fullest.load < own[highest].offset + own[highest].size:
        buffers.add(highest)  # A pin or fragmentation may put a buffer of another time on top.
    commands = [
        index
        for index, command in enumerate(plan.commands or ())
        if isinstance(command, OpCommand) and command.op == explanation.op
    ]
    largest_first = sorted(buffers, key=lambda index: (-own[index].size, index))
    return Cause(printable(explanation.text), largest_first, commands)
