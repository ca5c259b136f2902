"""Flattens a graph's tables into the arrays of the scheduling kernels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from math import lcm
from typing import get_args

from allocator.graph.records import Task, Use, Value
from allocator.graph.tables import Tables
from allocator.packing.problem import reduced_base
from allocator.problem import cost
from allocator.problem.hardware import Pool, roominess
from allocator.problem.workload import Way
from allocator.search.transfers.bounds.cycles import least_part_cycles
from allocator.search.transfers.kernels.tables import ScheduleTables

UNLIMITED = 2**61
_MOST_TICKS_PER_CYCLE = 256
_MOST_CONTENDING_ENGINES = 16
"""The most engines for which the search models contention, since each event visits every engine."""
_CYCLES = (
    "compute",
    "traffic",
    "shared_cycles",
    "stream_cycles",
    "hop_cycles",
    "route_cycles",
    "reload_cycles",
)

_Rows = Mapping[str, Sequence[int]]


def usable_bytes(pool: Pool) -> int:
    """The load that a pool can hold, or -1 if its load does not matter."""
    if pool.capacity is None:
        return UNLIMITED if pool.peak_weight else -1
    return min(max(0, pool.capacity - -pool.base % pool.alignment), UNLIMITED)


class Flattened:
    """A graph's `arrays`, which `kernels/tables.py` describes, and the numbers that they give its uses."""

    def __init__(self, tables: Tables) -> None:
        self._tables, self._pools = tables, range(len(tables.pools))
        self.uses: list[Use] = []
        self.first_use = [0]
        self.end_use: dict[Value, int] = {}
        """For each value that must get to its home by the end, the number of that need."""
        self._arrays: defaultdict[str, list[int]] = defaultdict(list)
        self._busy: dict[str, list[float]] = {"operands": [0.0], "bytes": []}
        self._routes_at: dict[int, int] = {}
        self._use_rows: dict[object, tuple[_Rows, int]] = {}
        self._value_rows: dict[object, _Rows] = {}
        self._alignments = _accumulator_alignments(tables)
        self._copies = self._waits = self._all_traffic = 0
        self._add_pools()
        self._arrays.update(first_use=self.first_use, traffic=[0])
        self._arrays.update(first_part=[0], first_sharing=[0], first_before=[0], first_after=[0])
        for task in tables.tasks:
            self._add_task(task)
        for value in tables.values:
            self._add_value(value)
        self.arrays = self._finish()
        self.can_evict = any(
            target >= 0 and usable_bytes(pool) >= 0
            for rows in self._value_rows.values()
            for pool, target in zip(tables.pools, rows["spill_to"], strict=True)
        )

    def number(self, use: Use) -> int:
        return self.first_use[use.task.index] + use.position

    def _extend(self, rows: _Rows) -> None:
        for name, row in rows.items():
            self._arrays[name] += row

    def _add_pools(self) -> None:
        tables, pools, alignments = self._tables, self._tables.pools, set(self._alignments)
        self._ports = [pool for pool in self._pools if pools[pool].shared and tables.chip.has_contention]
        links = map(tables.links.get, product(self._pools, self._pools))
        self._arrays.update(
            capacity=[usable_bytes(pool) for pool in pools],
            room=[min(UNLIMITED if pool.capacity is None else pool.capacity, UNLIMITED) for pool in pools],
            base=[reduced_base(pool.base, [pool.alignment, *alignments]) for pool in pools],
            burst=[pool.burst for pool in pools],
            port=[self._ports.index(pool) if pool in self._ports else -1 for pool in self._pools],
            path_engine=[link.engine if link else -1 for link in links],
        )
        self._busy["bytes"] = [
            float(cost.busy_cycles(tables.chip, pool, way, pool.burst) / pool.burst)
            for pool in pools
            for way in get_args(Way)
        ]

    def _add_task(self, task: Task) -> None:
        arrays, first = self._arrays, len(self.uses)
        arrays["op_engine"].append(task.engine)
        arrays["compute"] += task.compute
        arrays["shared_cycles"].append(least_part_cycles(task)[0] if task.views else -1)
        arrays["before"] += [earlier.index for earlier in task.prerequisites]
        arrays["after"] += [later.index for later in task.dependants]
        arrays["first_output"].append(first + len(task.inputs))
        for use in task.uses:
            self._add_use(use)
        self._waits += task.parts * len(task.uses)
        self._add_sharings(task, first)
        self.first_use.append(len(self.uses))
        arrays["first_part"].append(len(arrays["compute"]))
        arrays["first_sharing"].append(len(arrays["sharing_input"]))
        arrays["first_before"].append(len(arrays["before"]))
        arrays["first_after"].append(len(arrays["after"]))

    def _add_sharings(self, task: Task, first: int) -> None:
        arrays = self._arrays
        for sharing in task.sharings:
            source, target = first + sharing.input, first + sharing.output
            arrays["sharing_input"].append(source)
            arrays["sharing_output"].append(target)
            arrays["sharing_distance"].append(sharing.distance)
            arrays["sharing_saved"].append(sharing.saved)
            arrays["sharing_exact"].append(sharing.exact)
            arrays["sharing_required"].append(sharing.required)
            arrays["sharing_allowed"] += [pool in sharing.pools for pool in self._pools]
            if not sharing.required:
                continue
            if (leader := arrays["lies_with"][target]) < 0:
                arrays["lies_with"][target] = source
            elif leader < source:
                arrays["lies_with"][source] = leader
            if sharing.overwrites:
                arrays["consumed_by"][source] = target
                if (value := task.uses[sharing.input].value).kind == "constant":  # Its home must stay.
                    pools = task.uses[sharing.input].pools
                    arrays["fetch_to"][source] = min(pools, key=value.candidates.origins.__contains__)

    def _add_use(self, use: Use) -> None:
        self.uses.append(use)
        self._add_need(use.value, use.pools)
        key = (id(use.cycles), use.pools, use.streams, use.streams and use.value.candidates, use.is_banked)
        if (found := self._use_rows.get(key)) is None:
            found = self._use_rows[key] = (
                self._rows_of_use(use),
                sum(sum(use.cycles[pool]) for pool in use.pools),
            )
        self._extend(found[0])
        self._all_traffic += found[1]
        if use.streams:
            self._copies += use.task.parts

    def _rows_of_use(self, use: Use) -> _Rows:
        """The rows of a use. It also adds the prices that they point to, which like uses share."""
        arrays, fills = self._arrays, use.value.candidates.fills
        traffic_at, modes = [-1 for _ in self._pools], [0 for _ in self._pools]
        for pool in use.pools:
            traffic_at[pool], modes[pool] = len(arrays["traffic"]), int(fills[pool] > 0)
            arrays["traffic"] += use.cycles[pool]
            if self._ports:
                self._busy["operands"] += map(float, use.busy[pool])
        rows = {"traffic_at": traffic_at, "modes": modes, "next_bank": _next_banks(use, self._pools)}
        if not use.streams:
            return rows | {"streams_at": [-1]}
        slices, at = use.spec.slices, len(arrays["streams"])
        for stream in use.streams:
            modes[stream.link.destination] |= 1 << len(stream.sizes)
        by_count = {len(stream.sizes): stream.sizes for stream in use.streams}
        sizes = [size for count in range(1, max(by_count) + 1) for size in by_count.get(count, [0] * count)]
        arrays["streams"] += [len(arrays["stream_cycles"]), at + 2 + len(slices), *slices, *sizes]
        links = {link[:2]: link for link in use.stream_links}
        for link in map(links.get, product(self._pools, self._pools)):
            arrays["stream_cycles"] += [
                self._tables.copy_cycles(link, size) if link else 0 for size in slices
            ]
        return rows | {"streams_at": [at]}

    def _add_need(self, value: Value, pools: Sequence[int]) -> None:
        arrays = self._arrays
        arrays["use_tensor"].append(value.index)
        arrays["fetch_to"].append(pools[0] if pools else -1)
        arrays["consumed_by"].append(-1)
        arrays["lies_with"].append(-1)
        if value.candidates.copies:
            self._copies += 3 * len(value.candidates.fills)

    def _add_value(self, value: Value) -> None:
        arrays, candidates = self._arrays, value.candidates
        needs = {use.pools for use in value.uses if use.spec.way == "read"}
        if value.kept:
            needs.add(candidates.homes)
        size = value.size if candidates.copies else 0
        alignment = self._alignments[value.index]
        key = (candidates, size, alignment, *sorted(needs))
        if (rows := self._value_rows.get(key)) is None:
            rows = self._value_rows[key] = {
                "grain": [lcm(pool.alignment, alignment) for pool in self._tables.pools],
                "routes_at": [self._routes(value, size)],
                **self._spilling(value, size, list(needs)),
            }
        self._extend(rows)
        arrays["size"].append(value.size)
        arrays["pin"].append(-1 if value.pin is None else value.pin)
        arrays["at_start"].append(2 if value.permanent else value.at_start)
        if value.kept and not value.permanent:
            self.end_use[value] = len(arrays["use_tensor"])
            homes = candidates.homes if value.kind == "output" else ()
            self._add_need(value, homes)
            traffic_at = [0 if pool in homes else -1 for pool in self._pools]
            modes = [1 for _ in self._pools]
            self._extend(
                {"traffic_at": traffic_at, "modes": modes, "next_bank": self._pools, "streams_at": [-1]}
            )
        arrays["end_use"].append(self.end_use.get(value, -1))

    def _spilling(self, value: Value, size: int, needs: Sequence[Sequence[int]]) -> _Rows:
        """Rows by pool: whether a copy there serves all uses, where it spills to, and a reload's cost."""
        routes, candidates = self._tables.routes(value, size), value.candidates
        backups = [
            pool
            for pool in candidates.wholes
            if all(pool in need or any((pool, to) in routes for to in need) for need in needs)
        ]
        backups.sort(key=lambda pool: roominess(self._tables.pools[pool]), reverse=True)
        targets = [next((to for to in backups if (pool, to) in routes), -1) for pool in self._pools]
        reloads = [
            min(
                (routes[at, pool].cycles for at in (*candidates.origins, target) if (at, pool) in routes),
                default=0,
            )
            for pool, target in enumerate(targets)
        ]
        return {
            "serves_all": [pool in backups for pool in self._pools],
            "spill_to": targets,
            "reload_cycles": reloads,
        }

    def _routes(self, value: Value, size: int) -> int:
        """Where a value's tables by pool and pool begin. They are added if no like value has them."""
        arrays, routes = self._arrays, self._tables.routes(value, size)
        if id(routes) not in self._routes_at:
            self._routes_at[id(routes)] = len(arrays["next_hop"])
            hops = {link[:2]: link for link in value.candidates.copies}
            for ends in product(self._pools, self._pools):
                arrays["hop_cycles"].append(self._tables.copy_cycles(hops[ends], size) if ends in hops else 0)
                arrays["route_cycles"].append(routes[ends].cycles if ends in routes else -1)
                arrays["next_hop"].append(routes[ends].next_hop if ends in routes else -1)
        return self._routes_at[id(routes)]

    def _finish(self) -> ScheduleTables:
        arrays, tables = self._arrays, self._tables
        longest_copy = max([0, *arrays["route_cycles"], *arrays["stream_cycles"]])
        longest = 1 + sum(arrays["compute"]) + self._all_traffic + self._copies * longest_copy
        if longest > UNLIMITED:  # The kernels' times only guide the search, so they can be cut to fit.
            most = UNLIMITED // (1 + len(arrays["compute"]) + self._waits + self._copies)
            for name in _CYCLES:
                arrays[name] = [min(cycles, most) for cycles in arrays[name]]
        # The list scheduler gives up once half of the slots are taken.
        slots = 2 * (len(tables.values) + self._copies + 1)
        steps = len(arrays["compute"]) + self._copies + slots // 2
        counts = {
            "pools": len(tables.pools),
            "engines": len(tables.engines),
            "ops": len(tables.tasks),
            "tensors": len(tables.values),
            "uses": len(arrays["use_tensor"]),
            "most_slots": slots,
            "most_steps": steps,
            "most_waits": 2 * steps + self._waits + len(arrays["before"]),
            "shared_pools": len(self._ports) if len(tables.engines) <= _MOST_CONTENDING_ENGINES else 0,
            "ticks_per_cycle": max(1, min(_MOST_TICKS_PER_CYCLE, UNLIMITED // longest)),
        }
        return ScheduleTables(counts, arrays, self._busy)


def _next_banks(use: Use, pools: range) -> list[int]:
    """For each pool, the next of those that have the same streams, in a cycle."""
    if not use.is_banked:
        return list(pools)
    streams = defaultdict[int, set[tuple[int, int]]](set)
    for stream in use.streams:
        streams[stream.link.destination].add((stream.link.source, len(stream.sizes)))
    following = list(pools)
    for pool, own in streams.items():
        banks = sorted(other for other in streams if streams[other] == own)
        following[pool] = banks[(banks.index(pool) + 1) % len(banks)]
    return following


def _accumulator_alignments(tables: Tables) -> list[int]:
    """Each value's alignment, with those of the outputs that will lie on it."""
    alignments = [value.alignment for value in tables.values]
    for task in reversed(tables.tasks):
        for overlap in (each for each in task.overlaps if each.required):
            source, target = task.uses[overlap.input].value.index, task.uses[overlap.output].value.index
            alignments[source] = min(lcm(alignments[source], alignments[target]), 2**60)
    return alignments
