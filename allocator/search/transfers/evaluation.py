"""Prices a genome by the objective, as the kernels build and time it."""

from operator import mul

from allocator.base.budget import Budget
from allocator.problem.objective import Figures, Weights
from allocator.schedule.addresses import pack_and_offer
from allocator.schedule.incumbent import Incumbent
from allocator.search.transfers.decoding import last_schedule
from allocator.search.transfers.encoding import Encoding, Genome
from allocator.search.transfers.kernels.annealer import Annealer, Mutations

_TIE_SHARE = 1e-4
"""What the tie-break weighs beside the objective."""
_OVER_BUDGET_PENALTY = 0.3


class Evaluator:
    """Builds, times and prices genomes. Its properties are about the schedule that was built last."""

    def __init__(
        self, encoding: Encoding, incumbent: Incumbent, mutations: Mutations, seed: int, *, at_addresses: bool
    ) -> None:
        self._encoding, self._incumbent, self._arrays = encoding, incumbent, encoding.flat.arrays
        self.annealer, self.valid = Annealer(self._arrays, mutations, seed, at_addresses), False
        weights, tie = incumbent.objective.weights, incumbent.objective.tie_break or Weights()
        per_cycle = float(weights.cycles) or _TIE_SHARE * float(tie.cycles)
        per_byte = float(weights.peak) or _TIE_SHARE * float(tie.peak)
        self._tick_price = per_cycle / self._arrays.ticks_per_cycle
        self.byte_prices = [per_byte * float(pool.peak_weight) for pool in incumbent.chip.pools]
        self.set_prices(excess=0)

    def set_prices(self, excess: float) -> None:
        over_budget = _OVER_BUDGET_PENALTY * max(self.byte_prices) / (self._arrays.ops + 1)
        self.annealer.set_prices(self._tick_price, self.byte_prices, excess, over_budget)

    def cost(self, genome: Genome) -> float:
        self.valid = self.annealer.start_from(genome.genes, genome.order)
        return self.annealer.best

    @property
    def scale(self) -> float:
        """The schedule's cost, without any excess over the capacities."""
        timer = self.annealer.timer
        return self._tick_price * timer.makespan + sum(map(mul, self.byte_prices, timer.memory.used)) or 1.0

    @property
    def promising(self) -> bool:
        """Whether it would beat the incumbent, if it packed perfectly."""
        chip, timer, best = self._incumbent.chip, self.annealer.timer, self._incumbent.best
        # Rounded sizes overstate the load, so even one that is over may pack.
        if best is None or not self.valid:
            return self.valid
        sizes = {
            pool.name: max(0, size - pool.alignment + 1)
            for pool, size in zip(chip.pools, timer.memory.used, strict=True)
        }
        figures = Figures(chip.peak(sizes), int(self.annealer.ticks) // self._arrays.ticks_per_cycle)
        better = self._incumbent.objective.rank(figures) < (best.objective, best.tie)
        return better and not timer.over_capacity

    def offer_at_addresses(self, genome: Genome, budget: Budget, method: str) -> None:
        self.cost(genome)
        if self.promising:
            pack_and_offer(
                last_schedule(self._encoding, self.annealer), self._incumbent, budget.at_least(0.1), method
            )
