"""The transform that runs tasks as stripes, in cascades."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from allocator.base.budget import Budget, Deadline, WorkClock
from allocator.graph.records import Task
from allocator.graph.tables import Tables
from allocator.problem.objective import Objective
from allocator.search.ordering.solve import improve_order
from allocator.transforms.stripes.costs import Costs, is_weight
from allocator.transforms.stripes.fusion import Fusion
from allocator.transforms.stripes.refinement import refined
from allocator.transforms.stripes.ring_costs import RingCosts
from allocator.transforms.stripes.runs import Cascade
from allocator.transforms.stripes.selection import Selection

_SELECTING_SHARE = 0.5
_REFINING_SHARE = 0.1
_MOST_ORDERS, _ORDERING_WORK = 4, 0.1
_TURNS_BEHIND = 3
"""An order gets its first trial once the next better one has had so many."""


class Striping(NamedTuple):
    """An order of the tasks, and the runs of it that are cascades."""

    order: tuple[Task, ...]
    cascades: tuple[Cascade, ...] = ()


class Stripes:
    """Chooses cascades, and orders that suit them. Given the time to finish, the clock changes no choice."""

    def __init__(self, tables: Tables, objective: Objective) -> None:
        self._costs, self._objective = Costs(tables), objective

    def candidates(self, budget: Budget) -> Iterator[Striping]:
        if self._costs.main < 0:  # Memory costs nothing.
            return
        selecting = budget.share(_SELECTING_SHARE).deadline
        selections = sorted(self._selections(selecting), key=lambda each: each[1].estimate)
        turns = [
            (rank + _TURNS_BEHIND * place, place, choice)
            for place, (_, selection) in enumerate(selections)
            for rank, choice in enumerate(selection.choices)
        ]
        seen = set[tuple[Cascade, ...]]()
        for _, place, (edges, limit, _) in sorted(turns, key=lambda turn: turn[:2]):
            model, refining = selections[place][0], budget.share(_REFINING_SHARE).deadline
            cascades = tuple(refined(model, model.cascade(*each), limit, refining) for each in edges)
            if cascades not in seen:
                seen.add(cascades)
                yield Striping(tuple(model.order), cascades)

    def _selections(self, deadline: Deadline) -> Iterator[tuple[RingCosts, Selection]]:
        """Alternates between choosing cascades for an order, and the order of least load for those cascades.

        With whole tensors, the peak hides all other tasks, and so nothing gives them a good order.
        """
        order, seen = self._weights_first(self._costs.tables.tasks), set[tuple[Task, ...]]()
        while order not in seen and len(seen) < _MOST_ORDERS and not (seen and deadline.expired):
            seen.add(order)
            model = RingCosts(self._costs, order, self._objective)
            selection = Selection(model, deadline)
            yield model, selection
            if self._costs.tables.can_reorder and not deadline.expired:
                edges = selection.choices[0].cascades if selection.choices else ()
                fusion = self.apply(Striping(order, tuple(model.cascade(*each) for each in edges)))
                ordering = improve_order(fusion.tables, Budget(Deadline(_ORDERING_WORK, WorkClock())))
                deadline.spend(_ORDERING_WORK / 2)
                order = self._weights_first(fusion.expanded_order(ordering.tasks))

    def apply(self, choice: Striping) -> Fusion:
        return Fusion(self._costs, *choice)

    def _weights_first(self, order: Sequence[Task]) -> tuple[Task, ...]:
        """The order with tasks that only prepare constants first, since they would cut every cascade."""
        preferred = sorted(order, key=lambda task: not all(map(is_weight, task.inputs)))
        return tuple(self._costs.tables.nearest_order(preferred))
