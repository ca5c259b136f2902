"""Flattens a lifetime graph into the scheduling kernels' tables."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from math import lcm
from typing import get_args

from allocator.graph.candidates import roominess
from allocator.graph.model import LifetimeGraph, Use
from allocator.packing.problem import reduced_base
from allocator.problem import cost
from allocator.problem.hardware import Pool
from allocator.problem.workload import ALWAYS_LIVE, Op, Tensor, Way
from allocator.search.transfers.kernels.tables import ScheduleTables

UNLIMITED = 2**61
_MOST_TICKS_PER_CYCLE = 256
_MOST_CONTENDING_ENGINES = 16
"""With more, the search leaves contention out, since each event would visit every engine."""


def usable_bytes(pool: Pool) -> int:
    """The load that a pool can hold, or -1 if its load does not matter."""
    if pool.capacity is None:
        return UNLIMITED if pool.peak_weight else -1
    return min(max(0, pool.capacity - -pool.base % pool.alignment), UNLIMITED)


class Numbering:
    """Numbers the pools, tensors, ops and uses of a graph, and builds its `tables`."""

    def __init__(self, graph: LifetimeGraph) -> None:
        self.instance = instance = graph.instance
        self.graph, self.candidates = graph, graph.candidates
        self.ops = list(instance.ops or ())
        self.pool_index = {name: index for index, name in enumerate(instance.pool_named)}
        self.tensor_index = {name: index for index, name in enumerate(instance.tensor_named)}
        self.op_index = {name: index for index, name in enumerate(instance.op_named)}
        self.uses: list[Use] = []
        self.first_use = [0]
        self.end_use: dict[str, int] = {}
        self._engines: defaultdict[str, int] = defaultdict(lambda: len(self._engines))
        self._arrays: defaultdict[str, list[int]] = defaultdict(list)
        self._routes_at: dict[int, int] = {}
        self._busy: dict[str, list[float]] = {"operands": [0.0], "bytes": []}
        self._spills: dict[object, dict[str, list[int]]] = {}
        self._alignments = _accumulator_alignments(graph)
        self._copies = self._waits = 0
        self._add_pools()
        self._add_precedence()
        self._arrays.update(first_part=[0], first_overlap=[0], first_use=self.first_use, traffic=[0])
        for op in self.ops:
            self._add_op(op)
        for tensor in instance.tensors:
            self._add_tensor(tensor)
        self.tables = self._finish()
        self.can_evict = any(
            to >= 0 and usable_bytes(pool) >= 0
            for rows in self._spills.values()
            for pool, to in zip(instance.pools, rows["spill_to"], strict=True)
        )

    def _add_pools(self) -> None:
        self._arrays["capacity"] = [usable_bytes(pool) for pool in self.instance.pools]
        pools, alignments = self.instance.pools, set(self._alignments.values())
        self._arrays["room"] = [
            min(UNLIMITED if p.capacity is None else p.capacity, UNLIMITED) for p in pools
        ]
        self._arrays["base"] = [reduced_base(p.base, [p.alignment, *alignments]) for p in pools]
        self._arrays["burst"] = [pool.burst for pool in pools]
        self._ports = [pool for pool in pools if pool.shared and self.instance.has_contention]
        self._arrays["port"] = [self._ports.index(pool) if pool in self._ports else -1 for pool in pools]
        self._busy["bytes"] = [
            float(cost.busy_cycles(self.instance, pool, way, pool.burst) / pool.burst)
            for pool in pools
            for way in get_args(Way)
        ]
        paths = [self.instance.path_between.get(ends) for ends in product(self.pool_index, self.pool_index)]
        self._arrays["path_engine"] = [self._engines[path.engine] if path else -1 for path in paths]

    def _add_precedence(self) -> None:
        for name, table in (("before", self.graph.prerequisites), ("after", self.graph.dependants)):
            self._arrays[f"first_{name}"].append(0)
            for op in self.ops:
                self._arrays[name] += [self.op_index[other] for other in table[op.name]]
                self._arrays[f"first_{name}"].append(len(self._arrays[name]))

    def _add_op(self, op: Op) -> None:
        arrays, first = self._arrays, len(self.uses)
        arrays["op_engine"].append(self._engines[op.engine])
        arrays["compute"] += [cost.compute_cycles(op, part) for part in range(op.parts)]
        arrays["first_part"].append(len(arrays["compute"]))
        arrays["first_output"].append(first + len(op.inputs))
        for use in self.graph.operands[op.name]:
            self._add_use(use)
        self.first_use.append(len(self.uses))
        self._waits += op.parts * (len(self.uses) - first)
        use_of = {
            (use.way, use.operand.tensor): i for i, use in reversed([*enumerate(self.uses[first:], first)])
        }
        for overlap in op.overlaps:
            arrays["overlaps"] += [
                use_of["write", overlap.output],
                use_of["read", overlap.input],
                overlap.lead or 0,
            ]
        for source, target in op.accumulators.items() if op.overlaps else ():
            arrays["consumed_by"][first + source] = first + target
        arrays["first_overlap"].append(len(arrays["overlaps"]) // 3)

    def _add_use(self, use: Use) -> None:
        instance, arrays, operand = self.instance, self._arrays, use.operand
        reached = use.pools
        if (
            use.op.overlaps
            and use.position in use.op.accumulators
            and instance.kinds[operand.tensor] == "constant"
        ):
            reached = sorted(reached, key=self.candidates[operand.tensor].origins.__contains__)
        self.uses.append(use)
        self._add_need(operand.tensor, reached)
        for pool in instance.pools:
            arrays["traffic_at"].append(len(arrays["traffic"]) if pool.name in reached else -1)
            if pool.name in reached:
                distinct = range(use.op.parts if operand.slices else 1)
                each = [
                    cost.operand_cycles(instance, use.op, operand, use.way, part, pool) for part in distinct
                ]
                arrays["traffic"] += each * (use.op.parts // len(each))
                for part in range(use.op.parts if self._ports else 0):
                    busy = cost.operand_busy_cycles(instance, use.op, operand, use.way, part, pool)
                    self._busy["operands"].append(float(busy))
        hops = {(path.source, path.destination): path for path in use.last_hops}
        arrays["streams_at"].append(len(arrays["streams"]) if hops else -1)
        if hops and (slices := operand.slices):
            self._copies += len(slices)
            arrays["streams"] += [max(slices[::2]), max(slices[1::2]), len(arrays["stream_cycles"]), *slices]
            for path in map(hops.get, product(self.pool_index, self.pool_index)):
                arrays["stream_cycles"] += [
                    cost.copy_cycles(instance, path, size) if path else 0 for size in slices
                ]

    def _add_need(self, tensor: str, pools: Sequence[str]) -> None:
        candidates = self.candidates[tensor]
        self._arrays["use_tensor"].append(self.tensor_index[tensor])
        self._arrays["fetch_to"].append(self.pool_index[pools[0]] if pools else -1)
        self._arrays["consumed_by"].append(-1)
        self._copies += 3 * len(candidates.fills) * bool(candidates.copies)

    def _add_tensor(self, tensor: Tensor) -> None:
        arrays, kind, candidates = (
            self._arrays,
            self.instance.kinds[tensor.name],
            self.candidates[tensor.name],
        )
        fixed = kind in ALWAYS_LIVE
        arrays["size"].append(tensor.size)
        arrays["grain"] += [
            lcm(pool.alignment, self._alignments[tensor.name]) for pool in self.instance.pools
        ]
        arrays["pin"].append(-1 if tensor.offset is None else tensor.offset)
        for name, row in self._spilling(tensor).items():
            arrays[name] += row
        arrays["at_start"].append(2 if fixed else int(kind == "input"))
        arrays["routes_at"].append(self._routes(tensor.name, tensor.size if candidates.copies else 0))
        if tensor.name in self.instance.kept and not fixed:
            self.end_use[tensor.name] = len(arrays["use_tensor"])
            homes = candidates.homes if kind == "output" else ()
            self._add_need(tensor.name, homes)
            arrays["traffic_at"] += [0 if pool in homes else -1 for pool in self.pool_index]
            arrays["streams_at"].append(-1)
        arrays["end_use"].append(self.end_use.get(tensor.name, -1))

    def _spilling(self, tensor: Tensor) -> dict[str, list[int]]:
        """By pool: whether a copy there serves all uses, where it is spilled to, and the cost of a reload."""
        candidates, pools = self.candidates[tensor.name], self.instance.pool_named
        needs = {tuple(use.pools) for use in self.graph.uses[tensor.name] if use.way == "read"}
        needs |= {tuple(candidates.homes)} if tensor.name in self.instance.kept else set()
        size = tensor.size if candidates.copies else 0
        if (key := (id(candidates), size, *sorted(needs))) in self._spills:
            return self._spills[key]
        routes = self.graph.routes(tensor.name, size)
        backups = [
            pool
            for pool in candidates.fills
            if all(pool in need or any((pool, to) in routes for to in need) for need in needs)
        ]
        backups.sort(key=lambda name: roominess(pools[name]), reverse=True)
        targets = {pool: next((to for to in backups if (pool, to) in routes), None) for pool in pools}
        reloads = {
            pool: [
                routes[at, pool].cycles for at in (*candidates.origins, target) if at and (at, pool) in routes
            ]
            for pool, target in targets.items()
        }
        return self._spills.setdefault(
            key,
            {
                "serves_all": [pool in backups for pool in pools],
                "spill_to": [self.pool_index[to] if to else -1 for to in targets.values()],
                "reload_cycles": [min(each, default=0) for each in reloads.values()],
            },
        )

    def _routes(self, tensor: str, size: int) -> int:
        arrays, routes = self._arrays, self.graph.routes(tensor, size)
        if id(routes) not in self._routes_at:
            self._routes_at[id(routes)] = len(arrays["next_hop"])
            hops = {(path.source, path.destination): path for path in self.candidates[tensor].copies}
            for ends in product(self.pool_index, self.pool_index):
                arrays["hop_cycles"].append(
                    cost.copy_cycles(self.instance, hops[ends], size) if ends in hops else 0
                )
                arrays["route_cycles"].append(routes[ends].cycles if ends in routes else -1)
                arrays["next_hop"].append(self.pool_index[routes[ends].next_hop] if ends in routes else -1)
        return self._routes_at[id(routes)]

    def _finish(self) -> ScheduleTables:
        arrays = self._arrays
        longest_copy = max([0, *arrays["route_cycles"], *arrays["stream_cycles"]])
        longest = 1 + sum(arrays["compute"]) + sum(arrays["traffic"]) + self._copies * longest_copy
        if longest > UNLIMITED:  # The kernels' times only guide the search, so they can be cut to fit.
            most = UNLIMITED // (1 + len(arrays["compute"]) + len(arrays["traffic"]) + self._copies)
            for name in (
                "compute",
                "traffic",
                "stream_cycles",
                "hop_cycles",
                "route_cycles",
                "reload_cycles",
            ):
                arrays[name] = [min(cycles, most) for cycles in arrays[name]]
        # The list scheduler gives up once half of the slots are taken.
        slots = 2 * (len(self.tensor_index) + self._copies + 1)
        steps = len(arrays["compute"]) + self._copies + slots // 2
        counts = {
            "pools": len(self.pool_index),
            "engines": len(self._engines),
            "ops": len(self.ops),
            "tensors": len(self.tensor_index),
            "uses": len(arrays["use_tensor"]),
            "most_slots": slots,
            "most_steps": steps,
            "most_waits": 2 * steps + self._waits + len(arrays["before"]),
            "shared_pools": len(self._ports) * (len(self._engines) <= _MOST_CONTENDING_ENGINES),
            "ticks_per_cycle": max(1, min(_MOST_TICKS_PER_CYCLE, UNLIMITED // longest)),
        }
        return ScheduleTables(counts, arrays, self._busy)


def _accumulator_alignments(graph: LifetimeGraph) -> dict[str, int]:
    """Each tensor's alignment, with those of the outputs that will lie on it."""
    alignments = {tensor.name: tensor.alignment for tensor in graph.instance.tensors}
    for op in map(graph.instance.op_named.__getitem__, reversed(graph.op_order)):
        for overlap in (each for each in op.overlaps if each.required):
            alignments[overlap.input] = min(lcm(alignments[overlap.input], alignments[overlap.output]), 2**60)
    return alignments
