"""ExecuTorch's arenas as pools, and a plan's buffers as places in them."""

from collections.abc import Mapping, Sequence

from allocator.api import solve
from allocator.base.errors import InputError
from allocator.executorch.specs import Group, pinned_arenas, pinned_offsets, size_of
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan
from allocator.problem.workload import Tensor

_DEFAULT_ARENA = 1
"""The first arena that is planned. Arena 0 is ExecuTorch's own, for constants."""


class Arenas:
    """The memory of one graph, and the named groups of specs that need a place in it.

    `capacities` lists the arenas for groups that are not pinned, the preferred one first. `bottoms` are
    bytes that are taken at the start of each arena, and `padding` is left free at the end.
    """

    def __init__(
        self,
        groups: Mapping[str, Group],
        capacities: Mapping[int, int | None] | None,
        alignment: int,
        padding: int,
        bottoms: Sequence[int] = (),
    ) -> None:
        capacities = capacities or {_DEFAULT_ARENA: None}
        pinned = [spec.mem_id for group in groups.values() for spec in group if spec.mem_id is not None]
        ids = list(dict.fromkeys([*capacities, *pinned]))
        if not all(isinstance(mem_id, int) and mem_id >= _DEFAULT_ARENA for mem_id in ids):
            cause = f"an arena's id must be a whole number from {_DEFAULT_ARENA} up; these are {ids}"
            raise InputError(cause)
        self._groups, self._listed, self._padding = groups, list(capacities), padding
        self._bottoms = [*bottoms, *[0] * (max(ids) + 1 - len(bottoms))]
        self._reserved = {mem_id: -(-self._bottoms[mem_id] // alignment) * alignment for mem_id in ids}
        self.pools = [
            Pool(
                _pool_name(mem_id),
                capacity=_room(mem_id, capacities.get(mem_id), self._reserved[mem_id] + padding),
                alignment=alignment,
                weight=rank,
            )
            for rank, mem_id in enumerate(ids, 1)
        ]

    def tensor(self, name: str) -> Tensor:
        """The tensor that stands for a group, with its pins."""
        group = self._groups[name]
        ids, offsets = pinned_arenas(group), pinned_offsets(group)
        if len(ids) > 1 or len(offsets) > 1:
            raise InputError("it is written in place over a tensor that is pinned elsewhere", name)
        allowed = list(ids) or (self._listed[:1] if offsets else self._listed)
        reserved = self._reserved[allowed[0]]
        offset = offsets.pop() - reserved if offsets else None
        if offset is not None and offset < 0:
            raise InputError(f"it is pinned within the {reserved:,} bytes that control flow uses", name)
        return Tensor(name, size_of(group), pools=[_pool_name(mem_id) for mem_id in allowed], offset=offset)

    def solve(self, instance: Instance, time_limit: float) -> Plan:
        """A plan that is the same for every export of the same graph."""
        plan = solve(instance, time_limit=time_limit, reproducible=True)
        if not plan.found:
            raise InputError(f"no memory plan was found: {plan.reason}")
        return plan

    def place(self, plan: Plan) -> list[int]:
        """Gives each spec its arena and offset, and returns the arenas' sizes, up to the last in use."""
        id_of = {_pool_name(mem_id): mem_id for mem_id in self._reserved}
        sizes, placed = list(self._bottoms), plan.buffer_named
        for name, group in self._groups.items():
            buffer = placed[name]
            mem_id = id_of[buffer.pool]
            offset = self._reserved[mem_id] + buffer.offset
            sizes[mem_id] = max(sizes[mem_id], offset + buffer.size + self._padding)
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
