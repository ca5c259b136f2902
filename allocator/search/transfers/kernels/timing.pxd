cimport cython
from libc.stdint cimport int64_t

from allocator.search.transfers.kernels.resources cimport FreeBytes, IdleTime
from allocator.search.transfers.kernels.steps cimport StepBuilder
from allocator.search.transfers.kernels.tables cimport ScheduleTables


@cython.final
cdef class StepTimer:
    cdef ScheduleTables tables
    cdef StepBuilder steps
    cdef readonly FreeBytes memory
    cdef IdleTime idle
    cdef readonly int64_t[::1] starts, ends, limit
    cdef int64_t[::1] room_at, op_end, written, in_use, owned, wanted
    cdef readonly int64_t makespan
    cdef readonly double total_op_ends, over_budget, over_capacity

    cdef void begin(self) noexcept nogil
    cdef void clear_slot(self, int64_t slot, int64_t in_use, int64_t owned) noexcept nogil
    cdef void time_step(self, int64_t step) noexcept nogil
    @cython.locals(tracked=bint)
    cdef void run(self) noexcept nogil
    cdef void take(self, int64_t pool, int64_t size, int64_t time) noexcept nogil
    cdef void finish_with(self, int64_t slot, int64_t step) noexcept nogil
    cdef void time_copy(self, int64_t step, int64_t length) noexcept nogil
    cdef void time_part(self, int64_t step, int64_t length) noexcept nogil
    cdef int64_t room_for_outputs(self, int64_t op, int64_t step) noexcept nogil
    @cython.locals(usable=bint)
    cdef int64_t overwrite(self, int64_t op, int64_t use, int64_t step) noexcept nogil
    @cython.locals(handed=int64_t)
    cdef void share_views(self, int64_t op, int64_t use) noexcept nogil
