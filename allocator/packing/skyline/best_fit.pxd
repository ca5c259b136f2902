cimport cython
from libc.stdint cimport int64_t

from allocator.packing.separations.lists cimport aligned

cdef int64_t NONE


@cython.final
cdef class Skyline:
    cdef int64_t[::1] sizes, alignments, height, after, before, tree, stack
    cdef readonly int64_t[::1] offsets
    cdef readonly int64_t work
    cdef int64_t sections, base, unplaced, segment, width

    cpdef bint run(self, int64_t budget)
    cdef void step(self) noexcept nogil
    cdef void link(self, int64_t start, int64_t end) noexcept nogil
    cdef void join_if_level(self, int64_t border) noexcept nogil
    cdef int64_t best_within(self, int64_t start, int64_t end) noexcept nogil
    cdef void remove(self, int64_t leaf) noexcept nogil
    cdef void refresh(self, int64_t node) noexcept nogil
