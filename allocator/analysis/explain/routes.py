"""Finds a tensor that cannot get where it is needed, whatever the capacities."""

from collections.abc import Sequence

import networkx as nx

from allocator.analysis.explain.wording import names
from allocator.graph.candidates import home_pools
from allocator.graph.lifetimes import lifetime_graph
from allocator.graph.model import Use
from allocator.problem.instance import Instance
from allocator.problem.plan import Explanation
from allocator.problem.workload import Tensor


def stranded_tensor(instance: Instance) -> Explanation | None:
    for tensor in instance.tensors:
        if tensor.pools and not home_pools(instance, tensor):
            return _read_only(tensor, tensor.pools)
    if all(pool.kind == "constant" for pool in instance.pools):
        for tensor in instance.tensors:
            if tensor.kind != "constant":
                return _read_only(tensor, list(instance.pool_named))
    if instance.ops is None:
        return None
    graph = lifetime_graph(instance)
    stranded = {name: uses for name, uses in graph.uses.items() if not graph.candidates[name].origins}
    for name, uses in stranded.items():
        if found := _blame(instance, instance.tensor_named[name], uses):
            return found
    overwritten = {
        (use.op.name, use.position): use
        for uses in stranded.values()
        for use in uses
        if use.position in use.op.accumulators
    }
    ordered = (
        overwritten.get((op, at))
        for op in reversed(graph.op_order)
        for at in instance.op_named[op].accumulators
    )
    return next((_not_in_place(use) for use in ordered if use), None)


def _not_in_place(use: Use) -> Explanation:
    old, new = use.operand.tensor, use.op.operands[use.op.accumulators[use.position]][1].tensor
    text = (
        f"Op {use.op.name!r} must write {new!r} on {old!r}, but either {old!r} cannot get to a pool in which "
        f"{new!r} can be made, or it is needed afterwards and cannot be copied."
    )
    return Explanation(text=text, proved=True, op=use.op.name, tensors=(old, new))


def _read_only(tensor: Tensor, pools: Sequence[str]) -> Explanation:
    text = f"Tensor {tensor.name!r} is not a constant, but may lie only in read-only {names(pools)}."
    return Explanation(text=text, proved=True, pool=pools[0], tensors=(tensor.name,))


def _blame(instance: Instance, tensor: Tensor, uses: Sequence[Use]) -> Explanation | None:
    """Narrows down where the tensor can start, use by use, until nowhere is left."""
    kind = instance.kinds[tensor.name]
    allowed = list(dict.fromkeys(tensor.pools or instance.pool_named))
    homes = list(home_pools(instance, tensor))
    writable = [pool for pool in allowed if instance.pool_named[pool].kind == "scratch"]
    copies: nx.DiGraph[str] = nx.DiGraph()
    copies.add_nodes_from(allowed)
    if kind != "state":
        copies.add_edges_from(
            (source, end) for source, end in instance.path_between if source in allowed and end in writable
        )

    def leading_to(starts: list[str], ends: Sequence[str]) -> list[str]:
        return [start for start in starts if any(nx.has_path(copies, start, end) for end in ends)]

    starts = writable if kind == "output" else homes
    for use in sorted(uses, key=lambda use: use.way == "read"):
        reach = list(use.operand.pools or instance.pool_named)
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
        text = f"Op {use.op.name!r} can {use.way} {tensor.name!r} only in {names(reach, 'or')}, but {cause}."
        return Explanation(text=text, proved=True, pool=reach[0], op=use.op.name, tensors=(tensor.name,))
    if kind != "output" or leading_to(starts, homes):
        return None
    cause = _missing_path(instance, starts, homes, allowed)
    text = f"Output {tensor.name!r} must end in {names(homes, 'or')}, but {cause}."
    writer = next((use.op.name for use in uses if use.way == "write"), None)
    return Explanation(text=text, proved=True, pool=homes[0], op=writer, tensors=(tensor.name,))


def _missing_path(instance: Instance, starts: list[str], ends: list[str], allowed: list[str]) -> str:
    cause = f"no path leads from {names(starts, 'or')}, where it starts, to {names(ends, 'or')}"
    if all(instance.pool_named[pool].kind == "constant" for pool in ends):
        return f"it starts in {names(starts, 'or')}, and nothing can be copied into a read-only pool"
    return cause if len(allowed) == len(instance.pools) else f"{cause} through its pools, {names(allowed)}"
