"""A sequence of runs, with vacant places between them so that a change moves no other run.

Each value has a sorted list of its accesses: `2 * place` for a read, and one more for a write. It is live
at each write, and from the access before each read up to that read.

place    0   1   2   3   4   5   6   7   8
access   W       R               W   R
live     #   #   #               #   #
"""

from allocator.native.arrays import Ints, filled
from allocator.search.recomputation.kernels.graph import FlatGraph
from allocator.search.recomputation.kernels.loads import Loads

NONE, NEVER = -1, 1 << 40
SPACING = 4
"""The places for each run, when they are spread out."""
SPARE_ACCESSES = 6
MOST_EDITS = 512
OCCUPIED = 1 << 42
"""What a run adds to the load of its place, which cancels what the place lacked while it was vacant."""


class RunSequence:
    """The first and last runs never move. `put` and `take` leave their effect on the loads pending."""

    def __init__(self, graph: FlatGraph, start: Ints, most_runs: int) -> None:
        self.graph, self.most_runs = graph, most_runs
        self.op_at, self.loads = filled(SPACING * most_runs, NONE), Loads(SPACING * most_runs + 1)
        self.runs_of, self.first_run = filled(graph.ops), filled(graph.ops)
        self.most_accesses = sum([self.operands_of(op) for op in start]) * (most_runs // len(start) + 1)
        self.accesses = filled(2 * self.most_accesses + SPARE_ACCESSES * graph.values)
        self.first_access, self.end_access = filled(graph.values + 1), filled(graph.values)
        self.edited_places, self.edited_ops = filled(MOST_EDITS), filled(MOST_EDITS)
        self.suspects = filled(MOST_EDITS)
        """The places of runs that may have lost their last reader."""
        self.places = self.runs = self.access_count = self.edits = self.suspect_count = self.steps = 0
        self.cost = 0.0
        self.spread(start, len(start))

    def write_to(self, order: Ints) -> int:
        """Writes the ops of the runs in order, and returns how many there are."""
        count = 0
        for place in range(self.places):
            if self.op_at[place] != NONE:
                order[count] = self.op_at[place]
                count += 1
        self.steps += self.places
        return count

    def spread(self, order: Ints, count: int) -> None:
        """Starts afresh with these runs, evenly spaced."""
        for value in range(self.graph.values):
            self.end_access[value] = 0
        for index in range(count):
            op = order[index]
            for edge in range(self.graph.first_input[op], self.graph.first_input[op + 1]):
                self.end_access[self.graph.inputs[edge]] += 1
            for edge in range(self.graph.first_output[op], self.graph.first_output[op + 1]):
                self.end_access[self.graph.outputs[edge]] += 1
        for value in range(self.graph.values):
            self.first_access[value + 1] = (
                self.first_access[value] + 2 * self.end_access[value] + SPARE_ACCESSES
            )
            self.end_access[value] = self.first_access[value]
        for op in range(self.graph.ops):
            self.runs_of[op], self.first_run[op] = 0, NEVER
        self.places, self.runs, self.access_count, self.cost = SPACING * (count - 1) + 1, 0, 0, 0.0
        for place in range(self.places):
            self.op_at[place] = NONE
        for index in range(count):
            self.link(order[index], SPACING * index, 1, True)
        self.loads.rebuild(self.places)
        self.keep()

    def put(self, op: int, place: int) -> bool:
        """Adds a run at a vacant place, unless some array is full."""
        if self.runs == self.most_runs or self.edits == MOST_EDITS:
            return False
        if self.access_count + self.operands_of(op) > self.most_accesses:
            return False
        for edge in range(self.graph.first_input[op], self.graph.first_input[op + 1]):
            if self.end_access[self.graph.inputs[edge]] == self.first_access[self.graph.inputs[edge] + 1]:
                return False
        for edge in range(self.graph.first_output[op], self.graph.first_output[op + 1]):
            if self.end_access[self.graph.outputs[edge]] == self.first_access[self.graph.outputs[edge] + 1]:
                return False
        self.edit(op, place, 1)
        return True

    def take(self, place: int) -> bool:
        """Removes a run, unless the move has made too many edits."""
        if self.edits == MOST_EDITS:
            return False
        self.edit(self.op_at[place], place, -1)
        return True

    def edit(self, op: int, place: int, sign: int) -> None:
        self.edited_ops[self.edits], self.edited_places[self.edits] = op, place
        self.edits += 1
        self.link(op, place, sign, True)

    def keep(self) -> None:
        """Forgets the edits so far, so that they cannot be undone."""
        self.edits = self.suspect_count = 0

    def undo(self) -> None:
        for index in range(self.edits - 1, -1, -1):
            op, place = self.edited_ops[index], self.edited_places[index]
            self.link(op, place, 1 if self.op_at[place] == NONE else -1, False)
        self.loads.discard()
        self.keep()

    def operands_of(self, op: int) -> int:
        inputs = self.graph.first_input[op + 1] - self.graph.first_input[op]
        return inputs + self.graph.first_output[op + 1] - self.graph.first_output[op]

    def link(self, op: int, place: int, sign: int, weighed: bool) -> None:
        """Adds a run if `sign` is 1, and removes it if it is -1."""
        self.op_at[place] = op
        for edge in range(self.graph.first_input[op], self.graph.first_input[op + 1]):
            self.link_access(self.graph.inputs[edge], 2 * place, sign, weighed)
        for edge in range(self.graph.first_output[op], self.graph.first_output[op + 1]):
            self.link_access(self.graph.outputs[edge], 2 * place + 1, sign, weighed)
        if weighed:
            self.loads.change(place, place + 1, sign * (OCCUPIED + self.graph.workspace[op]))
        self.cost += sign * self.graph.cost[op]
        self.runs += sign
        self.runs_of[op] += sign
        self.access_count += sign * self.operands_of(op)
        self.steps += 8 + 8 * self.operands_of(op)
        if sign > 0:
            self.first_run[op] = min(self.first_run[op], place)
            return
        self.op_at[place] = NONE
        if self.first_run[op] == place:
            self.first_run[op] = self.run_after(op, place) if self.runs_of[op] else NEVER

    def link_access(self, value: int, access: int, sign: int, weighed: bool) -> None:
        at = self.find(value, access)
        if sign < 0:
            self.end_access[value] -= 1
            for later in range(at, self.end_access[value]):
                self.accesses[later] = self.accesses[later + 1]
        if weighed:
            self.weigh_access(value, access, at, sign)
        if sign > 0:
            for later in range(self.end_access[value], at, -1):
                self.accesses[later] = self.accesses[later - 1]
            self.accesses[at] = access
            self.end_access[value] += 1
        self.steps += (self.end_access[value] - at) // 4

    def weigh_access(self, value: int, access: int, at: int, sign: int) -> None:
        """Changes the loads by the effect of an access, which belongs at `at` and is not in the list."""
        previous = self.accesses[at - 1] if at > self.first_access[value] else NONE
        is_read_next = at < self.end_access[value] and not self.accesses[at] & 1
        place, since, size = access >> 1, (previous >> 1) + 1, sign * self.graph.size[value]
        follows_write = previous != NONE and previous & 1
        if access & 1:
            if is_read_next:
                self.loads.change(since, place, -size)
                self.weigh_last_read(value, previous, sign)
            else:
                self.loads.change(place, place + 1, size)
                self.suspect(place)
            if sign > 0 and follows_write:
                self.suspect(previous >> 1)
        elif not is_read_next:
            self.loads.change(since, place + 1, size)
            self.weigh_last_read(value, access, sign)
            self.weigh_last_read(value, previous, -sign)
            if sign < 0 and follows_write:
                self.suspect(previous >> 1)

    def weigh_last_read(self, value: int, access: int, sign: int) -> None:
        """Counts the bytes that an op saves by working in place, if the access is its read of the value."""
        if not access & 1 and self.graph.overwritten[self.op_at[access >> 1]] == value:
            self.loads.change(
                access >> 1, (access >> 1) + 1, -sign * self.graph.saved[self.op_at[access >> 1]]
            )

    def suspect(self, place: int) -> None:
        if self.suspect_count < MOST_EDITS:
            self.suspects[self.suspect_count] = place
            self.suspect_count += 1

    def find(self, value: int, access: int) -> int:
        """The index of the value's first access that is not below this one."""
        low, high = self.first_access[value], self.end_access[value]
        while low < high:
            middle = (low + high) >> 1
            if self.accesses[middle] < access:
                low = middle + 1
            else:
                high = middle
        return low

    def run_after(self, op: int, place: int) -> int:
        """The place of the op's next run, or `NEVER`."""
        value = self.graph.outputs[self.graph.first_output[op]]
        for at in range(self.find(value, 2 * place + 2), self.end_access[value]):
            if self.op_at[self.accesses[at] >> 1] == op:
                return self.accesses[at] >> 1
        return NEVER

    def is_live(self, value: int, place: int) -> bool:
        """Whether the value is in memory just before a place, for a reader there or later."""
        at = self.find(value, 2 * place)
        return self.first_access[value] < at < self.end_access[value] and not self.accesses[at] & 1

    def idle_before(self, value: int, place: int) -> int:
        """The places between a read of the value and its previous access."""
        at = self.find(value, 2 * place)
        return place - (self.accesses[at - 1] >> 1) if at > self.first_access[value] else 0

    def is_spare(self, place: int) -> bool:
        """Whether there is a run at this place, of an op that has more runs than it must."""
        op = self.op_at[place]
        return op != NONE and self.runs_of[op] > self.graph.least_runs[op]

    def drop_unread(self) -> None:
        """Removes the spare runs that the edits have left with no reader, and then those that fed them."""
        while self.suspect_count:
            self.suspect_count -= 1
            place = self.suspects[self.suspect_count]
            if not self.is_spare(place):
                continue
            op, is_needed = self.op_at[place], False
            for edge in range(self.graph.first_output[op], self.graph.first_output[op + 1]):
                is_needed = is_needed or self.is_live(self.graph.outputs[edge], place + 1)
            if not is_needed and place == self.first_run[op]:
                is_needed = self.run_after(op, place) > self.latest(op)
            if not is_needed:
                self.take(place)

    def earliest(self, op: int) -> int:
        """The place that the op's first run must follow."""
        place = 0
        for edge in range(self.graph.first_before[op], self.graph.first_before[op + 1]):
            place = max(place, self.first_run[self.graph.before[edge]])
        self.steps += self.graph.first_before[op + 1] - self.graph.first_before[op]
        return place

    def latest(self, op: int) -> int:
        """The place that the op's first run must precede."""
        place = NEVER
        for edge in range(self.graph.first_after[op], self.graph.first_after[op + 1]):
            place = min(place, self.first_run[self.graph.after[edge]])
        self.steps += self.graph.first_after[op + 1] - self.graph.first_after[op]
        return place

    def is_valid(self) -> bool:
        """Whether each edited op still runs as often as it may, and first runs between its neighbours'."""
        for index in range(self.edits):
            op = self.edited_ops[index]
            runs, first = self.runs_of[op], self.first_run[op]
            if runs < self.graph.least_runs[op] or (runs > 1 and not self.graph.repeatable[op]):
                return False
            if (
                runs
                and self.edited_places[index] <= first
                and not self.earliest(op) < first < self.latest(op)
            ):
                return False
        return True
