cimport cython
from libc.stdint cimport int64_t

cdef int64_t FREE, MANY_EXTENTS


@cython.final
cdef class AddressSpace:
    cdef int64_t[::1] start, end, since, slot, next, previous, first, latest, count, room
    cdef int64_t extents

    cdef void add_pool(self, int64_t pool, int64_t room) noexcept nogil
    cdef int64_t extent_at(self, int64_t pool, int64_t offset) noexcept nogil
    cdef int64_t claim(self, int64_t pool, int64_t offset, int64_t size, int64_t slot) noexcept nogil
    cdef int64_t split(self, int64_t pool, int64_t extent, int64_t offset) noexcept nogil
    cdef void link(self, int64_t pool, int64_t lower, int64_t upper) noexcept nogil
    cdef void release(self, int64_t pool, int64_t extent, int64_t time) noexcept nogil
    @cython.locals(small=bint)
    cdef bint joins(self, int64_t pool, int64_t lower, int64_t upper) noexcept nogil
    cdef void absorb_next(self, int64_t pool, int64_t extent) noexcept nogil
