cimport cython
from libc.stdint cimport int64_t

from allocator.packing.exact.branching cimport BranchingRule
from allocator.packing.exact.state cimport SearchState
from allocator.packing.exact.tables cimport SearchTables

cdef int64_t PLACEMENTS, SECTIONS, FAILURES, STRONGEST


@cython.final
cdef class BranchAndBound:
    cdef SearchTables tables
    cdef SearchState state
    cdef BranchingRule rule
    cdef readonly int64_t[::1] offsets
    cdef readonly int64_t capacity
    cdef readonly bint fits, exhausted
    cdef bint failed
    cdef int64_t failures_left, deepest, cycle, strength

    cpdef int64_t run(self, int64_t budget)
    cdef int64_t steps(self) noexcept nogil
    cdef void advance(self, int64_t until) noexcept nogil
    cdef void recover(self) noexcept nogil
    cdef void restart(self) noexcept nogil
    cdef void begin_run(self) noexcept nogil
    cdef void close_stretch(self) noexcept nogil
    cdef void open_stretch(self, int64_t start) noexcept nogil
    cdef bint sticks_out(self, int64_t start, int64_t end) noexcept nogil
