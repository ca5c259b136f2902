"""Coalescing: fixes some in-place pairs and drops the rest, so that searches without overlaps apply.

A chain of outputs and inputs at fixed distances is one buffer, whose held bytes move as time passes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from allocator.native.arrays import IntArray
from allocator.packing.layout import Layout
from allocator.packing.problem import UNPINNED, Packing
from allocator.problem.workload import Gap


class FusedPacking(NamedTuple):
    """A packing whose chains are one buffer each. Buffer `b` lies `shifts[b]` bytes into `hosts[b]`."""

    packing: Packing
    hosts: IntArray
    shifts: IntArray

    def unfused(self, offsets: IntArray) -> IntArray:
        return offsets[self.hosts] + self.shifts


def fuse(layout: Layout, offsets: IntArray, load: int) -> FusedPacking:
    """Fixes the pairs where more than `load` is live: those in place, and the leads that `offsets` take.

    The packing must list no conflicts.
    """
    packing = layout.packing
    heads, shifts = np.arange(len(packing)), np.zeros(len(packing), dtype=np.int64)
    sizes, ends, gaps = packing.sizes.copy(), packing.ends.copy(), dict(packing.gaps)
    for chain in _chains(layout, offsets, load):
        members = list(chain)
        head = members[0]
        heads[members] = head
        shifts[members] = np.array(list(chain.values())) - min(chain.values())
        sizes[head] = (shifts[members] + packing.sizes[members]).max()
        ends[head] = ends[members[-1]]
        if narrower := [
            gap for gap in _held_bytes(packing, members, shifts) if gap.window != (0, sizes[head])
        ]:
            gaps[head] = narrower
    kept, hosts = np.unique(heads, return_inverse=True)
    fused = replace(packing, sizes=sizes, ends=ends, gaps=gaps).select(kept)
    return FusedPacking(fused, hosts, shifts)


def _chains(layout: Layout, offsets: IntArray, load: int) -> list[dict[int, int]]:
    """The chains to fuse. Each maps its buffers, in order of time, to their offsets from the first.

    Only neighbours in a chain are live together.
    """
    packing, sections = layout.packing, layout.hulls[0]
    starts, ends, alignments = packing.starts.tolist(), packing.ends.tolist(), packing.alignments.tolist()
    taken = {*np.flatnonzero(packing.pins != UNPINNED).tolist(), *packing.gaps}
    ending_in: dict[int, dict[int, int]] = {}
    alone_from = starts.copy()
    for output, input_, lead in sorted(packing.sharings, key=lambda sharing: starts[sharing.output]):
        drop = -(-(lead or 0) // alignments[output]) * alignments[output]
        if (
            taken.isdisjoint((output, input_))
            and output not in ending_in
            and alignments[output] == alignments[input_]
            and alone_from[input_] <= starts[output] < ends[input_] <= ends[output]
            and layout.loads[sections[output]] > load
            and (lead is None or drop <= offsets[input_] - offsets[output] < packing.sizes[output])
        ):
            chain = ending_in[output] = ending_in.pop(input_, {input_: 0})
            chain[output], alone_from[output] = chain[input_] - drop, ends[input_]
            taken.add(input_)
    return list(ending_in.values())


def _held_bytes(packing: Packing, members: Sequence[int], shifts: IntArray) -> Iterator[Gap]:
    starts, ends, lows = packing.starts[members], packing.ends[members], shifts[members]
    highs = lows + packing.sizes[members]
    for start, end in pairwise(np.union1d(starts, ends).tolist()):
        live = slice(np.searchsorted(ends, start, side="right"), np.searchsorted(starts, end))
        yield Gap((start, end), (int(lows[live].min()), int(highs[live].max())))
