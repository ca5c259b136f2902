"""An op's execution modes: where its operands lie and how they get there, with the least that each costs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

from allocator.graph.model import LifetimeGraph
from allocator.problem import cost
from allocator.problem.hardware import Path
from allocator.problem.workload import Op, Operand
from allocator.search.transfers.bounds.cycles import least_part_cycles

_MOST_CHOICES_PER_OP = 4
"""Beyond its largest operands, an op is given each at its best speed and for no memory."""


Read: TypeAlias = tuple[str, int, int | None]
"""An op, one of its inputs, and how many buffers it streams through: 0 if whole, `None` if in place."""


class Mode(NamedTuple):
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


class OpModes:
    """For graphs in which one engine runs every op.

    Only the copies of constants with one reader are counted: those over the commonest path if another
    engine makes them, or else all that the ops' engine must make itself.
    """

    def __init__(self, graph: LifetimeGraph, engine: str) -> None:
        self._graph, self._instance, candidates = graph, graph.instance, graph.candidates
        exits = {
            name: [path for path in candidates[name].copies if path.source in candidates[name].origins]
            for name, uses in graph.uses.items()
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

    def of(self, op: Op, resident: int) -> list[Mode]:
        """`resident` counts bytes that can never leave the fast memory, and are there during this op."""
        instance, pools = self._instance, [use.pools for use in self._graph.operands[op.name]]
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
        modes = []
        for choice in product(*(options[index] for index in chosen)):
            taken = dict(zip(chosen, choice, strict=True))
            parts = least_part_cycles(
                instance, op, [taken[i].pools if i in taken else names for i, names in enumerate(pools)]
            )
            copied = [
                self._copied(operands[i], o.buffers, parts) for i, o in taken.items() if o.buffers is not None
            ]
            held = resident + sum(option.size for option in choice)
            modes.append(
                Mode(
                    span=max([sum(parts), *(mode.span for mode in copied)])
                    + sum(o.own_copying for o in choice),
                    copying=sum(mode.copying for mode in copied),
                    before_first=sum(mode.before_first for mode in copied),
                    last_part=parts[-1],
                    size=max(0, held + sum(mode.size for mode in copied)),
                    most=held + sum(mode.most for mode in copied),
                    reads=tuple(
                        (op.name, i, o.buffers)
                        for i, o in taken.items()
                        if operands[i].tensor in self._streamed
                    ),
                )
            )
        return modes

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

    def _copied(self, operand: Operand, buffers: int, parts: Sequence[int]) -> Mode:
        whole = [self._instance.tensor_named[operand.tensor].size]
        sizes = operand.slices or whole if buffers else whole
        copies = [cost.copy_cycles(self._instance, self._path, size) if self._path else 0 for size in sizes]
        for index in range(buffers or 1):
            self.pieces[operand.tensor, index if buffers else None] = sizes[index], copies[index]
        if not buffers:
            return Mode(sum(parts), copies[0], copies[0], size=sizes[0], most=sizes[0])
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
        return Mode(ends[-1], sum(copies), copies[0], size=size, most=most)
