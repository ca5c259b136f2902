"""Times steps again, with those that use a shared pool at once dividing its bandwidth.

Each engine keeps the order that the timer gave it. A step waits for its data, and for the step whose end
made room for what it writes.
"""

import numpy as np

from allocator.native.arrays import filled, reals
from allocator.search.transfers.kernels.steps import StepBuilder
from allocator.search.transfers.kernels.tables import ScheduleTables
from allocator.search.transfers.kernels.timing import StepTimer

LOOK_BACK = 200


class Contention:
    def __init__(self, tables: ScheduleTables, steps: StepBuilder, timer: StepTimer) -> None:
        self.tables, self.steps, self.timer = tables, steps, timer
        most = tables.most_steps if tables.shared_pools else 0
        self.first_wait, self.waits = filled(most + 1), filled(tables.most_waits if most else 0)
        self.writer, self.last_step = filled(tables.most_slots), filled(tables.ops)
        self.by_start, self.following, self.ended = filled(most), filled(most), filled(most)
        self.current, self.unchecked = filled(tables.engines), filled(tables.engines)
        self.share = reals(np.zeros(most * tables.shared_pools))  # By step and shared pool.
        self.total = reals(np.zeros(tables.shared_pools))
        self.left, self.slowdown = reals(np.zeros(tables.engines)), reals(np.zeros(tables.engines))
        self.count = 0

    def run(self) -> float:
        """The cycles that the steps take."""
        self.count = 0
        for slot in range(self.steps.slots):
            self.writer[slot] = -1
        for step in range(self.steps.steps):
            self.describe(step)
        self.queue()
        now = 0.0
        while self.start_ready():
            now += self.advance()
        return now

    def describe(self, step: int) -> None:
        """Lists a step's waits and shares."""
        op, part = self.steps.step_op[step], self.steps.step_part[step]
        for port in range(self.tables.shared_pools):
            self.share[step * self.tables.shared_pools + port] = 0
        if self.timer.room_at[step] > 0:
            for earlier in range(step - 1, max(step - LOOK_BACK, -1), -1):
                if self.timer.ends[earlier] == self.timer.room_at[step]:
                    self.wait_for(earlier)
                    break
        if op < 0:
            self.wait_for(self.writer[self.steps.step_from[step]])
            self.writer[self.steps.step_to[step]] = step
            self.add_copying(step, self.steps.slot_pool[self.steps.step_from[step]], 0)
            self.add_copying(step, self.steps.slot_pool[self.steps.step_to[step]], 1)
        else:
            if part == 0:
                for index in range(self.tables.first_before[op], self.tables.first_before[op + 1]):
                    self.wait_for(self.last_step[self.tables.before[index]])
            for use in range(self.tables.first_use[op], self.tables.first_use[op + 1]):
                slot = self.steps.slot_of(use, part)
                pool = self.steps.slot_pool[slot]
                self.wait_for(self.writer[slot] if self.writer[slot] != step else -1)
                at = self.tables.traffic_at[use * self.tables.pools + pool]
                self.add_share(step, pool, self.tables.busy[at + part])
                if use >= self.tables.first_output[op]:
                    self.writer[slot] = step
            self.last_step[op] = step
        self.first_wait[step + 1], self.ended[step] = self.count, 0

    def wait_for(self, step: int) -> None:
        if step >= 0:
            self.waits[self.count] = step
            self.count += 1

    def add_copying(self, step: int, pool: int, way: int) -> None:
        burst = self.tables.burst[pool]
        moved = (self.steps.step_bytes[step] + burst - 1) // burst * burst
        self.add_share(step, pool, moved * self.tables.busy_per_byte[2 * pool + way])

    def add_share(self, step: int, pool: int, busy: float) -> None:
        if self.tables.port[pool] >= 0 and self.steps.step_cycles[step]:
            self.share[step * self.tables.shared_pools + self.tables.port[pool]] += (
                busy / self.steps.step_cycles[step]
            )

    def queue(self) -> None:
        """Links each engine's steps by start. They are nearly in that order already."""
        for step in range(self.steps.steps):
            at = step
            while at and self.timer.starts[self.by_start[at - 1]] > self.timer.starts[step]:
                self.by_start[at] = self.by_start[at - 1]
                at -= 1
            self.by_start[at] = step
        for engine in range(self.tables.engines):
            self.current[engine] = -1
        for at in range(self.steps.steps - 1, -1, -1):
            step = self.by_start[at]
            self.following[step] = self.current[self.steps.step_engine[step]]
            self.take_up(self.steps.step_engine[step], step)

    def take_up(self, engine: int, step: int) -> None:
        self.current[engine] = step
        if step >= 0:
            self.unchecked[engine], self.left[engine] = self.first_wait[step], self.steps.step_cycles[step]

    def start_ready(self) -> bool:
        """Gives each engine that can run a slowdown of 1, and the others 0, and adds up the shares."""
        running = False
        for port in range(self.tables.shared_pools):
            self.total[port] = 0
        for engine in range(self.tables.engines):
            step, self.slowdown[engine] = self.current[engine], 0
            if step < 0:
                continue
            while (
                self.unchecked[engine] < self.first_wait[step + 1]
                and self.ended[self.waits[self.unchecked[engine]]]
            ):
                self.unchecked[engine] += 1
            if self.unchecked[engine] == self.first_wait[step + 1]:
                running, self.slowdown[engine] = True, 1
                for port in range(self.tables.shared_pools):
                    self.total[port] += self.share[step * self.tables.shared_pools + port]
        return running

    def advance(self) -> float:
        """Runs until the next step ends, and returns how long that took."""
        length, first = 1e300, 0
        for engine in range(self.tables.engines):
            if self.slowdown[engine]:
                for port in range(self.tables.shared_pools):
                    if self.share[self.current[engine] * self.tables.shared_pools + port]:
                        self.slowdown[engine] = max(self.slowdown[engine], self.total[port])
                if self.left[engine] * self.slowdown[engine] < length:
                    length, first = self.left[engine] * self.slowdown[engine], engine
        for engine in range(self.tables.engines):
            if self.slowdown[engine]:
                self.left[engine] -= length / self.slowdown[engine]
        self.ended[self.current[first]] = 1
        self.take_up(first, self.following[self.current[first]])
        return length
