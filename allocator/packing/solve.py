"""Offsets for one pool: a quick first fit, or a hint, and then the searches that suit it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from allocator.base.budget import Budget
from allocator.native.arrays import IntArray
from allocator.native.batches import cache_penalty
from allocator.packing.bounds.load import layout_bound
from allocator.packing.first_fit.fitter import Fitter, by_size
from allocator.packing.layout import Layout
from allocator.packing.portfolio import search_further
from allocator.packing.problem import Packed, Packing
from allocator.packing.record import Record
from allocator.packing.skyline.search import skyline

_HIGHEST_HINT = 1 << 61


def quick_pack(packing: Packing) -> Packed:
    """The quickest valid offsets, no worse than first fit by size.

    Where that would take quadratic time, which needs some hundred thousand buffers and thousands
    live at once, a skyline takes its place.
    """
    return _quick(Fitter(Layout(packing)))


def pack(
    packing: Packing,
    budget: Budget,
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
    budget.deadline.spend(
        3e-4 + 1.5e-6 * len(packing) * cache_penalty(len(packing)) + 1e-7 * len(packing.conflicts)
    )
    hinted = [] if hint is None else _from_hint(fitter, hint, budget)
    offsets = min([*hinted, first.offsets], key=packing.size)
    record = Record(packing, offsets, first.bound, good_enough, on_better)
    if on_better:
        on_better(record.packed)
    if not record.settled and not budget.deadline.expired:
        search_further(fitter, record, budget)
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


def _from_hint(fitter: Fitter, hint: IntArray, budget: Budget) -> list[IntArray]:
    """The hint as it is, but for what must move up, and then a first fit in its order."""
    sizes, given = fitter.layout.packing.sizes, (hint >= 0) & (hint < _HIGHEST_HINT)
    if not given.any():
        return []
    order, floors = np.lexsort((np.where(given, hint, -sizes), ~given)), np.where(given, hint, 0)
    kept = fitter.fit(order, None if given.all() else budget.deadline, floors=floors, linear=True)
    refitted = fitter.fit(order, budget.deadline, linear=True)
    return [offsets for offsets in (kept, refitted) if offsets is not None]
