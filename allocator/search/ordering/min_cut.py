"""The least load that any order can have during one op, as a minimum cut.

The ops that have run lie on the source's side, which holds the op's ancestors. The op and its
descendants lie on the sink's side. A tensor is cut if it has been written and is still needed:

    writer --size--> tensor --unlimited--> each reader
    op --unlimited--> each op that must come before it

The flow is found by Dinic's method (1970).
"""

import cython
import numpy as np

from allocator.native.arrays import filled, ints
from allocator.search.ordering.tables import Dataflow

UNLIMITED = 1 << 62
DONE, FREE, TO_COME = 1, 0, -1


class Cutter:
    """Nodes are the ops, the tensors, the start and the end. Arc `a ^ 1` is the reverse of arc `a`."""

    def __init__(self, flow: Dataflow) -> None:
        self.flow = flow
        self.nodes = flow.ops + flow.tensors + 2
        ops, tensors = np.arange(flow.ops), flow.ops + np.arange(flow.tensors)
        writers, kept = np.asarray(flow.writer), tensors[np.asarray(flow.kept) > 0]
        tails = [
            np.where(writers < 0, self.nodes - 2, writers),
            np.repeat(tensors, np.diff(flow.first_reader)),
            kept,
            np.repeat(ops, np.diff(flow.first_before)),
        ]
        heads = [
            tensors,
            np.asarray(flow.readers),
            np.full_like(kept, self.nodes - 1),
            np.asarray(flow.before),
        ]
        ends = np.column_stack([np.concatenate(heads), np.concatenate(tails)])
        capacity = np.zeros_like(ends)
        capacity[:, 0] = UNLIMITED
        capacity[: flow.tensors, 0] = flow.size
        origins = ends[:, ::-1].ravel()
        self.head, self.capacity, self.room = ints(ends), ints(capacity), ints(capacity)
        self.arcs = ints(np.argsort(origins, kind="stable"))
        self.first_arc = ints(np.searchsorted(np.sort(origins), np.arange(self.nodes + 1)))
        self.side, self.level, self.next_arc = filled(self.nodes), filled(self.nodes), filled(self.nodes)
        self.queue, self.path = filled(self.nodes), filled(self.nodes)
        self.op = self.pushed = self.steps = 0

    def begin(self, op: int) -> None:
        """Starts on the cut for `op`, which `advance` then finds."""
        with cython.nogil:
            self.op, self.pushed = op, 0
            for arc in range(self.first_arc[self.nodes]):
                self.room[arc] = self.capacity[arc]
            for node in range(self.nodes):
                self.side[node] = FREE
            self.side[op] = self.side[self.nodes - 1] = TO_COME
            self.side[self.nodes - 2] = DONE
            for other in range(op, -1, -1):
                if self.side[other] != FREE:
                    for edge in range(self.flow.first_before[other], self.flow.first_before[other + 1]):
                        self.side[self.flow.before[edge]] = DONE
            for other in range(op, self.flow.ops):
                if self.side[other] != FREE:
                    for edge in range(self.flow.first_after[other], self.flow.first_after[other + 1]):
                        self.side[self.flow.after[edge]] = TO_COME
            self.steps += self.nodes + self.first_arc[self.nodes]

    def advance(self) -> bool:
        """Fills all the shortest paths. False once none is left, and the cut is known."""
        with cython.nogil:
            found = self.find_levels()
            for node in range(self.nodes if found else 0):
                if self.side[node] == DONE:
                    self.push_from(node)
        return found

    def find_levels(self) -> bool:
        waiting, found = 0, False
        for node in range(self.nodes):
            self.level[node], self.next_arc[node] = -1, self.first_arc[node]
            if self.side[node] == DONE:
                self.level[node], self.queue[waiting] = 0, node
                waiting += 1
        visited = 0
        while visited < waiting:
            node = self.queue[visited]
            visited += 1
            self.steps += 2 * (self.first_arc[node + 1] - self.first_arc[node])
            for index in range(self.first_arc[node], self.first_arc[node + 1]):
                other = self.head[self.arcs[index]]
                if self.room[self.arcs[index]] and self.level[other] < 0:
                    self.level[other] = self.level[node] + 1
                    if self.side[other] == TO_COME:
                        found = True
                    else:
                        self.queue[waiting] = other
                        waiting += 1
        self.steps += self.nodes
        return found

    def push_from(self, source: int) -> None:
        node, depth = source, 0
        while True:
            if self.side[node] == TO_COME:
                self.fill_path(depth)
                node, depth = source, 0
            elif self.next_arc[node] < self.first_arc[node + 1]:
                arc = self.arcs[self.next_arc[node]]
                if self.room[arc] and self.level[self.head[arc]] == self.level[node] + 1:
                    self.path[depth], node = arc, self.head[arc]
                    depth += 1
                else:
                    self.next_arc[node] += 1
            elif depth:
                depth -= 1
                node = self.head[self.path[depth] ^ 1]
                self.next_arc[node] += 1
            else:
                return

    def fill_path(self, depth: int) -> None:
        amount = UNLIMITED
        for index in range(depth):
            amount = min(amount, self.room[self.path[index]])
        for index in range(depth):
            self.room[self.path[index]] -= amount
            self.room[self.path[index] ^ 1] += amount
        self.pushed += amount
        self.steps += 2 * depth

    def least_load(self) -> int:
        """A bound on the op's load at any stage, with every overlap that some order allows."""
        saved = 0
        for edge in range(self.flow.first_input[self.op], self.flow.first_input[self.op + 1]):
            if not self.needed_later(self.flow.inputs[edge]):
                saved += self.flow.saving[edge]
        return self.flow.load(self.op, self.pushed, saved)

    def needed_later(self, tensor: int) -> bool:
        for edge in range(self.flow.first_reader[tensor], self.flow.first_reader[tensor + 1]):
            reader = self.flow.readers[edge]
            if reader != self.op and self.side[reader] == TO_COME:
                return True
        return self.flow.kept[tensor] != 0

    def most_padding(self) -> int:
        """The most padding of anything that can be live during the op."""
        most = self.flow.op_padding[self.op]
        for tensor in range(self.flow.tensors):
            writer = self.flow.writer[tensor]
            if self.flow.padding[tensor] > most and (writer < 0 or self.side[writer] != TO_COME):
                needed = self.flow.kept[tensor] != 0
                for edge in range(self.flow.first_reader[tensor], self.flow.first_reader[tensor + 1]):
                    needed = needed or self.side[self.flow.readers[edge]] != DONE
                if needed:
                    most = self.flow.padding[tensor]
        return most
