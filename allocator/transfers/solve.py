"""The search for copies and double buffers: greedy starts, and an annealer for each worker."""

from collections.abc import Mapping, Sequence

from allocator.base.budget import Budget
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.model import Schedule
from allocator.transfers.bounds.streaming import StreamingBound
from allocator.transfers.encoding import Encoding
from allocator.transfers.greedy import GreedyScheduler
from allocator.transfers.search import ScheduleAnnealing

_MOST_WORKERS = 16


def annealers(
    encoding: Encoding,
    incumbent: Incumbent,
    budget: Budget,
    orders: Sequence[Sequence[str]],
    schedules: Sequence[Schedule],
    bound: StreamingBound | None,
    least_sizes: Mapping[str, int],
) -> list[ScheduleAnnealing]:
    """They start from the best of `schedules` and of greedy ones in `orders`, whose last is the leanest."""
    starts = [GreedyScheduler(encoding, order).prefetching() for order in orders]
    peak_counts = incumbent.objective.weights.peak
    if bound:
        least = least_sizes[bound.pool.name]
        for size in [bound.pool.capacity, *[least] * bool(peak_counts and least)]:
            advice = {(op, position): buffers for op, position, buffers in bound.reads(size)}
            starts.append(GreedyScheduler(encoding, orders[-1]).prefetching(advice))
    plain = GreedyScheduler(encoding, orders[-1]).genome
    starts += [encoding.encode(schedule, plain) for schedule in schedules]
    if peak_counts:
        starts.append(encoding.with_budgets(plain, [0] * len(least_sizes)))
    workers = range(min(budget.workers, _MOST_WORKERS))
    return [ScheduleAnnealing(encoding, starts, incumbent, budget.seed * 64 + worker) for worker in workers]
