"""What some pools must hold at once in every plan: at the start, at the end, or while one command runs.

These count only what a command itself needs, so they hold whatever is spilled, shared or striped.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from allocator.graph.aliases import alias_sets
from allocator.graph.features import Feature
from allocator.graph.records import Task, Use, Value
from allocator.graph.tables import Tables


@dataclass(frozen=True)
class Load:
    """The bytes that some pools must hold at once, with the tensors and the moment that show it."""

    size: int
    held: Mapping[str, int]
    place: str
    op: str | None = None
    time: int | None = None


class LeastLoads:
    """Finds the least load of any group of a graph's pools."""

    def __init__(self, tables: Tables) -> None:
        self._tables, self._aliases = tables, alias_sets(tables)

    def of(self, pools: Collection[int]) -> Load:
        group = set(pools)
        homed = {
            value: value.size for value in self._tables.values if group.issuperset(value.candidates.homes)
        }
        always = {value.name: size for value, size in homed.items() if value.permanent and size}
        first = {value: size for value, size in homed.items() if value.kind == "input"}
        last = {value: size for value, size in homed.items() if value.kept and not value.permanent}
        loads = [Load(0, {}, "At all times")]
        for task in self._tables.tasks:
            uses = [use for use in task.uses if group.issuperset(use.pools) and use.value.name not in always]
            if uses:
                loads.append(self._task_load(task, uses))
        loads.append(Load(sum(first.values()), _by_name(first), "At the start"))
        loads.append(Load(self._unshared(last), _by_name(last), "At the end"))
        worst = max(loads, key=lambda load: load.size)
        return replace(worst, size=worst.size + sum(always.values()), held={**worst.held, **always})

    def _unshared(self, held: Mapping[Value, int]) -> int:
        """The sum of these sizes. Of values that may share bytes, only the largest counts."""
        largest = defaultdict[Value, int](int)
        for value, size in held.items():
            alias = self._aliases.get(value, value)
            largest[alias] = max(largest[alias], size)
        return sum(largest.values())

    def _task_load(self, task: Task, uses: Sequence[Use]) -> Load:
        """The load of a task's fullest command, less all that slices, stripes and overlaps can save."""
        parts: list[dict[Value, int]] = [{} for _ in range(task.parts)]
        striped = Feature.STRIPES in self._tables.features and task.has_windows
        for use in uses:
            for held, size in zip(parts, self._least_sizes(use, striped=striped), strict=True):
                held[use.value] = max(held.get(use.value, 0), size)
        held, shared = max(parts, key=lambda sizes: sum(sizes.values())), 0
        for position in {overlap.output for overlap in task.overlaps}:
            overlaps = [overlap for overlap in task.overlaps if overlap.output == position]
            lead = 0 if striped else min(overlap.distance for overlap in overlaps)
            inputs = sum(held.get(task.uses[overlap.input].value, 0) for overlap in overlaps)
            shared += max(0, min(held.get(task.uses[position].value, 0) - lead, inputs))
        size = max([self._unshared(held) - shared, *held.values()])
        return Load(size, _by_name(held), f"At op {task.name!r}", op=task.name)

    def _least_sizes(self, use: Use, *, striped: bool) -> Sequence[int]:
        """The bytes of an operand that each part needs at once."""
        value, task = use.value, use.task
        sizes = [value.size] * task.parts
        if use.spec.cuts and (use.streams or Feature.STRIPES in self._tables.features):
            sizes = use.spec.slices
        if window := use.spec.window:
            middle = (task.uses[-1].value.rows or 0) // 2
            low, high = window.rows_for(middle, middle + 1, value.rows or 0)
            return [min(size, (high - low) * value.row_size) for size in sizes]
        return [value.row_size] * task.parts if striped and use.way == "write" else sizes


def _by_name(sizes: Mapping[Value, int]) -> dict[str, int]:
    return {value.name: size for value, size in sizes.items()}
