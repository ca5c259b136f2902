cimport cython
from libc.stdint cimport int64_t

from allocator.packing.exact.nogoods cimport Nogoods
from allocator.packing.exact.tables cimport SearchTables

cdef int64_t SKY, PLACED, PUSHED, FLOOR


@cython.final
cdef class SearchState:
    cdef SearchTables tables
    cdef Nogoods nogoods
    cdef int64_t[::1] low, waiting, highest, floor, unplaced, witness, trail
    cdef int64_t longest_step, length, placed, capacity, steps, overfull
    cdef int64_t start, end, left, right, changed_left, changed_right

    cdef bint has_room(self) noexcept nogil
    cdef bint begin(self, int64_t start, int64_t end, int64_t capacity) noexcept nogil
    cdef int64_t slack(self, int64_t section) noexcept nogil
    cdef bint place(self, int64_t buffer) noexcept nogil
    @cython.locals(blamed=bint)
    cdef int64_t retreat(self) noexcept nogil
    cdef bint refute(self, int64_t buffer) noexcept nogil
    @cython.locals(full=bint)
    cdef void unplace(self, int64_t count) noexcept nogil
    cdef void record(self, int64_t subject, int64_t old, int64_t why) noexcept nogil
    cdef void undo(self) noexcept nogil
    cdef void count_unplaced(self, int64_t buffer, int64_t sign) noexcept nogil
    cdef bint lift(self, int64_t buffer, int64_t level, int64_t why) noexcept nogil
    cdef bint settle(self, int64_t since) noexcept nogil
    cdef int64_t lowest_in(self, int64_t section) noexcept nogil
    cdef void blame(self, int64_t section) noexcept nogil
