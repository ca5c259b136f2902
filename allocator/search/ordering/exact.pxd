cimport cython
from libc.stdint cimport int64_t

from allocator.search.ordering.tables cimport Dataflow, Profile

cdef int64_t WORD, MOST_WORDS


@cython.final
cdef class DeadEnds:
    cdef int64_t words, rows, count
    cdef int64_t[::1] table, used, members

    cdef void toggle(self, int64_t member) noexcept nogil
    @cython.locals(code=int64_t)
    cdef int64_t find_row(self) noexcept nogil
    cdef bint holds_members(self, int64_t row) noexcept nogil
    cdef void add(self) noexcept nogil


@cython.final
cdef class ExhaustiveSearch:
    cdef Dataflow flow
    cdef Profile profile
    cdef DeadEnds dead
    cdef int64_t low, length, depth, load, growth
    cdef readonly int64_t best, steps
    cdef readonly int64_t[::1] best_order
    cdef int64_t[::1] blockers, unread, path, loads, resume_at, resident
    cdef readonly bint exhausted, full

    cpdef void run(self, int64_t steps, int64_t good_enough)
    cdef void keep_as_best(self) noexcept nogil
    @cython.locals(freed=int64_t, saved=int64_t)
    cdef bint fits(self, int64_t member) noexcept nogil
    cdef bint descend(self) noexcept nogil
    cdef bint enter(self, int64_t member) noexcept nogil
    cdef void retreat(self) noexcept nogil
    cdef void count_down(self, int64_t member, int64_t change) noexcept nogil
