cimport cython
from libc.stdint cimport int64_t

cdef int64_t BLOCK_BITS, BLOCK, VACANT


@cython.final
cdef class Loads:
    cdef int64_t[::1] load, lift, top, jump, is_edge, edges
    cdef int64_t blocks, excess, edge_count, limit, steps

    cdef inline void change(self, int64_t low, int64_t high, int64_t amount) noexcept nogil
    cdef inline void add_jump(self, int64_t place, int64_t amount) noexcept nogil
    cdef void discard(self) noexcept nogil
    @cython.locals(load=int64_t)
    cdef void rebuild(self, int64_t places) noexcept nogil
    cdef void set_limit(self, int64_t limit) noexcept nogil
    @cython.locals(top=int64_t)
    cdef void find_top(self, int64_t block) noexcept nogil
    @cython.locals(peak=int64_t)
    cdef int64_t peak(self) noexcept nogil
    @cython.locals(kept=int64_t, at=int64_t)
    cdef void sort_edges(self) noexcept nogil
    @cython.locals(rise=int64_t, amount=int64_t, growing=int64_t)
    cdef int64_t rise(self, double most) noexcept nogil
    @cython.locals(rise=int64_t, room=int64_t, first=int64_t, end=int64_t, block=int64_t)
    cdef int64_t rise_of(self, int64_t low, int64_t high, int64_t amount, double most) noexcept nogil
    @cython.locals(amount=int64_t, stale=int64_t, first=int64_t, end=int64_t, block=int64_t)
    cdef void commit(self, int64_t rise) noexcept nogil
