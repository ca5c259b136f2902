"""Chooses each value's tree of copies: the cheapest, at prices that make the engines share the work."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from heapq import heappop, heappush
from math import inf

from allocator.graph.records import Task, Use, Value
from allocator.graph.tables import Tables
from allocator.problem.sharing import Sharing
from allocator.problem.workload import AFTER, BEFORE, BODY
from allocator.schedule.loops.body import NoPipelineError, Routing, Stop, may_work_in_place, row_pools

_UNWELCOME = 1e12
_OUTSIDE = 1e-3
"""The price of a cycle outside the loop, beside one in every trip."""


@dataclass
class Prices:
    """What a cycle of each engine costs, and a byte of each pool."""

    engines: list[float]
    pools: list[float]
    reloaded: Collection[int] = ()
    """The pools in which nothing stays from trip to trip if it can be fetched again."""
    in_place: bool = True
    doubling: float = inf
    """The cycles of work in each trip with which an engine's price doubles."""


@dataclass
class _Tree:
    """The stops of one value, what they cost, and which of them each operand uses."""

    sources: dict[Stop, Stop | None]
    operands: dict[Use, Stop] = field(default_factory=dict)
    home: Stop | None = None
    cost: float = 0


def first_phase(value: Value) -> int:
    """The phase in which a value comes to be."""
    if value.per_trip:
        return BODY
    return value.producer.phase if value.producer else BEFORE


def is_initial(use: Use) -> bool:
    return use.task.uses[use.position] is not use


def origins(tables: Tables, value: Value) -> Sequence[int]:
    """The pools in which a value can start, or be written."""
    pools = value.candidates.origins
    return row_pools(tables, value, pools) if value.per_trip and value.at_start else pools


def homes(tables: Tables, value: Value) -> Sequence[int]:
    """The pools in which an output can end."""
    return row_pools(tables, value, value.candidates.homes) if value.per_trip else value.candidates.homes


def route(tables: Tables, prices: Prices, steady: Routing | None = None) -> Routing:
    """A routing at these prices. It keeps all that `steady` says, which need cover only the body."""
    return _Router(tables, prices, steady or Routing({}, {}, {}, ())).routing(is_given=steady is not None)


