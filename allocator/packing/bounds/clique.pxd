cimport cython
from libc.stdint cimport int64_t

from allocator.packing.separations.lists cimport Separations


@cython.final
cdef class CliqueSearch:
    cdef Separations graph
    cdef int64_t[::1] weights, position, mark, candidates, visited_neighbours, next, previous
    cdef readonly int64_t[::1] reach
    cdef public int64_t best
    cdef int64_t count, work, stamp, fullest

    cdef void enlist(self, int64_t buffer) noexcept nogil
    cdef void delist(self, int64_t buffer) noexcept nogil
    cdef void visit(self, int64_t position) noexcept nogil
    cpdef void search(self, int64_t[::1] roots, int64_t budget, int64_t each)
    cdef void search_root(self, int64_t root, int64_t limit) noexcept nogil
    cdef void branch(self, int64_t end, int64_t weight, int64_t limit) noexcept nogil
    cdef int64_t gather_neighbours(self, int64_t buffer, int64_t end) noexcept nogil
