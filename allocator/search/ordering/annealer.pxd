cimport cython
from libc.stdint cimport int64_t

from allocator.native.rng cimport Rng
from allocator.search.ordering.tables cimport Dataflow, Profile

cdef int64_t HOT_PLACES


@cython.final
cdef class OrderAnnealer:
    cdef Dataflow flow
    cdef readonly Profile now
    cdef Rng rng
    cdef readonly int64_t[::1] best_order
    cdef readonly int64_t best, steps
    cdef double[::1] heat, trial_heat
    cdef double energy, scale, spread
    cdef int64_t[::1] hot, dragged_in, dragged
    cdef int64_t first, end, octaves, moves, squarings, ceiling, at_best, low, high

    cpdef void run(self, int64_t steps, double temperature, int64_t squarings, int64_t ceiling)
    cdef double heat_of(self, int64_t load) noexcept nogil
    cdef void survey(self) noexcept nogil
    cdef int64_t distance(self) noexcept nogil
    cdef void try_move(self, double temperature) noexcept nogil
    cdef bint slide(self, int64_t start, int64_t stop, int64_t way) noexcept nogil
    cdef void drag_neighbours(self, int64_t op, int64_t way) noexcept nogil
    @cython.locals(at_best=int64_t)
    cdef void judge(self, double temperature) noexcept nogil
    cdef void keep_as_best(self) noexcept nogil
