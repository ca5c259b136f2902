cimport cython
from libc.stdint cimport int64_t

from allocator.search.transfers.kernels.tables cimport ScheduleTables

cdef int64_t POOL, STREAM, VIA, EARLY, GENES, WHOLE, TURN, BANK, NEVER


@cython.final
cdef class StepBuilder:
    cdef ScheduleTables tables
    cdef readonly int64_t origins_at, sharing_at, budgets_at, policy_at, slots, steps
    cdef readonly int64_t[::1] genes, order, slot_tensor, slot_pool, slot_role, use_slot, first_slot, final_slot
    cdef readonly int64_t[::1] step_op, step_part, step_from, step_to, step_engine
    cdef readonly int64_t[::1] slot_size
    cdef int64_t[::1] slot_bytes, slot_last, step_bytes, step_cycles, use_source
    cdef int64_t[::1] held, next_use, upcoming, use_position, first_early, next_early, pool_traffic

    cdef void begin(self) noexcept nogil
    cdef bint build(self) noexcept nogil
    cdef void link_uses(self) noexcept nogil
    @cython.locals(at_end=bint)
    cdef bint prepare(self, int64_t use, int64_t position) noexcept nogil
    cdef bint fetch_early(self, int64_t use) noexcept nogil
    cdef bint is_detour(self, int64_t gene) noexcept nogil
    cdef int64_t origin(self, int64_t tensor) noexcept nogil
    cdef int64_t early(self, int64_t use) noexcept nogil
    cdef int64_t home(self, int64_t end_use) noexcept nogil
    cdef int64_t pool_for(self, int64_t use) noexcept nogil
    cdef int64_t fetch(self, int64_t tensor, int64_t pool) noexcept nogil
    cdef int64_t approach(self, int64_t tensor, int64_t pool) noexcept nogil
    @cython.locals(slot=int64_t)
    cdef int64_t nearest_copy(self, int64_t tensor, int64_t pool) noexcept nogil
    cdef int64_t next_hop(self, int64_t slot, int64_t pool) noexcept nogil
    cdef int64_t hop_cycles(self, int64_t slot, int64_t pool) noexcept nogil
    cdef bint has_backup(self, int64_t tensor, int64_t pool) noexcept nogil
    cdef bint ends_at(self, int64_t op, int64_t use) noexcept nogil
    cdef bint is_fixed(self, int64_t slot) noexcept nogil
    cdef int64_t add_slot(self, int64_t tensor, int64_t pool, int64_t role, int64_t size) noexcept nogil
    cdef int64_t add_whole(self, int64_t tensor, int64_t pool) noexcept nogil
    cdef int64_t copy_whole(self, int64_t source, int64_t pool) noexcept nogil
    cdef void add_copy(self, int64_t source, int64_t destination, int64_t part, int64_t cycles) noexcept nogil
    cdef void touch(self, int64_t slot) noexcept nogil
    cdef void add_step(self, int64_t op, int64_t part, int64_t engine, int64_t cycles) noexcept nogil
    cdef int64_t slot_of(self, int64_t use, int64_t part) noexcept nogil
    cdef int64_t end_slot(self, int64_t use) noexcept nogil
    cdef bint add_op(self, int64_t op, int64_t position) noexcept nogil
    cdef bint give_up(self, int64_t op, int64_t use) noexcept nogil
    cdef void add_output(self, int64_t op, int64_t use) noexcept nogil
    cdef int64_t buffers(self, int64_t use, int64_t pool) noexcept nogil
    cdef bint shares(self, int64_t op, int64_t sharing) noexcept nogil
    cdef bint streams(self, int64_t use, int64_t pool) noexcept nogil
    cdef bint provide(self, int64_t use) noexcept nogil
    cdef void add_stream(self, int64_t use, int64_t pool) noexcept nogil
    cdef void add_part(self, int64_t op, int64_t part) noexcept nogil
    @cython.locals(copied=double, total=double)
    cdef int64_t cycles_with_views(self, int64_t op, int64_t cycles) noexcept nogil
