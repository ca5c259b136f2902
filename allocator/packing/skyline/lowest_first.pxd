cimport cython
from libc.stdint cimport int64_t

from allocator.native.heap cimport PairHeap
from allocator.packing.separations.lists cimport Separations, aligned


@cython.final
cdef class LowestFirst:
    cdef Separations separations
    cdef PairHeap waiting
    cdef int64_t[::1] ranking, alignments, placed
    cdef readonly int64_t[::1] offsets
    cdef readonly int64_t work
    cdef int64_t base

    cpdef bint run(self, int64_t budget)
    cdef void place(self, int64_t buffer, int64_t offset) noexcept nogil
