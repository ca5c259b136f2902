cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class ScheduleTables:
    cdef readonly int64_t pools, engines, ops, tensors, uses, most_slots, most_steps, ticks_per_cycle
    cdef readonly int64_t most_waits, shared_pools
    cdef readonly int64_t[::1] capacity, path_engine
    cdef int64_t[::1] op_engine, first_part, compute, first_use, first_output
    cdef int64_t[::1] first_before, before, first_after, after, shared_cycles, first_sharing
    cdef int64_t[::1] sharing_input, sharing_output, sharing_distance, sharing_saved, sharing_exact
    cdef int64_t[::1] sharing_required, sharing_allowed, lies_with, modes, next_bank
    cdef int64_t[::1] size, grain, at_start, end_use, routes_at, next_hop, route_cycles, hop_cycles
    cdef int64_t[::1] use_tensor, traffic_at, traffic, fetch_to, streams_at, streams, stream_cycles
    cdef int64_t[::1] room, base, burst, port, pin, serves_all, spill_to, reload_cycles, consumed_by
    cdef double[::1] busy, busy_per_byte
