cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class FlatGraph:
    cdef readonly int64_t ops, values
    cdef int64_t[::1] size, producer, reload
    cdef int64_t[::1] first_input, inputs, first_output, outputs, first_before, before, first_after, after
    cdef double[::1] cost
    cdef int64_t[::1] workspace, repeatable, least_runs, overwritten, saved
