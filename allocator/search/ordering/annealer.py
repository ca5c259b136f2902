"""Simulated annealing over the order of one segment of ops.

The largest load alone is too flat to steer by, so the energy is a high norm of all the loads:
the sum of their *heats*, each a power of a load's share of the best peak.
"""

import cython

from allocator.native.arrays import filled, ints
from allocator.native.rng import Rng
from allocator.search.ordering.tables import Profile

HOT_PLACES = 64


class OrderAnnealer:
    def __init__(self, start: Profile, first: int, end: int, seed: int) -> None:
        flow = self.flow = start.flow
        self.now, self.first, self.end, self.rng = Profile(flow, start.order), first, end, Rng(seed)
        self.best_order, self.best = ints(start.order[first:end]), start.peak(first, end)
        self.heat = memoryview(bytearray(8 * flow.ops)).cast("d")
        self.trial_heat = memoryview(bytearray(8 * flow.ops)).cast("d")
        self.energy = self.scale = self.spread = 0.0
        self.hot, self.dragged_in, self.dragged = filled(HOT_PLACES), filled(flow.ops), filled(flow.ops)
        self.octaves = int(end - first).bit_length() + 1
        self.moves = self.steps = self.squarings = self.ceiling = self.at_best = self.low = self.high = 0

    def run(self, steps: int, temperature: float, squarings: int, ceiling: int) -> None:
        """Anneals with the norm `2 ** squarings`, through orders with no load above `ceiling`.

        `temperature` is the share by which the energy may readily rise.
        """
        self.squarings, self.ceiling = squarings, ceiling
        self.spread = min(0.75, 200.0 / (1 << squarings))  # Keeps each heat a normal number.
        with cython.nogil:
            stop = self.steps + steps
            while self.steps < stop:
                self.survey()
                pause = min(stop, self.steps + 2000 + 16 * (self.end - self.first))
                while self.steps < pause:
                    self.try_move(temperature)

    def heat_of(self, load: int) -> float:
        heat = 1.0 + min(max(load * self.scale - 1.0, -self.spread), self.spread)
        for _ in range(self.squarings):
            heat *= heat
        return heat

    def survey(self) -> None:
        """Sums the energy afresh, and samples places in proportion to their heat."""
        self.scale, self.energy, self.at_best = 1.0 / max(self.best, 1), 0.0, 0
        for place in range(self.first, self.end):
            self.heat[place] = self.heat_of(self.now.load[place])
            self.energy += self.heat[place]
            self.at_best += self.now.load[place] >= self.best
        place, passed, phase = self.first, self.heat[self.first], self.rng.uniform()
        for index in range(HOT_PLACES):
            while passed * HOT_PLACES < (index + phase) * self.energy and place + 1 < self.end:
                place += 1
                passed += self.heat[place]
            self.hot[index] = place
        self.steps += self.end - self.first + HOT_PLACES

    def distance(self) -> int:
        """A random distance, which is as likely to be in one octave as in another."""
        return self.rng.below(1 << self.rng.below(self.octaves))

    def try_move(self, temperature: float) -> None:
        self.steps += 8
        way = 2 * self.rng.below(2) - 1
        if self.rng.below(2):
            start = self.first + self.rng.below(self.end - self.first)
            stop = start + way * (1 + self.distance())
        else:
            hot = self.hot[self.rng.below(HOT_PLACES)]
            start, stop = hot - way * self.distance(), hot + way * self.distance()
        stop = max(self.first, min(stop, self.end - 1))
        if self.first <= start < self.end and self.slide(start, stop, way):
            self.steps += self.now.weigh(self.low, self.high)
            self.judge(temperature)

    def slide(self, start: int, stop: int, way: int) -> bool:
        """Moves a few adjacent ops toward `stop`, dragging those that must stay on their side.

        It ends early rather than drag too many, which leaves them right beside what needs them.
        """
        self.moves += 1
        block = 1 if self.rng.below(2) else 1 + self.rng.below(1 << self.rng.below(5))
        most = block + self.distance()
        taken, place, filled_to, end = 0, start, start, start
        while place != stop + way:
            op = self.now.order[place]
            if taken < block or self.dragged_in[op] == self.moves:
                if taken == most:
                    break
                self.dragged[taken] = op
                taken += 1
                self.drag_neighbours(op, way)
            else:
                self.now.trial[filled_to] = op
                filled_to += way
                end = place
            place += way
        self.steps += (place - start) * way
        for index in range((end - filled_to) * way + 1):
            self.now.trial[filled_to + way * index] = self.dragged[index]
        self.low, self.high = min(start, end), max(start, end) + 1
        return end != start

    def drag_neighbours(self, op: int, way: int) -> None:
        if way > 0:
            for edge in range(self.flow.first_after[op], self.flow.first_after[op + 1]):
                self.dragged_in[self.flow.after[edge]] = self.moves
            self.steps += self.flow.first_after[op + 1] - self.flow.first_after[op]
        else:
            for edge in range(self.flow.first_before[op], self.flow.first_before[op + 1]):
                self.dragged_in[self.flow.before[edge]] = self.moves
            self.steps += self.flow.first_before[op + 1] - self.flow.first_before[op]

    def judge(self, temperature: float) -> None:
        rise, at_best = 0.0, self.at_best
        for place in range(self.low, self.high):
            load = self.now.trial_load[place]
            if load > self.ceiling:
                return
            self.trial_heat[place] = self.heat_of(load)
            rise += self.trial_heat[place] - self.heat[place]
            at_best += (load >= self.best) - (self.now.load[place] >= self.best)
        # Like an exponential variate, but the same on every machine.
        chance = self.rng.uniform()
        if rise > temperature * self.energy * chance * (1.0 + 3.0 * chance * chance * chance):
            return
        self.now.commit(self.low, self.high)
        for place in range(self.low, self.high):
            self.heat[place] = self.trial_heat[place]
        self.energy, self.at_best = self.energy + rise, at_best
        self.steps += self.high - self.low
        if not at_best:
            self.keep_as_best()

    def keep_as_best(self) -> None:
        self.best = self.now.peak(self.first, self.end)
        for place in range(self.first, self.end):
            self.best_order[place - self.first] = self.now.order[place]
            self.at_best += self.now.load[place] == self.best
        self.steps += (self.end - self.first) // 4
