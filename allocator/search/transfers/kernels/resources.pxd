cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class FreeBytes:
    cdef int64_t stride
    cdef int64_t[::1] since, amount, chunks, debt, repaid, budget
    cdef readonly int64_t[::1] used

    cdef void reset(self, int64_t pool, int64_t budget) noexcept nogil
    cdef int64_t earliest(self, int64_t pool, int64_t size) noexcept nogil
    cdef void take(self, int64_t pool, int64_t size, int64_t time) noexcept nogil
    cdef void give(self, int64_t pool, int64_t size, int64_t time) noexcept nogil


@cython.final
cdef class IdleTime:
    cdef int64_t recent, stride
    cdef int64_t[::1] starts, ends, gaps, done

    cdef void reset(self, int64_t engine) noexcept nogil
    cdef int64_t append(self, int64_t engine, int64_t ready, int64_t length) noexcept nogil
    cdef int64_t insert(self, int64_t engine, int64_t ready, int64_t length) noexcept nogil
    cdef void count_gap(self, int64_t engine) noexcept nogil
