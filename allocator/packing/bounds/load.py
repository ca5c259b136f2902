"""Lower bounds on a pool's size: the largest load, the heaviest clique of conflicts, and the pins."""

from dataclasses import replace

import numpy as np

from allocator.native.arrays import IntArray, ints, to_array
from allocator.native.batches import SLOWDOWN
from allocator.packing.bounds.clique import CliqueSearch
from allocator.packing.bounds.in_place import sharing_bound
from allocator.packing.layout import Layout
from allocator.packing.pieces import Pieces
from allocator.packing.problem import Packing
from allocator.problem.columns import distinct

_CLIQUE_WORK = 20_000_000 // SLOWDOWN
_MOST_SLACKS = 16


def size_bound(packing: Packing) -> int:
    return layout_bound(Layout(packing))


def layout_bound(layout: Layout) -> int:
    """A lower bound on the size of a layout's pool."""
    packing = layout.packing
    if not len(packing):
        return 0
    lowest = np.maximum(packing.pins, -packing.base % packing.alignments)
    bound = int((lowest + packing.sizes).max())
    grain = int(np.gcd.reduce(packing.alignments))
    if len(layout.pieces):
        # Windows that are off the grid can hold more bytes than grid points.
        for step in {grain, 1} if packing.gaps else {grain}:
            bound = max(bound, -packing.base % grain + _load_bound(layout, step))
    if len(packing.conflicts):
        bound = _clique_bound(layout, grain, bound)
    return bound


def _load_bound(layout: Layout, grain: int) -> int:
    """The largest load, given that all but the topmost of what is live take whole steps of a grid."""
    if grain == 1 and not layout.packing.sharings:
        return int(layout.loads.max())
    pieces = layout.pieces
    slacks = -pieces.highs % grain
    loads = pieces.loads(pieces.highs + slacks - pieces.lows - -pieces.lows % grain)
    most_slack = _largest_by_section(pieces, slacks)
    if layout.packing.sharings:
        return sharing_bound(layout, grain, loads, most_slack)
    return int((loads - most_slack).max())


def _largest_by_section(pieces: Pieces, values: IntArray) -> IntArray:
    """The largest value live in each section; the rarer small ones may be rounded up."""
    levels = distinct(values[values > 0])[-_MOST_SLACKS:]
    largest = np.zeros(pieces.sections, dtype=np.int64)
    for below, level in zip([0, *levels], levels, strict=False):
        largest[pieces.loads((values > below).astype(np.int64)) > 0] = level
    return largest


def _clique_bound(layout: Layout, grain: int, known: int) -> int:
    packing, graph = layout.packing, layout.conflicts
    if len(layout.pieces) and layout.listable:
        # Live ranges are conflicts too, between buffers that hold all their bytes and share none.
        partial = [*packing.gaps, *(sharing.output for sharing in packing.sharings)]
        ends = packing.ends.copy()
        ends[partial] = packing.starts[partial]
        graph = (Layout(replace(packing, ends=ends, gaps={}, sharings=())) if partial else layout).separations
    slacks = -packing.sizes % grain
    search = CliqueSearch(graph, packing.sizes + slacks)
    roots = ints(np.argsort(-to_array(search.reach), kind="stable"))
    search.search(roots, _CLIQUE_WORK, 0)
    search.search(roots, _CLIQUE_WORK, _CLIQUE_WORK // 64)
    return max(known, -packing.base % grain + search.best - int(slacks.max()))
