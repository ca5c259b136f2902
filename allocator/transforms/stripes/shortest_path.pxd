cimport cython
from libc.stdint cimport int64_t

cdef double NO_PATH


@cython.final
cdef class ShortestPath:
    cdef int64_t count
    cdef int64_t[::1] first, start
    cdef double[::1] memory, cycles, lead, length, room
    cdef readonly int64_t[::1] edge, label_before

    cpdef int64_t search(self, double limit, double lead_cycles)
    @cython.locals(label=int64_t, before=int64_t, total=double)
    cdef void relax(self, int64_t end, int64_t edge, double limit, double lead_cycles) noexcept nogil
