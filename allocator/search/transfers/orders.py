"""Op orders that reuse what is resident (loop tiling) and keep engines busy (software pipelining)."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest

from allocator.graph.model import LifetimeGraph
from allocator.native.arrays import Ints, ints
from allocator.problem import cost
from allocator.search.transfers.bounds.cycles import least_delay
from allocator.search.transfers.kernels.lookahead import Lookahead
from allocator.search.transfers.numbering import Numbering

_TILE_HEIGHTS = (2, 1, 3, 4, 6, 8, 12)
_MOST_PANELS_PER_TASK = 8


class Tiling:
    """Finds the loop nest of a tiled kernel in its graph, whatever the order of its file.

    A *task* is an op with all that only it needs, such as one output tile of a matrix product. A *panel* is
    the tensors that the same tasks read, such as one row of input tiles.
    """

    def __init__(self, graph: LifetimeGraph) -> None:
        depth: dict[str, int] = {}
        for op in graph.op_order:
            depth[op] = 1 + max(map(depth.__getitem__, graph.prerequisites[op]), default=0)
        self._before = {op: sorted(each, key=depth.__getitem__) for op, each in graph.prerequisites.items()}
        self._task: dict[str, str] = {}
        for op in reversed(graph.op_order):
            tasks = {self._task[later] for later in graph.dependants[op]}
            self._task[op] = tasks.pop() if len(tasks) == 1 else op
        roots = [op for op in graph.op_order if self._task[op] == op]
        self._sinks = [op for op in roots if not graph.dependants[op]]
        self._ops = {root: list(self._depth_first([root], within=root)) for root in roots}
        readers = (frozenset(self._task[use.op.name] for use in uses) for uses in graph.uses.values())
        place = {root: index for index, root in enumerate(roots)}.__getitem__
        self._panels = [sorted(tasks, key=place) for tasks in dict.fromkeys(readers) if len(tasks) > 1]
        self._panels_of: dict[str, list[int]] = {root: [] for root in roots}
        for panel, tasks_of_panel in enumerate(self._panels):
            for task in tasks_of_panel:
                self._panels_of[task].append(panel)

    def orders(self) -> Iterator[list[str]]:
        yield list(self._depth_first(self._sinks))
        for height in _TILE_HEIGHTS if self._panels else ():
            for side in (0, -1):
                batches = list(self._batches(height, side))
                if height > 1 and max(map(len, batches)) < height:
                    continue
                yield list(self._depth_first(chain.from_iterable(batches)))
                if height > 1:
                    turns = (
                        turn for batch in batches for turn in zip_longest(*map(self._ops.__getitem__, batch))
                    )
                    yield list(self._depth_first(filter(None, chain.from_iterable(turns))))

    def _depth_first(self, wanted: Iterable[str], within: str | None = None) -> Iterator[str]:
        """Each op after what it needs, the longest chain first."""
        seen: set[str] = set()
        for end in wanted:
            stack = [(end, False)]
            while stack:
                op, ready = stack.pop()
                if ready:
                    yield op
                elif op not in seen and within in (None, self._task[op]):
                    seen.add(op)
                    stack.append((op, True))
                    stack += [(earlier, False) for earlier in self._before[op] if earlier not in seen]

    def _batches(self, height: int, side: int) -> Iterator[list[str]]:
        """Holds `height` panels while the others pass by, there and back. A batch shares those others."""
        left, used = dict.fromkeys(self._panels_of), defaultdict[int, int](int)
        for first in self._panels_of:
            if first not in left:
                continue
            held = (
                self._parallel(self._panels_of[first][side], left)[:height] if self._panels_of[first] else []
            )
            batches = defaultdict[tuple[int, ...], list[str]](list)
            for task in dict.fromkeys(
                [*(t for panel in held for t in self._panels[panel] if t in left), first]
            ):
                batches[tuple(panel for panel in self._panels_of[task] if panel not in held)].append(task)
            for passing in sorted(batches, key=lambda panels: -max(map(used.__getitem__, panels), default=0)):
                for at in range(0, len(batches[passing]), height):
                    yield batches[passing][at : at + height]
                for task in batches[passing]:
                    del left[task]
                used.update(dict.fromkeys(passing, len(self._panels_of) - len(left)))

    def _parallel(self, panel: int, left: dict[str, None]) -> list[int]:
        """It, and the panels that meet the same others in other tasks, as the rows of one matrix do."""
        tasks = [task for task in self._panels[panel] if task in left][:_MOST_PANELS_PER_TASK]
        met = {other for task in tasks for other in self._panels_of[task][:_MOST_PANELS_PER_TASK]}
        counts = Counter(
            parallel
            for other in sorted(met - {panel})
            for task in self._panels[other][: 8 * _MOST_PANELS_PER_TASK**2]
            for parallel in (self._panels_of[task][:_MOST_PANELS_PER_TASK] if task in left else ())
            if parallel not in met
        )
        return [panel, *(parallel for parallel, _ in counts.most_common())]


class Pipeliner:
    """Starts ops of later iterations while earlier ones wait for another engine or a copy."""

    def __init__(self, numbering: Numbering) -> None:
        graph, lengths, delays = numbering.graph, list[int](), list[int]()
        for op in numbering.ops:
            lengths.append(min(sum(cost.compute_cycles(op, part) for part in range(op.parts)), 2**40))
            copying = dict.fromkeys(graph.prerequisites[op.name], 0)
            for use in graph.operands[op.name][: len(op.inputs)]:
                if (producer := graph.producers.get(use.operand.tensor)) in copying:
                    copying[producer] = max(copying[producer], min(least_delay(graph, use), 2**40))
            delays += copying.values()
        self._kernel = Lookahead(numbering.tables, ints(lengths), ints(delays))

    def pipelined(self, order: Ints, window: int) -> Ints:
        self._kernel.reorder(order, window)
        return ints(self._kernel.order)
