"""The model of a graph: a file for each family of constraints, and the searches that run it.

`timeline.py` has the start of each part of an op, and its duration where that depends on its operands' pools.
    A part starts after its prerequisites and the previous part          linear
    An engine runs one command at a time                                 no_overlap
    A part takes the larger of its compute and its accesses to one pool  max_equality
    The cycles are at least each shared pool's busy time                 linear

`buffers.py` has, for each whole copy that a tensor may need, its presence, its source, and when it starts, is
complete and ends; and for each input, the copy or the stream that it reads, and when each slice is copied.
    A tensor has one first pool, a copy one source, an input one mode    exactly_one
    A buffer is complete before it is read, and live until then          enforced linear
    A half is refilled only after the part that read it                  enforced linear

`sharings.py` has whether each overlap or view is used, and `views.py` whether each range of a viewed buffer
has storage of its own, and until when.
    A required overlap or view is used                                   exactly_one
    Shared bytes count once, and are live while any of their tensors is  enforced linear

`memory.py` and `cpsat/addresses.py` have each pool's size, and each offset in the pool's common unit.
    A pool's load is at most its size                                    cumulative
    Buffers that are live together share no bytes                        no_overlap_2d
    Alignments, capacities, pins, and an output's lead over its input    linear

The best schedule so far gives every variable a hint, and the heuristics can start from each solution. The
model is solved without offsets first. That relaxation gives a bound, and nearly always a schedule that can be
packed, so offsets are added only if it cannot. On a large graph all but a stretch of the schedule is fixed,
which gives no bounds. The stretch sweeps the schedule, or is placed at the peak.

The model has no stripes. Each cascade is one task in it, so with windows its bounds are not reported.
"""
