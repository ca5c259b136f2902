cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class Rng:
    cdef int64_t state

    cdef int64_t next(self) noexcept nogil
    cdef int64_t below(self, int64_t limit) noexcept nogil
    cdef double uniform(self) noexcept nogil
