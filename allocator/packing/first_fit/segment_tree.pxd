cimport cython
from libc.stdint cimport int64_t

from allocator.packing.separations.lists cimport aligned

cdef int64_t SCRATCH, NOWHERE


@cython.final
cdef class RangeSets:
    cdef int64_t[::1] begin, end, limit, arena
    cdef int64_t used, longest, room, work

    cdef int64_t first_above(self, int64_t begin, int64_t end, int64_t address) noexcept nogil
    cdef bint add(self, int64_t which, int64_t low, int64_t high) noexcept nogil
    cdef void relocate(self, int64_t which) noexcept nogil
    cdef void move(self, int64_t source, int64_t target, int64_t length) noexcept nogil


@cython.final
cdef class SegmentTree:
    cdef RangeSets sets
    cdef int64_t[::1] leaf_of, leaf_start, parts, parts_begin, parts_end, cursor, run_end, next_low
    cdef int64_t depth, width, base, runs

    cdef bint has_room(self) noexcept nogil
    cdef void occupy(self, int64_t start, int64_t end, int64_t low, int64_t high) noexcept nogil
    cdef void cover(self, int64_t node, int64_t low, int64_t high) noexcept nogil
    cdef void add_above(self, int64_t leaf, int64_t low, int64_t high) noexcept nogil
    cdef void add_part(self, int64_t leaf, int64_t start, int64_t end, int64_t low, int64_t high) noexcept nogil
    cdef int64_t lowest(
        self, int64_t start, int64_t end, int64_t low, int64_t high, int64_t offset, int64_t alignment
    ) noexcept nogil
    cdef void gather(self, int64_t start, int64_t end) noexcept nogil
    cdef void gather_set(self, int64_t which) noexcept nogil
    cdef void gather_run(self, int64_t begin, int64_t end) noexcept nogil
    cdef void gather_parts(self, int64_t leaf, int64_t start, int64_t end, int64_t scratch) noexcept nogil
    cdef int64_t touch(self, int64_t section) noexcept nogil
