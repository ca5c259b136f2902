cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class Dataflow:
    cdef readonly int64_t ops, tensors, at_end
    cdef readonly int64_t[::1] size, padding, writer, kept, first_reader, readers
    cdef readonly int64_t[::1] first_before, before, first_after, after, first_input, inputs, saving
    cdef readonly int64_t[::1] most_saved, extra, op_padding, made

    cdef int64_t load(self, int64_t op, int64_t resident, int64_t saved) noexcept nogil


@cython.final
cdef class Profile:
    cdef readonly Dataflow flow
    cdef readonly int64_t[::1] order, place, load, resident, last_use
    cdef int64_t[::1] trial, trial_load, trial_resident, trial_last_use, seen_in
    cdef int64_t trials

    @cython.locals(high=int64_t)
    cpdef void rearrange(self, int64_t low, int64_t[::1] ops)
    @cython.locals(saved=int64_t)
    cdef int64_t weigh(self, int64_t low, int64_t high) noexcept nogil
    cdef void commit(self, int64_t low, int64_t high) noexcept nogil
    cpdef int64_t peak(self, int64_t low, int64_t high) noexcept nogil
