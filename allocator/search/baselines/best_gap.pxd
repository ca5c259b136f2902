cimport cython
from libc.stdint cimport int64_t

from allocator.packing.separations.lists cimport Separations, aligned

cdef int64_t NEVER


@cython.final
cdef class BestGap:
    cdef Separations conflicts
    cdef int64_t[::1] pieces, first_piece, by_low, sizes, alignments, horizons, blocks, conflicts_with
    cdef int64_t base, nobody, count, sweep_at
    cdef readonly int64_t work

    @cython.locals(conflicts=bint, best=int64_t, top=int64_t)
    cpdef int64_t offset_for(self, int64_t buffer)
    cdef bint meets(self, int64_t first, int64_t last, int64_t start, int64_t end) noexcept nogil
    cpdef void take(self, int64_t buffer, int64_t offset)
    cdef void forget_before(self, int64_t section) noexcept nogil
    cdef int64_t lift(self, int64_t count, int64_t low, int64_t places) noexcept nogil
    cdef void write(
        self, int64_t index, int64_t low, int64_t high, int64_t start, int64_t end, int64_t owner
    ) noexcept nogil
