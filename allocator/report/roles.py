"""What each buffer is for, as far as the instance and the commands show it."""

import re
from collections import defaultdict
from collections.abc import Iterator

from allocator.problem.instance import Instance
from allocator.problem.plan import CopyCommand, OpCommand, Plan

_OF_KIND = {"input": "input or output", "output": "input or output", "constant": "constant", "state": "state"}
_FIRST_HALF = re.compile(r"(?<![a-z])half0(?!\d)")


def double_buffers(plan: Plan) -> list[tuple[str, str]]:
    """The names of each pair of halves. Live ranges have no commands, so there only names can tell."""
    if plan.commands is not None:
        return list(dict.fromkeys(_alternating(plan)))
    names = {buffer.name for buffer in plan.buffers if "half" in buffer.name}
    pairs = ((name, _FIRST_HALF.sub("half1", name)) for name in sorted(names))
    return [(first, second) for first, second in pairs if second != first and second in names]


def roles(instance: Instance, plan: Plan) -> list[str]:
    """For each buffer, a key of `theme.FILLS`. Halves count as single buffers here."""
    streamed = {c.destination for c in plan.commands or () if isinstance(c, CopyCommand) and c.slice}
    found = []
    for buffer in plan.buffers:
        tensor = instance.tensor_named[buffer.tensor]
        if buffer.name == tensor.name:
            kind = tensor.kind if instance.ops is None else instance.kinds[tensor.name]
            found.append(_OF_KIND.get(kind or "", "tensor"))
        else:
            found.append("single buffer" if buffer.name in streamed else "copy")
    return found


def _alternating(plan: Plan) -> Iterator[tuple[str, str]]:
    """The two buffers, wherever the parts of an op read an input from each by turns."""
    read: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
    for command in plan.commands or ():
        if isinstance(command, OpCommand):
            for position, name in enumerate(command.inputs):
                read[command.op, position].append(name)
    for names in read.values():
        even, odd = set(names[::2]), set(names[1::2])
        if len(even) == len(odd) == 1 and even != odd:
            yield names[0], names[1]
