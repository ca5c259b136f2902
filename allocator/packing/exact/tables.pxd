cimport cython
from libc.stdint cimport int64_t

from allocator.native.heap cimport PairHeap
from allocator.packing.separations.lists cimport aligned


@cython.final
cdef class SearchTables:
    cdef readonly int64_t buffers, sections, edges, largest_load
    cdef readonly bint exact
    cdef int64_t base
    cdef PairHeap unsorted
    cdef int64_t[::1] size, alignment, pin, padding, first, end, pieces_at, starters_at
    cdef int64_t[::1] owner, weight, piece_first, piece_end, bottom, top, by_start, by_start_at
    cdef int64_t[::1] conflicts_at, conflict, members_at, member, member_piece, load, cursor
    cdef int64_t[::1] edges_at, neighbour, above, below, edge_to, solid_above, solid_below
    cdef int64_t[::1] holes_at, hole_start, hole_end, restricted

    cdef int64_t allowed_from(self, int64_t buffer, int64_t offset) noexcept nogil
    cdef int64_t allowed_up_to(self, int64_t buffer, int64_t offset) noexcept nogil
    @cython.locals(buffer=int64_t, end=int64_t)
    cdef int64_t stretch_end(self, int64_t start) noexcept nogil
    @cython.locals(padding=int64_t)
    cdef void list_members(self) noexcept nogil
    cdef void list_edges(self, int64_t buffer) noexcept nogil
    @cython.locals(kept=int64_t)
    cdef void list_holes(self, int64_t buffer) noexcept nogil
    cdef void part_pieces(self, int64_t piece, int64_t other) noexcept nogil
    cdef void part(self, int64_t buffer, int64_t other, int64_t above, int64_t below) noexcept nogil