class _Router:
    def __init__(self, tables: Tables, prices: Prices, given: Routing) -> None:
        self._tables, self._given = tables, given
        self._prices = replace(prices, engines=list(prices.engines))
        for task in (each for each in tables.tasks if each.phase == BODY):
            self._charge(task.engine, task.compute[0])
        self._pools: dict[Use, Sequence[int]] = {}
        """The operands whose pools are narrowed by what is chosen so far."""
        self._overwritten = set[Use]()
        for task in tables.tasks:
            for sharing in (each for each in task.overlaps if each.required):
                old, new = task.uses[sharing.input], task.uses[sharing.output]
                reached = [pool for pool in new.pools if pool in old.pools and pool in sharing.pools]
                self._pools[old] = self._pools[new] = sorted(reached, key=prices.pools.__getitem__)[:1]
                self._overwritten.add(old)

    def routing(self, *, is_given: bool) -> Routing:
        sources, operands, home_of = dict[Stop, Stop | None](), dict[Use, Stop](), dict[Value, Stop]()
        # An initial must lie in the pool in which later trips find their value.
        for value in sorted(self._tables.values, key=lambda each: not each.per_trip):
            tree = min(self._trees(value), key=lambda each: each.cost, default=None)
            if tree is None or tree.home is None:
                raise NoPipelineError
            sources |= tree.sources
            for stop, source in tree.sources.items():
                if source and stop.phase == BODY:
                    link = self._tables.links[source.pool, stop.pool]
                    self._charge(link.engine, self._tables.copy_cycles(link, value.size))
            operands |= tree.operands
            home_of[value] = tree.home
            self._pools |= {use.initial: [stop.pool] for use, stop in tree.operands.items() if use.initial}
        routing = Routing(sources, operands, home_of, self._given.in_place)
        return routing if is_given else routing._replace(in_place=list(self._in_place(routing)))

    def _charge(self, engine: int, cycles: int) -> None:
        self._prices.engines[engine] *= 2 ** min(cycles / self._prices.doubling, 8)

    def _trees(self, value: Value) -> Iterator[_Tree]:
        """A tree for each pool in which the value can start."""
        given = {stop: source for stop, source in self._given.sources.items() if stop.value is value}
        phase, write = first_phase(value), next((use for use in value.uses if use.way == "write"), None)
        pools = [stop.pool for stop, source in given.items() if source is None] if value.per_trip else []
        for pool in pools or origins(self._tables, value):
            if write and not pools and pool not in self._pools.get(write, write.pools):
                continue
            origin = Stop(value, pool, phase)
            tree = _Tree({origin: None}, cost=self._holding(origin))
            if write:
                tree.operands[write] = origin
                tree.cost += self._access(write, pool)
            else:
                tree.cost += self._home(value, pool)
            if self._completed(tree, origin, given):
                yield tree

    def _completed(self, tree: _Tree, origin: Stop, given: Mapping[Stop, Stop | None]) -> bool:
        value = origin.value
        for stop, source in given.items():
            if source is None and stop != origin and not self._reach(tree, {stop.pool: 0}, [BEFORE]):
                return False
        tree.sources |= {stop: source for stop, source in given.items() if source}
        tree.home = self._given.homes.get(value) or origin
        if value.kind == "output" and value not in self._given.homes:
            wanted = {pool: self._home(value, pool) for pool in homes(self._tables, value)}
            tree.home = self._reach(tree, wanted, [origin.phase])
        for use in sorted((use for use in value.uses if use.way == "read"), key=lambda use: use.task.phase):
            wanted = {pool: self._access(use, pool) for pool in self._pools.get(use, use.pools)}
            found = self._given.operands.get(use) or self._reach(tree, wanted, self._phases(use), use)
            if not found:
                return False
            tree.operands[use] = found
        return tree.home is not None

    def _phases(self, use: Use) -> Sequence[int]:
        """The phases whose copies can serve an operand."""
        if is_initial(use):
            return [BEFORE]
        if use.task.phase == AFTER and not use.value.per_trip:
            return [BEFORE, AFTER]
        return range(use.task.phase + 1)

    def _reach(
        self, tree: _Tree, wanted: Mapping[int, float], phases: Sequence[int], use: Use | None = None
    ) -> Stop | None:
        """Adds the cheapest copies to one of the `wanted` pools, which cost so much more, by Dijkstra."""
        value = next(iter(tree.sources)).value
        # The copies of a trip's value for an op after the loop are made only once, after it.
        fillings = phases[-1:] if value.per_trip else phases
        best = {stop: (0.0, source) for stop, source in tree.sources.items() if stop.phase in phases}
        queue = [(0.0, stop.pool, stop.phase) for stop in best]
        queue.sort()
        while queue:
            cost, pool, phase = heappop(queue)
            source = Stop(value, pool, phase)
            for link in (link for link in value.candidates.copies if link.source == pool):
                for later in (each for each in fillings if each >= phase):
                    stop = Stop(value, link.destination, later)
                    price = self._prices.engines[link.engine] if later == BODY else _OUTSIDE
                    total = cost + price * self._tables.copy_cycles(link, value.size) + self._holding(stop)
                    if stop not in tree.sources and total < best.get(stop, (inf,))[0]:
                        best[stop] = total, source
                        heappush(queue, (total, stop.pool, later))
        totals = {
            stop: cost
            + wanted[stop.pool]
            + (self._staying(stop.pool) if _waits_through_the_loop(stop, use) else 0)
            for stop, (cost, _) in best.items()
            if stop.pool in wanted and not self._is_spared(tree, stop, use)
        }
        if not (end := min(totals, key=totals.__getitem__, default=None)):
            return None
        tree.cost += totals[end]
        step: Stop | None = end
        while step and step not in tree.sources:
            tree.sources[step] = best[step][1]
            step = tree.sources[step]
        return end

    def _is_spared(self, tree: _Tree, stop: Stop, use: Use | None) -> bool:
        """Whether an op that must overwrite its operand cannot have this stop for it."""
        is_row = stop == tree.home and stop.value.kind != "intermediate"
        return use in self._overwritten and (stop.phase != BODY or is_row)

    def _access(self, use: Use, pool: int) -> float:
        price = self._prices.engines[use.task.engine] if use.task.phase == BODY else _OUTSIDE
        return price * max(0, use.cycles[pool][0] - use.task.compute[0])

    def _home(self, value: Value, pool: int) -> float:
        """What it costs to keep a home there throughout."""
        trips = (self._tables.trips or 1) if value.per_trip else 1
        return self._prices.pools[pool] * value.size * trips + self._staying(pool)

    def _staying(self, pool: int) -> float:
        return _UNWELCOME if pool in self._prices.reloaded else 0

    def _holding(self, stop: Stop) -> float:
        return self._prices.pools[stop.pool] * stop.value.size + 1e-6  # Of equal routes, the shortest wins.

    def _in_place(self, routing: Routing) -> Iterator[tuple[Task, Sharing]]:
        """The required overlaps, and each optional one that is its input's only read."""
        taken = set[object]()
        sharings = [(task, sharing) for task in self._tables.tasks for sharing in may_work_in_place(task)]
        for task, sharing in sorted(sharings, key=lambda each: not each[1].required):
            old, new = (routing.operands[task.uses[at]] for at in sharing[:2])
            is_free = taken.isdisjoint([(old, "read"), (new, "write")])
            if sharing.required or (
                self._prices.in_place and is_free and _is_harmless(routing, sharing, old, new)
            ):
                taken |= {(old, "read"), (new, "write")}
                yield task, sharing


def _waits_through_the_loop(stop: Stop, use: Use | None) -> bool:
    return use is not None and stop.phase == BEFORE != use.task.phase


def _is_harmless(routing: Routing, sharing: Sharing, old: Stop, new: Stop) -> bool:
    """Whether an overlap is allowed there, and no other command of the body needs what it overwrites."""
    if not (old.pool == new.pool and old.pool in sharing.pools and old.phase == BODY):
        return False
    if any(routing.homes[stop.value] == stop and stop.value.kind != "intermediate" for stop in (old, new)):
        return False
    reads = [use for use in old.value.uses if use.way == "read" and routing.operands[use] == old]
    copies = [stop for stop, source in routing.sources.items() if source == old]
    in_body = sum(use.task.phase == BODY for use in reads) + sum(stop.phase == BODY for stop in copies)
    return in_body == 1 and (len(reads) + len(copies) == 1 or any(use.spec.distance for use in reads))
