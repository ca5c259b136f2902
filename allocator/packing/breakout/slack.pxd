cimport cython
from libc.stdint cimport int64_t

from allocator.native.heap cimport PairHeap
from allocator.packing.separations.lists cimport Separations, aligned, aligned_down


@cython.final
cdef class Slack:
    cdef Separations separations
    cdef PairHeap heap
    cdef int64_t count, base
    cdef readonly int64_t[::1] lowest, highest
    cdef int64_t[::1] size, alignment, pin, order

    cpdef void measure(self, int64_t[::1] offsets, int64_t target, int64_t absent) noexcept nogil
    cdef void lower(self, int64_t[::1] offsets, int64_t buffer, int64_t absent) noexcept nogil
    cdef void lift(self, int64_t[::1] offsets, int64_t buffer, int64_t absent, int64_t target) noexcept nogil
