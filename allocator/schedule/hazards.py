"""Which earlier steps each step of a schedule must follow, whatever the real timing is."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from allocator.graph.records import Task
from allocator.problem.accesses import Range, Work, located
from allocator.schedule.steps import OpStep, Slot, Step, first_run_ends

_NOBODY = -1


class _Bytes:
    """For each range of one pool, its last writer, and each engine's last step to use it since."""

    def __init__(self) -> None:
        self._starts, self._writers, self._users = [0], [_NOBODY], [dict[int, int]()]

    def _cut_at(self, edge: int) -> int:
        """Makes a range start at that address, and returns its index."""
        at = bisect_right(self._starts, edge)
        if self._starts[at - 1] == edge:
            return at - 1
        self._starts.insert(at, edge)
        self._writers.insert(at, self._writers[at - 1])
        self._users.insert(at, dict(self._users[at - 1]))
        return at

    def read(self, low: int, high: int, step: int, engine: int) -> list[int]:
        """Records a read, and returns the steps that wrote those bytes."""
        first, end = self._cut_at(low), self._cut_at(high)
        for users in self._users[first:end]:
            users[engine] = step
        return self._writers[first:end]

    def write(self, low: int, high: int, step: int, engine: int) -> list[int]:
        """Records a write, and returns the steps that used the old bytes."""
        cells = slice(self._cut_at(low), self._cut_at(high))
        users = [user for each in self._users[cells] for user in each.values()]
        if low < high:
            self._starts[cells], self._writers[cells], self._users[cells] = [low], [step], [{engine: step}]
        return users


def hazards(
    slots: Sequence[Slot],
    steps: Sequence[Step],
    offsets: Mapping[int, int],
    engines: Sequence[int],
    works: Mapping[int, Work],
) -> Iterator[set[int]]:
    """For each step, the steps that fill what it reads, still use what it writes, or must precede it.

    `works` has, by position, those of stripes and of ops that have views. All other steps count as touching
    the whole of each buffer, since a buffer owns its bytes throughout, even where a short slice leaves some.
    """
    pools: defaultdict[int, _Bytes] = defaultdict(_Bytes)
    # A buffer of no bytes still orders its writer and readers, so it gets one byte of a pool of its own.
    memories = [pools[slot.pool] if slot.size else _Bytes() for slot in slots]
    wholes = [_addresses(slot, offsets[index], None) for index, slot in enumerate(slots)]
    has_stripes = any(isinstance(step, OpStep) and step.stripe for step in steps)
    final = first_run_ends(steps)
    repeats = {at for at, step in enumerate(steps) if isinstance(step, OpStep) and at > final[step.task]}
    writers, ended, begun = [_NOBODY] * len(slots), dict[Task, int](), set[Task]()

    for position, (step, engine) in enumerate(zip(steps, engines, strict=True)):
        earlier: set[int] = set()
        spans: Sequence[Sequence[Range]] | None = None
        if isinstance(step, OpStep):
            if work := works.get(position):
                spans = [
                    each.moved if each.operand.way == "write" else [each.span] for each in work.transfers
                ]
            if step.task not in begun:
                begun.add(step.task)
                earlier.update([ended.get(task, _NOBODY) for task in step.task.prerequisites])
            if final[step.task] == position:
                ended[step.task] = position
        elif step.slice and has_stripes:
            spans = [[step.slice]] * 2
        reads = len(step.inputs)
        for at, slot in enumerate(step.slots):
            touch = memories[slot].read if at < reads else memories[slot].write
            for low, high in _addresses(slots[slot], offsets[slot], spans[at]) if spans else wholes[slot]:
                earlier.update(touch(low, high, position, engine))
            if at >= reads:
                writers[slot] = position
            elif spans is None or writers[slot] in repeats:
                # A view is there only once its op has run, although that wrote nothing.
                earlier.add(writers[slot])
        earlier.discard(_NOBODY)
        earlier.discard(position)
        yield earlier


def _addresses(slot: Slot, offset: int, spans: Sequence[Range] | None) -> list[Range]:
    """The offsets in its pool at which a slot holds these spans of its value, or else all of the slot."""
    if spans is None or not slot.size or (slot.size < slot.value.size and not slot.ring):
        return [(offset, offset + (slot.size or 1))]
    pieces = (piece for span in spans for piece in located(slot.size, slot.value.size, bool(slot.ring), span))
    return [(offset + low, offset + high) for low, high in pieces]
