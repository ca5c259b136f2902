"""Schedules a graph: its order, pools, copies and double buffers first, and addresses second.

There are two searches. List scheduling assigns addresses as it goes. It takes the ops in order and, when an
operand has no room, evicts the buffers whose reloads cost least and are needed latest. So it finds a first
plan at once whenever each op's operands fit and the rest can be evicted. It is run on many tiled and
pipelined orders. If one of those is the best plan so far, every other worker anneals its order and policy.

Annealing without addresses counts only the bytes in use in each pool. That is far quicker, so it usually
continues from the list schedule. It varies the order, each tensor's pool, how each input is read, where it is
stored between uses, how early its copy starts, and how much of each pool to use. Each copy starts as early as
it can without delaying an earlier op. The best schedule of a round then has its copies moved as late as they
can be, and is given offsets. If those exceed a capacity, it is tried again with less prefetching.
"""
