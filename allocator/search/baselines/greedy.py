"""The baselines that make one pass: each is an order of the buffers, and a rule for their offsets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from allocator.base.budget import Budget
from allocator.native.arrays import IntArray
from allocator.packing.first_fit import fitter
from allocator.packing.layout import Layout
from allocator.packing.problem import Packing
from allocator.packing.separations.lists import aligned
from allocator.search.assignment.filling import Costs, Filled, Filler
from allocator.search.baselines.best_gap import BestGap


@dataclass(frozen=True, eq=False)
class Problem:
    """What a baseline is given. Names break ties."""

    filler: Filler
    preferences: Costs
    """Each pool's place in each buffer's list of candidates."""
    names: Sequence[str] | range

    @cached_property
    def conflict_counts(self) -> IntArray:
        """How many others each buffer is live with, gaps aside, or listed with."""
        buffers = self.filler.buffers
        starts, ends, timed = buffers.starts, buffers.ends, buffers.starts < buffers.ends
        begun = np.sort(starts[timed]).searchsorted(ends)
        over = np.sort(ends[timed]).searchsorted(starts, side="right")
        listed = buffers.conflicts
        listed = listed[starts[listed].max(axis=1) >= ends[listed].min(axis=1)]
        return np.where(timed, begun - over - 1, 0) + np.bincount(listed.ravel(), minlength=len(buffers))

    def descending(self, first: IntArray, second: IntArray) -> IntArray:
        by_name = sorted(range(len(self.names)), key=self.names.__getitem__)
        return np.lexsort((np.argsort(by_name), second, first))[::-1].copy()


def by_size(problem: Problem, budget: Budget) -> Filled | None:
    """`greedy_by_size` of Apache TVM's USMP: by size, then conflicts, then name, all descending."""
    return _stack(problem, problem.descending(problem.filler.buffers.sizes, problem.conflict_counts), budget)


def by_conflicts(problem: Problem, budget: Budget) -> Filled | None:
    """`greedy_by_conflicts` of Apache TVM's USMP: by conflicts, then size, then name, all descending."""
    return _stack(problem, problem.descending(problem.conflict_counts, problem.filler.buffers.sizes), budget)


def first_fit(problem: Problem, budget: Budget) -> Filled | None:
    """TFLite Micro's greedy planner: largest first, ties to the later buffer, in the lowest gap."""
    order = fitter.by_size(problem.filler.buffers.sizes)
    return problem.filler.fill(order, problem.preferences, budget.deadline)


def best_fit(problem: Problem, budget: Budget) -> Filled | None:
    """What a heap does at run time: each buffer, as it starts, takes the smallest gap that holds it."""
    layout, pieces = problem.filler.layout, problem.filler.layout.pieces
    order = np.argsort(layout.packing.starts, kind="stable")
    first_sections = np.full(len(order), pieces.sections)
    np.minimum.at(first_sections, pieces.owners, pieces.starts)
    horizons = np.empty_like(order)
    horizons[order[::-1]] = np.minimum.accumulate(first_sections[order[::-1]])
    return problem.filler.fill(
        order, problem.preferences, budget.deadline, partial(BestGap, layout, horizons)
    )


def _stack(problem: Problem, order: IntArray, budget: Budget) -> Filled | None:
    rule = partial(_AboveAll, problem.filler.layout)
    return problem.filler.fill(order, problem.preferences, budget.deadline, rule)


class _AboveAll:
    """TVM's rule: above the highest of the buffers that it conflicts with, and never in a gap."""

    def __init__(self, layout: Layout, packing: Packing) -> None:
        self._packing, self._pieces, self._first_piece = packing, layout.pieces.rows, layout.first_piece.data
        self._first_conflict, self._others = layout.conflicts.first, np.asarray(layout.conflicts.other)
        self._skyline = np.zeros(layout.pieces.sections, dtype=np.int64)
        self._tops = np.zeros(len(packing), dtype=np.int64)
        self.work = 0

    def _pieces_of(self, buffer: int) -> list[list[int]]:
        return list(self._pieces[self._first_piece[buffer] : self._first_piece[buffer + 1]].tolist())

    def offset_for(self, buffer: int) -> int:
        first, last = self._first_conflict[buffer], self._first_conflict[buffer + 1]
        offset = int(self._tops[self._others[first:last]].max()) if first < last else 0
        for start, end, low, _ in self._pieces_of(buffer):
            if top := int(self._skyline[start:end].max()):
                offset = max(offset, top - low)
            self.work += 2000 + (end - start) // 4
        return aligned(offset, self._packing.base, int(self._packing.alignments[buffer]))

    def take(self, buffer: int, offset: int) -> None:
        self._tops[buffer] = offset + self._packing.sizes[buffer]
        for start, end, _, high in self._pieces_of(buffer):
            covered = self._skyline[start:end]
            np.maximum(covered, offset + high, out=covered)
