"""The small plans that lie inside a model's own: those of its subgraphs, and of its loops' blocks."""

from collections.abc import Mapping
from typing import TypeAlias

from allocator import checker, portfolio
from allocator.base.errors import InvalidPlanError
from allocator.portfolio.options import SolveOptions
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, InnerPlan, OpCommand, Plan

Recorded: TypeAlias = Mapping[str, InnerPlan]
"""The inner plans that a plan has recorded, by their names."""


def quick_plan(instance: Instance, seconds: float) -> Plan:
    """The plan of least peak that so much counted work finds, which is the same on every machine."""
    return portfolio.solve(instance, SolveOptions(time_limit=seconds, objective="peak", reproducible=True))


def inner_plan(name: str, instance: Instance, recorded: Recorded, seconds: float) -> InnerPlan:
    """The recorded plan of that name, once the checker has passed it. If there is none, a new one."""
    if name in recorded:
        try:
            checker.check_safety(instance, as_plan(instance, recorded[name]))
        except InvalidPlanError as error:
            raise InvalidPlanError([f"in {name}, {problem}" for problem in error.problems]) from None
        return recorded[name]
    plan = quick_plan(instance, seconds)
    offsets = {buffer.name: buffer.offset for buffer in plan.buffers}
    return InnerPlan(name, offsets, None if plan.commands is None else order_of(plan))


def order_of(plan: Plan) -> tuple[str, ...]:
    """The ops of a plan, in the order in which they start."""
    return tuple(dict.fromkeys(each.op for each in plan.commands or () if isinstance(each, OpCommand)))


def as_plan(instance: Instance, inner: InnerPlan) -> Plan:
    """An inner plan as an ordinary one. It has no copies, so each operand is its tensor's home."""
    buffers = [
        Buffer(tensor.name, tensor.name, tensor.home or instance.pools[0].name, offset, tensor.size)
        for tensor in instance.tensors
        if (offset := inner.offsets.get(tensor.name)) is not None
    ]
    if instance.ops is None:
        return Plan(status="feasible", buffers=buffers)
    commands = tuple(
        OpCommand(
            op=op.name,
            inputs=tuple(operand.tensor for operand in op.inputs),
            outputs=tuple(operand.tensor for operand in op.outputs),
        )
        for op in map(instance.op_named.get, inner.order or ())
        if op
    )
    return Plan(status="feasible", buffers=buffers, commands=commands)
