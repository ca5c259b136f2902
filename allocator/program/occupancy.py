"""Which bytes a plan's buffers hold, and when: what explanations and pictures are made from."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from heapq import heappop, heappush
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from allocator.problem.columns import Columns, IntArray
from allocator.problem.holdings import holdings
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, Command, CopyCommand, OpCommand, Plan
from allocator.problem.workload import ALWAYS_LIVE, Tensor
from allocator.program.lowered import Program, touched


class Holding(NamedTuple):
    """A buffer holds the offsets `[low, high)` of its pool over the moments `[start, end)`."""

    buffer: Buffer
    start: int
    end: int
    low: int
    high: int


class Fullest(NamedTuple):
    moment: int
    load: int
    intervals: list[Holding]


class Occupancy:
    """The bytes that each buffer holds at each moment.

    For live ranges a moment is a time. In a graph, moments number the starts and ends of commands. Cycles
    alone would not do, since a command may take none.
    """

    def __init__(
        self, instance: Instance, buffers: Iterable[Buffer], commands: Sequence[Command] | None = None
    ) -> None:
        self.timeless: defaultdict[str, Sequence[Buffer]] = defaultdict(tuple)
        """Each pool's buffers that have bytes but no time: only conflicts keep them apart."""
        self.spans = _spans(commands or ())
        """The moments at which each command starts and ends."""
        self.shared: defaultdict[str, list[Holding]] = defaultdict(list)
        """Each pool's shared bytes: where an op writes an output over an input, or views share them."""
        self._buffers, self._commands = Columns.of(Buffer, buffers), commands or ()
        self._held: defaultdict[str, Sequence[IntArray]] = defaultdict(lambda: _table([], []))
        """Each pool's intervals, as an array for each field, in which a buffer is an index."""
        self.horizon = (0, max(2 * len(self._commands) - 1, 1))
        if commands is None:
            self._add_live_ranges(instance.columns)
        else:
            row_of = {name: row for row, name in enumerate(self._buffers.values("name"))}
            program = Program(instance, dict(zip(row_of, self._buffers, strict=True)), commands)
            for pool, intervals in self._graph_intervals(program).items():
                self._held[pool] = _table([row_of[each.buffer.name] for each in intervals], intervals)

    def intervals(self, pool: str, moment: int | None = None) -> list[Holding]:
        """All that a pool holds, or what it holds at one moment."""
        owners, *sides = self._held[pool]
        if moment is not None:
            now = (sides[0] <= moment) & (moment < sides[1])
            owners, sides = owners[now], [side[now] for side in sides]
        return list(map(Holding, self._buffers.take(owners), *(side.tolist() for side in sides)))

    def loads(self, pool: str) -> tuple[IntArray, IntArray]:
        """The moments at which the pool's load may change, and the load from each on.

        Bytes that an op's output shares with its input count once.
        """
        moments, changes = [np.array([self.horizon[0]])], [np.array([0])]
        for sign, (_, starts, ends, lows, highs) in (
            (1, self._held[pool]),
            (-1, _table([], self.shared[pool])),
        ):
            moments += [starts, ends]
            changes += [sign * (highs - lows), sign * (lows - highs)]
        times = np.concatenate(moments)
        order = np.argsort(times, kind="stable")
        times, loads = times[order], np.concatenate(changes)[order].cumsum()
        is_last = np.append(times[:-1] != times[1:], True)
        return times[is_last], loads[is_last]

    def fullest(self, pool: str) -> Fullest:
        """The first moment of the pool's largest load."""
        moments, loads = self.loads(pool)
        moment = int(moments[loads.argmax()])
        return Fullest(moment, int(loads.max()), self.intervals(pool, moment))

    @cached_property
    def _op_spans(self) -> list[tuple[str, int, int]]:
        spans = zip(self._commands, self.spans, strict=True)
        return [(command.op, start, end) for command, (start, end) in spans if isinstance(command, OpCommand)]

    def op_near(self, moment: int) -> tuple[str, str] | None:
        """Places a moment: `at` a running op, or else `before` the next, or else `after` the last."""
        ops = self._op_spans
        if running := [op for op, start, end in ops if start <= moment < end]:
            return "at", running[-1]
        if coming := [op for op, start, _ in ops if start > moment]:
            return "before", coming[0]
        return ("after", ops[-1][0]) if ops else None

    def _add_live_ranges(self, tensors: Columns[Tensor]) -> None:
        buffers = self._buffers
        starts, ends = tensors.spans("live")
        if (timed := starts < ends).any():
            self.horizon = int(starts[timed].min()), int(ends[timed].max())
        rows, sizes = tensors.find(buffers.values("tensor")), buffers.array("size")
        always = tensors.having("kind", ALWAYS_LIVE)[rows]
        starts = np.where(always, self.horizon[0], starts[rows])
        ends = np.where(always, self.horizon[1], ends[rows])
        gapped, gaps = np.flatnonzero(tensors.given("gaps")[rows] & ~always), tensors.sparse("gaps")
        own_gaps = dict(zip(gapped.tolist(), map(gaps.__getitem__, rows[gapped].tolist()), strict=True))
        owners, *times, lows, highs = holdings(starts, ends, sizes, own_gaps)
        offsets = buffers.array("offset")[owners]
        samples, pools = buffers.groups("pool")
        table = owners, *times, offsets + lows, offsets + highs
        for number, sample in enumerate(samples):
            own = pools[owners] == number if samples[1:] else slice(None)
            self._held[sample.pool] = [column[own] for column in table]
            self.timeless[sample.pool] = buffers.take((pools == number) & (starts == ends) & (sizes > 0))

    def _graph_intervals(self, program: Program) -> Mapping[str, list[Holding]]:
        """Lists what each pool holds, and adds what is shared to `shared`."""
        by_pool = defaultdict[str, list[Holding]](list)
        instance = program.instance
        buffers = {name: each for name, each in program.buffers.items() if each.size}
        held = {name: [0, 0] for name, kind in instance.kinds.items() if kind in ("input", *ALWAYS_LIVE)}
        over: list[tuple[str, list[int]]] = []
        for command, (start, end) in zip(self._commands, self.spans, strict=True):
            for refilled in _filled_whole(command):
                if refilled in held and instance.kinds.get(refilled) not in ALWAYS_LIVE:
                    over.append((refilled, held.pop(refilled)))  # Its bytes were free since their last use.
            if isinstance(command, OpCommand) and instance.op_named[command.op].overlaps and not command.rows:
                for buffer, low, high in _overlapping(command, buffers):
                    self.shared[buffer.pool].append(Holding(buffer, start, end, low, high))
            for name in touched(command):
                span = held.setdefault(name, [start, end])
                span[1] = max(span[1], end)
        for name in instance.kept & held.keys():
            held[name][1] = self.horizon[1]
        striped = self._stripe_uses(program) if instance.has_windows else {}
        for name, (start, end) in [*over, *held.items()]:
            if (found := buffers.get(name)) and name in striped and held[name] == [start, end]:
                at_start = name == found.tensor and instance.held_at_start(name) and start == 0
                since = 0 if at_start else None
                until = end if name in instance.kept else None
                uses = [use for use in striped[name] if use[2] >= start]
                by_pool[found.pool] += _striped_intervals(found, uses, since, until)
            elif found and start < end:
                by_pool[found.pool].append(
                    Holding(found, start, end, found.offset, found.offset + found.size)
                )
        viewed = {
            name for op in instance.ops or () for view in op.views for name in (view.input, view.output)
        }
        if not viewed:
            return by_pool
        for pool, intervals in by_pool.items():
            self.shared[pool] += _aliased(
                [each for each in intervals if each.buffer.tensor in viewed], self.shared[pool]
            )
        return by_pool

    def _stripe_uses(self, program: Program) -> dict[str, list[tuple[int, int, int, int]]]:
        """For each whole buffer that stripes use, the bytes and the moments of each of its uses."""
        instance, commands = program.instance, self._commands
        striped = {
            name for each in commands if isinstance(each, OpCommand) and each.rows for name in touched(each)
        }
        uses: dict[str, list[tuple[int, int, int, int]]] = {}
        for name in striped:
            buffer = program.buffers[name]
            tensor = instance.tensor_named[buffer.tensor]
            if tensor.rows and buffer.size == tensor.size and tensor.kind not in ALWAYS_LIVE:
                uses[name] = []
        for command, moments in zip(commands, self.spans, strict=True):
            if uses.keys().isdisjoint(touched(command)):
                continue
            for access in program.accesses(command):
                if access.buffer.name in uses:
                    uses[access.buffer.name].append((*access.span, *moments))
        return uses


