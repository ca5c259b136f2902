"""The answer: where each buffer lies, the commands to run, and what is proved about them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias

from allocator.base.pickling import public
from allocator.base.version import FORMAT_VERSION
from allocator.problem.columns import Columns, IntArray, Numbers
from allocator.problem.declarations import JsonKey, Name
from allocator.problem.objective import DEFAULT_WEIGHTS, Weights
from allocator.problem.pipeline import Pipeline
from allocator.problem.plan_fields import (
    EventId,
    Pair,
    PlanCount,
    PlanFigure,
    Sizes,
    document_of,
    figure,
    nested_document,
)
from allocator.problem.workload import Tensor

Status: TypeAlias = Literal["optimal", "feasible", "infeasible", "unknown"]


@public
@dataclass(frozen=True, slots=True)
class Buffer:
    """Bytes of a pool that hold a tensor or its slices.

    A home has its tensor's size, unless it is a ring. Any other buffer that is smaller than its tensor holds
    one slice at a time, from its first byte, and is as large as the largest.

    In a graph, `live` runs from the first command that touches it to one past the last. It starts at 0 if it
    holds data at the start, and ends at the number of commands if it does at the end.
    """

    name: Annotated[Name, "A tensor's home has the tensor's name."]
    tensor: Annotated[Name, "What it holds."]
    pool: Annotated[Name, "Where it lies."]
    offset: Annotated[PlanCount, "Bytes from the start of the pool."]
    size: Annotated[PlanCount, "Bytes."]
    live: Annotated[Pair | None, "[start, end): in a graph, indices of commands."] = None
    ring: Annotated[PlanCount | None, "It has room for that many rows: row i lies in place i mod ring."] = (
        None
    )

    def to_dict(self) -> dict[str, Any]:
        return document_of(self)


def home_buffers(tensors: Columns[Tensor], pools: list[str], offsets: IntArray) -> Columns[Buffer]:
    """A buffer for each tensor, with its name, size and live range, at these places."""
    own = {field: column for field in ("size", "live") if (column := tensors.column(field)) is not None}
    names = tensors.values("name")
    return Columns(
        Buffer,
        len(tensors),
        {**own, "name": names, "tensor": names, "pool": pools, "offset": Numbers.of(offsets)},
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class _Timed:
    """What all commands have. `engine`, `start` and `end` are `None` only if a loaded plan left them out."""

    waits: Annotated[tuple[PlanCount, ...], "The indices of earlier commands that must end first."] = ()
    events: Annotated[tuple[EventId, ...] | None, "If events are limited, the id of each wait's."] = None
    engine: Annotated[Name | None, "What runs it."] = None
    start: Annotated[PlanCount | None, "The estimated cycle of its start. Commands are listed by it."] = None
    end: Annotated[PlanCount | None, "The estimated cycle of its end."] = None


@public
@dataclass(frozen=True, slots=True, kw_only=True)
class OpCommand(_Timed):
    """A command that runs an op, one part of a sliced op, or a stripe. An op's parts share their outputs."""

    op: Annotated[Name, "The op to run."]
    part: Annotated[PlanCount | None, "Which part of a sliced op."] = None
    inputs: Annotated[tuple[Name, ...], "One buffer for each input."] = ()
    outputs: Annotated[tuple[Name, ...], "One buffer for each output."] = ()
    rows: Annotated[Pair | None, "A stripe: it makes only the rows [first, end) of its output."] = None

    def to_dict(self) -> dict[str, Any]:
        return document_of(self, "op", "rows", "part", "inputs", "outputs")


@public
@dataclass(frozen=True, slots=True, kw_only=True)
class CopyCommand(_Timed):
    """A command that copies a tensor, or a slice of it, from one of its buffers to another."""

    tensor: Annotated[Name, JsonKey("copy"), "The tensor to copy."]
    source: Annotated[Name, JsonKey("from"), "The buffer that is read."]
    destination: Annotated[Name, JsonKey("to"), "The buffer that is written."]
    slice: Annotated[Pair | None, "The bytes [low, high) of the tensor. Default: all."] = None

    def to_dict(self) -> dict[str, Any]:
        return document_of(self, "copy", "slice", "from", "to")


Command: TypeAlias = OpCommand | CopyCommand


@public
@dataclass(frozen=True, slots=True)
class Traffic:
    """All that a plan copies along one path.

    A spill is a reload into a pool that has held those bytes before, or a store made only for such a reload.
    """

    source: Annotated[Name, JsonKey("from"), "The pool that is read."]
    destination: Annotated[Name, JsonKey("to"), "The pool that is written."]
    copies: Annotated[PlanCount, "How many commands."]
    bytes: Annotated[PlanCount, "What they move."]
    spill_bytes: Annotated[PlanCount, "Of those, the bytes that are reloaded, or stored only to be reloaded."]

    def to_dict(self) -> dict[str, Any]:
        return document_of(self)


