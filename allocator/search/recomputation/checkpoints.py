"""Evenly spaced checkpoints (Chen et al., 2016), for a graph that does not mark its backward pass.

The tasks up to the largest load are cut into segments. What a later one of those segments reads is a
checkpoint. All else is dropped at the end of its segment, and made once more when it is next needed.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from math import isqrt

from allocator.graph.records import Task, Value
from allocator.search.recomputation.flattening import Flattened


class Checkpoints:
    """The sequences that checkpoints give on the default order."""

    def __init__(self, flat: Flattened) -> None:
        self._flat, self._tasks = flat, flat.tables.tasks
        self._turn = flat.loads.index(max(flat.loads)) + 1
        """How many tasks the forward pass has."""
        self._saved = [0, *accumulate(map(self._saved_by, self._tasks[: self._turn]))]

    def _saved_by(self, task: Task) -> int:
        """The bytes of a task's outputs that the backward pass reads."""
        values = (use.value for use in task.outputs)
        return sum(self._flat.sizes[each.index] for each in values if each.uses[-1].task.index >= self._turn)

    def segment_counts(self) -> list[int]:
        """The numbers of segments that are worth a try, from the square root of the tasks outward."""
        root = isqrt(self._turn)
        counts = (root, root // 2, root // 4, 2 * root, root // 8, 3, 2)
        return list(dict.fromkeys(max(count, 2) for count in counts))

    def runs(self, segments: int) -> Sequence[Task]:
        """The sequence for so many segments, which save equal bytes. The last is not made again."""
        total = self._saved[-1]
        ends = [bisect_right(self._saved, total * at // segments) - 1 for at in range(1, segments)]
        dropped: set[Value] = set()
        for task in self._tasks[: ends[-1]]:
            end = ends[bisect_right(ends, task.index)]
            for value in (use.value for use in task.outputs if self._flat.can_repeat(task)):
                is_checkpoint = value.kept or any(end <= use.task.index < self._turn for use in value.uses)
                if self._flat.sizes[value.index] and not is_checkpoint:
                    dropped.add(value)
        runs = list(self._tasks[: self._turn])
        for task in self._tasks[self._turn :]:
            runs += [*_makers(task, dropped), task]
        return runs


def _makers(task: Task, dropped: set[Value]) -> list[Task]:
    """The tasks that must run again before this one, in order. Their outputs are then no longer dropped."""
    makers, waiting = [], [task]
    while waiting:
        for use in waiting.pop().inputs:
            if use.value in dropped and (maker := use.value.producer):
                dropped.difference_update(output.value for output in maker.outputs)
                makers.append(maker)
                waiting.append(maker)
    return sorted(makers, key=lambda maker: maker.index)
