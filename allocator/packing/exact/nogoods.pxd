cimport cython
from libc.stdint cimport int64_t

from allocator.packing.exact.tables cimport SearchTables

cdef int64_t NEXT, WATCHED_LEVEL, CLAIMS, CAUSES, HEADER, RECENT_WORDS


@cython.final
cdef class Nogoods:
    cdef SearchTables tables
    cdef int64_t[::1] low, draft, drafted, first_watcher, words
    cdef int64_t draft_size, longest, used, steps

    cdef bint has_room(self) noexcept nogil
    cdef bint is_full(self) noexcept nogil
    cdef void forget(self, int64_t start, int64_t end) noexcept nogil
    cdef void claim(self, int64_t buffer, int64_t level) noexcept nogil
    cdef int64_t store(self, int64_t placed) noexcept nogil
    cdef int64_t move_claim(self, int64_t buffer, int64_t at) noexcept nogil
    cdef int64_t edges_of(self, int64_t nogood) noexcept nogil
    @cython.locals(lowest=int64_t)
    cdef int64_t escape(self, int64_t nogood) noexcept nogil
    cdef void resolve(self, int64_t buffer, int64_t nogood) noexcept nogil
    cdef void withdraw(self, int64_t buffer) noexcept nogil
    cdef void watch(self, int64_t nogood, int64_t at) noexcept nogil
    @cython.locals(previous=int64_t)
    cdef bint allow(self, int64_t buffer) noexcept nogil
    cdef bint watch_another(self, int64_t nogood) noexcept nogil
