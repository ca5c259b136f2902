"""The tables of a lifetime graph: the whole problem, as every search, bound and model sees it."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import accumulate, pairwise

from allocator.graph.features import Feature
from allocator.graph.narrowing import narrow
from allocator.graph.orders import live_range, topological_order
from allocator.graph.records import Link, Task, Value
from allocator.graph.routes import Route, quickest_routes
from allocator.problem import cost
from allocator.problem.hardware import Chip, Path


class Tables:
    """Numbers and links a graph's values and tasks, which it then owns. `tasks` is in a valid order.

    `keeps_order` says that each engine's tasks begin in that order, even as stripes.
    """

    def __init__(
        self,
        chip: Chip,
        engines: Sequence[str],
        values: Sequence[Value],
        tasks: Sequence[Task],
        *,
        keeps_order: bool,
        trips: int | None = None,
    ) -> None:
        self.chip, self.pools, self.engines, self.keeps_order = chip, chip.pools, engines, keeps_order
        self.links = {(link.source, link.destination): link for link in links_of(chip, engines)}
        self.values, self.tasks, self.trips = values, tasks, trips
        self._connect()
        if (order := narrow(values, tasks, is_loop=bool(trips))) is not tasks:
            self.tasks = order
            self._connect()
        self._copy_cycles: dict[tuple[Link, int], int] = {}
        self._routes: dict[object, Mapping[tuple[int, int], Route]] = {}

    def _connect(self) -> None:
        for index, value in enumerate(self.values):
            value.index, value.uses = index, []
        for index, task in enumerate(self.tasks):
            task.index, task.dependants = index, []
            for earlier in task.prerequisites:
                earlier.dependants.append(task)
            for position, use in enumerate(task.uses):
                use.task, use.position = task, position
                use.value.uses.append(use)
                if use.initial:
                    use.initial.task, use.initial.position = task, position
                    use.initial.value.uses.append(use.initial)
        for value in self.values if self.trips else ():
            value.uses.sort(key=lambda use: use.spec.distance)

    @cached_property
    def features(self) -> Feature:
        has = {
            Feature.CONTENTION: self.chip.has_contention,
            Feature.ACCUMULATORS: any(each.required for task in self.tasks for each in task.overlaps),
            Feature.MORE_BUFFERS: any(
                use.spec.buffers and (use.spec.buffers > 2 or use.is_banked)
                for task in self.tasks
                for use in task.uses
            ),
            Feature.LOOP: bool(self.trips),
            Feature.RECOMPUTATION: any(task.repeatable for task in self.tasks),
            Feature.STRAY_WRITES: any(
                task.outlets > sum(len(use.value.candidates.origins) for use in task.outputs)
                for task in self.tasks
                if task.repeatable
            ),
            Feature.VIEWS: any(task.views for task in self.tasks),
            Feature.STRIPES: any(use.spec.window for task in self.tasks for use in task.uses),
        }
        return Feature(sum(feature.value for feature, present in has.items() if present))

    @property
    def is_reachable(self) -> bool:
        """Whether every value can get to where it is needed. If not, there is no plan."""
        return all(value.candidates.origins for value in self.values)

    @cached_property
    def can_reorder(self) -> bool:
        return any(first not in then.prerequisites for first, then in pairwise(self.tasks))

    @cached_property
    def has_several_engines(self) -> bool:
        """Whether tasks can run at the same time."""
        return len({task.engine for task in self.tasks}) > 1

    @cached_property
    def cut_tasks(self) -> frozenset[Task]:
        """The tasks that every other task precedes or follows in all orders."""
        tasks, count = self.tasks, len(self.tasks)
        # No earlier task has its first dependant beyond it, and no later one its last prerequisite before.
        first = (min((later.index for later in task.dependants), default=count) for task in tasks)
        last = (
            max((earlier.index for earlier in task.prerequisites), default=-1) for task in reversed(tasks)
        )
        ahead, behind = [0, *accumulate(first, max)], [count, *accumulate(last, min)][::-1]
        return frozenset(task for at, task in enumerate(tasks) if ahead[at] <= at <= behind[at + 1])

    def nearest_order(self, preferred: Iterable[Task]) -> list[Task]:
        """The valid order that is nearest to the preferred one, which may leave tasks out."""
        return topological_order({task: task.prerequisites for task in self.tasks}, preferred)

    def live_ranges(self, order: Sequence[Task]) -> list[tuple[int, int]]:
        """The positions at which each value is live if nothing is copied. The end has one of its own."""
        position, end = {task: index for index, task in enumerate(order)}, len(order) + 1
        return [
            live_range(
                [position[use.task] for use in value.uses], end, at_start=value.at_start, kept=value.kept
            )
            for value in self.values
        ]

    def _path(self, link: Link) -> Path:
        return self.chip.path_between[self.pools[link.source].name, self.pools[link.destination].name]

    def copy_cycles(self, link: Link, size: int) -> int:
        if (cycles := self._copy_cycles.get((link, size))) is None:
            cycles = self._copy_cycles[link, size] = cost.copy_cycles(self.chip, self._path(link), size)
        return cycles

    def copy_busy_cycles(self, link: Link, size: int) -> dict[int, Fraction]:
        """The time for which a copy keeps each shared pool busy."""
        busy = cost.copy_busy_cycles(self.chip, self._path(link), size)
        return {pool: busy[self.pools[pool].name] for pool in link[:2] if self.pools[pool].shared}

    def routes(self, value: Value, size: int, engine: int | None = None) -> Mapping[tuple[int, int], Route]:
        """The quickest routes for some bytes of a value, counting the work of one engine or of all."""
        copies = value.candidates.copies
        key = (value.candidates, size, engine) if copies else None
        if (found := self._routes.get(key)) is None:
            costs = {
                link[:2]: self.copy_cycles(link, size) if engine in (None, link.engine) else 0
                for link in copies
            }
            found = self._routes[key] = quickest_routes(costs)
        return found


def links_of(chip: Chip, engines: Sequence[str]) -> list[Link]:
    """The chip's paths, with the numbers of their pools and engines."""
    pool = {each.name: at for at, each in enumerate(chip.pools)}
    engine = {name: at for at, name in enumerate(engines)}
    return [Link(pool[path.source], pool[path.destination], engine[path.engine]) for path in chip.paths]
