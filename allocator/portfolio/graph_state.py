"""What the methods that solve one graph have in common."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from allocator import cpsat
from allocator.base.budget import Budget
from allocator.base.timings import Seconds
from allocator.graph.features import Feature
from allocator.graph.records import Task
from allocator.graph.tables import Tables
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.model import Schedule
from allocator.search.transfers.bounds.cycles import Job, task_jobs
from allocator.search.transfers.bounds.streaming import StreamingBound
from allocator.search.transfers.encoding import Encoding, Genome
from allocator.search.transfers.search import ScheduleAnnealing

_MOST_BUFFERS_FOR_WHOLE_MODEL = 260


class GraphState:
    """A graph's tables, its incumbent, and what one method leaves for the next.

    `solve` runs the same methods on another state, as a transform does.
    """

    def __init__(
        self,
        tables: Tables,
        incumbent: Incumbent,
        solve: "Callable[[GraphState, Budget], None]",
        starts: Sequence[Schedule] = (),
    ) -> None:
        self.tables, self.incumbent, self.solve = tables, incumbent, solve
        self.starts = starts
        """Earlier schedules, which need not be valid, to start from."""
        self.orders: list[Sequence[Task]] = [
            tables.nearest_order(starts[0].order) if starts else tables.tasks
        ]
        """The orders that are worth a search. The last has the least load."""
        self.least_sizes = [0] * len(tables.pools)
        """A lower bound on each pool's size."""
        self.streaming: StreamingBound | None = None
        self.genomes: list[Genome] = []
        """Where the list scheduler and the annealers start."""
        self.pattern: Genome | None = None
        """The best list schedule, which is regular."""
        self.annealers: list[ScheduleAnnealing] = []

    @property
    def features(self) -> Feature:
        return self.tables.features

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(self.tables)

    @cached_property
    def jobs(self) -> Mapping[Task, Job]:
        return task_jobs(self.tables)

    @property
    def best_schedule(self) -> Schedule | None:
        best = self.incumbent.best
        return best.solution if best and isinstance(best.solution, Schedule) else None

    @cached_property
    def buffers(self) -> int:
        """How many whole buffers a plan can need."""
        return sum(sum(value.candidates.fills.values()) for value in self.tables.values)

    @cached_property
    def has_one_pool_each(self) -> bool:
        return all(len(value.candidates.fills) == 1 for value in self.tables.values)

    def only_offsets_are_free(self, _: Budget) -> bool:
        return self.has_one_pool_each and not self.tables.can_reorder

    def only_the_order_is_free(self, _: Budget) -> bool:
        """Whether only the order and the offsets are free, and the order can change only the peak."""
        objective = self.incumbent.objective
        cycles_vary = self.tables.has_several_engines and (objective.weights.cycles or objective.tie_break)
        return self.has_one_pool_each and self.tables.can_reorder and not cycles_vary

    def needs_scheduling(self, budget: Budget) -> bool:
        """Whether there are pools, copies or the use of several engines to decide."""
        return not (self.only_offsets_are_free(budget) or self.only_the_order_is_free(budget))

    def lowerings_left(self, budget: Budget) -> float:
        """How often a schedule could be packed and timed in the time that is left."""
        return budget.deadline.remaining / (Seconds.LOWER_STEP * (len(self.tables.tasks) or 1))

    @property
    def suits_whole_model(self) -> bool:
        return self.buffers <= _MOST_BUFFERS_FOR_WHOLE_MODEL

    def suits_cpsat(self, budget: Budget) -> bool:
        """Whether there is time to build a model, and to solve several neighbourhoods of it."""
        items = sum(len(value.candidates.fills) for value in self.tables.values) + len(self.tables.tasks)
        return cpsat.has_time(budget, 0 if self.suits_whole_model else 4 * Seconds.CPSAT_GRAPH_NODE * items)

    def prove_size(self, method: str, pool: int, size: int) -> None:
        """Records that no plan has that pool any smaller."""
        self.least_sizes[pool] = max(size, self.least_sizes[pool])
        pools = self.tables.pools
        if (capacity := pools[pool].capacity) is not None and size > capacity:
            self.incumbent.prove_infeasible(method)
        sizes = {each.name: least for each, least in zip(pools, self.least_sizes, strict=True)}
        self.incumbent.prove(method, peak=self.tables.chip.peak(sizes))
