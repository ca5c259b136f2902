"""Cascades: runs of ops that make a few rows at a time, through rings. Also known as layer fusion.

1. A candidate is a sequence of consecutive ops with windows, which may include residual connections. For a
   few heights of stripe, each stripe is ordered just before the first that reads it. That gives the sizes of
   the rings, and an estimate of cycles.
2. A shortest path splits the order into cascades and whole ops, once for each of many limits on memory. It
   also chooses which weights stay resident, and whether inputs and outputs are copied in tiles. Memory left
   under the limit goes to taller stripes.
3. The ops are reordered for the least load with the best of those cascades, and step 2 runs again, up to four
   times.
4. Each cascade becomes one task, whose rings are its workspace. The other searches decide the order, the
   prefetching and the offsets, and those tasks are then expanded into stripes.

Steps 1 to 3 do a fixed amount of work, so any machine that has the time to finish them tries the same
cascades. The graph with no cascade is searched first, so adding windows costs at most some search time.

The ops of a cascade share an engine, and a pool for their rows. There are at most 40, each in at most 512
stripes. An op runs whole if it has a required overlap or view, names a state, or has slices and a window on
one input. A tensor with `keep` or an `offset` is stored whole in its home.
"""
