"""An instance in which each cascade is one op, for the other solvers, and the stripes that it stands for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from math import ceil

from allocator.problem import cost
from allocator.problem.accesses import Stripe
from allocator.problem.instance import Instance
from allocator.problem.workload import Op, Operand, Overlap, Tensor
from allocator.schedule.model import CopyStep, OpStep, Schedule, Slot, Step
from allocator.transforms.stripes.costs import Costs
from allocator.transforms.stripes.interleaving import stripe_edges
from allocator.transforms.stripes.runs import Cascade, Run, Tiles

Key = tuple[str, str, str]
"""A buffer of a cascade: a tensor, a pool, and a role if it streams slices."""


class _FusedOp:
    """Its rings are outputs that nothing reads, and its output may lie over its input's dead rows."""

    def __init__(self, costs: Costs, cascade: Cascade, taken: set[str]) -> None:
        run, instance = Run.of(costs, cascade), costs.instance
        assert run
        self._costs, self._cascade, self.run, self._loads = costs, cascade, run, run.loads()
        self._pools = {op: run.pools(op, resident=op in cascade.resident) for op in cascade.ops}
        self._own: dict[Key, Slot] = {}
        """The buffers that exist only while it runs."""
        self._inputs: dict[Key, None] = {(name, run.pool_of_input(name), ""): None for name in run.inputs}
        self._outputs: list[Key] = [(name, pool, "") for name, pool in run.outputs.items()]
        for name, (pool, rows) in run.rings.items():
            self._add_ring(name, pool, rows, "home")
        for name, tiles in (*self._loads.items(), *run.stores.items()):
            for pool, rows in tiles.rings.items():
                written_there = name in run.stores and pool == tiles.route[0].source
                self._add_ring(
                    name, pool, rows, "home" if written_there and costs.may_be_ring(name) else "copy"
                )
        self._streams: dict[str, str] = {}
        """For each streamed tensor, the pool that its slices come from."""
        for op in cascade.ops:
            self._add_weights(op)
        names = [_unused(f"{tensor}.{pool}{role}", taken) for tensor, pool, role in self._own]
        self.tensors = [
            Tensor(
                name,
                slot.size,
                alignment=instance.tensor_named[slot.tensor].alignment,
                pools=[slot.pool],
                kind="intermediate",
            )
            for name, slot in zip(names, self._own.values(), strict=True)
        ]
        self.op = self._op(
            [*self._outputs, *((name, key[1], "") for name, key in zip(names, self._own, strict=True))]
        )

    def _add_ring(self, name: str, pool: str, rows: int, role: str) -> None:
        tensor = self._costs.instance.tensor_named[name]
        rows *= rows < (tensor.rows or 0)
        self._own[name, pool, ""] = Slot(name, pool, rows * tensor.row_size or tensor.size, role, rows)

    def _add_weights(self, op: str) -> None:
        costs, roles = self._costs, self._roles()
        for use, pool in zip(costs.graph.operands[op], self._pools[op], strict=True):
            name, slices = use.operand.tensor, use.operand.slices
            if not costs.is_constant(use):
                continue
            route = costs.route(name, costs.home(name), pool)
            if self._cascade.style.streamed and slices and route:
                for turn, role in enumerate(roles):
                    self._own[name, pool, role] = Slot(name, pool, max(slices[turn :: len(roles)]), role)
                pool = self._streams[name] = route[-1].source
            self._inputs[name, pool, ""] = None

    def _roles(self) -> tuple[str, ...]:
        return ("half0", "half1") if self._cascade.style.double else ("stream",)

    def _op(self, outputs: Sequence[Key]) -> Op:
        costs, run, instance, ops = self._costs, self.run, self._costs.instance, self._cascade.ops
        each = [costs.of_op(op, run.heights[op], self._pools[op], self._cascade.style.streamed) for op in ops]
        busy = cost.by_pool(pair for one in each for pair in one.busy.items())

        def operand(key: Key) -> Operand:
            """One input in each pool stands for all the time that the stripes keep that pool busy."""
            name, pool, _ = key
            once = cost.busy_cycles(
                instance, instance.pool_named[pool], "read", instance.tensor_named[name].size
            )
            passes = Fraction(int(1000 * busy.pop(pool, Fraction(0)) / once), 1000) if once else 0
            return Operand(name, pools=[pool], passes=passes)

        return Op(
            ops[0],
            list(map(operand, self._inputs)),
            [Operand(name, pools=[pool], passes=0) for name, pool, _ in outputs],
            cycles=ceil(run.with_copies(sum(one.cycles for one in each), self._loads)),
            engine=instance.op_named[ops[0]].engine,
            after=[earlier for op in ops for earlier in instance.op_named[op].after],
            overlaps=[Overlap(*pair) for pair in run.leads(run.inputs.keys() - instance.kept)],
        )

    def expand(self, step: OpStep, slots: list[Slot]) -> Iterator[Step]:
        """Also gives the slots of its rings their true tensors and roles."""
        run, instance = self.run, self._costs.instance
        slot_of = dict(zip([*self._inputs, *self._outputs, *self._own], step.slots, strict=True))
        for key, own in self._own.items():
            if own.role == "home" and own.tensor in run.outputs:
                for index, slot in enumerate(slots):
                    if (slot.tensor, slot.role) == (own.tensor, "home"):
                        slots[index] = slot._replace(role="copy")
            slots[slot_of[key]] = own

        def copies(name: str, tiles: Tiles, first: int, end: int) -> list[Step]:
            span = first * instance.tensor_named[name].row_size, end * instance.tensor_named[name].row_size
            return [
                CopyStep(slot_of[name, p.source, ""], slot_of[name, p.destination, ""], span)
                for p in tiles.route
            ]

        at_position = defaultdict[int, list[Step]](list)
        for name, tiles in self._loads.items():
            assert tiles.due is not None
            for rows, due in zip(pairwise(tiles.edges.tolist()), tiles.due.tolist(), strict=True):
                at_position[due] += copies(name, tiles, *rows)
        for op in self._cascade.ops:
            name = instance.op_named[op].outputs[0].tensor
            edges = stripe_edges(self._costs.rows(op), run.heights[op]).tolist()
            for rows, position in zip(pairwise(edges), run.order.positions(op).tolist(), strict=True):
                stripe = Stripe(*rows, self._cascade.style.streamed)
                at_position[position] += self._stripe(instance.op_named[op], stripe, slot_of)
                at_position[position] += copies(name, run.stores[name], *rows) if name in run.stores else []
        for position in range(len(run.order)):  # Past these are only the loads that nothing needs.
            yield from at_position[position]

    def _stripe(self, op: Op, stripe: Stripe, slot_of: dict[Key, int]) -> Iterator[Step]:
        roles = self._roles()
        for part in range(op.parts if stripe.in_parts else 1):
            slots = []
            for (_, operand), pool in zip(op.operands, self._pools[op.name], strict=True):
                name = operand.tensor
                role = roles[part % len(roles)] if name in self._streams and operand.slices else ""
                slots.append(slot_of[name, pool, role])
                if role:
                    low, high = operand.cuts[part : part + 2]
                    yield CopyStep(slot_of[name, self._streams[name], ""], slots[-1], (low, high))
            yield OpStep(op.name, part, tuple(slots[:-1]), (slots[-1],), stripe)


