"""Measures compiled files alike, and picks the best for a plan's objective."""

from functools import cached_property

from allocator.backends.tflm.arena import Arenas
from allocator.frontends.ethos_u import vela
from allocator.frontends.ethos_u.commands import CACHE
from allocator.frontends.ethos_u.compiled import Compiled
from allocator.frontends.ethos_u.importer import npu_cycles, smallest_of_vela
from allocator.frontends.ethos_u.system import System
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.problem.objective import Weights


class Candidate:
    """A file that could be written, ours or Vela's, with its figures."""

    def __init__(self, compiled: Compiled, system: System, options: RuntimeOptions) -> None:
        self.compiled, self._system, self._options = compiled, system, options
        self.sram = compiled.region_size(system.sram)
        self.arenas = Arenas(compiled.model, options, compiled.head_offsets)
        self.arena = max(self.arenas.estimates.values())

    @cached_property
    def cycles(self) -> int | None:
        """The cycles of the NPU alone, or `None` if a stream cannot be decoded."""
        return npu_cycles(self.compiled, self._system)

    def excess(self) -> str | None:
        """Names a limit that it exceeds, if it exceeds any."""
        if self._options.arena_size is not None and self.arena > self._options.arena_size:
            return f"an arena of {self.arena:,} bytes, more than {self._options.arena_size:,}"
        for region, pool in self._system.pools.items():
            if pool.capacity is not None and (size := self.compiled.region_size(region)) > pool.capacity:
                return f"{size:,} bytes of {pool.name}, more than {pool.capacity:,}"
        return None

    def rank(self, weights: Weights) -> tuple[bool, float, int, int, int]:
        """Its rank, of which less is better. Ties are broken by SRAM, then by cycles and then by arena."""
        cycles = self.cycles or 0
        objective = float(weights.peak * self.sram + weights.cycles * cycles)
        return self.excess() is not None, objective, self.sram if weights.peak else 0, cycles, self.arena


def best_of_vela(data: bytes, system: System, options: RuntimeOptions, weights: Weights) -> Candidate:
    """The best of what Vela writes for speed, for speed within the limits, and for size."""

    def candidate(*flags: str) -> Candidate:
        return Candidate(Compiled(vela.compiled(data, system.configuration, flags)), system, options)

    capacity = system.pools[system.sram].capacity
    limited = () if capacity is None else ("--arena-cache-size", str(capacity))
    smallest = Candidate(smallest_of_vela(data, system), system, options)
    if options.arena_size is not None and CACHE not in system.pools:
        room = max(0, options.arena_size - (smallest.arena - smallest.sram))
        limited = ("--arena-cache-size", str(room if capacity is None else min(room, capacity)))
    candidates = [candidate(*vela.FASTEST, *limited), smallest]
    fitting = [each for each in candidates if not each.excess()]
    return min(fitting, key=lambda each: each.rank(weights)) if fitting else smallest
