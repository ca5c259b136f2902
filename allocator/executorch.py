"""A memory planner for ExecuTorch: `MemoryPlanningPass(memory_planning_algo=plan_memory)`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, TypeAlias

from allocator.api import solve
from allocator.base.errors import InputError
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.workload import Tensor

__all__ = ["plan_memory"]

_DEFAULT_ARENA = 1
"""The first arena that is planned. Arena 0 is ExecuTorch's own, for constants."""
_UNPLANNED_BASE = (
    "it is an alias of a tensor that is not planned here, such as a constant, a view, or an input with "
    "alloc_graph_input=False; have that tensor planned, or remove the alias"
)


class _Spec(Protocol):
    """What we use of ExecuTorch's `TensorSpec`."""

    lifetime: list[int]
    mem_id: int | None
    mem_offset: int | None
    mem_obj_id: int | None

    @property
    def allocated_memory(self) -> int: ...

    def realign(self, new_alignment: int) -> int: ...


_Group: TypeAlias = dict[_Spec, int]
"""The specs that share one place, and where in it each starts."""


def plan_memory(
    alignment: int,
    specs: Iterable[_Spec],
    graph_module: object,
    graph_signature: object = None,
    extra_padding: int = 0,
    *,
    arenas: Mapping[int, int | None] | None = None,
    time_limit: float = 10,
) -> list[int]:
    """Sets each spec's `mem_id` and `mem_offset`, and returns the arenas' sizes, up to the last in use.

    A spec keeps a `mem_id` or `mem_offset` that an earlier pass gave it. The others go to
    `arenas`, which maps ids to capacities (`None` for no limit), the preferred one first.
    By default that is arena 1 alone. Set the options with `functools.partial`.

    Raises `InputError` if no plan is found that honours the pins and capacities, or if a spec
    is an alias of one that is not planned.
    """
    arenas = arenas or {_DEFAULT_ARENA: None}
    groups = _alias_groups(list(specs), alignment)
    for group in groups:
        for spec in group:
            spec.realign(alignment)
    ids = list(
        dict.fromkeys([*arenas, *(s.mem_id for group in groups for s in group if s.mem_id is not None)])
    )
    if not all(isinstance(mem_id, int) and mem_id >= _DEFAULT_ARENA for mem_id in ids):
        raise InputError(f"an arena's id must be a whole number from {_DEFAULT_ARENA} up; these are {ids}")
    # The bodies of cond, map and while lie at the bottom of each arena.
    sizes = list(getattr(graph_module, "input_mem_buffer_sizes", None) or ())
    sizes += [0] * (max(ids) + 1 - len(sizes))
    reserved = {mem_id: -(-sizes[mem_id] // alignment) * alignment for mem_id in ids}
    pools = [
        Pool(
            _pool_name(mem_id),
            capacity=_room(mem_id, arenas.get(mem_id), reserved[mem_id] + extra_padding),
            alignment=alignment,
            weight=rank,
        )
        for rank, mem_id in enumerate(ids, 1)
    ]
    tensors = [
        _tensor(f"tensor {index}", group, list(arenas), reserved) for index, group in enumerate(groups)
    ]
    plan = solve(Instance(pools=pools, tensors=tensors), time_limit=time_limit, reproducible=True)
    if not plan.found:
        raise InputError(f"no memory plan was found: {plan.reason}")
    id_of = {_pool_name(mem_id): mem_id for mem_id in ids}
    placed = plan.buffer_named
    for tensor, group in zip(tensors, groups, strict=True):
        buffer = placed[tensor.name]
        mem_id = id_of[buffer.pool]
        offset = reserved[mem_id] + buffer.offset
        sizes[mem_id] = max(sizes[mem_id], offset + buffer.size + extra_padding)
        for spec, start in group.items():
            spec.mem_id, spec.mem_offset, spec.mem_obj_id = mem_id, offset + start, None
    # `share_mutable_buffers` adds arena 2 itself, and refuses a list that has it already.
    used = [mem_id for mem_id, size in enumerate(sizes) if size] + [id_of[b.pool] for b in plan.buffers]
    return sizes[: max([_DEFAULT_ARENA, *used]) + 1]


def _pool_name(mem_id: int) -> str:
    return f"arena {mem_id}"


def _room(mem_id: int, capacity: int | None, taken: int) -> int | None:
    if capacity is not None and capacity < taken:
        cause = f"control flow and padding alone take {taken:,} bytes, and its capacity is {capacity:,}"
        raise InputError(cause, _pool_name(mem_id))
    return None if capacity is None else capacity - taken


def _alias_groups(specs: Sequence[_Spec], alignment: int) -> list[_Group]:
    """Groups each spec with those whose bytes it shares, by the base at the end of their chains."""
    numbers = {id(spec): number for number, spec in enumerate(specs)}
    groups: dict[int, _Group] = {}
    for number, spec in enumerate(specs):
        root, start, place = spec, 0, f"spec {number}"
        for _ in specs:
            if (base := _base_of(root)) is None:
                break
            if id(base) not in numbers:
                raise InputError(_UNPLANNED_BASE, place)
            offset = getattr(root, "storage_base_offset", 0)
            if offset < 0 or offset % alignment:
                cause = (
                    f"its offset in its base is {offset}, and must be 0 or a larger multiple of {alignment}"
                )
                raise InputError(cause, f"spec {numbers[id(root)]}")
            root, start = base, start + offset
        else:
            raise InputError("its chain of aliases runs in a circle", place)
        groups.setdefault(id(root), {})[spec] = start
    return list(groups.values())


def _base_of(spec: _Spec) -> _Spec | None:
    """The spec within which this one lies. From ExecuTorch 1.5, `inplace_base` raises if it has an offset."""
    base: _Spec | None = getattr(spec, "storage_base", None) or getattr(spec, "inplace_base", None)
    return base


def _tensor(name: str, group: _Group, arenas: Sequence[int], reserved: Mapping[int, int]) -> Tensor:
    ids = {spec.mem_id for spec in group if spec.mem_id is not None}
    # An offset that comes with a `mem_obj_id` is left over from the stock planner, and is no pin.
    offsets = {s.mem_offset - group[s] for s in group if s.mem_offset is not None and s.mem_obj_id is None}
    if len(ids) > 1 or len(offsets) > 1:
        raise InputError("it is written in place over a tensor that is pinned elsewhere", name)
    allowed = list(ids) or (arenas[:1] if offsets else arenas)
    offset = offsets.pop() - reserved[allowed[0]] if offsets else None
    if offset is not None and offset < 0:
        raise InputError(
            f"it is pinned within the {reserved[allowed[0]]:,} bytes that control flow uses", name
        )
    return Tensor(
        name,
        max(start + spec.allocated_memory for spec, start in group.items()),
        pools=[_pool_name(mem_id) for mem_id in allowed],
        offset=offset,
        # ExecuTorch's lifetimes include their end.
        live=(min(spec.lifetime[0] for spec in group), max(spec.lifetime[1] for spec in group) + 1),
    )
