"""Vela's own file as an instance: one op, whose workspace is all the memory that the file asks for."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

from allocator.problem.instance import Instance
from allocator.problem.objective import Figures, Weights
from allocator.problem.plan import Buffer, OpCommand, Plan
from allocator.problem.plan_fields import figure
from allocator.problem.workload import Op, Operand, Tensor

_OP = "vela"


def as_one_op(instance: Instance, sizes: Mapping[str, int], cycles: int) -> Instance:
    """The instance's hardware, with that op in place of its own. `sizes` is by pool."""
    pools = [pool.name for pool in instance.pools if pool.kind == "scratch"]
    tensors = [Tensor(f"{_OP}.{pool}", sizes.get(pool, 0), kind="intermediate", home=pool) for pool in pools]
    op = Op(_OP, outputs=[Operand(tensor.name, passes=0) for tensor in tensors], cycles=cycles)
    return replace(instance, tensors=tensors, ops=[op], events=None)


def only_plan(instance: Instance, weights: Weights) -> Plan:
    """The plan of an instance from `as_one_op`. It claims no bound, since other files may do better."""
    (op,) = instance.ops or ()
    buffers = tuple(Buffer(t.name, t.name, t.home or "", 0, t.size, (0, 1)) for t in instance.tensors)
    pools = {pool.name: 0 for pool in instance.pools} | {buffer.pool: buffer.size for buffer in buffers}
    peak = Fraction(sum(pool.peak_weight * pools[pool.name] for pool in instance.pools))
    outputs = tuple(buffer.name for buffer in buffers)
    return Plan(
        status="feasible",
        weights=weights,
        objective=figure(Figures(peak, op.cycles).weighted(weights)),
        bound=0,
        peak=figure(peak),
        cycles=op.cycles,
        pools=pools,
        buffers=buffers,
        commands=(OpCommand(op=op.name, outputs=outputs, engine=op.engine, start=0, end=op.cycles),),
        found_by="Vela",
    )
