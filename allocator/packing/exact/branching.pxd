cimport cython
from libc.stdint cimport int64_t

from allocator.native.rng cimport Rng
from allocator.packing.exact.state cimport SearchState
from allocator.packing.exact.tables cimport SearchTables

cdef int64_t REACH
cdef double FADING, NOISE, AREA_SHARE, SLACK_CHOICES, ROOMY_CHOICES, SAVED_OFFSET


@cython.final
cdef class BranchingRule:
    cdef SearchTables tables
    cdef SearchState state
    cdef Rng rng
    cdef double[::1] activity, rank
    cdef int64_t[::1] saved_offset, ending
    cdef int64_t focus, best_section, steps
    cdef double best_score, snugness

    cdef void focus_on_least_slack(self) noexcept nogil
    @cython.locals(by_area=bint)
    cdef void reshuffle(self, int64_t reach) noexcept nogil
    cdef void bump_activity(self, int64_t section) noexcept nogil
    cdef int64_t choose(self) noexcept nogil
    cdef void survey(self, int64_t reach) noexcept nogil
    cdef bint is_valley(self, int64_t first, int64_t end) noexcept nogil
    cdef bint crosses(self, int64_t section, int64_t border) noexcept nogil
    @cython.locals(candidates=int64_t)
    cdef void score(self, int64_t first, int64_t end) noexcept nogil
    cdef int64_t count(self, int64_t buffer, int64_t floor, int64_t end) noexcept nogil
    @cython.locals(best=int64_t)
    cdef int64_t best_in(self, int64_t section) noexcept nogil
    cdef int64_t fit(self, int64_t beside, int64_t floor, int64_t top) noexcept nogil
    cdef int64_t lowest_from(self, int64_t buffer) noexcept nogil
