"""A graph as arrays, and the load at each step when its ops run one at a time."""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from allocator.native.arrays import Ints, filled, ints


class Held(NamedTuple):
    """A tensor that takes bytes between ops. `writer` is -1 if it is there from the start."""

    size: int
    padding: int
    writer: int
    kept: bool


class Demand(NamedTuple):
    """What an op needs, beyond the held tensors that are live while it runs."""

    before: Sequence[int]
    inputs: dict[int, int]
    """The held tensors that it reads, each with the bytes saved if it reads them last."""
    most_saved: int
    extra: int
    padding: int


def rows(lists: Sequence[Sequence[int]]) -> tuple[Ints, Ints]:
    """Where each list begins, and all their items end to end."""
    return ints([0, *accumulate(map(len, lists))]), ints([*chain.from_iterable(lists)])


def transposed(lists: Sequence[Sequence[int]], length: int) -> list[list[int]]:
    holders: list[list[int]] = [[] for _ in range(length)]
    for index, items in enumerate(lists):
        for item in items:
            holders[item].append(index)
    return holders


class Dataflow:
    """A graph as arrays. Ops are numbered in a valid order, and a held tensor is kept or has a reader."""

    def __init__(self, demands: Sequence[Demand], held: Sequence[Held]) -> None:
        self.ops, self.tensors = len(demands), len(held)
        self.size, self.padding = ints([t.size for t in held]), ints([t.padding for t in held])
        self.writer, self.kept = ints([t.writer for t in held]), ints([t.kept for t in held])
        self.at_end = sum([t.size for t in held if t.kept])
        before, inputs = [d.before for d in demands], [list(d.inputs) for d in demands]
        self.first_before, self.before = rows(before)
        self.first_after, self.after = rows(transposed(before, self.ops))
        self.first_input, self.inputs = rows(inputs)
        self.first_reader, self.readers = rows(transposed(inputs, self.tensors))
        self.saving = ints([saving for d in demands for saving in d.inputs.values()])
        self.most_saved = ints([d.most_saved for d in demands])
        self.extra, self.op_padding = ints([d.extra for d in demands]), ints([d.padding for d in demands])
        self.made = filled(self.ops)
        for tensor in range(self.tensors):
            if self.writer[tensor] >= 0:
                self.made[self.writer[tensor]] += self.size[tensor]

    def load(self, op: int, resident: int, saved: int) -> int:
        """The bytes in use while `op` runs, if `resident` were before it."""
        return resident + self.made[op] + self.extra[op] - min(saved, self.most_saved[op])


class Profile:
    """An order with its loads. A segment of it can be rearranged in `trial`, weighed, and committed."""

    def __init__(self, flow: Dataflow, order: Ints) -> None:
        self.flow = flow
        self.order, self.place, self.load = filled(flow.ops), filled(flow.ops), filled(flow.ops)
        self.resident = filled(flow.ops + 1, flow.at_end)
        self.last_use = ints(np.asarray(flow.kept) * flow.ops)
        self.trial, self.trial_load = filled(flow.ops), filled(flow.ops)
        self.trial_resident = filled(flow.ops)
        self.trial_last_use, self.seen_in = filled(flow.tensors), filled(flow.tensors)
        self.trials = 0
        self.rearrange(0, order)

    def rearrange(self, low: int, ops: Ints) -> None:
        """Puts the ops of the segment that begins at `low` in another valid order."""
        high = low + len(ops)
        self.trial[low:high] = ops
        self.weigh(low, high)
        self.commit(low, high)

    def weigh(self, low: int, high: int) -> int:
        """Works out the trial's loads, back from `high`, and returns the steps that it took."""
        self.trials += 1
        resident, steps = self.resident[high], high - low
        for place in range(high - 1, low - 1, -1):
            op, saved = self.trial[place], 0
            steps += self.flow.first_input[op + 1] - self.flow.first_input[op]
            for edge in range(self.flow.first_input[op], self.flow.first_input[op + 1]):
                tensor = self.flow.inputs[edge]
                if self.last_use[tensor] < high and self.seen_in[tensor] != self.trials:
                    self.seen_in[tensor], self.trial_last_use[tensor] = self.trials, place
                    resident += self.flow.size[tensor]
                    saved += self.flow.saving[edge]
            resident -= self.flow.made[op]
            self.trial_resident[place], self.trial_load[place] = resident, self.flow.load(op, resident, saved)
        return steps

    def commit(self, low: int, high: int) -> None:
        for place in range(low, high):
            op = self.trial[place]
            self.order[place], self.place[op] = op, place
            self.load[place], self.resident[place] = self.trial_load[place], self.trial_resident[place]
            for edge in range(self.flow.first_input[op], self.flow.first_input[op + 1]):
                tensor = self.flow.inputs[edge]
                if self.seen_in[tensor] == self.trials:
                    self.last_use[tensor] = self.trial_last_use[tensor]

    def peak(self, low: int, high: int) -> int:
        peak = self.resident[high]
        for place in range(low, high):
            peak = max(peak, self.load[place])
        return peak
