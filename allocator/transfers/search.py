"""Anneals schedules, packs the best of each round, and offers them."""

from collections.abc import Sequence
from math import ceil, inf
from operator import mul

from allocator.base.budget import Budget, Deadline
from allocator.native.arrays import IntArray, ints
from allocator.native.rng import COMPILED
from allocator.packing.problem import Packing
from allocator.packing.solve import pack, quick_pack
from allocator.problem.hardware import Pool
from allocator.problem.instance import Weights
from allocator.problem.objective import Figures
from allocator.schedule.addresses import just_in_time, lay_out
from allocator.schedule.figures import peak_of
from allocator.schedule.incumbent import Incumbent
from allocator.schedule.model import Draft
from allocator.transfers.encoding import Codec, Genome
from allocator.transfers.kernels.annealer import Annealer

_SECONDS_PER_STEP = 9e-8 if COMPILED else 2e-5
"""What the kernel takes to build and time one step."""
_SECONDS_PER_LOWERED_STEP = 5e-5
_BATCH_SECONDS = 0.01
_TIE_SHARE = 1e-4
_HEATS = (0.1, 0.03, 0.3)
"""Starting temperatures, as shares of an op's average cost."""
_SIZE_FACTORS = ((0.6, 0.85), (0.3, 1.4), (0.75, 0.95), (0.5, 1.1))
"""The sizes to try in each round, as shares of the best schedule's."""
_COOLING = 0.003
_SLACK_SHARES = (0, 1 / 128, 1 / 32, 1 / 8, 1 / 3, 1)
"""How much of a budget to withhold from prefetching, until a schedule can be packed."""


def offer_draft(draft: Draft, incumbent: Incumbent, budget: Budget) -> bool:
    """Packs a draft and offers it. Says whether it fitted the capacities."""

    def packer(pool: Pool, packing: Packing) -> IntArray | None:
        minimise = incumbent.goal.peak_counts and pool.peak_weight
        if not minimise and pool.capacity is None:
            return quick_pack(packing).offsets
        packed = pack(packing, budget.share(0.9), good_enough=0 if minimise else pool.capacity or 0)
        return packed.offsets if pool.capacity is None or packed.size <= pool.capacity else None

    budget.deadline.spend(len(draft.schedule.steps) * _SECONDS_PER_LOWERED_STEP)
    placement = lay_out(incumbent.instance, draft, packer)
    if placement is not None:
        incumbent.offer(placement)
    return placement is not None


