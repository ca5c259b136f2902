cimport cython
from libc.stdint cimport int64_t

from allocator.search.recomputation.kernels.graph cimport FlatGraph
from allocator.search.recomputation.kernels.loads cimport Loads

cdef int64_t NONE, NEVER, SPACING, SPARE_ACCESSES, MOST_EDITS, OCCUPIED


@cython.final
cdef class RunSequence:
    cdef FlatGraph graph
    cdef readonly Loads loads
    cdef int64_t[::1] op_at, runs_of, first_run, accesses, first_access, end_access
    cdef int64_t[::1] edited_places, edited_ops, suspects
    cdef readonly int64_t runs
    cdef int64_t most_runs, most_accesses, places, access_count, edits, suspect_count, steps
    cdef readonly double cost

    @cython.locals(count=int64_t)
    cdef int64_t write_to(self, int64_t[::1] order) noexcept nogil
    cdef void spread(self, int64_t[::1] order, int64_t count) noexcept nogil
    cdef bint put(self, int64_t op, int64_t place) noexcept nogil
    cdef bint take(self, int64_t place) noexcept nogil
    cdef void edit(self, int64_t op, int64_t place, int64_t sign) noexcept nogil
    cdef void keep(self) noexcept nogil
    @cython.locals(index=int64_t)
    cdef void undo(self) noexcept nogil
    cdef inline int64_t operands_of(self, int64_t op) noexcept nogil
    cdef void link(self, int64_t op, int64_t place, int64_t sign, bint weighed) noexcept nogil
    @cython.locals(later=int64_t)
    cdef inline void link_access(self, int64_t value, int64_t access, int64_t sign, bint weighed) noexcept nogil
    @cython.locals(previous=int64_t, is_read_next=bint, follows_write=bint, place=int64_t, since=int64_t, size=int64_t)
    cdef void weigh_access(self, int64_t value, int64_t access, int64_t at, int64_t sign) noexcept nogil
    cdef inline void weigh_last_read(self, int64_t value, int64_t access, int64_t sign) noexcept nogil
    cdef inline void suspect(self, int64_t place) noexcept nogil
    @cython.locals(low=int64_t, high=int64_t, middle=int64_t)
    cdef inline int64_t find(self, int64_t value, int64_t access) noexcept nogil
    cdef int64_t run_after(self, int64_t op, int64_t place) noexcept nogil
    cdef bint is_live(self, int64_t value, int64_t place) noexcept nogil
    cdef int64_t idle_before(self, int64_t value, int64_t place) noexcept nogil
    cdef bint is_spare(self, int64_t place) noexcept nogil
    @cython.locals(is_needed=bint)
    cdef void drop_unread(self) noexcept nogil
    @cython.locals(place=int64_t)
    cdef int64_t earliest(self, int64_t op) noexcept nogil
    @cython.locals(place=int64_t)
    cdef int64_t latest(self, int64_t op) noexcept nogil
    cdef bint is_valid(self) noexcept nogil
