cimport cython
from libc.stdint cimport int64_t

from allocator.search.transfers.kernels.tables cimport ScheduleTables


@cython.final
cdef class Lookahead:
    cdef ScheduleTables tables
    cdef int64_t[::1] lengths, delays, end, free_at
    cdef readonly int64_t[::1] order

    @cython.locals(first=int64_t, at=int64_t)
    cpdef void reorder(self, int64_t[::1] base, int64_t reach)
    cdef int64_t start(self, int64_t op) noexcept nogil
