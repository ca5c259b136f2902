cimport cython
from libc.stdint cimport int64_t

from allocator.search.ordering.tables cimport Dataflow

cdef int64_t UNLIMITED, DONE, FREE, TO_COME


@cython.final
cdef class Cutter:
    cdef Dataflow flow
    cdef int64_t nodes, op, pushed
    cdef readonly int64_t steps
    cdef int64_t[::1] head, capacity, room, arcs, first_arc, side, next_arc, queue, path
    cdef readonly int64_t[::1] level

    cpdef void begin(self, int64_t op)
    cpdef bint advance(self)
    @cython.locals(found=bint)
    cdef bint find_levels(self) noexcept nogil
    cdef void push_from(self, int64_t source) noexcept nogil
    cdef void fill_path(self, int64_t depth) noexcept nogil
    @cython.locals(saved=int64_t)
    cpdef int64_t least_load(self)
    cdef bint needed_later(self, int64_t tensor) noexcept nogil
    @cython.locals(needed=bint)
    cpdef int64_t most_padding(self)
