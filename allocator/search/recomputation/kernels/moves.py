"""Random changes to a sequence of runs. Each may leave it invalid, and the caller then undoes it."""

from allocator.native.arrays import filled
from allocator.native.rng import Rng
from allocator.search.recomputation.kernels.graph import FlatGraph
from allocator.search.recomputation.kernels.sequence import RunSequence

NONE, START = -1, 0
LONGEST_CHAIN = 64
FARTHEST_SCAN = 96
# Of a hundred moves, where the share of each kind ends.
SHIFTS, CARRIES, REPEATS, DROPS = 40, 54, 72, 84


class Moves:
    """Shifts a run, carries it with its ancestors, repeats the maker of an input, or drops a repeat."""

    def __init__(self, graph: FlatGraph, sequence: RunSequence, rng: Rng) -> None:
        self.sequence, self.graph, self.rng = sequence, graph, rng
        self.chain, self.chain_places = filled(LONGEST_CHAIN), filled(LONGEST_CHAIN)
        """An op and some of its ancestors, each after those that it reads, and where they are to run."""
        self.chained_in = filled(self.graph.ops)
        self.chains = self.chain_length = self.chain_room = 0
        self.eagerness = self.eagerness_if_live = 0.0
        """The chance that a chain takes in the maker of an input, if that is not in memory and if it is."""
        self.octaves = int(self.sequence.places).bit_length() - 1

    def propose(self) -> bool:
        """Makes one move, and says whether the result is a valid sequence."""
        kind = self.rng.below(100)
        place = self.run_from(1 + self.rng.below(self.sequence.places - 1))
        if kind < SHIFTS:
            is_made = self.shift(place)
        elif kind < CARRIES:
            is_made = self.carry(place)
        elif kind < REPEATS:
            is_made = self.repeat_for(place)
        else:
            is_made = self.drop(place, kind >= DROPS)
        if not is_made:
            return False
        self.sequence.drop_unread()
        return self.sequence.is_valid()

    def run_from(self, place: int) -> int:
        """The place of the first run from there on."""
        while self.sequence.op_at[place] == NONE:
            place += 1
        return place

    def near(self, place: int, octaves: int) -> int:
        """A place on either side, whose distance is as likely to be in one octave as in another."""
        distance = 1 + self.rng.below(4 << self.rng.below(octaves))
        return place + distance if self.rng.below(2) else place - distance

    def shift(self, place: int) -> bool:
        """Moves one run, as far as the first runs of its neighbours let it."""
        op = self.sequence.op_at[place]
        if place == self.sequence.places - 1:
            return False
        low, high = self.sequence.earliest(op), self.sequence.places - 1
        if self.sequence.runs_of[op] == 1:
            high = min(high, self.sequence.latest(op))
        target = max(low + 1, min(self.near(place, self.octaves), high - 1))
        way = 1 if target < place else -1
        while target != place and self.sequence.op_at[target] != NONE:
            target += way
        return target != place and self.sequence.take(place) and self.sequence.put(op, target)

    def carry(self, place: int) -> bool:
        """Moves a run with some of its ancestors, whose old runs stay only if others read them."""
        op = self.sequence.op_at[place]
        target = self.near(place, self.octaves)
        if place == self.sequence.places - 1 or not 0 < target < self.sequence.places:
            return False
        if self.sequence.runs_of[op] == 1 and target > self.sequence.latest(op):
            target = self.sequence.latest(op)
        if not (self.sequence.take(place) and self.insert_chain(op, target)):
            return False
        for index in range(self.chain_length - 1):
            old = self.sequence.run_after(self.chain[index], self.chain_places[index])
            if old < place and not self.sequence.take(old):
                return False
        return True

    def repeat_for(self, place: int) -> bool:
        """Makes an input of a run again just before it, preferring one that is large and long idle."""
        op = self.sequence.op_at[place]
        inputs, chosen, most = self.graph.first_input[op + 1] - self.graph.first_input[op], NONE, 0.0
        for _ in range(min(inputs, 1 + self.rng.below(2))):
            value = self.graph.inputs[self.graph.first_input[op] + self.rng.below(inputs)]
            area = (self.sequence.idle_before(value, place) - 6.0) * self.graph.size[value]
            if area > most:
                chosen, most = value, area
        if chosen == NONE:
            return False
        if not self.rng.below(4):
            place -= self.rng.below(min(self.sequence.idle_before(chosen, place), 4 << self.rng.below(7)))
        maker = self.maker(chosen)
        return self.graph.repeatable[maker] != 0 and self.insert_chain(maker, place)

    def drop(self, place: int, and_repeat: bool) -> bool:
        """Removes the next spare run, and may spend what that saves on a repeat elsewhere."""
        end = min(place + FARTHEST_SCAN, self.sequence.places - 1)
        while place < end and not self.sequence.is_spare(place):
            place += 1
            self.sequence.steps += 1
        if place >= end or not self.sequence.take(place):
            return False
        if not and_repeat:
            return True
        self.sequence.drop_unread()
        other = self.near(place, 6) if self.rng.below(2) else self.rng.below(self.sequence.places)
        return 0 < other < self.sequence.places and self.repeat_for(self.run_from(other))

    def maker(self, value: int) -> int:
        """The value's producer or, if it can be spilled, perhaps its reload."""
        producer, reload = self.graph.producer[value], self.graph.reload[value]
        if reload != NONE and (not self.graph.repeatable[producer] or self.rng.below(2)):
            return reload
        return producer

    def insert_chain(self, op: int, place: int) -> bool:
        """Runs an op and some of its ancestors in the last vacant places before this one."""
        self.eagerness = min(max(2.0 * self.rng.uniform() - 0.45, 0.0), 1.0)
        self.eagerness_if_live = 0.0 if self.rng.below(4) else 0.3 * self.eagerness
        self.chains += 1
        self.chain_length, self.chain_room = 0, 2 << self.rng.below(5)
        self.extend_chain(op, place)
        for index in range(self.chain_length - 1, -1, -1):
            place -= 1
            while place > 0 and self.sequence.op_at[place] != NONE:
                place -= 1
            if place <= 0:
                return False
            self.chain_places[index] = place
        for index in range(self.chain_length):
            if self.sequence.earliest(self.chain[index]) > self.chain_places[index]:
                return False
            if not self.sequence.put(self.chain[index], self.chain_places[index]):
                return False
        return True

    def extend_chain(self, op: int, place: int) -> None:
        """Appends an op, after the prerequisites that have not run by then and some makers of its inputs."""
        self.chained_in[op] = self.chains
        self.chain_room -= 1
        for edge in range(self.graph.first_before[op], self.graph.first_before[op + 1]):
            earlier = self.graph.before[edge]
            if self.chain_room and self.sequence.first_run[earlier] >= place and not self.is_chained(earlier):
                self.extend_chain(earlier, place)
        for edge in range(self.graph.first_input[op], self.graph.first_input[op + 1]):
            value = self.graph.inputs[edge]
            if not self.chain_room or self.is_chained(self.graph.producer[value]):
                continue
            chance = self.eagerness_if_live if self.sequence.is_live(value, place) else self.eagerness
            maker = self.maker(value)
            if self.rng.uniform() < chance and maker != START and not self.is_chained(maker):
                self.extend_chain(maker, place)
        self.sequence.steps += 4 * self.sequence.operands_of(op)
        self.chain[self.chain_length] = op
        self.chain_length += 1

    def is_chained(self, op: int) -> bool:
        return self.chained_in[op] == self.chains
