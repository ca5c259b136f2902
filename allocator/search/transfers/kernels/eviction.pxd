cimport cython
from libc.stdint cimport int64_t

from allocator.search.transfers.kernels.address_space cimport AddressSpace
from allocator.search.transfers.kernels.steps cimport StepBuilder
from allocator.search.transfers.kernels.tables cimport ScheduleTables
from allocator.search.transfers.kernels.timing cimport StepTimer

cdef double IMPOSSIBLE, GROWTH_COST
cdef int64_t MOST_VISITS


@cython.final
cdef class EvictionPolicy:
    cdef ScheduleTables tables
    cdef StepBuilder steps
    cdef StepTimer timer
    cdef AddressSpace space
    cdef int64_t[::1] locked, limit
    cdef int64_t position, visits, overwritten
    cdef bint lowest_first, within_limit
    cdef double stall_weight, horizon, fit_weight, age_weight

    @cython.locals(from_bottom=bint, best=int64_t)
    cdef int64_t choose(self, int64_t slot, int64_t ready) noexcept nogil
    cdef bint allows(self, int64_t slot, int64_t offset) noexcept nogil
    @cython.locals(time=int64_t, spare=int64_t, cost=double, misfit=double)
    cdef double cost(self, int64_t slot, int64_t extent, int64_t offset, int64_t ready) noexcept nogil
    cdef bint evictable(self, int64_t slot) noexcept nogil
    cdef int64_t store_ticks(self, int64_t slot) noexcept nogil
    cdef double reload_cost(self, int64_t slot) noexcept nogil