@public
@dataclass(frozen=True, slots=True, kw_only=True)
class TflmArena:
    """The memory that a model needs on TFLite Micro, as it is written and with the runtime's own planner."""

    arena: Annotated[PlanCount, "What the interpreter must be given."]
    head: Annotated[PlanCount, "The part of it that holds tensors and scratch."]
    stock_arena: Annotated[PlanCount, "The arena with the runtime's own planner."]
    stock_head: Annotated[PlanCount, "The head with the runtime's own planner."]
    measured: Annotated[bool, "The arena was found on the real interpreter, and is no estimate."] = False
    changed: Annotated[bool, "The model was not written back as it came."] = False
    arenas: Annotated[Sizes, "What each set of kernels needs, and `host`. The largest is `arena`."] = field(
        default_factory=dict, hash=False
    )


@public
@dataclass(frozen=True, slots=True, kw_only=True)
class NpuModel:
    """What a model for an Ethos-U takes, as it is written and as Vela's best file for the same objective.

    `sram` is a multiple of 16. The cycles leave out the processor's ops. The plan's `tflm` then has Vela's
    file as the stock.
    """

    rewritten: Annotated[bool, "It has the plan's streams, and passed the checks. Otherwise it is Vela's."]
    sram: Annotated[PlanCount, "Bytes for tensors and weights: in the arena, or else in the dedicated SRAM."]
    stream_bytes: Annotated[PlanCount, "What its command streams take in flash."]
    vela_sram: Annotated[PlanCount, "The same for Vela's file."]
    vela_stream_bytes: Annotated[PlanCount, "The same for Vela's file."]
    cycles: Annotated[PlanCount | None, "An estimate from its streams, if they can be decoded."] = None
    vela_cycles: Annotated[PlanCount | None, "The same for Vela's file."] = None


@public
@dataclass(frozen=True, slots=True)
class TflmLoop:
    """A run of a TFLite model's ops that becomes one loop."""

    ops: Annotated[tuple[Name, ...], "The ops, in the order in which each pass runs them."]
    rows: Annotated[PlanCount, "The rows of the last op's output that each pass makes."]


@public
@dataclass(frozen=True, slots=True)
class InnerPlan:
    """The plan inside one op's workspace: that of a loop's blocks, or of a subgraph that the op calls."""

    name: Annotated[Name, "The loop's op, or `subgraph` and its index."]
    offsets: Annotated[Sizes, "Where each block or tensor starts."] = field(hash=False)
    order: Annotated[tuple[Name, ...] | None, "A subgraph's ops, as they run."] = None


@public
@dataclass(frozen=True, slots=True, kw_only=True)
class Rewrite:
    """How `solve` chose to rewrite a TFLite model. The plan is for the instance that `rewritten` gives."""

    loops: Annotated[tuple[TflmLoop, ...] | None, "With this key, even if empty, PADs are folded too."] = None
    time_as_rows: Annotated[bool, "Whether 1-D layers are first turned, so that time is height."] = False
    inner: Annotated[tuple[InnerPlan, ...], "The plans inside the loops and the calls of subgraphs."] = ()
    finished: Annotated[bool, "False if the time limit cut the choice short."] = True

    def to_dict(self) -> dict[str, Any]:
        return nested_document(self)


@public
@dataclass(frozen=True, kw_only=True)
class Explanation:
    """Why an instance does not fit, or what sets the peak of a plan that does.

    The fields but `text` are set where they apply, and are about one pool.

    Attributes:
        text: All of it in words. For a plan that fits, it covers the three pools that add most to the peak
            or, if none adds to it, those nearest to their capacities. Otherwise it is the plan's `reason`.
        proved: That there is no plan or, for a plan that fits, that none has a lower peak.
        pool: With `op` or `time`, and `tensors`, where the fault or the peak lies.
        bytes_short: `smallest_capacity` less the capacity, or a proved lower bound on that if no such plan
            was found. For a model that misses its `arena_size`, the excess.
        smallest_capacity: The least capacity of `pool` for which a checked plan was found. As few pools as
            possible are enlarged, and `text` lists any others.
        overflowing_plan: That plan. It exceeds the capacities, so do not run it on this hardware.
    """

    text: str
    proved: bool = False
    pool: str | None = None
    op: str | None = None
    time: int | None = None
    tensors: tuple[str, ...] = ()
    bytes_short: int | None = None
    smallest_capacity: int | None = None
    overflowing_plan: "Plan | None" = field(default=None, repr=False)


