cimport cython
from libc.stdint cimport int64_t

from allocator.native.heap cimport PairHeap
from allocator.packing.separations.lists cimport Separations


@cython.final
cdef class LexBfs:
    cdef Separations graph
    cdef PairHeap neighbours
    cdef int64_t[::1] rank, next, previous, group, leader, members, split_into, split_at, spare
    cdef readonly int64_t[::1] position, earlier_neighbours
    cdef readonly int64_t work
    cdef int64_t count, spares, visited

    cpdef bint run(self, int64_t budget)
    cdef void visit(self, int64_t buffer) noexcept nogil
    cdef void promote(self, int64_t buffer) noexcept nogil
    cdef void leave_group(self, int64_t buffer) noexcept nogil
