"""A memory planning algorithm for ExecuTorch, which keeps the order of the ops."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from allocator.executorch.arenas import Arenas
from allocator.executorch.specs import Group, Spec, alias_groups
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
    return memory.place(memory.solve(Instance(pools=memory.pools, tensors=tensors), time_limit))


def _live_range(group: Group) -> tuple[int, int]:
    # ExecuTorch's lifetimes include their end.
    return min(spec.lifetime[0] for spec in group), max(spec.lifetime[1] for spec in group) + 1