class _OnRequest:
    """A field that may be given as a function, which is called when the field is first read."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, owner: object, _: object = None) -> object:
        if owner is None:
            return None
        if callable(value := vars(owner)[self._name]):
            value = vars(owner)[self._name] = value()
        return value

    def __set__(self, owner: object, value: object) -> None:
        vars(owner)[self._name] = value


@public
@dataclass(frozen=True, kw_only=True)
class Plan:
    """The result of a solve. If `infeasible` or `unknown`, it has a `reason`, and no buffers or figures."""

    status: Annotated[Status, "Only optimal and feasible come with buffers."]
    space: Annotated[str, "The plans that the status and the bound speak of."] = "v1"
    weights: Annotated[Weights, "What the plan was solved for."] = DEFAULT_WEIGHTS
    objective: Annotated[PlanFigure | None, "The weighted sum of peak and cycles."] = None
    bound: Annotated[PlanFigure | None, "No plan in the space has a lower objective."] = None
    peak: Annotated[PlanFigure | None, "The weighted sum of the pools' sizes."] = None
    cycles: Annotated[PlanCount | None, "When the last command ends."] = None
    interval: Annotated[PlanFigure | None, "Loops: the cycles of one trip in the steady state."] = field(
        default=None, repr=False
    )
    pools: Annotated[Sizes, "Each pool's size."] = field(default_factory=dict)
    buffers: Annotated[Sequence[Buffer], "Where everything lies."] = field(default=(), repr=False)
    commands: Annotated[tuple[Command, ...] | None, "Graphs: what to run."] = field(default=None, repr=False)
    pipeline: Annotated[Pipeline | None, "Loops: the kernel, in place of buffers and commands."] = field(
        default=None, repr=False
    )
    reason: Annotated[str | None, "Why there is no plan."] = None
    traffic: Annotated[tuple[Traffic, ...] | None, "Graphs with copies: the totals for each path."] = field(
        default=None, repr=False, compare=False
    )
    tflm: Annotated[TflmArena | None, "TFLite models: the whole arena."] = field(
        default=None, repr=False, compare=False
    )
    npu: Annotated[NpuModel | None, "Models for an Ethos-U: their figures, and Vela's."] = field(
        default=None, repr=False, compare=False
    )
    rewrite: Annotated[Rewrite | None, "TFLite models: the loops, and the plans of subgraphs."] = field(
        default=None, repr=False
    )
    seconds: Annotated[PlanFigure | None, "How long it took. Reproducible plans omit it."] = field(
        default=None, repr=False, compare=False
    )
    found_by: Annotated[str | None, "The method that found it, for people."] = field(
        default=None, repr=False, compare=False
    )
    bound_by: Annotated[str | None, "The method that proved the bound, for people."] = field(
        default=None, repr=False, compare=False
    )
    explanation: Explanation | None = field(default=None, repr=False, compare=False)

    @property
    def found(self) -> bool:
        """Whether there is a plan to use."""
        return self.status in ("optimal", "feasible")

    @property
    def columns(self) -> Columns[Buffer]:
        """The buffers, field by field."""
        return Columns.of(Buffer, self.buffers)

    @cached_property
    def buffer_named(self) -> Mapping[str, Buffer]:
        """The buffers by name. A tensor's home has the tensor's name."""
        return {buffer.name: buffer for buffer in self.buffers}

    @property
    def gap(self) -> float | None:
        """The share of the objective that a better plan might still save."""
        if self.objective is None or self.bound is None:
            return None
        return (self.objective - self.bound) / self.objective if self.objective else 0.0

    def to_dict(self) -> dict[str, Any]:
        """The plan as its JSON document."""
        document = {"version": FORMAT_VERSION, **document_of(self, "status", "reason")}
        document["weights"] = {"peak": figure(self.weights.peak), "cycles": figure(self.weights.cycles)}
        document["pools"] = dict(self.pools)
        for key in document.keys() & {"buffers", "commands", "traffic"}:
            document[key] = [part.to_dict() for part in document[key]]
        if self.tflm:
            document["tflm"] = document_of(self.tflm)
        if self.npu:
            document["npu"] = document_of(self.npu)
        if self.rewrite:
            document["rewrite"] = self.rewrite.to_dict()
        if not self.found:
            del document["pools"], document["buffers"]
        elif self.pipeline:
            del document["buffers"]
            document["pipeline"] = nested_document(self.pipeline)
        return document


Plan.explanation = _OnRequest("explanation")  # type: ignore[assignment]