def _filled_whole(command: Command) -> Sequence[str]:
    """The buffers whose earlier contents a command makes needless."""
    if isinstance(command, CopyCommand):
        return [command.destination] if command.slice is None else []
    return [] if command.rows or command.part else command.outputs


def _table(owners: ArrayLike, intervals: Sequence[Holding]) -> list[IntArray]:
    sides = np.array([each[1:] for each in intervals], dtype=np.int64).reshape(-1, 4)
    return [np.asarray(owners, dtype=np.int64), *sides.T]


def _striped_intervals(
    buffer: Buffer, uses: Sequence[tuple[int, int, int, int]], since: int | None, until: int | None
) -> Iterator[Holding]:
    """A whole buffer's bytes, each live from its first use to its last, or else `since` and `until`."""
    edges = np.unique([0, buffer.size, *(edge for use in uses for edge in use[:2])])
    born, used = np.full((2, len(edges) - 1), -1 if since is None else since)
    for low, high, start, end in uses:
        cells = slice(*edges.searchsorted([low, high]))
        born[cells][born[cells] < 0] = start
        np.maximum(used[cells], end, out=used[cells])
    times = zip(born.tolist(), used.tolist() if until is None else [until] * len(born), strict=True)
    for (start, end), run in groupby(zip(times, pairwise(edges.tolist()), strict=True), key=itemgetter(0)):
        spans = [span for _, span in run]
        if 0 <= start < end:
            yield Holding(buffer, start, end, buffer.offset + spans[0][0], buffer.offset + spans[-1][1])


