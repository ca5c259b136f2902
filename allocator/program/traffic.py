"""What a plan copies along each path, and for what share of its time it keeps each pool busy."""

from collections import defaultdict
from collections.abc import Sequence

from allocator.problem.instance import Instance
from allocator.problem.plan import Command, CopyCommand, Plan, Traffic
from allocator.program.lowered import Program


def traffic(instance: Instance, plan: Plan) -> tuple[Traffic, ...]:
    """The totals for each path that is used, in the order of first use."""
    program, sizes = Program.of(instance, plan), defaultdict[tuple[str, str], list[tuple[int, int]]](list)
    spills = _spills(instance, plan, program.commands) if program.commands else set()
    for index, copy in enumerate(program.commands):
        if isinstance(copy, CopyCommand):
            low, high = program.copied(copy)
            path = program.path(copy)
            sizes[path.source, path.destination].append((high - low, high - low if index in spills else 0))
    return tuple(
        Traffic(*ends, len(each), *map(sum, zip(*each, strict=True))) for ends, each in sizes.items()
    )


def _spills(instance: Instance, plan: Plan, commands: Sequence[Command]) -> set[int]:
    """The copies that bring bytes to a pool that has held them before, and those that serve only such."""
    buffers, spills = plan.buffer_named, set()
    held: set[tuple[object, ...]] = {
        (name, buffers[name].pool, None) for name in instance.tensor_named if instance.held_at_start(name)
    }
    for index, command in enumerate(commands):
        if isinstance(command, CopyCommand):
            place = command.tensor, buffers[command.destination].pool
            if (*place, None) in held or (*place, command.slice) in held:
                spills.add(index)
            held.add((*place, command.slice))
        else:
            held.update((buffers[name].tensor, buffers[name].pool, None) for name in command.outputs)
    needed = set(instance.kept)
    for index, command in reversed(list(enumerate(commands))):
        if not isinstance(command, CopyCommand):
            needed.update(command.inputs)
        elif command.destination not in needed:
            spills.add(index)
        elif index not in spills:
            needed.add(command.source)
    return spills


def busy_shares(instance: Instance, plan: Plan) -> dict[str, float]:
    """For each pool that has a bandwidth and is used, the share of the run in which it moves bytes."""
    if not plan.cycles:
        return {}
    return {
        pool: float(busy / plan.cycles) for pool, busy in Program.of(instance, plan).busy_cycles().items()
    }
