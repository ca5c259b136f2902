cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

cdef int64_t NOTHING


@cython.final
cdef class Sweep:
    cdef const int64_t[:] starts, ends, lows, highs
    cdef int64_t[::1] opening, closing, holder, below, above
    cdef int32_t[::1] slots
    cdef uint8_t[::1] used
    cdef int64_t width, closed
    cdef readonly int64_t count, opened, occupant, intruder

    cpdef bint run(self, int64_t budget)
    cdef void open(self, int64_t rectangle) noexcept nogil
    cdef int64_t nearest_below(self, int64_t slot) noexcept nogil
    cdef void link(self, int64_t below, int64_t slot) noexcept nogil
    cdef void close(self, int64_t rectangle) noexcept nogil
