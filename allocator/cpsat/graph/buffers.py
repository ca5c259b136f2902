"""The buffers of the graph model: which exist, what fills each, and who reads it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from ortools.sat.python.cp_model import IntVar, LinearExpr

from allocator.cpsat.graph.optional import Choice, OptionalBuffer
from allocator.cpsat.graph.timeline import Span, Timeline
from allocator.cpsat.graph.views import Share, add_shares, shared_cycles
from allocator.cpsat.model import Expression, Model
from allocator.graph.model import STREAMS, BufferNode, LifetimeGraph, Use
from allocator.problem import cost
from allocator.problem.hardware import Path
from allocator.problem.workload import ALWAYS_LIVE, Op, Tensor


class WholeCopies(NamedTuple):
    """A tensor's buffers by pool. `origins` is where it starts, and `finals` where it ends if it is kept."""

    in_pool: dict[str, list[OptionalBuffer]]
    origins: Choice
    finals: Choice


class InputChoice(NamedTuple):
    """How an op gets one input: from a whole copy, or streamed."""

    whole: Choice
    streams: list[OptionalBuffer]
    sources: dict[str, Choice]
    """For each pool that it may be streamed to, the whole copies that its slices may come from."""
    copy_starts: list[IntVar]


class Overwrite(NamedTuple):
    """If `chosen`, `output` is written over `input` while the op runs."""

    op: str
    output: OptionalBuffer
    input: OptionalBuffer
    lead: int | None
    chosen: IntVar


