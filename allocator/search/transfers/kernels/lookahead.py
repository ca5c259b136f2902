"""Software pipelining of an op order: of the next few ops, always the one that can start soonest."""

import cython

from allocator.native.arrays import Ints, filled
from allocator.search.transfers.kernels.tables import ScheduleTables


class Lookahead:
    """Reorders ops. `lengths` has their cycles, and `delays` those of copies after each prerequisite."""

    def __init__(self, tables: ScheduleTables, lengths: Ints, delays: Ints) -> None:
        self.tables, self.lengths, self.delays = tables, lengths, delays
        self.end, self.free_at, self.order = filled(tables.ops), filled(tables.engines), filled(tables.ops)

    def reorder(self, base: Ints, reach: int) -> None:
        """Sets `order`. No op is taken `reach` places or more beyond the first of `base` that waits."""
        with cython.nogil:
            for op in range(self.tables.ops):
                self.end[op] = -1
            for engine in range(self.tables.engines):
                self.free_at[engine] = 0
            first = 0
            for position in range(self.tables.ops):
                while self.end[base[first]] >= 0:
                    first += 1
                best, soonest = base[first], self.start(base[first])
                for at in range(first + 1, min(first + reach, self.tables.ops)):
                    start = self.start(base[at])
                    if 0 <= start < soonest:
                        best, soonest = base[at], start
                self.order[position] = best
                self.end[best] = self.free_at[self.tables.op_engine[best]] = soonest + self.lengths[best]

    def start(self, op: int) -> int:
        """When an op could start, or -1 if it has been taken or is not ready."""
        if self.end[op] >= 0:
            return -1
        start = self.free_at[self.tables.op_engine[op]]
        for index in range(self.tables.first_before[op], self.tables.first_before[op + 1]):
            if self.end[self.tables.before[index]] < 0:
                return -1
            start = max(start, self.end[self.tables.before[index]] + self.delays[index])
        return start
