"""Op orders that reuse what is resident (loop tiling) and keep engines busy (software pipelining)."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest

from allocator.graph.records import Task
from allocator.graph.tables import Tables
from allocator.native.arrays import Ints, ints
from allocator.search.transfers.bounds.cycles import least_delay
from allocator.search.transfers.encoding import Encoding
from allocator.search.transfers.kernels.lookahead import Lookahead

_TILE_HEIGHTS = (2, 1, 3, 4, 6, 8, 12)
_MOST_PANELS_PER_TILE = 8


class Tiling:
    """Finds the loop nest of a tiled kernel in its graph, whatever the order of its file.

    A *tile* is an op with all that only it needs, such as one block of a matrix product. A *panel* is
    the tensors that the same tiles read, such as one row of input tiles.
    """

    def __init__(self, tables: Tables) -> None:
        depth: dict[Task, int] = {}
        for op in tables.tasks:
            depth[op] = 1 + max(map(depth.__getitem__, op.prerequisites), default=0)
        self._before = {op: sorted(op.prerequisites, key=depth.__getitem__) for op in tables.tasks}
        self._tile: dict[Task, Task] = {}
        for op in reversed(tables.tasks):
            tiles = {self._tile[later] for later in op.dependants}
            self._tile[op] = tiles.pop() if len(tiles) == 1 else op
        roots = [op for op in tables.tasks if self._tile[op] == op]
        self._sinks = [op for op in roots if not op.dependants]
        self._ops = {root: list(self._depth_first([root], within=root)) for root in roots}
        readers = (frozenset(self._tile[use.task] for use in value.uses) for value in tables.values)
        place = {root: index for index, root in enumerate(roots)}.__getitem__
        self._panels = [sorted(tiles, key=place) for tiles in dict.fromkeys(readers) if len(tiles) > 1]
        self._panels_of: dict[Task, list[int]] = {root: [] for root in roots}
        for panel, tiles_of_panel in enumerate(self._panels):
            for tile in tiles_of_panel:
                self._panels_of[tile].append(panel)

    def orders(self) -> Iterator[list[Task]]:
        yield list(self._depth_first(self._sinks))
        if not self._panels:
            return
        for height in _TILE_HEIGHTS:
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

    def _depth_first(self, wanted: Iterable[Task], within: Task | None = None) -> Iterator[Task]:
        """Yields each op after what it needs, the longest chain first."""
        seen: set[Task] = set()
        for end in wanted:
            stack = [(end, False)]
            while stack:
                op, ready = stack.pop()
                if ready:
                    yield op
                elif op not in seen and within in (None, self._tile[op]):
                    seen.add(op)
                    stack.append((op, True))
                    stack += [(earlier, False) for earlier in self._before[op] if earlier not in seen]

    def _batches(self, height: int, side: int) -> Iterator[list[Task]]:
        """Holds `height` panels while the others pass by, there and back. A batch shares those others."""
        left, used = dict.fromkeys(self._panels_of), defaultdict[int, int](int)
        for first in self._panels_of:
            if first not in left:
                continue
            own = self._panels_of[first]
            held = self._parallel(own[side], left)[:height] if own else []
            batches = defaultdict[tuple[int, ...], list[Task]](list)
            waiting = [tile for panel in held for tile in self._panels[panel] if tile in left]
            for tile in dict.fromkeys([*waiting, first]):
                batches[tuple(panel for panel in self._panels_of[tile] if panel not in held)].append(tile)
            for passing in sorted(batches, key=lambda panels: -max(map(used.__getitem__, panels), default=0)):
                for at in range(0, len(batches[passing]), height):
                    yield batches[passing][at : at + height]
                for tile in batches[passing]:
                    del left[tile]
                used.update(dict.fromkeys(passing, len(self._panels_of) - len(left)))

    def _parallel(self, panel: int, left: dict[Task, None]) -> list[int]:
        """The panels that meet the same others in other tiles, as rows of one matrix do, this one first."""
        tiles = [tile for tile in self._panels[panel] if tile in left][:_MOST_PANELS_PER_TILE]
        met = {other for tile in tiles for other in self._panels_of[tile][:_MOST_PANELS_PER_TILE]}
        counts = Counter(
            parallel
            for other in sorted(met - {panel})
            for tile in self._panels[other][: 8 * _MOST_PANELS_PER_TILE**2]
            for parallel in (self._panels_of[tile][:_MOST_PANELS_PER_TILE] if tile in left else ())
            if parallel not in met
        )
        return [panel, *(parallel for parallel, _ in counts.most_common())]


class Pipeliner:
    """Starts tasks of later iterations while earlier ones wait for another engine or a copy."""

    def __init__(self, encoding: Encoding) -> None:
        lengths, delays = list[int](), list[int]()
        for task in encoding.tables.tasks:
            lengths.append(min(sum(task.compute), 2**40))
            copying = dict.fromkeys(task.prerequisites, 0)
            for use in task.inputs:
                if (producer := use.value.producer) in copying:
                    copying[producer] = max(copying[producer], min(least_delay(encoding.tables, use), 2**40))
            delays += copying.values()
        self._kernel = Lookahead(encoding.flat.arrays, ints(lengths), ints(delays))

    def pipelined(self, order: Ints, lookahead: int) -> Ints:
        """The order in which no task moves that many places ahead of the first that waits."""
        self._kernel.reorder(order, lookahead)
        return ints(self._kernel.order)