class Fusion:
    """`instance` has no windows."""

    def __init__(self, costs: Costs, cascades: Sequence[Cascade]) -> None:
        real, taken = costs.instance, set(costs.instance.tensor_named)
        self._fused = {cascade.ops[0]: _FusedOp(costs, cascade, taken) for cascade in cascades}
        first_of = {op: cascade.ops[0] for cascade in cascades for op in cascade.ops}
        ops = [
            self._fused[op.name].op if op.name in first_of else op
            for op in real.ops or ()
            if first_of.get(op.name, op.name) == op.name
        ]
        ops = [
            replace(
                op,
                inputs=[replace(o, window=None) for o in op.inputs],
                after=[first_of.get(n, n) for n in op.after],
            )
            for op in ops
        ]
        stored = {
            name for each in self._fused.values() for name in each.run.stores if costs.may_be_ring(name)
        }
        inner = {name for each in self._fused.values() for name in each.run.rings}
        tensors = [
            replace(
                t,
                kind=real.kinds[t.name],
                home=None if t.name in stored else t.home,
                keep=t.name in real.kept,
            )
            for t in real.tensors
            if t.name not in inner
        ]
        tensors += [tensor for each in self._fused.values() for tensor in each.tensors]
        self.instance: Instance = replace(real, tensors=tensors, ops=ops)

    def expanded(self, schedule: Schedule) -> Schedule:
        slots, steps = list(schedule.slots), list[Step]()
        for step in schedule.steps:
            fused = self._fused.get(step.op) if isinstance(step, OpStep) else None
            steps += fused.expand(step, slots) if fused and isinstance(step, OpStep) else [step]
        return Schedule(slots, steps, offsets=schedule.offsets)


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "'"
    taken.add(name)
    return name
