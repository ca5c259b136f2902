cimport cython
from libc.stdint cimport int64_t

from allocator.native.rng cimport Rng
from allocator.search.recomputation.kernels.graph cimport FlatGraph
from allocator.search.recomputation.kernels.sequence cimport RunSequence

cdef int64_t NONE, START, LONGEST_CHAIN, FARTHEST_SCAN, SHIFTS, CARRIES, REPEATS, DROPS


@cython.final
cdef class Moves:
    cdef RunSequence sequence
    cdef FlatGraph graph
    cdef Rng rng
    cdef int64_t[::1] chain, chain_places, chained_in
    cdef int64_t chains, chain_length, chain_room, octaves
    cdef double eagerness, eagerness_if_live

    @cython.locals(is_made=bint)
    cdef bint propose(self) noexcept nogil
    cdef int64_t run_from(self, int64_t place) noexcept nogil
    cdef int64_t near(self, int64_t place, int64_t octaves) noexcept nogil
    @cython.locals(high=int64_t, target=int64_t, way=int64_t)
    cdef bint shift(self, int64_t place) noexcept nogil
    cdef bint carry(self, int64_t place) noexcept nogil
    @cython.locals(inputs=int64_t, chosen=int64_t, most=double, area=double)
    cdef bint repeat_for(self, int64_t place) noexcept nogil
    @cython.locals(end=int64_t, other=int64_t)
    cdef bint drop(self, int64_t place, bint and_repeat) noexcept nogil
    cdef int64_t maker(self, int64_t value) noexcept nogil
    @cython.locals(index=int64_t)
    cdef bint insert_chain(self, int64_t op, int64_t place) noexcept nogil
    cdef void extend_chain(self, int64_t op, int64_t place) noexcept nogil
    cdef inline bint is_chained(self, int64_t op) noexcept nogil
