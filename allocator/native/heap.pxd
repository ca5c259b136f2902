cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class PairHeap:
    cdef int64_t[::1] keys, items
    cdef int64_t count

    cdef void push(self, int64_t key, int64_t item) noexcept nogil
    cdef int64_t pop(self) noexcept nogil
    cdef void heapify(self) noexcept nogil
    cdef void sink(self, int64_t at, int64_t key, int64_t item) noexcept nogil
    cdef bint follows(self, int64_t at, int64_t key, int64_t item) noexcept nogil
