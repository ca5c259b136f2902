cimport cython
from libc.stdint cimport int64_t

from allocator.packing.separations.lists cimport Separations, aligned

cdef int64_t NEVER


@cython.final
cdef class BestGap:
    cdef Separations conflicts
    cdef int64_t[::1] pieces, first_piece, sizes, alignments, horizons, blocks, conflicts_with
    cdef int64_t base, nobody, count, sweep_at
    cdef readonly int64_t work

    @cython.locals(clashes=bint, best=int64_t, top=int64_t)
    cpdef int64_t offset_for(self, int64_t buffer)
    cpdef void take(self, int64_t buffer, int64_t offset)
    cdef void forget_before(self, int64_t section) noexcept nogil
    cdef void insert(self, int64_t low, int64_t high, int64_t start, int64_t end, int64_t owner) noexcept nogil
