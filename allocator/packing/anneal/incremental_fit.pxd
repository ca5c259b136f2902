cimport cython
from libc.stdint cimport int64_t

from allocator.native.heap cimport PairHeap
from allocator.packing.separations.lists cimport Obstacles, Separations, aligned


@cython.final
cdef class IncrementalFit:
    cdef Separations separations
    cdef Obstacles obstacles
    cdef PairHeap stale
    cdef int64_t[::1] sizes, alignments, queued, keys, offsets, tied_input, tied_output, saved, is_saved, touched
    cdef int64_t count, base, touched_count, work

    cdef int64_t head_of(self, int64_t buffer) noexcept nogil
    cdef int64_t level_of(self, int64_t buffer) noexcept nogil
    cdef void save(self, int64_t buffer) noexcept nogil
    cdef void commit(self) noexcept nogil
    cdef void undo(self) noexcept nogil
    cdef void move(self, int64_t head, int64_t level) noexcept nogil
    cdef void mark_stale(self, int64_t head) noexcept nogil
    cdef void untie(self, int64_t output, int64_t level) noexcept nogil
    cdef bint may_tie(self, int64_t output, int64_t input_) noexcept nogil
    cdef void tie(self, int64_t output, int64_t input_, int64_t level) noexcept nogil
    cdef void settle(self) noexcept nogil
    cdef int64_t lowest(self, int64_t head) noexcept nogil
    cdef void shift(self, int64_t buffer, int64_t offset) noexcept nogil
