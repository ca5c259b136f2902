"""ExecuTorch's tensor specs, and the groups of them that share a place."""

from collections.abc import Sequence
from typing import Protocol, TypeAlias

from allocator.base.errors import InputError

_UNPLANNED_BASE = (
    "it is an alias of a tensor that is not planned here, such as a constant, a view, or an input with "
    "alloc_graph_input=False; have that tensor planned, or remove the alias"
)


class Spec(Protocol):
    """What we use of ExecuTorch's `TensorSpec`."""

    lifetime: list[int]
    mem_id: int | None
    mem_offset: int | None
    mem_obj_id: int | None
    inplace_base: "Spec | None"

    @property
    def allocated_memory(self) -> int: ...

    def realign(self, new_alignment: int) -> int: ...


Group: TypeAlias = dict[Spec, int]
"""The specs that share one place, and where in it each starts."""


def alias_groups(specs: Sequence[Spec], alignment: int) -> list[Group]:
    """Aligns the specs, and groups those that share bytes by the base at the end of their chains."""
    numbers = {id(spec): number for number, spec in enumerate(specs)}
    groups: dict[int, Group] = {}
    for number, spec in enumerate(specs):
        root, start, place = spec, 0, f"spec {number}"
        for _ in specs:
            if (base := base_of(root)) is None:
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
    for spec in specs:
        spec.realign(alignment)
    return list(groups.values())


def size_of(group: Group) -> int:
    return max(start + spec.allocated_memory for spec, start in group.items())


def pinned_arenas(group: Group) -> set[int]:
    return {spec.mem_id for spec in group if spec.mem_id is not None}


def pinned_offsets(group: Group) -> set[int]:
    # An offset that comes with a `mem_obj_id` is left over from the stock planner, and is no pin.
    return {s.mem_offset - group[s] for s in group if s.mem_offset is not None and s.mem_obj_id is None}


def base_of(spec: Spec) -> Spec | None:
    """The spec within which this one lies. From ExecuTorch 1.5, `inplace_base` raises if it has an offset."""
    base: Spec | None = getattr(spec, "storage_base", None) or getattr(spec, "inplace_base", None)
    return base
