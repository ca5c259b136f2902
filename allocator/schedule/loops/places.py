"""How many places each value of a loop rotates through, and their offsets.

Two places may share bytes if no trip of the one is live together with a trip of the other. The packer gets
those conflicts as a list. The rows of per-trip inputs and outputs lie above all else, unless they are pinned.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations, pairwise, product
from math import gcd, inf, lcm
from typing import NamedTuple

import numpy as np

from allocator.base.budget import Budget, Deadline, WorkClock
from allocator.base.rounding import rounded_up
from allocator.packing.problem import UNPINNED, Packing, reduced_base
from allocator.packing.solve import pack
from allocator.problem.hardware import is_free
from allocator.problem.objective import ANY_SIZE
from allocator.problem.workload import AFTER, MOST_BUFFERS
from allocator.schedule.loops.body import Chain, LoopSlot, NoPipelineError
from allocator.schedule.loops.ordering import Rounds

_PACKING_SECONDS = 0.002


class _Place(NamedTuple):
    """Bytes to pack: one turn of a chain, or a slot that is filled once."""

    slots: Sequence[LoopSlot]
    chain: int | None
    turn: int
    live: tuple[float, float]
    """The first and last positions of the list at which it is live. The whole body counts as one."""


class Lifetimes:
    """When each rotating slot is live in trip 0: in the list, and by the timetable."""

    def __init__(self, rounds: Rounds, times: Sequence[int], period: int) -> None:
        self._rounds, self._period, steps = rounds, period, rounds.body.steps
        self._listed: dict[LoopSlot, tuple[int, int]] = {}
        self._timed: dict[LoopSlot, tuple[int, int]] = {}
        self._outlasting = set[LoopSlot]()
        self._early = {slot for chain in rounds.body.chains for slot in chain.initials}
        for slot in (each for chain in rounds.body.chains for each in chain.shifts):
            users = [(at, distance) for at, distance in slot.users if steps[at].phase != AFTER]
            end = max(times[at] + steps[at].cycles + distance * period for at, distance in users)
            self._listed[slot] = rounds.key(*users[0]), max(rounds.key(*user) for user in users)
            self._timed[slot] = times[users[0][0]], end
            if len(users) < len(slot.users):
                self._outlasting.add(slot)

    def together(self, one: LoopSlot, other: LoopSlot, *, timed: bool = True) -> range:
        """How many trips later than `one` a trip of `other` may be, to be live at once with it."""
        (first, last), (its_first, its_last) = self._listed[one], self._listed[other]
        length = len(self._rounds.sequence)
        low, high = -((its_last - first) // length), (last - its_first) // length
        if timed:
            (start, end), (its_start, its_end) = self._timed[one], self._timed[other]
            low = min(low, (start - its_end) // self._period + 1)
            high = max(high, (end - its_start - 1) // self._period)
        # The last trip's value may be needed after the loop, and the place of trip -1 before it.
        if one in self._outlasting:
            high = max(high, 0)
        if other in self._outlasting:
            low = min(low, 0)
        if one in self._early:
            low = min(low, 1)
        if other in self._early:
            high = max(high, -1)
        return range(low, high + 1)

    def turns_apart(self, one: Chain, other: Chain, *, timed: bool = True) -> set[int]:
        """The differences between turns of two chains that are live at once."""
        return {
            later + its_shift - shift
            for (slot, shift), (its, its_shift) in product(one.shifts.items(), other.shifts.items())
            for later in self.together(slot, its, timed=timed)
        }

    def count(self, chain: Chain, wanted: int | None) -> int:
        """The places that the timetable needs, or else the least safe count from the `wanted` one up."""
        if chain.is_cycle or not any(slot.value.size for slot in chain.shifts):
            return 1
        apart = self.turns_apart(chain, chain, timed=wanted is None) - {0}
        for count in range(wanted or 1, MOST_BUFFERS + 1):
            if all(turns % count for turns in apart):
                return count
        if wanted is None:
            return self.count(chain, MOST_BUFFERS)
        raise NoPipelineError


class Places:
    """The offsets of a loop's slots. Values share bytes in the `shared` pools, and where they must to fit."""

    def __init__(
        self, rounds: Rounds, lifetimes: Lifetimes, wanted: Mapping[int, int], shared: Collection[int]
    ) -> None:
        self._rounds, self._lifetimes, self._tables = rounds, lifetimes, rounds.body.tables
        self.counts = [lifetimes.count(chain, wanted.get(at)) for at, chain in enumerate(rounds.body.chains)]
        self.offsets: dict[LoopSlot, list[int]] = {}
        self.growths: dict[LoopSlot, int] = {}
        self.sizes: dict[str, int] = {}
        self.work = 0.0
        """The seconds of counted work that the packer took."""
        for pool, memory in enumerate(self._tables.pools):
            self.sizes[memory.name] = self._lay_out(pool, shares=pool in shared and not is_free(memory))

    def _lay_out(self, pool: int, *, shares: bool) -> int:
        """Places one pool's slots, and returns its size."""
        slots = [slot for slot in self._rounds.body.slots if slot.pool == pool]
        memory, trips = self._tables.pools[pool], self._tables.trips or 1
        self.offsets |= {slot: [_pin(slot) or 0] for slot in slots}
        self.growths |= dict.fromkeys(slots, 0)
        slots = [slot for slot in slots if slot.value.size]
        grain = lcm(memory.alignment, *(slot.value.alignment for slot in slots))
        start = growth = 0
        if any(slot.is_row and _pin(slot) is not None for slot in slots):
            pinned = sorted((slot for slot in slots if _pin(slot) is not None), key=self.offsets.__getitem__)
            if any(self._end(low) > self.offsets[high][0] for low, high in pairwise(pinned)):
                raise NoPipelineError
            if any((memory.base + self.offsets[s][0]) % self._alignment(s) for s in pinned):
                raise NoPipelineError
            start = rounded_up(self.offsets[pinned[-1]][0] + pinned[-1].value.size, grain)
            growth = rounded_up(max(slot.value.size for slot in pinned if slot.is_row), grain)
            slots = [slot for slot in slots if slot not in pinned]
        else:
            pinned = []
        rows = [slot for slot in slots if slot.is_row]
        room = None
        if memory.capacity is not None:
            room = memory.capacity - start - trips * (growth + sum(slot.value.size for slot in rows))
        places = self._places([slot for slot in slots if not slot.is_row])
        top = self._assign(
            places, [start + at for at in self._packed(pool, places, room, shares=shares)], growth
        )
        top = max(top, start)
        for slot in rows:
            top += -(memory.base + top) % self._alignment(slot)
            growth = rounded_up(growth, self._alignment(slot))
            self.offsets[slot], self.growths[slot] = [top], growth
            growth += slot.value.size
        return max(map(self._end, [*slots, *pinned]), default=0)

    def _alignment(self, slot: LoopSlot) -> int:
        return lcm(slot.value.alignment, self._tables.pools[slot.pool].alignment)

    def _end(self, slot: LoopSlot) -> int:
        trips = self._tables.trips or 1
        return (
            max(self.offsets[slot])
            + self.growths[slot] * trips
            + slot.value.size * (trips if slot.is_row else 1)
        )

    def _places(self, slots: Collection[LoopSlot]) -> list[_Place]:
        body, places, left = self._rounds.body, [], dict.fromkeys(slots)
        for number, chain in enumerate(body.chains):
            if next(iter(chain.shifts)) in left:
                live, count = self._live(*chain.shifts), self.counts[number]
                own = [_Place(list(chain.shifts), number, turn, live) for turn in range(count)]
                for slot, initial in chain.initials.items():
                    turn = (chain.shifts[slot] - 1) % count
                    own[turn] = _Place(
                        [*chain.shifts, initial], number, turn, self._live(*chain.shifts, initial)
                    )
                    del left[initial]
                places += own
        return [*places, *(_Place([slot], None, 0, self._live(slot)) for slot in left if not slot.rotates)]

    def _live(self, *slots: LoopSlot) -> tuple[float, float]:
        rounds, positions = self._rounds, list[float]()
        in_body = set(rounds.body.body)
        for slot in slots:
            users = (*slot.users, *slot.first_readers)
            positions += [rounds.positions[rounds.body.body[0] if at in in_body else at] for at, _ in users]
            if slot.writer is None:
                positions.append(-inf)
            if slot.is_home and slot.value.kept:
                positions.append(inf)
        return min(positions), max(positions)

    def _packed(self, pool: int, places: Sequence[_Place], room: int | None, *, shares: bool) -> list[int]:
        memory = self._tables.pools[pool]
        sizes = [max(slot.value.size for slot in place.slots) for place in places]
        alignments = [lcm(*map(self._alignment, place.slots)) for place in places]
        pins = [UNPINNED if (pin := _pin(place.slots[0])) is None else pin for place in places]
        if not shares and all(pin == UNPINNED for pin in pins):
            offsets, top = [0] * len(places), 0
            for at in sorted(range(len(places)), key=lambda at: -alignments[at]):
                offsets[at] = top + -(memory.base + top) % alignments[at]
                top = offsets[at] + sizes[at]
            if room is None or top <= room:
                return offsets
        if not places:
            return []
        never = np.zeros(len(places), np.int64)
        packing = Packing(
            sizes=np.array(sizes, np.int64),
            starts=never,
            ends=never,
            alignments=np.array(alignments, np.int64),
            pins=np.array(pins, np.int64),
            base=reduced_base(memory.base, alignments),
            capacity=None if room is None else max(room, 0),
            conflicts=np.array(self._conflicts(places, is_free(memory)), np.int64).reshape(-1, 2),
        )
        deadline = Deadline(_PACKING_SECONDS, WorkClock())
        enough = 0 if shares else packing.capacity or ANY_SIZE
        packed = pack(packing, Budget(deadline), good_enough=enough).offsets
        self.work += deadline.now()
        if packed is None:
            raise NoPipelineError
        return [int(offset) for offset in packed]

    def _conflicts(self, places: Sequence[_Place], is_roomy: bool) -> list[tuple[int, int]]:
        """The pairs of places that may not share bytes. Where bytes are free, only pins make any share."""
        chains, known, found = self._rounds.body.chains, dict[tuple[int, int], set[int]](), []
        for (at, one), (its, other) in combinations(enumerate(places), 2):
            first, last = max(one.live[0], other.live[0]), min(one.live[1], other.live[1])
            is_conflict = first <= last
            if one.chain is not None and other.chain is not None and one.chain != other.chain:
                period = gcd(self.counts[one.chain], self.counts[other.chain])
                if (one.chain, other.chain) not in known:
                    apart = self._lifetimes.turns_apart(chains[one.chain], chains[other.chain])
                    known[one.chain, other.chain] = {turns % period for turns in apart}
                have_initials = not (one.slots[-1].rotates or other.slots[-1].rotates)
                is_conflict = (
                    have_initials or (other.turn - one.turn) % period in known[one.chain, other.chain]
                )
            may_be_apart = _pin(one.slots[0]) is None or _pin(other.slots[0]) is None
            if is_conflict or (is_roomy and may_be_apart):
                found.append((at, its))
        return found

    def _assign(self, places: Sequence[_Place], offsets: Sequence[int], growth: int) -> int:
        """Gives each slot its places' offsets, in the order of its trips. Returns the end of the highest."""
        turns = {(place.chain, place.turn): offset for place, offset in zip(places, offsets, strict=True)}
        top = 0
        for place, offset in zip(places, offsets, strict=True):
            for slot in place.slots:
                self.offsets[slot], self.growths[slot] = [offset], growth
                top = max(top, offset + slot.value.size)
                if place.chain is not None and slot.rotates:
                    shift, count = (
                        self._rounds.body.chains[place.chain].shifts[slot],
                        self.counts[place.chain],
                    )
                    self.offsets[slot] = [turns[place.chain, (trip + shift) % count] for trip in range(count)]
        return top


def _pin(slot: LoopSlot) -> int | None:
    return slot.value.pin if slot.is_home else None
