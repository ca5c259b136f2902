"""Which commands of a plan run an op again, and what they cost."""

from allocator.problem.accesses import command_cycles
from allocator.problem.instance import Instance
from allocator.problem.plan import OpCommand, Plan
from allocator.program.lowered import Program, touched


def repeats(instance: Instance, plan: Plan) -> dict[int, int]:
    """For each command that runs an op again, by its index, the cycles that it takes if it runs alone."""
    if not instance.has_recomputation:
        return {}
    program, begun, found = Program.of(instance, plan), set[str](), {}
    for index, command in enumerate(program.commands):
        if not isinstance(command, OpCommand):
            continue
        if command.op in begun and not command.rows and not command.part:
            work = program.work(command)
            pools = [instance.pool_named[program.buffers[name].pool] for name in touched(command)]
            traffic = [
                (pool.name, transfer.cycles(instance.chip, pool))
                for pool, transfer in zip(pools, work.transfers, strict=True)
            ]
            found[index] = command_cycles(work.compute, traffic)
        begun.add(command.op)
    return found
