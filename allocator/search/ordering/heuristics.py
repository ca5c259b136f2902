"""Orders that are quick to build, and often close to the best."""

from collections.abc import Iterator, Sequence
from heapq import heapify, heappop, heappush
from itertools import pairwise

from allocator.native.arrays import Ints
from allocator.search.ordering.tables import Dataflow


def starting_orders(flow: Dataflow) -> Iterator[list[int]]:
    graph = _Lists(flow)
    yield graph.freeing_first(graph.depth_first(graph.deepest_first()))
    yield graph.freeing_first(graph.depth_first(graph.sethi_ullman()))
    yield graph.freeing_first(range(flow.ops))
    yield graph.freeing_first(graph.depth_first(range(flow.ops)))


def _unpacked(first: Ints, items: Ints) -> list[list[int]]:
    listed = list(items)
    return [listed[start:end] for start, end in pairwise(first)]


class _Lists:
    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self._before = _unpacked(flow.first_before, flow.before)
        self._after = _unpacked(flow.first_after, flow.after)
        self._inputs = _unpacked(flow.first_input, flow.inputs)
        self._readers = _unpacked(flow.first_reader, flow.readers)
        self._size, self._kept, self._made = list(flow.size), list(flow.kept), list(flow.made)

    def deepest_first(self) -> list[int]:
        """Ranks long chains before short ones, but the results that can be finished soonest first.

        In a training graph, that updates each weight as soon as its gradient is known.
        """
        depths: list[int] = []
        for before in self._before:
            depths.append(1 + max([depths[earlier] for earlier in before], default=0))
        return [-depth if after else depth for depth, after in zip(depths, self._after, strict=True)]

    def sethi_ullman(self) -> list[int]:
        """Ranks ops by what their ancestors need beyond what they leave, as if those formed a tree.

        This is Sethi and Ullman's rule (1970), with sizes.
        """
        rank: list[int] = []
        for op, extra in enumerate(self._flow.extra):
            need = held = 0
            for earlier in sorted(self._before[op], key=rank.__getitem__):
                held += self._made[earlier]
                need = max(need, held - rank[earlier])
            rank.append(-max(need - self._made[op], held + extra))
        return rank

    def depth_first(self, rank: Sequence[int]) -> list[int]:
        """The order in which each op comes just before the first that needs it, low ranks first."""
        order, seen = [], [False] * self._flow.ops
        ends = [op for op, after in enumerate(self._after) if not after]
        stack = sorted(ends, key=rank.__getitem__)[::-1]
        while stack:
            op = stack.pop()
            if op < 0:
                order.append(~op)
            elif not seen[op]:
                seen[op] = True
                stack += [~op, *sorted(self._before[op], key=rank.__getitem__)[::-1]]
        return order

    def freeing_first(self, order: Sequence[int]) -> list[int]:
        """Follows `order`, but runs an op as soon as it would free as much as it adds."""
        blockers = [len(before) for before in self._before]
        unread = [len(readers) + kept for readers, kept in zip(self._readers, self._kept, strict=True)]
        growth = [
            made - sum([self._size[tensor] for tensor in inputs if unread[tensor] == 1])
            for made, inputs in zip(self._made, self._inputs, strict=True)
        ]
        place = {op: place for place, op in enumerate(order)}
        ready = [(growth[op] > 0, place[op], op) for op in order if not blockers[op]]
        heapify(ready)
        done: dict[int, None] = {}
        while ready:
            if (op := heappop(ready)[2]) in done:
                continue
            done[op], changed = None, list(self._after[op])
            for follower in changed:
                blockers[follower] -= 1
            for tensor in self._inputs[op]:
                unread[tensor] -= 1
                if unread[tensor] == 1 and not self._kept[tensor]:
                    changed.append(next(reader for reader in self._readers[tensor] if reader not in done))
                    growth[changed[-1]] -= self._size[tensor]
            for other in changed:
                if not blockers[other]:
                    heappush(ready, (growth[other] > 0, place[other], other))
        return list(done)
