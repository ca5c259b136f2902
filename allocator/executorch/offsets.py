"""A memory planning algorithm for ExecuTorch, which keeps the order of the ops."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from allocator.executorch.arenas import Arenas
from allocator.executorch.specs import Group, Spec, alias_groups, base_of
from allocator.problem.instance import Instance


def plan_memory(
    alignment: int,
    specs: Iterable[Spec],
    graph_module: object,
    graph_signature: object = None,
    extra_padding: int = 0,
    *,
    arenas: Mapping[int, int | None] | None = None,
    time_limit: float = 10,
) -> list[int]:
    """Sets each spec's `mem_id` and `mem_offset`, and returns the arenas' sizes, up to the last in use.

    Use it as `MemoryPlanningPass(memory_planning_algo=plan_memory)`.
    A spec keeps a `mem_id` or `mem_offset` that an earlier pass gave it. The others go to
    `arenas`, which maps ids to capacities (`None` for no limit), the preferred one first.
    By default that is arena 1 alone. Set the options with `functools.partial`.

    Raises `InputError` if no plan is found that honours the pins and capacities, or if a spec
    is an alias of one that is not planned.
    """
    groups = {f"tensor {index}": group for index, group in enumerate(alias_groups(list(specs), alignment))}
    # The bodies of cond, map and while lie at the bottom of each arena.
    bottoms = getattr(graph_module, "input_mem_buffer_sizes", None) or ()
    memory = Arenas(groups, arenas, alignment, extra_padding, bottoms)
    tensors = [replace(memory.tensor(name), live=_live_range(group)) for name, group in groups.items()]
    sizes = memory.place(memory.solve(Instance(pools=memory.pools, tensors=tensors), time_limit))
    for node in _calls(graph_module, "cond"):
        _move_results(node)
    return sizes


def _live_range(group: Group) -> tuple[int, int]:
    # ExecuTorch's lifetimes include their end.
    return min(spec.lifetime[0] for spec in group), max(spec.lifetime[1] for spec in group) + 1


def _calls(module: Any, name: str) -> list[Any]:
    nodes = module.graph.nodes if hasattr(module, "graph") else ()
    return [node for node in nodes if getattr(node.target, "__name__", None) == name]


def _move_results(cond: Any) -> None:
    """Has the branches of a `cond` write its results' own places.

    The runtime does not copy a branch's results. Left at the bottom of the arena, they would be
    overwritten by the next body that runs, and a view of one would read bytes that nothing wrote.
    """
    for attribute in cond.args[1:3]:
        branch = getattr(cond.graph.owning_module, attribute.target)
        # A tensor that another lies within has to stay where it is.
        bases = {base_of(node.meta.get("spec")) for node in _calls(branch, "alloc")}
        for result, returned in zip(cond.meta["spec"], branch.graph.output_node().args[0], strict=True):
            spec = returned.meta["spec"]
            is_placed = result.mem_offset is not None and spec.mem_offset is not None
            if is_placed and spec not in bases and not base_of(spec):
                spec.mem_id, spec.mem_offset = result.mem_id, result.mem_offset
        for inner in _calls(branch, "cond"):
            _move_results(inner)
