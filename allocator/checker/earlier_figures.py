"""The instance as it was before a built-in target's figure was corrected, for plans saved until then."""

from dataclasses import replace
from typing import TypeVar

from allocator.problem.hardware import Path
from allocator.problem.instance import Instance
from allocator.problem.target import earlier_figure
from allocator.problem.workload import Op

T = TypeVar("T", Op, Path)


def with_earlier_figures(instance: Instance) -> Instance | None:
    """`None` if there are none. Only times can differ, never what is safe."""
    paths = tuple(_restored(path, "bandwidth") for path in instance.paths)
    ops = instance.ops and tuple(_restored(op, "cycles") for op in instance.ops)
    return None if (paths, ops) == (instance.paths, instance.ops) else replace(instance, paths=paths, ops=ops)


def _restored(part: T, field: str) -> T:
    value = earlier_figure(part.meta, field)
    return part if value is None else replace(part, **{field: value})
