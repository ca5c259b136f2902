"""Schedules made by the list scheduler: a first one at once, and the best of many orders and policies."""

from collections.abc import Iterator, Sequence
from itertools import chain
from math import inf

from allocator.base.budget import Budget, Deadline
from allocator.base.timings import Seconds
from allocator.graph.records import Task
from allocator.native.arrays import ints
from allocator.native.batches import SLOWDOWN
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.model import Schedule
from allocator.search.transfers.decoding import decode
from allocator.search.transfers.encoding import POLICY, Encoding, Genome
from allocator.search.transfers.evaluation import Evaluator
from allocator.search.transfers.greedy import GreedyScheduler, lean_genome
from allocator.search.transfers.kernels.annealer import Mutations
from allocator.search.transfers.orders import Pipeliner, Tiling

METHOD = "list scheduling"
_LOOKAHEADS = (3, 5, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64, 96, 128)
_MOST_LOOKAHEADS_WITHOUT_GAIN = 4
_ORDERS_TUNED = 4


def first_schedule(encoding: Encoding, order: Sequence[Task]) -> Schedule | None:
    """A schedule at addresses. There is one if each task's operands fit, and all else can be evicted."""
    schedules = (decode(encoding, genome, at_addresses=True) for genome in _genomes(encoding, order))
    return next(filter(None, schedules), None)


def _genomes(encoding: Encoding, order: Sequence[Task]) -> Iterator[Genome]:
    yield GreedyScheduler(encoding, order).genome
    lean = lean_genome(encoding, order)
    yield lean
    yield encoding.with_budgets(lean, [0] * len(encoding.tables.pools))


class OrderSweep:
    """Tries tiled and pipelined orders, and then tunes the eviction policy for the best of them."""

    def __init__(self, encoding: Encoding, incumbent: Incumbent, deadline: Deadline) -> None:
        self._encoding, self._incumbent, self._deadline = encoding, incumbent, deadline
        self._evaluator = Evaluator(encoding, incumbent, Mutations([], 0.0), 0, at_addresses=True)

    def best(self, starts: Sequence[Genome], least_sizes: Sequence[int]) -> Genome | None:
        """The best genome found from these starts. `None` if no order has a schedule."""
        encoding, tables = self._encoding, self._encoding.tables
        lean = lean_genome(encoding, tables.tasks)
        tight = [encoding.with_budgets(each, least_sizes) for each in (*starts[:1], lean)]
        ranked = [min([*starts, lean, *tight], key=self._cost)]
        if tables.can_reorder and not self._deadline.expired:
            ranked = [genome for _, genome in sorted(self._reordered(ranked[0]), key=lambda found: found[0])]
        cost, best = min(map(self._tuned, ranked[:_ORDERS_TUNED]), key=lambda found: found[0])
        return best if cost < inf else None

    def offer(self, genome: Genome, budget: Budget) -> None:
        self._evaluator.offer_at_addresses(genome, budget, METHOD)

    def _cost(self, genome: Genome) -> float:
        cost = self._evaluator.cost(genome)
        self._deadline.spend(Seconds.LIST_STEP * SLOWDOWN * (self._evaluator.annealer.steps.steps + 50))
        return cost if self._evaluator.valid else inf

    def _reordered(self, start: Genome) -> Iterator[tuple[float, Genome]]:
        tables, pipeliner, seen = self._encoding.tables, Pipeliner(self._encoding), set()
        orders = (self._encoding.with_order(start, order).order for order in Tiling(tables).orders())
        for order in chain([start.order], orders):
            self._deadline.spend(Seconds.ORDER_OP * len(order))
            if bytes(order) in seen:
                continue
            seen.add(bytes(order))
            best = Genome(start.genes, order)
            least, failures = self._cost(best), 0
            for lookahead in _LOOKAHEADS:
                if failures >= _MOST_LOOKAHEADS_WITHOUT_GAIN or self._deadline.expired:
                    break
                genome = Genome(start.genes, pipeliner.pipelined(order, lookahead))
                cost = self._cost(genome)
                if cost < least:
                    least, best, failures = cost, genome, 0
                else:
                    failures += 1 if cost < 2 * least else 4
            yield least, best
            if self._deadline.expired:
                return

    def _tuned(self, genome: Genome) -> tuple[float, Genome]:
        """The genome with its policy genes tuned by coordinate descent, and its cost."""
        least, before = self._cost(genome), inf
        while least < before:
            before = least
            for gene, (_, values) in enumerate(POLICY, self._encoding.policy_at):
                for value in values:
                    if self._deadline.expired:
                        return least, genome
                    other = Genome(ints(genome.genes), genome.order)
                    other.genes[gene] = value
                    if (cost := self._cost(other)) < least:
                        least, genome = cost, other
        return least, genome
