cimport cython
from libc.stdint cimport int64_t

from allocator.native.heap cimport PairHeap


@cython.final
cdef class Separations:
    cdef readonly int64_t[::1] first, other, low, high, pair
    cdef int64_t[::1] taken
    cdef readonly int64_t entries, most_neighbours

    cpdef void add(self, int64_t[::1] ones, int64_t[::1] others, int64_t[::1] lows, int64_t[::1] highs)
    cdef int64_t append(self, int64_t buffer, int64_t other, int64_t low, int64_t high) noexcept nogil


@cython.final
cdef class Obstacles:
    cdef PairHeap ranges
    cdef int64_t base

    cdef void clear(self) noexcept nogil
    cdef void add(self, int64_t low, int64_t high) noexcept nogil
    cdef int64_t lowest(self, int64_t offset, int64_t alignment) noexcept nogil


cpdef int64_t aligned(int64_t offset, int64_t base, int64_t alignment) noexcept nogil
cpdef int64_t aligned_down(int64_t offset, int64_t base, int64_t alignment) noexcept nogil
