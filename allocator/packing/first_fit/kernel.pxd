cimport cython
from libc.stdint cimport int64_t

from allocator.packing.first_fit.segment_tree cimport SegmentTree
from allocator.packing.separations.lists cimport Obstacles, Separations, aligned

cdef int64_t AHEAD, CACHED


@cython.final
cdef class FirstFit:
    cdef SegmentTree tree
    cdef Obstacles obstacles
    cdef Separations separations
    cdef int64_t[::1] pieces, first_piece
    cdef const int64_t[:] alignments, order, at_least
    cdef readonly int64_t[::1] offsets
    cdef readonly int64_t placed
    cdef int64_t base, count, forced, piece, last_piece, offset

    cpdef bint run(self, int64_t budget)
    cpdef int64_t offset_for(self, int64_t buffer)
    cpdef void take(self, int64_t buffer, int64_t offset)
    cdef void occupy_piece(self) noexcept nogil
    cdef void place(self, int64_t buffer) noexcept nogil
    cdef int64_t lowest(self, int64_t buffer) noexcept nogil
    cdef void look_ahead(self) noexcept nogil
