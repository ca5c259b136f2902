"""Lexicographic breadth-first search of the conflicts, by partition refinement."""

import cython
import numpy as np

from allocator.native.arrays import IntArray, filled, ints
from allocator.native.heap import PairHeap
from allocator.packing.separations.lists import Separations


class LexBfs:
    """Visits all buffers, breaking ties by a given order. It counts each one's neighbours visited earlier.

    Those that wait form a ring, in which the buffers with the same visited neighbours are a *group*.
    """

    def __init__(self, graph: Separations, ties: IntArray) -> None:
        count = self.count = len(ties)
        self.graph, self.rank = graph, ints(np.argsort(ties))
        ring = np.append(ties, count)
        self.next = ints(np.roll(ring, -1)[np.argsort(ring)])
        self.previous = ints(np.roll(ring, 1)[np.argsort(ring)])
        self.position, self.earlier_neighbours = filled(count, -1), filled(count)
        self.group, self.leader, self.members = filled(count), filled(count + 2, ties[0]), filled(count + 2)
        self.split_into, self.split_at = filled(count + 2), filled(count + 2, -1)
        self.spare, self.spares = ints(np.arange(1, count + 3)), count + 1
        self.neighbours, self.visited, self.work = PairHeap(graph.most_neighbours), 0, 0
        self.members[0] = count

    def run(self, budget: int) -> bool:
        """Visits buffers for about `budget` of work. True once all are visited."""
        limit = self.work + budget
        with cython.nogil:
            while self.visited < self.count and self.work < limit:
                self.visit(self.next[self.count])
        return self.visited == self.count

    def visit(self, buffer: int) -> None:
        self.position[buffer] = self.visited
        self.leave_group(buffer)
        for entry in range(self.graph.first[buffer], self.graph.first[buffer + 1]):
            other = self.graph.other[entry]
            if self.position[other] < 0:
                self.neighbours.push(self.rank[other], other)
        self.work += 1 + self.neighbours.count
        last = buffer
        while self.neighbours.count:
            other = self.neighbours.pop()
            if other != last:
                self.promote(other)
            last = other
        self.visited += 1

    def promote(self, buffer: int) -> None:
        """Moves a neighbour to the end of a new group, just before its old one."""
        self.earlier_neighbours[buffer] += 1
        old = self.group[buffer]
        if self.split_at[old] != self.visited:
            self.spares -= 1
            self.split_at[old], self.split_into[old] = self.visited, self.spare[self.spares]
            self.leader[self.split_into[old]] = buffer
        self.leave_group(buffer)
        self.group[buffer] = self.split_into[old]
        self.members[self.group[buffer]] += 1
        after = self.leader[old]
        self.next[buffer], self.previous[buffer] = after, self.previous[after]
        self.next[self.previous[after]] = buffer
        self.previous[after] = buffer

    def leave_group(self, buffer: int) -> None:
        group = self.group[buffer]
        self.next[self.previous[buffer]] = self.next[buffer]
        self.previous[self.next[buffer]] = self.previous[buffer]
        if self.leader[group] == buffer:
            self.leader[group] = self.next[buffer]
        self.members[group] -= 1
        if self.members[group] == 0:
            self.spare[self.spares] = group
            self.spares += 1