class Buffers:
    """Translates the lifetime graph's buffers, tensor by tensor and then op by op."""

    def __init__(self, model: Model, graph: LifetimeGraph, timeline: Timeline) -> None:
        self._model, self._graph, self._instance, self._timeline = model, graph, graph.instance, timeline
        self.all: list[OptionalBuffer] = []
        self.copies: dict[str, WholeCopies] = {}
        self.inputs: dict[str, list[InputChoice]] = {}
        self.overwrites: list[Overwrite] = []
        self.shares: list[Share] = []

    def add_tensor(self, tensor: Tensor, fills: Mapping[str, int]) -> None:
        model, candidates = self._model, self._graph.candidates[tensor.name]
        in_pool = {pool: [self._whole(tensor, pool) for _ in range(count)] for pool, count in fills.items()}
        origins = self._choice(in_pool[pool][0] for pool in candidates.origins)
        model.add_exactly_one(origins.values())
        homes = [buffer for pool in candidates.homes for buffer in in_pool[pool]]
        self.copies[tensor.name] = WholeCopies(in_pool, origins, self._finals(tensor, origins, homes))
        producer = self._graph.producers.get(tensor.name)
        made = self._timeline.span(producer) if producer else Span(-1, 0)
        for buffer, chosen in origins.items():
            model.add(buffer.start == made.start).only_enforce_if(chosen)
            model.add(buffer.ready == made.end).only_enforce_if(chosen)
        for pool, buffers in in_pool.items():
            for buffer in buffers:
                copies = [self._fill(buffer, path) for path in candidates.copies if path.destination == pool]
                model.define(buffer.present, sum(copies) + origins.get(buffer, 0))
            # Buffers in one pool are interchangeable, so they are taken in order.
            for earlier, later in pairwise(buffers):
                model.add_implication(later.present, earlier.present)
                model.add(earlier.start <= later.start).only_enforce_if(later.present)

    def _whole(self, tensor: Tensor, pool: str) -> OptionalBuffer:
        name, timeline = f"{tensor.name} in {pool}", self._timeline
        start, end = timeline.instant(f"start of {name}", -1), timeline.instant(f"end of {name}")
        ready = self._model.integer(0, timeline.horizon, f"{name} is complete", lambda values: 0)
        self._model.add(ready <= end)
        self.all.append(
            OptionalBuffer(tensor, pool, tensor.size, self._model.boolean(name), start, end, ready=ready)
        )
        return self.all[-1]

    def _choice(self, buffers: Iterable[OptionalBuffer]) -> Choice:
        choice = {buffer: self._model.boolean() for buffer in buffers}
        for buffer, chosen in choice.items():
            self._model.add_implication(chosen, buffer.present)
            buffer.needed_by.append(chosen)
        return choice

    def _finals(self, tensor: Tensor, origins: Choice, homes: Sequence[OptionalBuffer]) -> Choice:
        if tensor.name not in self._instance.kept:
            return {}
        model, kind = self._model, self._instance.kinds[tensor.name]
        finals = origins if kind in ALWAYS_LIVE else self._choice(homes)
        model.add_exactly_one(finals.values())
        for buffer, chosen in finals.items():
            model.add(buffer.end == self._timeline.horizon + 1).only_enforce_if(chosen)
            if kind != "output":
                home = next(origin for origin in origins if origin.pool == buffer.pool)
                model.add_implication(chosen, origins[home])
                if buffer is not home:
                    model.add(home.end <= buffer.start).only_enforce_if(chosen)
        return finals

    def _fill(self, buffer: OptionalBuffer, path: Path) -> IntVar:
        made, (copy,) = self._add_copies(buffer.tensor, path, [(buffer.size, buffer.start)], buffer.sources)
        self._model.add(buffer.start >= 0).only_enforce_if(made)
        self._model.add(buffer.ready == copy.end).only_enforce_if(made)
        return made

    def _add_copies(
        self, tensor: Tensor, path: Path, pieces: Iterable[tuple[int, IntVar]], choice: Choice
    ) -> tuple[IntVar, list[Span]]:
        """Optional copies of these sizes and starts, all from one source, which is added to the `choice`."""
        made, sources = self._model.boolean(), self._choice(self.copies[tensor.name].in_pool[path.source])
        self._model.define(made, sum(sources.values()))
        copies = [self._timeline.add_copy(path, size, start, made) for size, start in pieces]
        for source, chosen in sources.items():
            for copy in copies:
                self._model.add(source.ready <= copy.start).only_enforce_if(chosen)
                self._model.add(copy.end <= source.end).only_enforce_if(chosen)
        choice.update(sources)
        return made, copies

    def add_op(self, op: Op) -> None:
        model, span, uses = self._model, self._timeline.span(op.name), self._graph.operands[op.name]
        inputs = self.inputs[op.name] = [self._input(use) for use in uses if use.way == "read"]
        overwrites = [] if op.views else self._overwrites(op, inputs)
        for each in inputs:
            for buffer, chosen in each.whole.items():
                spared = [~overwrite.chosen for overwrite in overwrites if overwrite.input is buffer]
                model.add(buffer.ready <= span.start).only_enforce_if(chosen)
                model.add(span.end <= buffer.end).only_enforce_if([chosen, *spared])
        # A second half is where the first is, so it does not count again.
        places = [{**i.whole, **{b: b.present for b in i.streams if b.role != "half1"}} for i in inputs]
        places += [self.copies[operand.tensor].origins for operand in op.outputs]
        if op.views:
            self.shares += (shares := add_shares(model, op, places))
            self._timeline.set_cycles(op, 0, shared_cycles(model, self._instance, op, places, shares))
            return
        for part in range(op.parts):
            traffic: defaultdict[str, list[Expression]] = defaultdict(list)
            for use, place in zip(uses, places, strict=True):
                for buffer, chosen in place.items():
                    pool = self._instance.pool_named[buffer.pool]
                    cycles = cost.operand_cycles(self._instance, op, use.operand, use.way, part, pool)
                    traffic[buffer.pool].append(cycles * chosen)
                    if pool.shared:
                        busy = cost.operand_busy_cycles(self._instance, op, use.operand, use.way, part, pool)
                        self._timeline.keep_busy(pool.name, busy, chosen)
            self._timeline.set_cycles(
                op, part, [cost.compute_cycles(op, part), *map(LinearExpr.sum, traffic.values())]
            )

    def _input(self, use: Use) -> InputChoice:
        whole = self._choice(b for pool in use.pools for b in self.copies[use.operand.tensor].in_pool[pool])
        slices = range(use.op.parts if use.last_hops else 0)
        choice = InputChoice(whole, [], {}, [self._timeline.instant(f"copy of slice {at}") for at in slices])
        pools = dict.fromkeys(path.destination for path in use.last_hops)
        streamed = [self._stream(use, pool, choice) for pool in pools]
        self._model.add(LinearExpr.sum([*whole.values(), *streamed]) == 1)
        return choice

    def _stream(self, use: Use, pool: str, choice: InputChoice) -> Expression:
        """Adds the choice of one buffer or two halves in a pool, and returns whether either is made."""
        model, tensor = self._model, self._instance.tensor_named[use.operand.tensor]
        parts, single, double = self._timeline.parts[use.op.name], model.boolean(), model.boolean()
        for role, served in STREAMS.items():
            chosen, starts = single if role == "stream" else double, choice.copy_starts[served]
            size = self._graph.nodes[BufferNode(tensor.name, pool, use.op.name, use.position, role)]["size"]
            choice.streams.append(
                OptionalBuffer(tensor, pool, size, chosen, starts[0], parts[served][-1].end, role)
            )
            self.all.append(choice.streams[-1])
            for part, refill in zip(parts[served], starts[1:], strict=False):
                model.add(part.end <= refill).only_enforce_if(chosen)
        slices, sources = (
            list(zip(use.operand.slices or (), choice.copy_starts, strict=True)),
            choice.sources.setdefault(pool, {}),
        )
        for path in (path for path in use.last_hops if path.destination == pool):
            made, copies = self._add_copies(tensor, path, slices, sources)
            for copy, part in zip(copies, parts, strict=True):
                model.add(copy.end <= part.start).only_enforce_if(made)
        model.add(sum(sources.values()) == single + double)
        return single + double

    def _overwrites(self, op: Op, inputs: Sequence[InputChoice]) -> list[Overwrite]:
        """An overwritten buffer ends as the op starts, which also puts its other readers first."""
        model, found = self._model, list[Overwrite]()
        for overlap in dict.fromkeys(op.overlaps):
            if self._instance.kinds[overlap.output] == "state":
                continue
            before = len(found)
            reads = [each for each, o in zip(inputs, op.inputs, strict=True) if o.tensor == overlap.input]
            for output, written_there in self.copies[overlap.output].origins.items():
                for buffer in self.copies[overlap.input].in_pool.get(output.pool, ()):
                    read_there = [
                        each.whole[buffer]
                        for each in reads[: 1 if overlap.required else None]
                        if buffer in each.whole
                    ]
                    if read_there and buffer.size and output.size:
                        found.append(
                            Overwrite(op.name, output, buffer, overlap.lead, chosen := model.boolean())
                        )
                        model.add_implication(chosen, written_there)
                        model.add_bool_or(read_there).only_enforce_if(chosen)
                        model.add(buffer.end == self._timeline.span(op.name).start).only_enforce_if(chosen)
            if overlap.required:
                model.add_exactly_one(overwrite.chosen for overwrite in found[before:])
        for buffer in dict.fromkeys(overwrite.input for overwrite in found):
            model.add_at_most_one(overwrite.chosen for overwrite in found if overwrite.input is buffer)
        self.overwrites += found
        return found

    def forbid_unused_copies(self) -> None:
        for buffer in self.all:
            if buffer.role == "copy":
                self._model.add_bool_or(buffer.needed_by).only_enforce_if(buffer.present)
