"""Lowers a solution to a plan, and reads a schedule back from a plan."""

from dataclasses import replace
from fractions import Fraction

from allocator.base.errors import FalseProofError
from allocator.graph.ranges import Assignment
from allocator.problem.accesses import Stripe
from allocator.problem.instance import Instance, Weights
from allocator.problem.objective import Figures
from allocator.problem.plan import OpCommand, Plan, figure
from allocator.problem.traffic import traffic
from allocator.schedule import ranges
from allocator.schedule.commands import buffers_and_commands
from allocator.schedule.figures import peak_of, pool_sizes
from allocator.schedule.model import CopyStep, OpStep, Schedule, Slot, Solution, Step


def to_plan(instance: Instance, solution: Solution, weights: Weights, bound: Fraction) -> Plan:
    """The plan is not yet checked."""
    if isinstance(solution, Assignment):
        sizes, cycles = solution.sizes, solution.cycles
        buffers, commands = ranges.buffers(instance, solution), None
    else:
        buffers, commands = buffers_and_commands(instance, solution)
        sizes, cycles = pool_sizes(instance, solution), max((c.end or 0 for c in commands), default=0)
    peak = peak_of(instance, sizes)
    objective = Figures(peak, cycles).weighted(weights)
    FalseProofError.unless_below("objective", bound, objective)
    plan = Plan(
        status="optimal" if bound == objective else "feasible",
        space=instance.space,
        weights=weights,
        objective=figure(objective),
        bound=figure(bound),
        peak=figure(peak),
        cycles=cycles,
        pools={pool.name: sizes.get(pool.name, 0) for pool in instance.pools},
        buffers=buffers,
        commands=commands,
    )
    return replace(plan, traffic=traffic(instance, plan) or None) if commands and instance.paths else plan


def schedule_of(plan: Plan) -> Schedule:
    """Anyone's plan of a graph. Raises `KeyError` if a command names a buffer that is not there."""
    index = {buffer.name: position for position, buffer in enumerate(plan.buffers)}
    steps: list[Step] = [
        OpStep(
            c.op,
            c.part or 0,
            tuple(index[b] for b in c.inputs),
            tuple(index[b] for b in c.outputs),
            c.rows and Stripe(*c.rows, c.part is not None),
        )
        if isinstance(c, OpCommand)
        else CopyStep(index[c.source], index[c.destination], c.slice)
        for c in plan.commands or ()
    ]
    roles = {index[b.name]: "home" for b in plan.buffers if b.name == b.tensor}
    streams = {step.destination for step in steps if isinstance(step, CopyStep) and step.slice} - roles.keys()
    first_parts = {step.op: step.inputs for step in steps if isinstance(step, OpStep) and step.part == 0}
    for step in (step for step in steps if isinstance(step, OpStep) and step.part == 1):
        for even, odd in zip(first_parts.get(step.op, ()), step.inputs, strict=False):
            if even in streams and odd in streams and not plan.buffers[even].ring:
                roles |= {even: "stream"} if even == odd else {even: "half0", odd: "half1"}
    slots = [
        Slot(b.tensor, b.pool, b.size, roles.get(at, "copy"), b.ring or 0)
        for at, b in enumerate(plan.buffers)
    ]
    return Schedule(slots, steps, offsets={at: buffer.offset for at, buffer in enumerate(plan.buffers)})
