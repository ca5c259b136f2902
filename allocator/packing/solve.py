"""The entry point for packing one pool: first fit or a hint, and then the searches that suit it."""

from dataclasses import replace

import numpy as np

from allocator.base.budget import Budget, Deadline
from allocator.base.timings import Seconds
from allocator.native.arrays import IntArray
from allocator.native.batches import cache_penalty
from allocator.packing.best import BestPacking
from allocator.packing.bounds.load import layout_bound
from allocator.packing.first_fit.fitter import Fitter, by_size
from allocator.packing.layout import Layout
from allocator.packing.problem import Packed, Packing
from allocator.packing.skyline.search import skyline
from allocator.problem.objective import ANY_SIZE

_HIGHEST_HINT = 1 << 61


def pack(packing: Packing, budget: Budget, *, good_enough: int = 0) -> Packed:
    """Minimises the size until it meets its bound or `good_enough`, or the bound exceeds the capacity.

    It also ends at the deadline, or when more time is unlikely to help.
    """
    best = first_packing(packing, budget.deadline, good_enough)
    if best is None:
        return Packed(None, 0, 0)
    improve(best, budget)
    return best.packed


def improve(best: BestPacking, budget: Budget) -> None:
    """Searches until the packing is settled, time is up, or more time is unlikely to help."""
    if not best.settled and not budget.deadline.expired:
        from allocator.packing import portfolio  # First fit often suffices, and should not wait for this.

        portfolio.run_searches(best, budget)


def quick_pack(packing: Packing) -> Packed:
    """The quickest valid offsets, no worse than first fit by decreasing size."""
    return pack(packing, Budget(Deadline(0)), good_enough=ANY_SIZE)


def first_packing(
    packing: Packing, deadline: Deadline, good_enough: int = 0, hint: IntArray | None = None
) -> BestPacking | None:
    """The offsets from which `pack` starts, however little time there is. `None` if the pins clash.

    `hint` has an offset or -1 for each buffer. If it is valid, the result is no larger.
    """
    fitter = Fitter(Layout(packing))
    if not fitter.pins_hold():
        return None
    bound = layout_bound(fitter.layout)
    found = [_by_size(fitter)]
    if packing.sharings and packing.size(found[0]) > bound:
        # An overlap taken early can cost more later.
        found.append(_by_size(Fitter(Layout(replace(packing, sharings=())))))
    seconds = Seconds.PACK_CALL + Seconds.PACK_BUFFER * len(packing) * cache_penalty(len(packing))
    deadline.spend(seconds + Seconds.PACK_CONFLICT * len(packing.conflicts))
    hinted = [] if hint is None else _from_hint(fitter, hint, deadline)
    return BestPacking(fitter.layout, min(hinted + found, key=packing.size), bound, good_enough)


def _by_size(fitter: Fitter) -> IntArray:
    """First fit by decreasing size. A skyline stands in where thousands are live, and that would be slow."""
    layout, sizes = fitter.layout, fitter.layout.packing.sizes
    offsets = fitter.fit(by_size(sizes), linear=True)
    if offsets is None:
        starts, ends = layout.hulls
        offsets = skyline(layout, np.argsort(starts - ends, kind="stable"))
        if offsets is not None and not layout.plain:
            offsets = fitter.fit(np.argsort(offsets, kind="stable"), at_least=offsets)
    assert offsets is not None  # There is no deadline.
    return offsets


def _from_hint(fitter: Fitter, hint: IntArray, deadline: Deadline) -> list[IntArray]:
    """Two sets of offsets: the hint as it is, but for what must move up, and a first fit in its order."""
    sizes, given = fitter.layout.packing.sizes, (hint >= 0) & (hint < _HIGHEST_HINT)
    if not given.any():
        return []
    order = np.lexsort((np.where(given, hint, -sizes), ~given))
    kept = fitter.fit(order, None if given.all() else deadline, at_least=hint * given, linear=True)
    refitted = fitter.fit(order, deadline, linear=True)
    return [offsets for offsets in (kept, refitted) if offsets is not None]
