"""The length of a run with shared pools, in exact arithmetic and from the instance's own fields."""

from collections import Counter
from fractions import Fraction
from math import ceil


def _accesses(instance, plan, command):
    """Each as a pool, a way, bytes, a run length and a number of passes."""
    pool = {buffer.name: instance.pool_named[buffer.pool] for buffer in plan.buffers}
    if hasattr(command, "source"):
        low, high = command.slice or (0, instance.tensor_named[command.tensor].size)
        return [
            (pool[command.source], "read", high - low, None, 1),
            (pool[command.destination], "write", high - low, None, 1),
        ]
    op, found = instance.op_named[command.op], []
    for (way, operand), name in zip(op.operands, command.inputs + command.outputs, strict=True):
        size = operand.slices[command.part] if operand.slices else instance.tensor_named[operand.tensor].size
        found.append(
            (
                pool[name],
                way,
                size,
                operand.run,
                Fraction(operand.passes) / (1 if operand.slices else op.parts),
            )
        )
    return found


def busy(instance, plan, command):
    total = Counter()
    for pool, way, size, run, passes in _accesses(instance, plan, command):
        if pool.shared and size and passes and (bandwidth := getattr(pool, f"{way}_bandwidth")):
            run = min(run or size, size)
            moved = passes * Fraction(size, run) * ceil(Fraction(run, pool.burst)) * pool.burst
            total[pool.name] += (
                moved / bandwidth * (Fraction(instance.clock_hz) / pool.clock_hz if pool.clock_hz else 1)
            )
    return total


def replayed_cycles(instance, plan, engines, durations):
    """`durations` are those of the commands when each runs alone."""
    commands, left, now = plan.commands, dict(enumerate(map(Fraction, durations))), Fraction(0)
    loads = [
        {p: time / alone for p, time in busy(instance, plan, c).items()}
        for c, alone in zip(commands, durations, strict=True)
    ]
    while left:
        running = [
            i
            for i in left
            if not left.keys() & set(commands[i].waits)
            and not any(engines[j] == engines[i] for j in left if j < i)
        ]
        slowdown = {
            i: max([1, *(sum(loads[j].get(p, 0) for j in running) for p in loads[i])]) for i in running
        }
        step = min(left[i] * slowdown[i] for i in running)
        now += step
        for i in running:
            left[i] -= step / slowdown[i]
            if not left[i]:
                del left[i]
    return ceil(now)
