"""The ways to run an op around one small, fast memory, each with the least that it can cost."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

from allocator.graph.lifetimes import LifetimeGraph, candidates_of, instance_of
from allocator.graph.routes import uses_by_tensor
from allocator.problem import cost
from allocator.problem.hardware import Path
from allocator.problem.workload import Op, Operand
from allocator.transfers.bounds.cycles import least_part_cycles, operand_pools

_MOST_CHOICES_PER_OP = 4
"""Beyond its largest operands, an op is given each at its best speed and for no memory."""


Read: TypeAlias = tuple[str, int, int | None]
"""An op, one of its inputs, and how many buffers it streams through: 0 if whole, `None` if in place."""


class Way(NamedTuple):
    span: int
    """From the start of the first part to the end of the last."""
    copying: int = 0
    """The work of the engine that streams constants."""
    before_first: int = 0
    """The copying that must end before the first part starts."""
    last_part: int = 0
    size: int = 0
    """The fast memory that is in use as it ends."""
    most: int = 0
    """The fast memory that is in use at some point."""
    reads: tuple[Read, ...] = ()


class _Option(NamedTuple):
    """One way to provide one operand."""

    pools: Sequence[str]
    size: int = 0
    buffers: int | None = None
    """For a streamed constant: 0 if it is copied whole."""
    own_copying: int = 0
    """What the op's own engine spends on copying it."""


class OpWays:
    """For graphs in which one engine runs every op.

    Only the copies of constants with one reader are counted: those over the commonest path if another
    engine makes them, or else all that the ops' engine must make itself.
    """

    def __init__(self, graph: LifetimeGraph, engine: str) -> None:
        self._graph, self._instance, candidates = graph, instance_of(graph), candidates_of(graph)
        exits = {
            name: [path for path in candidates[name].copies if path.source in candidates[name].origins]
            for name, uses in uses_by_tensor(self._instance).items()
            if self._instance.kinds[name] == "constant" and len(uses) == len(candidates[name].origins) == 1
        }
        streamed = {
            name: paths[0]
            for name, paths in exits.items()
            if len(candidates[name].copies) == 1 and paths[0].engine != engine
        }
        self._path: Path | None = Counter(streamed.values()).most_common(1)[0][0] if streamed else None
        self._streamed = {name for name, path in streamed.items() if path == self._path}
        self._own_exits = {
            name: paths
            for name, paths in exits.items()
            if not streamed and {path.engine for path in paths} == {engine}
        }
        tightest = min(
            self._instance.pools,
            key=lambda p: (p.kind != "scratch", not p.peak_weight, p.capacity is None, p.capacity or 0),
        )
        self.pool = self._instance.pool_named[self._path.destination] if self._path else tightest
        self.pieces: dict[tuple[str, int | None], tuple[int, int]] = {}
        """The size and cycles of each copy that could be made before its op starts."""

    def of(self, op: Op, resident: int) -> list[Way]:
        """`resident` counts bytes that can never leave the fast memory, and are there during this op."""
        instance, pools = self._instance, operand_pools(self._graph, op)
        operands = [operand for _, operand in op.operands]
        sizes = {operand.tensor: instance.tensor_named[operand.tensor].size for operand in operands}
        confined = {
            operand.tensor
            for operand, names in zip(operands, pools, strict=True)
            if names == [self.pool.name] and operand.tensor not in self._streamed and not operand.slices
        }
        resident = max(resident, sum(sizes[name] for name in confined))
        resident -= sum(sizes[name] for name in {overlap.input for overlap in op.overlaps})
        # Two operands of one tensor may share a buffer, so only one of them is given a choice.
        free = {
            operand.tensor: index for index, operand in enumerate(operands) if operand.tensor not in confined
        }
        options = {index: list(self._options(operands[index], pools[index])) for index in free.values()}
        chosen = sorted((i for i in options if options[i]), key=lambda i: -sizes[operands[i].tensor])
        del chosen[_MOST_CHOICES_PER_OP:]
        ways = []
        for choice in product(*(options[index] for index in chosen)):
            taken = dict(zip(chosen, choice, strict=True))
            parts = least_part_cycles(
                instance, op, [taken[i].pools if i in taken else names for i, names in enumerate(pools)]
            )
            copied = [
                self._copied(operands[i], o.buffers, parts) for i, o in taken.items() if o.buffers is not None
            ]
            held = resident + sum(option.size for option in choice)
            ways.append(
                Way(
                    span=max([sum(parts), *(way.span for way in copied)])
                    + sum(o.own_copying for o in choice),
                    copying=sum(way.copying for way in copied),
                    before_first=sum(way.before_first for way in copied),
                    last_part=parts[-1],
                    size=max(0, held + sum(way.size for way in copied)),
                    most=held + sum(way.most for way in copied),
                    reads=tuple(
                        (op.name, i, o.buffers)
                        for i, o in taken.items()
                        if operands[i].tensor in self._streamed
                    ),
                )
            )
        return ways

    def _options(self, operand: Operand, pools: Sequence[str]) -> Iterator[_Option]:
        """Nothing, if there is no choice that matters here."""
        fast, size = self.pool.name, self._instance.tensor_named[operand.tensor].size
        if operand.tensor in self._streamed:
            yield from (_Option([pool]) for pool in pools if pool != fast)
            counts = (0, 1, 2) if len(operand.slices or ()) > 1 else (0,)
            yield from (_Option([fast], buffers=count) for count in counts if fast in pools)
        elif paths := self._own_exits.get(operand.tensor):
            copying = min(cost.copy_cycles(self._instance, path, size) for path in paths)
            for pool in pools:
                copied = pool != paths[0].source
                held = min(operand.slices or [size]) if copied and pool == fast else 0
                yield _Option([pool], held, own_copying=copying * copied)
        elif fast in pools and len(pools) > 1:
            yield _Option([fast], min(operand.slices or [size]))
            yield _Option([pool for pool in pools if pool != fast])

    def _copied(self, operand: Operand, buffers: int, parts: Sequence[int]) -> Way:
        whole = [self._instance.tensor_named[operand.tensor].size]
        sizes = operand.slices or whole if buffers else whole
        copies = [cost.copy_cycles(self._instance, self._path, size) if self._path else 0 for size in sizes]
        for index in range(buffers or 1):
            self.pieces[operand.tensor, index if buffers else None] = sizes[index], copies[index]
        if not buffers:
            return Way(sum(parts), copies[0], copies[0], size=sizes[0], most=sizes[0])
        ends: list[int] = []
        copied = 0
        for index, part in enumerate(parts):
            if index >= buffers:
                copied = max(copied, ends[index - buffers]) + copies[index]
            ends.append(max([copied, *ends[-1:]]) + part)
        held = [max(sizes[index::buffers]) for index in range(buffers)]
        size, most = held[(len(sizes) - 1) % buffers], sum(held)
        if len(sizes) == 2 and buffers == 1:  # This also stands for two halves that are never live together.
            most, size = sizes
        return Way(ends[-1], sum(copies), copies[0], size=size, most=most)
