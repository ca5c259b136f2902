cimport cython
from libc.stdint cimport int64_t

from allocator.search.transfers.kernels.address_space cimport AddressSpace
from allocator.search.transfers.kernels.eviction cimport EvictionPolicy
from allocator.search.transfers.kernels.steps cimport StepBuilder
from allocator.search.transfers.kernels.tables cimport ScheduleTables
from allocator.search.transfers.kernels.timing cimport StepTimer

cdef int64_t STALL, HORIZON, FIT, AGE, LEAD_TIME, UNPLACED, ANYWHERE, MOST_DOUBLINGS


@cython.final
cdef class ListScheduler:
    cdef ScheduleTables tables
    cdef StepBuilder steps
    cdef StepTimer timer
    cdef AddressSpace space
    cdef EvictionPolicy policy
    cdef readonly int64_t[::1] offset
    cdef int64_t[::1] extent, covered, filling
    cdef int64_t timed, slots, needed_at, lead_time, lead

    cdef bint run(self) noexcept nogil
    cdef void begin(self) noexcept nogil
    cdef double power(self, int64_t gene) noexcept nogil
    cdef bint add_at_start(self, int64_t tensor) noexcept nogil
    cdef void adopt_slots(self) noexcept nogil
    cdef void time_steps(self) noexcept nogil
    @cython.locals(time=int64_t)
    cdef bint place(self, int64_t slot, int64_t offset, int64_t ready) noexcept nogil
    @cython.locals(saved=bint)
    cdef bint evict(self, int64_t slot) noexcept nogil
    @cython.locals(saved=bint)
    cdef bint save(self, int64_t slot) noexcept nogil
    cdef void drop(self, int64_t slot) noexcept nogil
    cdef void vacate(self, int64_t slot) noexcept nogil
    cdef int64_t fetch(self, int64_t tensor, int64_t pool) noexcept nogil
    cdef int64_t approach(self, int64_t tensor, int64_t pool) noexcept nogil
    @cython.locals(placed=bint)
    cdef int64_t copy_whole(self, int64_t source, int64_t pool) noexcept nogil
    cdef int64_t fixed_offset(self, int64_t tensor, int64_t pool) noexcept nogil
    @cython.locals(gathered=bint)
    cdef bint add_op(self, int64_t op) noexcept nogil
    cdef void vacate_all(self, int64_t use) noexcept nogil
    cdef void declare_operands(self, int64_t op) noexcept nogil
    @cython.locals(turn=int64_t)
    cdef bint gather(self, int64_t op) noexcept nogil
    cdef bint is_due(self, int64_t use, int64_t turn) noexcept nogil
    cdef bint provide(self, int64_t use) noexcept nogil
    cdef bint spare(self, int64_t op, int64_t use) noexcept nogil
    @cython.locals(at_home=bint, required=bint, wanted=bint)
    cdef bint add_output(self, int64_t op, int64_t use, int64_t ready) noexcept nogil
    @cython.locals(placed=bint)
    cdef bint overwrite(self, int64_t slot, int64_t source, int64_t sharing, int64_t pin) noexcept nogil
    @cython.locals(is_state=bint)
    cdef void unlock(self, int64_t op) noexcept nogil
    cdef void make_way(self, int64_t op) noexcept nogil
    cdef void uncover(self, int64_t slot) noexcept nogil
    @cython.locals(home=int64_t)
    cdef void retire(self, int64_t tensor) noexcept nogil
    cdef bint return_home(self, bint fixed) noexcept nogil
