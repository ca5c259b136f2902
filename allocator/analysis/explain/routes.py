"""Finds a tensor that cannot get where it is needed, whatever the capacities."""

from collections.abc import Sequence

from allocator.analysis.explain.wording import names
from allocator.graph.records import Use, Value
from allocator.graph.routes import reachable, successors
from allocator.graph.tables import Tables
from allocator.problem.homes import home_pools
from allocator.problem.instance import Instance
from allocator.problem.plan import Explanation
from allocator.problem.workload import Tensor


def stranded_tensor(instance: Instance, tables: Tables | None) -> Explanation | None:
    """A tensor that no choice of pools and copies gets to where it is needed."""
    for tensor in instance.tensors:
        if tensor.pools and not home_pools(instance.chip, tensor):
            return _read_only(tensor, tensor.pools)
    if all(pool.kind == "constant" for pool in instance.pools):
        for tensor in instance.tensors:
            if tensor.kind != "constant":
                return _read_only(tensor, list(instance.pool_named))
    stranded = [value for value in tables.values if not value.candidates.origins] if tables else []
    for value in stranded:
        if found := _blame(instance, instance.tensor_named[value.name], value.uses):
            return found
    # A required sharing strands its input if its output is stranded, so the last is the cause.
    return next(filter(None, map(_not_in_place, reversed(stranded))), None)


def _not_in_place(value: Value) -> Explanation | None:
    for task in dict.fromkeys(use.task for use in value.uses):
        for sharing in (each for each in task.sharings if each.required):
            old, new = task.uses[sharing.input].value.name, task.uses[sharing.output].value.name
            if value.name not in (old, new):
                continue
            cause = f"{old!r} cannot get to a pool in which {new!r} can be made"
            if sharing.overwrites:
                other = "it is needed afterwards and cannot be copied"
                text = f"must write {new!r} on {old!r}, but either {cause}, or {other}"
            else:
                text = f"must share the bytes of {old!r} with {new!r}, but {cause}"
            return Explanation(
                text=f"Op {task.name!r} {text}.", proved=True, op=task.name, tensors=(old, new)
            )
    return None


def _read_only(tensor: Tensor, pools: Sequence[str]) -> Explanation:
    text = f"Tensor {tensor.name!r} is not a constant, but may lie only in read-only {names(pools)}."
    return Explanation(text=text, proved=True, pool=pools[0], tensors=(tensor.name,))


def _blame(instance: Instance, tensor: Tensor, uses: Sequence[Use]) -> Explanation | None:
    """Narrows down where the tensor can start, use by use, until nowhere is left."""
    kind = instance.kinds[tensor.name]
    allowed = list(dict.fromkeys(tensor.pools or instance.pool_named))
    homes = list(home_pools(instance.chip, tensor))
    writable = [pool for pool in allowed if instance.pool_named[pool].kind == "scratch"]
    hops = [
        hop
        for hop in instance.chip.path_between
        if hop[0] in allowed and hop[1] in writable and kind != "state"
    ]
    backward = successors((destination, source) for source, destination in hops)

    def leading_to(starts: list[str], ends: Sequence[str]) -> list[str]:
        return [start for start in starts if start in reachable(ends, backward)]

    starts = writable if kind == "output" else homes
    for use in sorted(uses, key=lambda use: use.way == "read"):
        op = instance.op_named[use.task.name]
        reach = list(op.operands[use.position][1].pools or instance.pool_named)
        ends = [pool for pool in reach if pool in allowed]
        left = leading_to(starts, ends) if use.way == "read" else [pool for pool in starts if pool in ends]
        if left:
            starts = left
            continue
        if not ends:
            cause = f"the tensor may lie only in {names(allowed, 'or')}"
        elif use.way == "write":
            cause = f"the tensor must be written in {names(starts, 'or')}"
        elif kind == "state":
            cause = f"the tensor is a state in {names(starts, 'or')}, and a state is never copied"
        else:
            cause = _missing_path(instance, starts, ends, allowed)
        text = f"Op {op.name!r} can {use.way} {tensor.name!r} only in {names(reach, 'or')}, but {cause}."
        return Explanation(text=text, proved=True, pool=reach[0], op=op.name, tensors=(tensor.name,))
    if kind != "output" or leading_to(starts, homes):
        return None
    cause = _missing_path(instance, starts, homes, allowed)
    text = f"Output {tensor.name!r} must end in {names(homes, 'or')}, but {cause}."
    writer = next((use.task.name for use in uses if use.way == "write"), None)
    return Explanation(text=text, proved=True, pool=homes[0], op=writer, tensors=(tensor.name,))


def _missing_path(instance: Instance, starts: list[str], ends: list[str], allowed: list[str]) -> str:
    cause = f"no path leads from {names(starts, 'or')}, where it starts, to {names(ends, 'or')}"
    if all(instance.pool_named[pool].kind == "constant" for pool in ends):
        return f"it starts in {names(starts, 'or')}, and nothing can be copied into a read-only pool"
    return cause if len(allowed) == len(instance.pools) else f"{cause} through its pools, {names(allowed)}"
