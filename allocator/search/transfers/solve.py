"""The search for copies and double buffers: its starting points, and an annealer for each worker."""

from collections.abc import Mapping, Sequence

from allocator.base.budget import Budget
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.model import Schedule
from allocator.search.transfers.bounds.streaming import StreamingBound
from allocator.search.transfers.encoding import Encoding, Genome
from allocator.search.transfers.greedy import GreedyScheduler
from allocator.search.transfers.search import ScheduleAnnealing

_MOST_WORKERS = 16


def starting_genomes(
    encoding: Encoding,
    incumbent: Incumbent,
    orders: Sequence[Sequence[str]],
    schedules: Sequence[Schedule],
    bound: StreamingBound | None,
    least_sizes: Mapping[str, int],
) -> list[Genome]:
    """Those of `schedules`, and greedy ones in `orders`, whose last is the leanest."""
    starts = [GreedyScheduler(encoding, order).prefetching() for order in orders]
    peak_counts = incumbent.objective.weights.peak
    if bound:
        least = least_sizes[bound.pool.name]
        for size in [bound.pool.capacity, *[least] * bool(peak_counts and least)]:
            advice = {(op, position): buffers for op, position, buffers in bound.reads(size)}
            starts.append(GreedyScheduler(encoding, orders[-1]).prefetching(advice))
    if schedules or peak_counts:
        plain = GreedyScheduler(encoding, orders[-1]).genome
        starts += [encoding.encode(schedule, plain) for schedule in schedules]
        starts += [encoding.with_budgets(plain, [0] * len(least_sizes))] * bool(peak_counts)
    return starts


def annealers(
    encoding: Encoding,
    starts: Sequence[Genome],
    incumbent: Incumbent,
    budget: Budget,
    *,
    at_addresses: bool = False,
    pattern: Genome | None = None,
) -> list[ScheduleAnnealing]:
    seeds = range(budget.seed * 64, budget.seed * 64 + min(budget.workers, _MOST_WORKERS))
    return [
        ScheduleAnnealing(encoding, starts, incumbent, seed, at_addresses=at_addresses, pattern=pattern)
        for seed in seeds
    ]
