cimport cython
from libc.stdint cimport int64_t

from allocator.native.rng cimport Rng
from allocator.search.transfers.kernels.contention cimport Contention
from allocator.search.transfers.kernels.list_scheduler cimport ListScheduler
from allocator.search.transfers.kernels.steps cimport StepBuilder
from allocator.search.transfers.kernels.tables cimport ScheduleTables
from allocator.search.transfers.kernels.timing cimport StepTimer

cdef double HOPELESS, OVER_CAPACITY, DETOUR_PENALTY


@cython.final
cdef class Mutations:
    cdef readonly int64_t sites
    cdef int64_t[::1] gene, width, options, values, values_at
    cdef readonly double reorder_share


@cython.final
cdef class Annealer:
    cdef ScheduleTables tables
    cdef Mutations mutations
    cdef Rng rng
    cdef readonly StepBuilder steps
    cdef readonly StepTimer timer
    cdef readonly ListScheduler list_scheduler
    cdef Contention contention
    cdef readonly bint at_addresses
    cdef readonly int64_t[::1] best_genes, best_order
    cdef int64_t[::1] old_order, dragged, undo_gene, undo_value
    cdef int64_t changes, detours
    cdef double[::1] byte_price, thresholds
    cdef double tick_price, excess_price, budget_price, cost, guide, current
    cdef readonly double best, ticks

    cpdef bint start_from(self, int64_t[::1] genes, int64_t[::1] order)
    cpdef void anneal(self, int64_t moves, double temperature)
    cdef void evaluate(self) noexcept nogil
    cdef void keep_as_best(self) noexcept nogil
    @cython.locals(reordered=bint)
    cdef void try_move(self, double temperature) noexcept nogil
    cdef void change(self, int64_t gene, int64_t value) noexcept nogil
    cdef void mutate_near(self, int64_t site) noexcept nogil
    cdef void move_budget(self, int64_t pool) noexcept nogil
    @cython.locals(moved=bint)
    cdef bint move_op(self) noexcept nogil
    cdef void drag(self, int64_t op, int64_t way) noexcept nogil
