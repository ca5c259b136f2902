"""Lets a kernel tile an operand itself, where not even one stripe's share fits the pool that it works in.

A plan moves whole rows, and three rows of a wide image can exceed an accelerator's innermost buffer. Such an
operand is left one hop further out, and kernels get the top of the inner pool to pass it through.
"""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from math import ceil

from allocator.base.rounding import rounded_up
from allocator.base.text import listed
from allocator.formats.notes import with_notes
from allocator.problem.instance import Instance
from allocator.problem.workload import Op, Operand, Window

_STAGING_SHARE = Fraction(1, 16)


def with_staging(instance: Instance) -> Instance:
    """The instance as it is, if every op has room for its least stripe and for its weights."""
    reserved: dict[str, int] = {}
    while True:  # What is set aside for one op may crowd out another.
        staged = {op.name: _staged(instance, op, reserved) for op in instance.ops or ()}
        crowded = {pool for _, pools in staged.values() for pool in pools} - reserved.keys()
        if not crowded:
            break
        for pool in sorted(crowded):
            reserved[pool] = int((instance.pool_named[pool].capacity or 0) * _STAGING_SHARE)
    if not reserved:
        return instance
    names = [repr(name) for name, (_, pools) in staged.items() if pools]
    areas = [f"{size:,} bytes of {pool}" for pool, size in reserved.items()]
    note = (
        f"These ops have an operand too large for the pool that they work in: {listed(names)}. It stays "
        f"further out, and their kernels must tile it through the last {listed(areas)}, which the plan "
        "leaves to them."
    )
    pools = [
        replace(pool, capacity=pool.capacity and pool.capacity - reserved.get(pool.name, 0))
        for pool in instance.pools
    ]
    return with_notes(replace(instance, pools=pools, ops=[op for op, _ in staged.values()]), note)


def _staged(instance: Instance, op: Op, reserved: Mapping[str, int]) -> tuple[Op, set[str]]:
    """The op with its largest inputs moved out of each pool that is too small, and those pools."""
    operands, crowded, moving = [*op.inputs, *op.outputs], set[str](), 0
    least = [_least_bytes(instance, each, is_striped=bool(each.window)) for each in op.inputs]
    least += [_least_bytes(instance, each, is_striped=op.has_windows) for each in op.outputs]

    def is_too_small(name: str) -> bool:
        pool = instance.pool_named[name]
        sizes = (size for size, each in zip(least, operands, strict=True) if each.pools == (name,))
        needed = sum(rounded_up(size, pool.alignment) for size in sizes)
        return pool.capacity is not None and needed + reserved.get(name, 0) > pool.capacity

    for at in sorted(range(len(op.inputs)), key=lambda at: -least[at]):
        for _ in instance.pools:
            each = operands[at]
            path = next((path for path in instance.paths if each.pools == (path.destination,)), None)
            if not (path and (is_too_small(path.destination) or _crowds(instance, each, path.source))):
                break
            operands[at] = replace(each, pools=(path.source,))
            crowded.add(path.destination)
            if path.bandwidth:
                moving += ceil(each.passes * instance.tensor_named[each.tensor].size / path.bandwidth)
    if not crowded:
        return op, crowded
    # The kernel's own copies run beside its arithmetic.
    parts = op.part_cycles and [max(each, ceil(moving / op.parts)) for each in op.part_cycles]
    cycles = 0 if parts else max(op.cycles, moving)
    return replace(op, inputs=operands[: len(op.inputs)], cycles=cycles, part_cycles=parts), crowded


def _crowds(instance: Instance, operand: Operand, pool: str) -> bool:
    """Whether sliced weights would take most of a pool on their way: only the last hop moves slices."""
    capacity = instance.pool_named[pool].capacity
    return bool(operand.slices and capacity and 2 * instance.tensor_named[operand.tensor].size > capacity)


def _least_bytes(instance: Instance, operand: Operand, *, is_striped: bool) -> int:
    tensor = instance.tensor_named[operand.tensor]
    if is_striped and tensor.rows:
        window = operand.window or Window()  # Rows that a stride skips are fetched too.
        return tensor.size // tensor.rows * min(tensor.rows, max(window.rows, ceil(window.stride)))
    return max(operand.slices or [tensor.size])
