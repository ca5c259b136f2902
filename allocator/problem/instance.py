"""The problem to solve: tensors, ops and memories, frozen and checked when made.

>>> Instance(tensors=[Tensor("x", 64), Tensor("y", 32)], ops=[Op("f", ["x"], ["y"])]).kinds
{'x': 'input', 'y': 'output'}
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, TypeAlias

from allocator.base.pickling import public
from allocator.problem import loop_validation, validation
from allocator.problem.accesses import OpSpec
from allocator.problem.columns import Columns
from allocator.problem.declarations import Meta, NonEmpty, PositiveCount, Rate, integer, validate
from allocator.problem.hardware import Chip, Path, Pool
from allocator.problem.objective import DEFAULT_WEIGHTS, Weights
from allocator.problem.workload import PHASES, Kind, Op, Tensor

DEFAULT_POOLS = (Pool("scratch"),)
MOST_TRIPS = 10**9
_Trips: TypeAlias = Annotated[int, integer(1, MOST_TRIPS)]


@public
@dataclass(frozen=True, kw_only=True)
class Instance:
    """An allocation problem: a graph if it has `ops`, even an empty list of them; otherwise live ranges.

    These keys of its `meta` are reserved:

    - `notes`: strings that `solve`, `pareto` and `convert` print, and that a C header has as comments.
    - `unreliable`: why it may not show all the memory that its model uses. A C header is then refused.
    - `tflite`: its model's SHA-256, the import options and, for `solve` to rewrite, the model without its
      weights. Writing a `.tflite` is refused without it, or if the model differs.
    - `ethos_u`: its model's SHA-256 and what Vela compiled it for, or else why no model can be written.
    - `may_cascade`: if it does not fit, the reason suggests `--cascade`.
    """

    name: Annotated[str | None, "For people."] = None
    description: Annotated[str | None, "For people."] = None
    clock_hz: Annotated[Rate | None, "The clock that cycles count."] = None
    pools: Annotated[NonEmpty[Pool], "The memories. Default: one unbounded pool, `scratch`."] = DEFAULT_POOLS
    paths: Annotated[Sequence[Path], "The links along which data can be copied."] = ()
    events: Annotated[PositiveCount | None, "The events of each ordered pair of engines. Default: any."] = (
        None
    )
    tensors: Annotated[Sequence[Tensor], "The data that needs memory."] = ()
    ops: Annotated[Sequence[Op] | None, "With this key it is a graph; without, live ranges."] = None
    trips: Annotated[_Trips | None, "With this key the ops are a loop, which runs so many times."] = None
    reorder: Annotated[bool, "False keeps the ops of each engine in file order."] = True
    objective: Annotated[Weights, "Default: 1 and 1. If given, a weight left out is 0."] = DEFAULT_WEIGHTS
    meta: Meta = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        validate(self)
        validation.check_hardware(self.pools, self.paths, has_clock=self.clock_hz is not None)
        validation.check_tensors(self.columns, self.pools)
        if self.ops is None:
            validation.check_live_ranges(self.columns, has_events=self.events is not None)
        else:
            validation.check_graph(self.tensor_named, self.ops, self.pool_named)
        if self.trips is None:
            loop_validation.check_no_loop(self.columns, self.ops or ())
        else:
            loop_validation.check_loop(self.tensor_named, self.ops, self.chip, self.varying)
        if self.ops is not None:
            validation.check_acyclic(self.prerequisites, reorder=self.reorder, is_loop=bool(self.trips))

    @cached_property
    def columns(self) -> Columns[Tensor]:
        """The tensors, field by field."""
        return Columns.of(Tensor, self.tensors)

    @cached_property
    def chip(self) -> Chip:
        return Chip(self.pools, self.paths, self.clock_hz, self.events)

    @cached_property
    def pool_named(self) -> Mapping[str, Pool]:
        return self.chip.pool_named

    @cached_property
    def tensor_named(self) -> Mapping[str, Tensor]:
        return {tensor.name: tensor for tensor in self.tensors}

    @cached_property
    def op_named(self) -> Mapping[str, Op]:
        return {op.name: op for op in self.ops or ()}

    @cached_property
    def op_specs(self) -> Mapping[str, OpSpec]:
        """The spec of each op, by its name. Ops that are alike have the same object."""
        known: dict[OpSpec, OpSpec] = {}
        specs = ((op.name, OpSpec.of(op, self.tensor_named)) for op in self.ops or ())
        return {name: known.setdefault(spec, spec) for name, spec in specs}

    @cached_property
    def has_views(self) -> bool:
        return any(op.views for op in self.ops or ())

    @cached_property
    def has_windows(self) -> bool:
        return any(op.has_windows for op in self.ops or ())

    @cached_property
    def has_recomputation(self) -> bool:
        return any(op.recompute for op in self.ops or ())

    @cached_property
    def space(self) -> str:
        """The name of the plan space that its features call for."""
        if (
            self.events
            or self.trips
            or self.has_recomputation
            or any(operand.buffers for op in self.ops or () for operand in op.inputs)
        ):
            return "v3"
        required = any(overlap.required for op in self.ops or () for overlap in op.overlaps)
        shared = any(pool.shared for pool in self.pools)
        return "v2" if required or shared or self.has_views or self.has_windows else "v1"

    @cached_property
    def kinds(self) -> Mapping[str, Kind]:
        """Each tensor's kind in a graph, as given or as inferred."""
        written = {operand.tensor for op in self.ops or () for operand in op.outputs}
        read = {operand.tensor for op in self.ops or () for operand in op.inputs}
        read |= self.initials

        def inferred(name: str) -> Kind:
            if name not in written:
                return "input"
            return "intermediate" if name in read else "output"

        return {tensor.name: tensor.kind or inferred(tensor.name) for tensor in self.tensors}

    @cached_property
    def initials(self) -> frozenset[str]:
        """The tensors that a loop's first trips read in place of an earlier trip's value."""
        ops = self.ops or () if self.trips else ()
        return frozenset(operand.initial for op in ops for operand in op.inputs if operand.initial)

    @cached_property
    def varying(self) -> frozenset[str]:
        """The tensors of which each trip of a loop has its own."""
        if not self.trips:
            return frozenset()
        written = (operand.tensor for op in self.ops or () if not op.runs for operand in op.outputs)
        return frozenset([*written, *(tensor.name for tensor in self.tensors if tensor.per_trip)])

    def held_at_start(self, tensor: str) -> bool:
        """Whether a tensor of a graph is in its home before any op runs."""
        return self.kinds[tensor] in ("input", "constant", "state")

    @cached_property
    def kept(self) -> frozenset[str]:
        """The tensors of a graph that must be in their homes at the end."""
        named = {operand.tensor for op in self.ops or () for operand in (*op.inputs, *op.outputs)}
        named |= self.initials
        return frozenset(
            tensor.name
            for tensor in self.tensors
            if tensor.keep
            or tensor.name not in named
            or self.kinds[tensor.name] in ("output", "constant", "state")
        )

    @cached_property
    def prerequisites(self) -> Mapping[str, tuple[str, ...]]:
        """For each op, the ops that must end before it starts. In a loop, those of the same trip."""
        ops = self.ops or ()
        if self.trips:
            ops = sorted(ops, key=lambda op: PHASES[op.runs])
        state = {name for name, kind in self.kinds.items() if kind == "state"}
        writers = {o.tensor: op.name for op in ops for o in op.outputs if o.tensor not in state}
        latest: dict[tuple[str, str], str] = {}
        found = {}
        for op in ops:
            earlier = [writers[name] for o in op.inputs if (name := o.initial or o.tensor) in writers]
            earlier += op.after
            if state or not self.reorder:
                chains = [("state", o.tensor) for o in op.inputs + op.outputs if o.tensor in state]
                if not self.reorder:
                    chains.append(("engine", op.engine))
                earlier += [latest[chain] for chain in chains if chain in latest]
                latest.update(dict.fromkeys(chains, op.name))
            found[op.name] = tuple(dict.fromkeys(earlier))
        return found
