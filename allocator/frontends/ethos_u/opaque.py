"""Vela's own file as an instance: one op, whose workspace is all the memory that the file asks for."""

from collections.abc import Mapping
from dataclasses import replace

from allocator.problem.instance import Instance
from allocator.problem.objective import Figures, Weights
from allocator.problem.plan import Buffer, OpCommand, Plan
from allocator.problem.plan_fields import figure
from allocator.problem.workload import Op, Operand, Tensor

_OP = "vela"


def as_one_op(instance: Instance, sizes: Mapping[str, int], cycles: int, digest: str = "") -> Instance:
    """The instance's hardware, with that op in place of its own. `sizes` is by pool.

    The op is named after the model's `digest`, so that its plan is not valid for another model.
    """
    weights, workspaces = list[Tensor](), list[Tensor]()
    for pool in instance.pools:
        tensor = Tensor(f"{_OP}.{pool.name}", sizes.get(pool.name, 0), kind="intermediate", home=pool.name)
        if pool.kind == "scratch":
            workspaces.append(tensor)
        else:
            weights.append(replace(tensor, kind="constant"))
    op = Op(
        f"{_OP}.{digest[:8]}" if digest else _OP,
        inputs=[Operand(tensor.name, passes=0) for tensor in weights],
        outputs=[Operand(tensor.name, passes=0) for tensor in workspaces],
        cycles=cycles,
    )
    return replace(instance, tensors=[*weights, *workspaces], ops=[op], events=None)


def only_plan(instance: Instance, weights: Weights) -> Plan:
    """The plan of an instance from `as_one_op`. It claims no bound, since other files may do better."""
    (op,) = instance.ops or ()
    buffers = tuple(Buffer(t.name, t.name, t.home or "", 0, t.size, (0, 1)) for t in instance.tensors)
    pools = {pool.name: 0 for pool in instance.pools} | {buffer.pool: buffer.size for buffer in buffers}
    peak = instance.chip.peak(pools)
    inputs, outputs = (tuple(operand.tensor for operand in each) for each in (op.inputs, op.outputs))
    command = OpCommand(op=op.name, inputs=inputs, outputs=outputs, engine=op.engine, start=0, end=op.cycles)
    return Plan(
        status="feasible",
        weights=weights,
        objective=figure(Figures(peak, op.cycles).weighted(weights)),
        bound=0,
        peak=figure(peak),
        cycles=op.cycles,
        pools=pools,
        buffers=buffers,
        commands=(command,),
        found_by="Vela",
    )
