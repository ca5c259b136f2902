"""Where the search for copies and double buffers starts."""

from collections.abc import Sequence

from allocator.graph.records import Task
from allocator.problem.objective import Objective
from allocator.schedule.model import Schedule
from allocator.search.transfers.bounds.streaming import StreamingBound
from allocator.search.transfers.encoding import Encoding, Genome
from allocator.search.transfers.greedy import GreedyScheduler


def starting_genomes(
    encoding: Encoding,
    objective: Objective,
    orders: Sequence[Sequence[Task]],
    schedules: Sequence[Schedule],
    bound: StreamingBound | None,
    least_sizes: Sequence[int],
) -> list[Genome]:
    """The genomes of `schedules`, and greedy ones in `orders`, whose last is the leanest."""
    starts = [GreedyScheduler(encoding, order).prefetching() for order in orders]
    if bound:
        sizes = [bound.memory.capacity]
        if objective.weights.peak and least_sizes[bound.pool]:
            sizes.append(least_sizes[bound.pool])
        starts += [
            GreedyScheduler(encoding, orders[-1]).prefetching(dict(bound.reads(size))) for size in sizes
        ]
    if schedules or objective.weights.peak:
        plain = GreedyScheduler(encoding, orders[-1]).genome
        starts += [encoding.encode(schedule, plain) for schedule in schedules]
        if objective.weights.peak:
            starts.append(encoding.with_budgets(plain, [0] * len(least_sizes)))
    return starts
