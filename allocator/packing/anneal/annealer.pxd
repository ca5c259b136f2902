cimport cython
from libc.stdint cimport int64_t

from allocator.native.rng cimport Rng
from allocator.packing.anneal.incremental_fit cimport IncrementalFit

cdef int64_t SPACING


@cython.final
cdef class FirstFitAnnealer:
    cdef IncrementalFit fit
    cdef Rng rng
    cdef int64_t[::1] tie_inputs, first_tie, over, over_at
    cdef readonly int64_t[::1] best_offsets
    cdef readonly int64_t best_size
    cdef int64_t over_count, target, too_high, support
    cdef bint starting
    cdef double temperature

    cpdef void start(self, int64_t[::1] ranks, int64_t[::1] offsets, bint tie_all)
    cdef void join(self, int64_t output, int64_t input_) noexcept nogil
    cpdef bint run(self, int64_t budget)
    cdef void take_stock(self) noexcept nogil
    cdef void keep_as_best(self) noexcept nogil
    cdef int64_t top(self, int64_t buffer) noexcept nogil
    cdef void list_if_over(self, int64_t buffer) noexcept nogil
    cdef void judge(self) noexcept nogil
    cdef void propose(self) noexcept nogil
    cdef int64_t pick(self) noexcept nogil
    cdef bint rests_on(self, int64_t buffer, int64_t entry) noexcept nogil
    cdef int64_t any_neighbour(self, int64_t buffer) noexcept nogil
    cdef int64_t level_past(self, int64_t other, bint later) noexcept nogil
    cdef void move_past(self, int64_t buffer, int64_t other) noexcept nogil
    cdef void toggle_tie(self, int64_t output) noexcept nogil
