"""Offsets for one pool: a quick first fit, or a hint, and then the searches that suit it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from allocator.bounds.packing import layout_bound
from allocator.deadline import Effort
from allocator.graph.layout import Layout
from allocator.graph.packing import Packed, Packing
from allocator.kernels.arrays import IntArray
from allocator.search.packing.batches import cache_penalty
from allocator.search.packing.first_fit import Fitter, by_size
from allocator.search.packing.record import Record
from allocator.search.packing.skyline import skyline
from allocator.search.packing.turns import search_further

_HIGHEST_HINT = 1 << 61


def quick_pack(packing: Packing) -> Packed:
    """The quickest valid offsets, no worse than first fit by size.

    Where that would take quadratic time, which needs some hundred thousand buffers and thousands
    live at once, a skyline takes its place.
    """
    return _quick(Fitter(Layout(packing)))


def pack(
    packing: Packing,
    effort: Effort,
    *,
    good_enough: int = 0,
    hint: IntArray | None = None,
    on_better: Callable[[Packed], None] | None = None,
) -> Packed:
    """Minimises the size until it meets its bound or `good_enough`, or the bound exceeds the capacity.

    It also ends at the deadline, or when more time is unlikely to help. `hint` has an offset or -1 for
    each buffer; if it is valid the result is no larger. `on_better` hears of the first offsets and of
    each better size or bound, from any thread but from one at a time.
    """
    fitter = Fitter(Layout(packing))
    first = _quick(fitter)
    if first.offsets is None:
        return first
    effort.deadline.spend(
        3e-4 + 1.5e-6 * len(packing) * cache_penalty(len(packing)) + 1e-7 * len(packing.conflicts)
    )
    hinted = [] if hint is None else _from_hint(fitter, hint, effort)
    offsets = min([*hinted, first.offsets], key=packing.size)
    record = Record(packing, offsets, first.bound, good_enough, on_better)
    if on_better:
        on_better(record.packed)
    if not record.settled and not effort.deadline.expired:
        search_further(fitter, record, effort)
    return record.packed


def _quick(fitter: Fitter) -> Packed:
    layout, packing = fitter.layout, fitter.layout.packing
    bound = layout_bound(layout)
    if not fitter.pins_hold():
        return Packed(None, 0, bound)
    offsets = _by_size(fitter)
    if packing.sharings and packing.size(offsets) > bound:
        # A sharing taken early can cost more later.
        offsets = min(offsets, _by_size(Fitter(Layout(replace(packing, sharings=())))), key=packing.size)
    return Packed(offsets, packing.size(offsets), bound)


def _by_size(fitter: Fitter) -> IntArray:
    layout, sizes = fitter.layout, fitter.layout.packing.sizes
    offsets = fitter.fit(by_size(sizes), linear=True)
    if offsets is None:
        starts, ends = layout.hulls
        offsets = skyline(layout, np.argsort(starts - ends, kind="stable"))
        assert offsets is not None
        if not layout.plain:
            offsets = fitter.complete(np.argsort(offsets, kind="stable"), offsets)
    return offsets


def _from_hint(fitter: Fitter, hint: IntArray, effort: Effort) -> list[IntArray]:
    """The hint as it is, but for what must move up, and then a first fit in its order."""
    sizes, given = fitter.layout.packing.sizes, (hint >= 0) & (hint < _HIGHEST_HINT)
    if not given.any():
        return []
    order, floors = np.lexsort((np.where(given, hint, -sizes), ~given)), np.where(given, hint, 0)
    kept = fitter.fit(order, None if given.all() else effort.deadline, floors=floors, linear=True)
    refitted = fitter.fit(order, effort.deadline, linear=True)
    return [offsets for offsets in (kept, refitted) if offsets is not None]
