"""What some pools must hold at once in every plan: at the start, at the end, or while one command runs.

These count only what a command itself needs, so they hold whatever is spilled, shared or striped.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from allocator.graph.model import LifetimeGraph, Use
from allocator.problem.workload import ALWAYS_LIVE, Op


@dataclass(frozen=True)
class Load:
    """So many bytes, with the tensors and the moment that show it."""

    size: int
    held: Mapping[str, int]
    place: str
    op: str | None = None
    time: int | None = None


def least_load(graph: LifetimeGraph, pools: Collection[str]) -> Load:
    instance, group = graph.instance, set(pools)
    homed = {t.name: t.size for t in instance.tensors if group.issuperset(graph.candidates[t.name].homes)}
    always = {name: size for name, size in homed.items() if instance.kinds[name] in ALWAYS_LIVE}
    first = {name: size for name, size in homed.items() if instance.kinds[name] == "input"}
    last = {name: size for name, size in homed.items() if name in instance.kept and name not in always}
    loads = [Load(0, {}, "At all times")]
    for name, operands in graph.operands.items():
        uses = [use for use in operands if group.issuperset(use.pools) and use.operand.tensor not in always]
        loads.append(_op_load(graph, instance.op_named[name], uses))
    loads += [
        Load(sum(first.values()), first, "At the start"),
        Load(_unshared(graph, last), last, "At the end"),
    ]
    worst = max(loads, key=lambda load: load.size)
    return replace(worst, size=worst.size + sum(always.values()), held={**worst.held, **always})


def _unshared(graph: LifetimeGraph, held: Mapping[str, int]) -> int:
    """Of tensors that may share bytes, only the largest counts."""
    if not graph.instance.has_views:
        return sum(held.values())
    largest = defaultdict[str, int](int)
    for name, size in held.items():
        largest[graph.aliases.get(name, name)] = max(largest[graph.aliases.get(name, name)], size)
    return sum(largest.values())


def _op_load(graph: LifetimeGraph, op: Op, uses: Sequence[Use]) -> Load:
    """The operands of its most demanding command, with all that slices, stripes and overlaps could save."""
    instance = graph.instance
    parts: list[dict[str, int]] = [{} for _ in range(op.parts)]
    for use in uses:
        tensor, window = instance.tensor_named[use.operand.tensor], use.operand.window
        sizes = [tensor.size] * op.parts
        if use.operand.slices and (use.last_hops or instance.has_windows):
            sizes = list(use.operand.slices)
        if window:
            middle = (instance.tensor_named[op.outputs[0].tensor].rows or 0) // 2
            low, high = window.rows_for(middle, middle + 1, tensor.rows or 0)
            sizes = [min(size, (high - low) * tensor.row_size) for size in sizes]
        elif use.way == "write" and op.has_windows:
            sizes = [tensor.row_size] * op.parts
        for held, size in zip(parts, sizes, strict=True):
            held[tensor.name] = max(held.get(tensor.name, 0), size)
    held = max(parts, key=lambda sizes: sum(sizes.values()))
    shared = 0
    for output in {overlap.output for overlap in op.overlaps} & held.keys():
        overlaps = [overlap for overlap in op.overlaps if overlap.output == output]
        above_lead = held[output] - min(overlap.lead or 0 for overlap in overlaps) * (not op.has_windows)
        shared += max(0, min(above_lead, sum(held.get(overlap.input, 0) for overlap in overlaps)))
    size = max([_unshared(graph, held) - shared, *held.values()])
    return Load(size, held, f"At op {op.name!r}", op=op.name)
