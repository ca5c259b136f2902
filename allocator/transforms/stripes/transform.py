"""The transform that runs tasks as stripes, in cascades."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from allocator.base.budget import Budget
from allocator.graph.records import Task
from allocator.graph.tables import Tables
from allocator.problem.objective import Objective
from allocator.transforms.stripes.costs import Costs, is_weight
from allocator.transforms.stripes.fusion import Fusion
from allocator.transforms.stripes.refinement import refined
from allocator.transforms.stripes.runs import Cascade
from allocator.transforms.stripes.selection import Choice, Selection

_SELECTING_SHARE = 0.5
_REFINING_SHARE = 0.1


class Striping(NamedTuple):
    """An order of the tasks, and the runs of it that are cascades."""

    order: tuple[Task, ...]
    cascades: tuple[Cascade, ...] = ()


class Stripes:
    """Chooses cascades along the default order, and along any that is added to `orders`."""

    def __init__(self, tables: Tables, objective: Objective) -> None:
        self._costs, self._objective = Costs(tables), objective
        self.orders: list[Sequence[Task]] = [tables.tasks]

    def candidates(self, budget: Budget) -> Iterator[Striping]:
        if self._costs.main < 0:  # Memory costs nothing.
            return
        selections, selecting = (
            list[tuple[Selection, list[Choice]]](),
            budget.share(_SELECTING_SHARE).deadline,
        )
        for order in dict.fromkeys(map(self._weights_first, self.orders)):
            if not (selections and selecting.expired):
                selection = Selection(self._costs, order, self._objective)
                selections.append((selection, selection.choices(selecting)))
        seen = set()
        for rank in range(max(len(choices) for _, choices in selections)):
            for selection, choices in selections:
                for cascades, limit in choices[rank : rank + 1]:
                    refining = budget.share(_REFINING_SHARE).deadline
                    cascades = tuple(refined(selection, each, limit, refining) for each in cascades)
                    if cascades not in seen:
                        seen.add(cascades)
                        yield Striping(tuple(selection.order), cascades)

    def apply(self, choice: Striping) -> Fusion:
        return Fusion(self._costs, *choice)

    def _weights_first(self, order: Sequence[Task]) -> tuple[Task, ...]:
        """The order with tasks that only prepare constants first, since they would cut every cascade."""
        preferred = sorted(order, key=lambda task: not all(map(is_weight, task.inputs)))
        return tuple(self._costs.tables.nearest_order(preferred))
