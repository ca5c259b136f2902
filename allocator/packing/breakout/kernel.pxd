cimport cython
from libc.stdint cimport int64_t

from allocator.native.rng cimport Rng
from allocator.packing.breakout.slack cimport Slack
from allocator.packing.separations.lists cimport Separations, aligned, aligned_down

cdef int64_t FIRST_WEIGHT, INCREMENT, MOVES_BETWEEN_DECAYS, DECAY, INSERTIONS


@cython.final
cdef class Breakout:
    cdef Separations separations
    cdef Rng rng
    cdef Slack slack
    cdef int64_t count, base, moves
    cdef readonly int64_t overlaps, target, work
    cdef readonly int64_t[::1] offsets
    cdef int64_t[::1] size, alignment, pin, owner, pair, weight, by_low, by_high, lows, highs
    cdef int64_t[::1] overlapping, listed_at

    @cython.locals(buffer=int64_t)
    cpdef void aim(self, int64_t target, object offsets)
    cpdef bint run(self, int64_t budget)
    cdef void step(self) noexcept nogil
    cdef int64_t floor(self, int64_t buffer, int64_t offset) noexcept nogil
    cdef void move(self, int64_t buffer) noexcept nogil
    @cython.locals(below=bint)
    cdef void insert(self, int64_t buffer) noexcept nogil
    @cython.locals(count=int64_t, least=int64_t, begun=int64_t, ended=int64_t, weight=int64_t, ties=int64_t)
    cdef int64_t lightest(self, int64_t buffer, int64_t[::1] lowest, int64_t[::1] highest) noexcept nogil
    @cython.locals(passed=int64_t)
    cdef void sort(self, int64_t first, int64_t count, int64_t[::1] lowest, int64_t[::1] highest) noexcept nogil
    cdef void list_overlaps(self, int64_t buffer) noexcept nogil


cdef int64_t sort_in(int64_t[::1] keys, int64_t[::1] entries, int64_t first, int64_t index, int64_t key) noexcept nogil
