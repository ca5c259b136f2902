"""Which earlier steps each step of a schedule must follow, whatever the real timing is."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from allocator.problem.accesses import Range, Work, located
from allocator.problem.instance import Instance
from allocator.schedule.model import OpStep, Schedule


class _Bytes:
    """For each range of one pool, its last writer, and each engine's last step to use it since."""

    def __init__(self) -> None:
        self._starts, self._writers, self._users = [0], [-1], [dict[str, int]()]

    def _span(self, low: int, high: int) -> range:
        for edge in (low, high):
            at = bisect_right(self._starts, edge)
            if self._starts[at - 1] != edge:
                self._starts.insert(at, edge)
                self._writers.insert(at, self._writers[at - 1])
                self._users.insert(at, dict(self._users[at - 1]))
        return range(bisect_left(self._starts, low), bisect_left(self._starts, high))

    def read(self, low: int, high: int, step: int, engine: str) -> list[int]:
        span = self._span(low, high)
        for at in span:
            self._users[at][engine] = step
        return self._writers[span.start : span.stop]

    def write(self, low: int, high: int, step: int, engine: str) -> list[int]:
        span = self._span(low, high)
        users = [user for at in span for user in self._users[at].values()]
        if span:
            cells = slice(span.start, span.stop)
            self._starts[cells], self._writers[cells], self._users[cells] = [low], [step], [{engine: step}]
        return users


def hazards(
    instance: Instance, schedule: Schedule, engines: Sequence[str], works: Sequence[Work | None]
) -> Iterator[set[int]]:
    """For each step, the steps that fill what it reads, still use what it writes, or must precede it.

    `works` has those of stripes and of ops that share bytes. All other steps count as touching the whole of
    each buffer, since a buffer owns its bytes throughout, even where a short slice leaves some alone.
    """
    slots, offsets = schedule.slots, schedule.offsets
    memory: defaultdict[str | int, _Bytes] = defaultdict(_Bytes)  # By pool, or by slot if that is empty.
    has_stripes = any(isinstance(step, OpStep) and step.stripe for step in schedule.steps)
    writer, last_step, begun = dict[int, int](), dict[str, int](), set[str]()
    final = {step.op: position for position, step in enumerate(schedule.steps) if isinstance(step, OpStep)}

    def ranges(slot: int, spans: Sequence[Range] | None) -> list[Range]:
        tensor, _, size, _, ring = slots[slot]
        whole = instance.tensor_named[tensor].size
        if spans is None or (size < whole and not ring):
            return [(offsets[slot], offsets[slot] + size)]
        pieces = (piece for span in spans for piece in located(size, whole, bool(ring), *span))
        return [(offsets[slot] + low, offsets[slot] + high) for low, high in pieces]

    for position, (step, work) in enumerate(zip(schedule.steps, works, strict=True)):
        earlier: set[int] = set()
        spans: Sequence[Sequence[Range] | None] = [None] * len(step.slots)
        if isinstance(step, OpStep):
            if work:
                spans = [
                    each.moved if each.way == "write" else [(each.low, each.high)] for each in work.accesses
                ]
            if step.op not in begun:
                begun.add(step.op)
                earlier.update(last_step.get(name, -1) for name in instance.prerequisites[step.op])
            if final[step.op] == position:
                last_step[step.op] = position
        elif step.slice and has_stripes:
            spans = [[step.slice]] * 2
        for at, (slot, span) in enumerate(zip(step.slots, spans, strict=True)):
            pool, reads = memory[slots[slot].pool if slots[slot].size else slot], at < len(step.inputs)
            for low, high in ranges(slot, span) if slots[slot].size else [(0, 1)]:
                earlier.update((pool.read if reads else pool.write)(low, high, position, engines[position]))
            if not reads:
                writer[slot] = position
            elif span is None:  # A view is there only once its op has run, although that wrote nothing.
                earlier.add(writer.get(slot, -1))
        yield earlier - {-1, position}