class Scheduler:
    """One thread's search. Rounds grow longer, so that easy instances are answered at once."""

    def __init__(
        self, codec: Codec, starts: Sequence[Genome], incumbent: Incumbent, *, reorder: bool, seed: int
    ) -> None:
        self._codec, self._incumbent, self._tables = codec, incumbent, codec.numbering.tables
        mutations = codec.mutations(reorder=reorder)
        self._annealer = Annealer(self._tables, mutations, seed)
        self._choices = mutations.sites + self._tables.ops * reorder + 1
        self._rounds = seed % 2
        self._packed: set[int] = set()
        goal = incumbent.goal
        tie = goal.tie_break or Weights()
        per_cycle = float(goal.weights.cycles) or _TIE_SHARE * float(tie.cycles)
        per_byte = float(goal.weights.peak) or _TIE_SHARE * float(tie.peak)
        self._tick_price = per_cycle / self._tables.ticks_per_cycle
        self._byte_prices = [per_byte * float(pool.peak_weight) for pool in incumbent.instance.pools]
        self._set_prices(excess=0)
        self._best = min(starts, key=self._cost)

    def _set_prices(self, excess: float) -> None:
        crowding = 0.3 * max(self._byte_prices) / (self._tables.ops + 1)
        self._annealer.set_prices(self._tick_price, self._byte_prices, excess, crowding)

    def _cost(self, genome: Genome) -> float:
        self._annealer.start_from(genome.genes, genome.order)
        return self._annealer.best

    def _scale(self) -> float:
        """The cost of the schedule built last, but for any excess over the capacities."""
        timer = self._annealer.timer
        return self._tick_price * timer.makespan + sum(map(mul, self._byte_prices, timer.memory.used)) or 1.0

    def run(self, budget: Budget, seconds: float = inf) -> None:
        """Starts no round after `seconds`, but finishes the one that it is in."""
        rounds = budget.deadline.within(seconds)
        self._realise(self._best, budget.share(0.2))
        while not rounds.expired:
            moves = 15 * self._choices * 2 ** min(self._rounds, 7)
            self._keep(self._anneal(self._best, moves, budget), budget)
            for factor in self._other_sizes():
                if not rounds.expired:
                    self._keep(self._at_another_size(factor, moves // 3, budget), budget)
            self._rounds += 1

    def _keep(self, found: Genome, budget: Budget) -> None:
        if self._cost(found) <= self._cost(self._best):
            found = self._best = self._without_idle_copies(found, budget.share(0.1).deadline)
        self._realise(found, budget.share(0.7))

    def _without_idle_copies(self, genome: Genome, deadline: Deadline) -> Genome:
        """Annealing leaves behind copies that gain nothing, since they cost nothing either."""
        cost, steps = self._cost(genome), self._annealer.steps.steps
        for gene, value in self._codec.simplifications(genome):
            if deadline.expired:
                break
            deadline.spend(2e-5 + _SECONDS_PER_STEP * steps)
            simpler = Genome(ints(genome.genes), genome.order)
            simpler.genes[gene] = value
            if self._cost(simpler) <= cost and self._annealer.steps.steps < steps:
                genome, cost, steps = simpler, self._annealer.best, self._annealer.steps.steps
        return genome

    def _other_sizes(self) -> Sequence[float]:
        return _SIZE_FACTORS[self._rounds % len(_SIZE_FACTORS)] if self._incumbent.goal.weights.peak else ()

    def _at_another_size(self, factor: float, moves: int, budget: Budget) -> Genome:
        """A pool shrinks only if all its fullest moments do, which single moves cannot bring about.

        So this fixes its size, anneals to fit that, and then lets the size go again.
        """
        self._cost(self._best)
        limit, used = self._annealer.timer.limit, list(self._annealer.timer.memory.used)
        priced = [pool for pool, price in enumerate(self._byte_prices) if price and limit[pool] > 0]
        if not priced:
            return self._best
        pool = priced[self._rounds // len(_SIZE_FACTORS) % len(priced)]
        size = round(factor * (used[pool] or max(used)))
        if len(priced) == 1:
            size = max(
                size, ceil(self._incumbent.floor.peak / self._incumbent.instance.pools[pool].peak_weight)
            )
        if size == used[pool]:
            return self._best
        real_limit, price, budgets = limit[pool], self._byte_prices[pool], self._codec.budgets(self._best)
        limit[pool] = budgets[pool] = min(size, real_limit)
        self._byte_prices[pool] = 0
        fitted = self._anneal(self._codec.with_budgets(self._best, budgets), moves, budget)
        limit[pool], self._byte_prices[pool] = real_limit, price
        return self._anneal(fitted, moves // 3, budget, heat=_HEATS[0] / 10)

    def _anneal(self, start: Genome, moves: float, budget: Budget, heat: float | None = None) -> Genome:
        """Cools once. With too few moves to recover from much heat, it starts cooler."""
        annealer, deadline = self._annealer, budget.deadline
        self._cost(start)
        move_seconds, scale = _SECONDS_PER_STEP * (annealer.steps.steps + 10), self._scale()
        spare = deadline.remaining - 4 * annealer.steps.steps * _SECONDS_PER_LOWERED_STEP
        cooling = deadline.within(max(0.6 * spare, 0.2 * deadline.remaining))
        moves = min(moves, cooling.remaining / move_seconds)
        heat = (heat or _HEATS[self._rounds % len(_HEATS)]) * min(1, moves / (200 * self._choices))
        self._set_prices(excess=scale * (0.5, 4, 32)[self._rounds // 2 % 3])
        self._cost(start)
        hottest = heat * scale / (self._tables.ops + 1)
        batch = max(1, min(round(moves / 50), round(_BATCH_SECONDS / move_seconds)))
        seconds, done = cooling.remaining, 0
        while done < moves and not cooling.expired:
            progress = max(done / moves, 1 - cooling.remaining / seconds)
            annealer.anneal(batch, hottest * _COOLING**progress)
            deadline.spend(batch * move_seconds)
            done += batch
        return Genome(ints(annealer.best_genes), ints(annealer.best_order))

    def _realise(self, genome: Genome, budget: Budget) -> None:
        """Loads that fit may not pack. Less prefetching packs more easily, and failing that, a lower load."""
        annealer, key = self._annealer, hash((bytes(genome.genes), bytes(genome.order)))
        if key in self._packed:
            return
        self._packed.add(key)
        self._cost(genome)
        used = list(annealer.timer.memory.used)
        for slack in _SLACK_SHARES:
            if slack:
                self._cost(self._codec.with_budgets(genome, [round(size * (1 - slack)) for size in used]))
            if not self._promising() or (slack and budget.deadline.expired):
                return
            draft = just_in_time(self._incumbent.instance, self._codec.draft(annealer))
            if offer_draft(
                draft, self._incumbent, budget.share(0.5, at_most=0.02 + 3e-4 * len(draft.schedule.steps))
            ):
                return
        if not annealer.timer.over_capacity:
            self._tighten(used)

    def _promising(self) -> bool:
        """Whether the schedule built last would beat the incumbent, if it packed perfectly."""
        instance, timer, best = self._incumbent.instance, self._annealer.timer, self._incumbent.best
        if best is None:  # Rounded sizes overstate the load, so even a schedule that is over may pack.
            return True
        sizes = {
            pool.name: max(0, size - pool.alignment + 1)
            for pool, size in zip(instance.pools, timer.memory.used, strict=True)
        }
        figures = Figures(peak_of(instance, sizes), timer.makespan // self._tables.ticks_per_cycle)
        return not timer.over_capacity and self._incumbent.goal.rank(figures) < (best.objective, best.tie)

    def _tighten(self, used: Sequence[int]) -> None:
        limit, pools = self._annealer.timer.limit, self._incumbent.instance.pools
        for index, pool in enumerate(pools):
            if pool.capacity is not None and used[index] > 0.7 * limit[index]:
                limit[index] = min(limit[index], used[index]) * 63 // 64
        budgets = [min(pair) for pair in zip(self._codec.budgets(self._best), limit, strict=True)]
        self._best = self._codec.with_budgets(self._best, [max(budget, 0) for budget in budgets])
