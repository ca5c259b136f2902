"""Simulated annealing over schedules. The best of each round is packed and offered."""

from collections import deque
from collections.abc import Sequence
from math import ceil, inf

from allocator.base.budget import Budget, Deadline
from allocator.base.timings import Seconds
from allocator.native.arrays import ints
from allocator.native.batches import BATCH_SECONDS, SLOWDOWN
from allocator.schedule.addresses import pack_and_offer
from allocator.schedule.incumbent import Best, Incumbent
from allocator.schedule.just_in_time import just_in_time
from allocator.schedule.model import Schedule
from allocator.search.transfers.decoding import last_schedule
from allocator.search.transfers.encoding import Encoding, Genome
from allocator.search.transfers.evaluation import Evaluator
from allocator.search.transfers.mutations import mutations

METHOD = "simulated annealing"


class _Parameters:
    MOVES_PER_CHOICE, DOUBLINGS = 15, 7
    """The length of the first round, and how often it doubles."""
    TEMPERATURES = (0.1, 0.03, 0.3)
    """The first temperature of each round in turn, as a share of an op's average cost."""
    COOLING = 0.003
    """The last temperature, as a share of the first."""
    MOVES_PER_CHOICE_TO_MELT = 200
    """The moves that a round needs to recover from a hot start. With fewer, it starts cooler."""
    EXCESS_PENALTIES = (0.5, 4, 32)
    """The penalties for exceeding a capacity, as multiples of the whole cost."""
    SHORTEST_STRETCH = 4
    SIZE_FACTORS = ((0.6, 0.85), (0.3, 1.4), (0.75, 0.95), (0.5, 1.1))
    """The pool sizes to try in each round, as shares of the best schedule's."""
    SLACK_SHARES = (0, 1 / 128, 1 / 32, 1 / 8, 1 / 3, 1)
    """How much of a pool to withhold from prefetching, until a schedule can be packed."""


