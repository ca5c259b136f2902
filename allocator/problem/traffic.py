"""What a plan copies along each path, and for how long it keeps each pool busy."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from fractions import Fraction

from allocator.problem import cost
from allocator.problem.accesses import command_work
from allocator.problem.instance import Instance
from allocator.problem.plan import Command, CopyCommand, Plan, Traffic


def traffic(instance: Instance, plan: Plan) -> tuple[Traffic, ...]:
    """For each path that is used, in the order of first use."""
    commands, totals = plan.commands or (), defaultdict[tuple[str, str], Counter[str]](Counter)
    spills = _spills(instance, plan, commands)
    for index, copy in enumerate(commands):
        if isinstance(copy, CopyCommand):
            ends, size = _copied(plan, copy)
            totals[ends].update(copies=1, bytes=size, spill_bytes=size * (index in spills))
    return tuple(
        Traffic(*ends, total["copies"], total["bytes"], total["spill_bytes"])
        for ends, total in totals.items()
    )


def _copied(plan: Plan, copy: CopyCommand) -> tuple[tuple[str, str], int]:
    source, destination = plan.buffer_named[copy.source], plan.buffer_named[copy.destination]
    return (source.pool, destination.pool), copy.slice[1] - copy.slice[0] if copy.slice else source.size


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


def busy_cycles(instance: Instance, plan: Plan) -> dict[str, Fraction]:
    """For each pool that has a bandwidth and is used, the cycles in which it moves bytes."""
    total = defaultdict[str, Fraction](Fraction)
    limited = any(pool.read_bandwidth or pool.write_bandwidth for pool in instance.pools)
    for command in (plan.commands or ()) if limited else ():
        for pool, cycles in command_busy_cycles(instance, plan, command).items():
            total[pool] += cycles
    return dict(total)


def busy_shares(instance: Instance, plan: Plan) -> dict[str, float]:
    cycles = plan.cycles
    return (
        {pool: float(busy / cycles) for pool, busy in busy_cycles(instance, plan).items()} if cycles else {}
    )


def command_busy_cycles(instance: Instance, plan: Plan, command: Command) -> dict[str, Fraction]:
    if isinstance(command, CopyCommand):
        ends, size = _copied(plan, command)
        return cost.copy_busy_cycles(instance, instance.path_between[ends], size)
    pools = [plan.buffer_named[name].pool for name in (*command.inputs, *command.outputs)]
    return command_work(instance, plan, command).busy_cycles(instance, pools)
