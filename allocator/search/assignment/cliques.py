"""Cliques: sets of tensors of which no two may share bytes, so that a pool holds its own side by side."""

import numpy as np

from allocator.base.budget import Deadline
from allocator.base.timings import Seconds
from allocator.packing.layout import Layout
from allocator.packing.pieces import Pieces
from allocator.problem.columns import Mask


def find_cliques(layout: Layout, always_live: Mask, deadline: Deadline) -> Pieces:
    """The sections of time, and after them one more for each of some cliques of listed conflicts."""
    pieces, sizes = layout.pieces, layout.packing.sizes
    cliques = _greedy_cliques(layout, deadline)
    if not cliques:
        return pieces
    members = np.concatenate(cliques)
    sections = pieces.sections + np.repeat(np.arange(len(cliques)), [len(clique) for clique in cliques])
    owners = np.concatenate([pieces.owners, members])
    joined = Pieces(
        owners,
        np.concatenate([pieces.starts, sections]),
        np.concatenate([np.where(always_live[pieces.owners], sections[-1] + 1, pieces.ends), sections + 1]),
        np.concatenate([pieces.lows, np.zeros_like(members)]),
        np.concatenate([pieces.highs, sizes[members]]),
    )
    return joined[np.argsort(owners, kind="stable")]


def _greedy_cliques(layout: Layout, deadline: Deadline) -> list[tuple[int, ...]]:
    """Grows a clique of listed conflicts from each buffer, largest neighbours first."""
    conflicts = layout.conflicts
    if not conflicts.entries:
        return []
    by_size = np.argsort(-layout.packing.sizes, kind="stable")
    ranked, first = np.argsort(by_size)[np.asarray(conflicts.other)], conflicts.first
    neighbours = [frozenset(ranked[first[buffer] : first[buffer + 1]].tolist()) for buffer in by_size]
    found: set[tuple[int, ...]] = set()
    for rank, candidates in enumerate(neighbours):
        if deadline.expired:
            break
        clique = [rank]
        while candidates:
            deadline.spend(Seconds.CLIQUE_NEIGHBOUR * len(candidates))
            clique.append(min(candidates))
            candidates &= neighbours[clique[-1]]
        if len(clique) > 1:
            found.add(tuple(sorted(by_size[clique].tolist())))
    return sorted(found)