def _aliased(intervals: Sequence[Holding], overlaps: Sequence[Holding]) -> list[Holding]:
    """Where and when a buffer holds bytes that an earlier one holds too, other than by an overlap."""
    found, counted = [], {(each.start, each.low) for each in overlaps}
    waiting, covering = sorted(intervals, key=lambda each: each.low, reverse=True), list[Holding]()
    for low, high in pairwise(sorted({edge for each in intervals for edge in (each.low, each.high)})):
        covering, until = [each for each in covering if each.high > low], -1
        while waiting and waiting[-1].low <= low:
            insort(covering, waiting.pop(), key=lambda each: each.start)
        for each in covering:
            if (
                each.start < until
                and (each.start, low) not in counted
                and (each.start, each.low) not in counted
            ):
                found.append(Holding(each.buffer, each.start, min(each.end, until), low, high))
            until = max(until, each.end)
    return found


def stream_buffers(plan: Plan) -> dict[tuple[str, int], list[Buffer]]:
    """The buffers that each streamed input's slices pass through, by op and position."""
    buffers = plan.buffer_named if plan.commands else {}
    partial = {name for name, b in buffers.items() if b.size < buffers.get(b.tensor, b).size and not b.ring}
    found: defaultdict[tuple[str, int], dict[str, Buffer]] = defaultdict(dict)
    for command in plan.commands or ():
        if isinstance(command, OpCommand):
            for position, name in enumerate(command.inputs):
                if name in partial:
                    found[command.op, position][name] = buffers[name]
    return {operand: list(halves.values()) for operand, halves in found.items()}


def cycle_spans(commands: Sequence[Command]) -> list[tuple[int, int]] | None:
    """When each command starts and ends, if the plan says so and lists them by start."""
    spans = [(c.start, c.end) for c in commands if c.start is not None and c.end is not None]
    starts = [start for start, _ in spans]
    return spans if len(spans) == len(commands) and starts == sorted(starts) else None


def _spans(commands: Sequence[Command]) -> list[tuple[int, int]]:
    times = cycle_spans(commands) or [(0, 0)] * len(commands)
    starts: list[int] = []
    ends = [0] * len(commands)
    running: list[tuple[int, int]] = []
    moment = 0
    for index, (start, end) in enumerate(times):
        while running and running[0][0] <= start:
            ends[heappop(running)[1]] = moment
            moment += 1
        starts.append(moment)
        moment += 1
        heappush(running, (end, index))
    for last, (_, index) in enumerate(sorted(running), moment):
        ends[index] = last
    return list(zip(starts, ends, strict=True))


def _overlapping(command: OpCommand, buffers: dict[str, Buffer]) -> Iterator[tuple[Buffer, int, int]]:
    """The offsets at which each output lies over an input."""
    inputs = [buffers[name] for name in dict.fromkeys(command.inputs) if name in buffers]
    inputs.sort(key=lambda buffer: (buffer.pool, buffer.offset))  # They do not overlap each other.
    for output in (buffers[name] for name in command.outputs if name in buffers):
        end = output.offset + output.size
        first = bisect_right(inputs, (output.pool, output.offset), key=lambda b: (b.pool, b.offset + b.size))
        after = bisect_left(inputs, (output.pool, end), key=lambda b: (b.pool, b.offset))
        for other in inputs[first:after]:
            if other is not output:
                yield output, max(output.offset, other.offset), min(end, other.offset + other.size)
