"""Maximum weight clique: the heaviest set of buffers that all conflict with each other.

Maximum cardinality search (Tarjan and Yannakakis, 1984) orders the buffers, and branch and bound then
tries each with its earlier neighbours. Where conflicts come from intervals those are a clique already,
so the first dive is the proof. On sparse graphs it ends soon; on dense ones the budget ends it.
"""

import cython
import numpy as np

from allocator.native.arrays import IntArray, Ints, filled, ints
from allocator.packing.separations.lists import Separations


class CliqueSearch:
    """A search for the heaviest clique, in which every entry of the separations counts as a conflict."""

    def __init__(self, graph: Separations, weights: IntArray) -> None:
        count = len(weights)
        self.graph, self.weights, self.count = graph, ints(weights), count
        self.best, self.work = int(weights.max(initial=0)), 0
        self.position, self.reach = filled(count, -1), ints(weights)
        self.mark, self.stamp = filled(count, -1), 0
        self.candidates = filled(graph.most_neighbours)
        # Buffers wait in a ring for each count of visited neighbours. Node `count + k` heads ring `k`.
        self.visited_neighbours, self.fullest = filled(count), 0
        self.next, self.previous = ints(np.arange(2 * count + 1)), ints(np.arange(2 * count + 1))
        with cython.nogil:
            for buffer in range(self.count):
                self.enlist(buffer)
            for position in range(self.count):
                self.visit(position)

    def enlist(self, buffer: int) -> None:
        head = self.count + self.visited_neighbours[buffer]
        self.next[buffer], self.previous[buffer] = self.next[head], head
        self.previous[self.next[head]] = buffer
        self.next[head] = buffer
        self.fullest = max(self.fullest, self.visited_neighbours[buffer])

    def delist(self, buffer: int) -> None:
        self.next[self.previous[buffer]] = self.next[buffer]
        self.previous[self.next[buffer]] = self.previous[buffer]

    def visit(self, position: int) -> None:
        """Numbers the buffer with the most visited neighbours, and adds its weight to the others' `reach`.

        A buffer's `reach` bounds the cliques that end there.
        """
        while self.next[self.count + self.fullest] >= self.count:  # Some buffer still waits in some ring.
            self.fullest -= 1
        buffer = self.next[self.count + self.fullest]
        self.delist(buffer)
        self.position[buffer] = position
        self.stamp += 1
        for entry in range(self.graph.first[buffer], self.graph.first[buffer + 1]):
            other = self.graph.other[entry]
            if self.position[other] < 0 and self.mark[other] != self.stamp:
                self.mark[other] = self.stamp
                self.reach[other] += self.weights[buffer]
                self.delist(other)
                self.visited_neighbours[other] += 1
                self.enlist(other)

    def search(self, roots: Ints, budget: int, each: int) -> None:
        """Raises `best` from these roots. Past `each` of work, a root only finishes its dive."""
        count, limit = len(roots), self.work + budget
        with cython.nogil:
            for index in range(count):
                if self.work < limit and self.reach[roots[index]] > self.best:
                    self.search_root(roots[index], self.work + each)

    def search_root(self, root: int, limit: int) -> None:
        count = 0
        self.stamp += 1
        for entry in range(self.graph.first[root], self.graph.first[root + 1]):
            other = self.graph.other[entry]
            if self.position[other] < self.position[root] and self.mark[other] != self.stamp:
                self.mark[other], self.candidates[count] = self.stamp, other
                count += 1
        self.branch(count, self.weights[root], limit)

    def branch(self, end: int, weight: int, limit: int) -> None:
        """Extends a clique with the candidates up to `end`, which each conflict with all of it."""
        while end:  # Each turn takes at least one candidate away.
            heaviest, total = 0, weight
            for index in range(end):
                total += self.weights[self.candidates[index]]
                if self.weights[self.candidates[index]] > self.weights[self.candidates[heaviest]]:
                    heaviest = index
            if total <= self.best:
                return
            chosen = self.candidates[heaviest]
            end -= 1
            self.candidates[heaviest] = self.candidates[end]
            self.candidates[end] = chosen
            self.best = max(self.best, weight + self.weights[chosen])
            kept = self.gather_neighbours(chosen, end)
            if kept < end and self.work < limit:
                self.branch(kept, weight + self.weights[chosen], limit)
                if self.work >= limit:
                    return
            else:
                end, weight = kept, weight + self.weights[chosen]

    def gather_neighbours(self, buffer: int, end: int) -> int:
        """Moves the candidates that conflict with a buffer to the front, and returns where they end."""
        self.stamp += 1
        for entry in range(self.graph.first[buffer], self.graph.first[buffer + 1]):
            self.mark[self.graph.other[entry]] = self.stamp
        self.work += self.graph.first[buffer + 1] - self.graph.first[buffer] + 3 * end + 10
        kept = 0
        for index in range(end):
            candidate = self.candidates[index]
            if self.mark[candidate] == self.stamp:
                self.candidates[index] = self.candidates[kept]
                self.candidates[kept] = candidate
                kept += 1
        return kept
