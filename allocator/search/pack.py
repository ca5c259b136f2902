"""Offsets for one pool."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from allocator.bounds.packing import layout_bound
from allocator.deadline import Effort
from allocator.graph.layout import Layout
from allocator.graph.packing import Packed, Packing
from allocator.kernels.arrays import IntArray
from allocator.search.first_fit import Fitter, by_size
from allocator.search.skyline import skyline


def quick_pack(packing: Packing) -> Packed:
    """The quickest valid offsets, no worse than first fit by size."""
    layout = Layout(packing)
    fitter, bound = Fitter(layout), layout_bound(layout)
    if not fitter.pins_hold():
        return Packed(None, 0, bound)
    offsets = fitter.complete(by_size(packing.sizes))
    if packing.sharings:
        plain = Fitter(Layout(replace(packing, sharings=()))).complete(by_size(packing.sizes))
        offsets = min(offsets, plain, key=packing.size)
    return Packed(offsets, packing.size(offsets), bound)


def pack(
    packing: Packing,
    effort: Effort,
    *,
    good_enough: int = 0,
    hint: IntArray | None = None,
    on_better: Callable[[Packed], None] | None = None,
) -> Packed:
    """Minimises the size until it meets its bound or `good_enough`, or there is nothing more to try."""
    best = quick_pack(packing)
    if best.offsets is None:
        return best
    layout = Layout(packing)
    fitter, (starts, ends) = Fitter(layout), layout.hulls
    found = [best.offsets]
    if hint is not None:
        found.append(fitter.complete(np.argsort(hint, kind="stable"), np.maximum(hint, 0)))
    for order in (np.argsort(-starts), np.lexsort((-packing.sizes, starts - ends))):
        guide = skyline(layout, order, effort.deadline)
        for each in [order] if guide is None else [order, np.argsort(guide)]:
            if (offsets := fitter.fit(each, effort.deadline)) is not None:
                found.append(offsets)
    offsets = min(found, key=packing.size)
    best = Packed(offsets, packing.size(offsets), best.bound)
    if on_better:
        on_better(best)
    return best
