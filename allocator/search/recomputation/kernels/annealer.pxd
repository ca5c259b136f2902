cimport cython
from libc.stdint cimport int64_t

from allocator.native.rng cimport Rng
from allocator.search.recomputation.kernels.moves cimport Moves
from allocator.search.recomputation.kernels.sequence cimport RunSequence

cdef int64_t VARIATES


@cython.final
cdef class SequenceAnnealer:
    cdef readonly RunSequence sequence
    cdef Moves moves
    cdef Rng rng
    cdef int64_t[::1] order
    cdef double[::1] variates
    cdef readonly int64_t[::1] best_order
    cdef readonly int64_t best_runs, best_peak, tried, fitted
    cdef readonly double best_score
    cdef int64_t capacity, spread_at, compared_at
    cdef double byte_price

    cdef inline int64_t steps(self) noexcept nogil
    cpdef void run(self, int64_t steps, double temperature, double penalty, int64_t limit)
    @cython.locals(most=double, cost=double, is_due=bint)
    cdef void try_move(self, double temperature, double penalty) noexcept nogil
    @cython.locals(score=double, over=int64_t, best_over=int64_t)
    cdef void compare_with_best(self) noexcept nogil