class ScheduleAnnealing:
    """One thread's search. Rounds grow longer, so that easy instances are answered at once."""

    def __init__(
        self,
        encoding: Encoding,
        starts: Sequence[Genome],
        incumbent: Incumbent,
        seed: int,
        *,
        pattern: Genome | None = None,
        at_addresses: bool = False,
    ) -> None:
        self._encoding, self._incumbent, self._arrays = encoding, incumbent, encoding.flat.arrays
        changes = mutations(encoding, at_addresses=at_addresses)
        self._method = f"{METHOD} at addresses" if at_addresses else METHOD
        self._evaluator = Evaluator(encoding, incumbent, changes, seed, at_addresses=at_addresses)
        self._annealer, self._cost = self._evaluator.annealer, self._evaluator.cost
        contention = Seconds.CONTENTION_STEP if self._arrays.shared_pools else 0
        step = Seconds.LIST_STEP if at_addresses else Seconds.ANNEAL_STEP
        self._step_seconds = SLOWDOWN * (step + contention)
        self._choices = 1 + changes.sites + (self._arrays.ops if encoding.tables.can_reorder else 0)
        self._pattern = pattern
        """A regular schedule, from which to differ only where that pays."""
        self._rounds = (seed + bool(pattern)) % 2  # The first worker starts cool if its start is good.
        self._adopted: Best | None = None
        self._packed: set[int] = set()
        self._best = min(starts, key=self._cost)

    def run(self, budget: Budget, seconds: float = inf) -> None:
        """Anneals in rounds. It starts none after `seconds`, but finishes the one that it is in."""
        rounds = budget.deadline.within(seconds)
        self._offer(self._best, budget.share(0.2))
        while not rounds.expired:
            growth = 2 ** min(self._rounds, _Parameters.DOUBLINGS)
            moves = _Parameters.MOVES_PER_CHOICE * self._choices * growth
            self._keep(self._anneal(self._best, moves, budget), budget)
            for factor in self._other_sizes():
                if not rounds.expired:
                    self._keep(self._at_another_size(factor, moves // 3, budget), budget)
            self._rounds += 1
            self._adopt_incumbent()

    def _adopt_incumbent(self) -> None:
        """Goes on from another search's schedule, if that is better."""
        best = self._incumbent.best
        if not best or best is self._adopted or best.method == self._method:
            return
        if isinstance(best.solution, Schedule):
            self._adopted = best
            self._best = min(self._best, self._encoding.encode(best.solution, self._best), key=self._cost)

    def _keep(self, found: Genome, budget: Budget) -> None:
        if self._cost(found) <= self._cost(self._best):
            tidying = budget.share(0.2).deadline
            found = self._regular(found, tidying)
            found = self._best = self._without_idle_copies(found, tidying.within(tidying.remaining / 2))
        self._offer(found, budget.share(0.7))

    def _regular(self, genome: Genome, deadline: Deadline) -> Genome:
        """Undoes each stretch of changes to a regular schedule that gains nothing, by bisection."""
        cost, stretches = self._cost(genome), deque([(0, len(genome.order))] if self._pattern else [])
        while self._pattern and stretches and not deadline.expired:
            first, end = stretches.popleft()
            restored = self._encoding.restored(genome, self._pattern, first, end)
            if restored == genome:
                continue
            deadline.spend(self._step_seconds * (self._annealer.steps.steps + 200))
            if self._cost(restored) <= cost:
                genome, cost = restored, self._annealer.best
            elif end - first > _Parameters.SHORTEST_STRETCH:
                stretches += [(first, (first + end) // 2), ((first + end) // 2, end)]
        return genome

    def _without_idle_copies(self, genome: Genome, deadline: Deadline) -> Genome:
        """Drops the copies that gain nothing, which annealing leaves since they cost nothing either."""
        cost, steps = self._cost(genome), self._annealer.steps.steps
        for gene, value in self._encoding.simplifications(genome):
            if deadline.expired:
                break
            deadline.spend(self._step_seconds * (steps + 200))
            simpler = Genome(ints(genome.genes), genome.order)
            simpler.genes[gene] = value
            if self._cost(simpler) <= cost and self._annealer.steps.steps < steps:
                genome, cost, steps = simpler, self._annealer.best, self._annealer.steps.steps
        return genome

    def _other_sizes(self) -> Sequence[float]:
        if not self._incumbent.objective.weights.peak:
            return ()
        return _Parameters.SIZE_FACTORS[self._rounds % len(_Parameters.SIZE_FACTORS)]

    def _at_another_size(self, factor: float, moves: int, budget: Budget) -> Genome:
        """Fixes a pool's size, anneals to fit that, and then lets the size go again.

        A pool shrinks only if all its fullest moments do, which single moves cannot bring about.
        """
        self._cost(self._best)
        limit, used = self._annealer.timer.limit, list(self._annealer.timer.memory.used)
        priced = [pool for pool, price in enumerate(self._evaluator.byte_prices) if price and limit[pool] > 0]
        if not priced:
            return self._best
        pool = priced[self._rounds // len(_Parameters.SIZE_FACTORS) % len(priced)]
        size = round(factor * (used[pool] or max(used)))
        if len(priced) == 1:
            least = self._incumbent.lower_bounds.peak / self._incumbent.chip.pools[pool].peak_weight
            size = max(size, ceil(least))
        if size == used[pool]:
            return self._best
        real_limit, price = limit[pool], self._evaluator.byte_prices[pool]
        budgets = self._encoding.budgets(self._best)
        limit[pool] = budgets[pool] = min(size, real_limit)
        self._evaluator.byte_prices[pool] = 0
        fitted = self._anneal(self._encoding.with_budgets(self._best, budgets), moves, budget)
        limit[pool], self._evaluator.byte_prices[pool] = real_limit, price
        return self._anneal(fitted, moves // 3, budget, temperature=_Parameters.TEMPERATURES[0] / 10)

    def _anneal(
        self, start: Genome, moves: float, budget: Budget, temperature: float | None = None
    ) -> Genome:
        """Cools once from a genome, and returns the best that it met."""
        annealer, deadline = self._annealer, budget.deadline
        self._cost(start)
        move_seconds, scale = self._step_seconds * (annealer.steps.steps + 10), self._evaluator.scale
        spare = deadline.remaining - 4 * annealer.steps.steps * Seconds.LOWER_STEP
        cooling = deadline.within(max(0.6 * spare, 0.2 * deadline.remaining))
        moves = min(moves, cooling.remaining / move_seconds)
        temperature = temperature or _Parameters.TEMPERATURES[self._rounds % len(_Parameters.TEMPERATURES)]
        temperature *= min(1, moves / (_Parameters.MOVES_PER_CHOICE_TO_MELT * self._choices))
        self._evaluator.set_prices(excess=scale * _Parameters.EXCESS_PENALTIES[self._rounds // 2 % 3])
        self._cost(start)
        hottest = temperature * scale / (self._arrays.ops + 1)
        batch = max(1, min(round(moves / 50), round(BATCH_SECONDS * SLOWDOWN / move_seconds)))
        seconds, done = cooling.remaining, 0
        while done < moves and not cooling.expired:
            progress = max(done / moves, 1 - cooling.remaining / seconds)
            annealer.anneal(batch, hottest * _Parameters.COOLING**progress)
            deadline.spend(batch * move_seconds)
            done += batch
        return Genome(ints(annealer.best_genes), ints(annealer.best_order))

    def _offer(self, genome: Genome, budget: Budget) -> None:
        """Packs and offers a genome. Failing that, it tries less prefetching, and then a lower load."""
        annealer, key = self._annealer, hash((bytes(genome.genes), bytes(genome.order)))
        if key in self._packed:
            return
        self._packed.add(key)
        if annealer.at_addresses:
            self._evaluator.offer_at_addresses(genome, budget, self._method)
            return
        self._cost(genome)
        used = list(annealer.timer.memory.used)
        for slack in _Parameters.SLACK_SHARES:
            if slack:
                self._cost(self._encoding.with_budgets(genome, [round(size * (1 - slack)) for size in used]))
            if not self._evaluator.promising or (slack and budget.deadline.expired):
                return
            schedule = just_in_time(last_schedule(self._encoding, annealer))
            packing = budget.share(0.5, at_most=6 * Seconds.LOWER_STEP * (len(schedule.steps) + 70))
            if pack_and_offer(schedule, self._incumbent, packing, METHOD):
                return
        if not annealer.timer.over_capacity:
            self._tighten(used)

    def _tighten(self, used: Sequence[int]) -> None:
        limit, pools = self._annealer.timer.limit, self._incumbent.chip.pools
        for index, pool in enumerate(pools):
            if pool.capacity is not None and used[index] > 0.7 * limit[index]:
                limit[index] = min(limit[index], used[index]) * 63 // 64
        budgets = [min(pair) for pair in zip(self._encoding.budgets(self._best), limit, strict=True)]
        self._best = self._encoding.with_budgets(self._best, [max(budget, 0) for budget in budgets])
