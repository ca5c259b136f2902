"""Flattens a lifetime graph into the scheduling kernels' tables."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from math import lcm

from allocator.graph.model import LifetimeGraph, Use
from allocator.problem import cost
from allocator.problem.hardware import Pool
from allocator.problem.workload import Op, Tensor
from allocator.transfers.kernels.tables import ScheduleTables

UNLIMITED = 2**61
_MOST_TICKS_PER_CYCLE = 256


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
        self._copies = 0
        self._add_pools()
        self._add_precedence()
        self._arrays.update(first_part=[0], first_overlap=[0], first_use=self.first_use, traffic=[0])
        for op in self.ops:
            self._add_op(op)
        for tensor in instance.tensors:
            self._add_tensor(tensor)
        self.tables = self._finish()

    def _add_pools(self) -> None:
        self._arrays["capacity"] = [usable_bytes(pool) for pool in self.instance.pools]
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
        use_of = {
            (use.way, use.operand.tensor): i for i, use in reversed([*enumerate(self.uses[first:], first)])
        }
        for overlap in op.overlaps:
            arrays["overlaps"] += [
                use_of["write", overlap.output],
                use_of["read", overlap.input],
                overlap.lead or 0,
            ]
        arrays["first_overlap"].append(len(arrays["overlaps"]) // 3)

    def _add_use(self, use: Use) -> None:
        instance, arrays, operand = self.instance, self._arrays, use.operand
        reached = use.pools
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
        hops = {(path.source, path.destination): path for path in use.last_hops}
        arrays["streams_at"].append(len(arrays["streams"]) if hops else -1)
        if hops and (slices := operand.slices):
            self._copies += len(slices)
            arrays["streams"] += [max(slices[::2]), max(slices[1::2])]
            for path in map(hops.get, product(self.pool_index, self.pool_index)):
                arrays["streams"] += [
                    cost.copy_cycles(instance, path, size) if path else 0 for size in slices
                ]

    def _add_need(self, tensor: str, pools: Sequence[str]) -> None:
        candidates = self.candidates[tensor]
        self._arrays["use_tensor"].append(self.tensor_index[tensor])
        self._arrays["fetch_to"].append(self.pool_index[pools[0]] if pools else -1)
        self._copies += 3 * len(candidates.fills) * bool(candidates.copies)

    def _add_tensor(self, tensor: Tensor) -> None:
        arrays, kind, candidates = (
            self._arrays,
            self.instance.kinds[tensor.name],
            self.candidates[tensor.name],
        )
        fixed = kind in ("constant", "state")
        arrays["size"].append(tensor.size)
        arrays["grain"] += [lcm(pool.alignment, tensor.alignment) for pool in self.instance.pools]
        arrays["at_start"].append(2 if fixed else int(kind == "input"))
        arrays["routes_at"].append(self._routes(tensor.name, tensor.size if candidates.copies else 0))
        if tensor.name in self.instance.kept and not fixed:
            self.end_use[tensor.name] = len(arrays["use_tensor"])
            homes = candidates.homes if kind == "output" else ()
            self._add_need(tensor.name, homes)
            arrays["traffic_at"] += [0 if pool in homes else -1 for pool in self.pool_index]
            arrays["streams_at"].append(-1)
        arrays["end_use"].append(self.end_use.get(tensor.name, -1))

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
        longest_copy = max([0, *arrays["route_cycles"], *arrays["streams"]])
        longest = 1 + sum(arrays["compute"]) + sum(arrays["traffic"]) + self._copies * longest_copy
        if longest > UNLIMITED:  # The kernels' times only guide the search, so they can be cut to fit.
            most = UNLIMITED // (1 + len(arrays["compute"]) + len(arrays["traffic"]) + self._copies)
            for name in ("compute", "traffic", "streams", "hop_cycles", "route_cycles"):
                arrays[name] = [min(cycles, most) for cycles in arrays[name]]
        counts = {
            "pools": len(self.pool_index),
            "engines": len(self._engines),
            "ops": len(self.ops),
            "tensors": len(self.tensor_index),
            "uses": len(arrays["use_tensor"]),
            "most_slots": len(self.tensor_index) + self._copies,
            "most_steps": len(arrays["compute"]) + self._copies,
            "ticks_per_cycle": max(1, min(_MOST_TICKS_PER_CYCLE, UNLIMITED // longest)),
        }
        return ScheduleTables(counts, arrays)
