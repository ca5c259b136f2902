cimport cython
from libc.stdint cimport int64_t

from allocator.native.rng cimport Rng
from allocator.packing.separations.lists cimport Obstacles, Separations, aligned

cdef int64_t MOST_EVICTED
cdef double BARRED


@cython.final
cdef class PoolAnnealer:
    cdef Separations separations
    cdef Obstacles obstacles
    cdef Rng rng
    cdef double[::1] costs, thresholds
    cdef int64_t[::1] sizes, alignments, bases, pins, limits, near, moved, old_pool, old_offset
    cdef readonly int64_t[::1] pools, offsets
    cdef int64_t count, nowhere, changes, nearby, cursor, work
    cdef readonly int64_t unplaced

    cpdef void anneal(self, int64_t budget, double temperature)
    cdef double cost(self, int64_t buffer, int64_t pool) noexcept nogil
    cdef void put(self, int64_t buffer, int64_t pool, int64_t offset) noexcept nogil
    cdef void change(self, int64_t buffer, int64_t pool, int64_t offset) noexcept nogil
    @cython.locals(offset=int64_t)
    cdef void try_move(self, int64_t buffer, int64_t pool, double allowance) noexcept nogil
    @cython.locals(above=int64_t, below=int64_t, offset=int64_t)
    cdef int64_t some_offset(self, int64_t buffer, int64_t pool) noexcept nogil
    @cython.locals(kept=int64_t, earlier=int64_t)
    cdef bint keep_those_in_the_way(self, int64_t offset) noexcept nogil
    @cython.locals(offset=int64_t)
    cdef void settle(self, int64_t buffer) noexcept nogil
    cdef int64_t lowest(self, int64_t buffer, int64_t pool) noexcept nogil
