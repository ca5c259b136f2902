cimport cython
from libc.stdint cimport int64_t

from allocator.search.transfers.kernels.steps cimport StepBuilder
from allocator.search.transfers.kernels.tables cimport ScheduleTables
from allocator.search.transfers.kernels.timing cimport StepTimer

cdef int64_t LOOK_BACK


@cython.final
cdef class Contention:
    cdef ScheduleTables tables
    cdef StepBuilder steps
    cdef StepTimer timer
    cdef int64_t[::1] first_wait, waits, writer, last_step, by_start, following, ended, current, unchecked
    cdef double[::1] share, total, left, slowdown
    cdef int64_t count

    @cython.locals(now=double)
    cdef double run(self) noexcept nogil
    @cython.locals(earlier=int64_t, index=int64_t)
    cdef void describe(self, int64_t step) noexcept nogil
    cdef void wait_for(self, int64_t step) noexcept nogil
    cdef void add_copying(self, int64_t step, int64_t pool, int64_t way) noexcept nogil
    cdef void add_share(self, int64_t step, int64_t pool, double busy) noexcept nogil
    cdef void queue(self) noexcept nogil
    cdef void take_up(self, int64_t engine, int64_t step) noexcept nogil
    @cython.locals(running=bint)
    cdef bint start_ready(self) noexcept nogil
    @cython.locals(length=double, first=int64_t)
    cdef double advance(self) noexcept nogil
