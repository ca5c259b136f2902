"""The buffers of the graph model: which exist, what fills each, and who reads it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ortools.sat.python import cp_model

from allocator.cpsat.graph_timeline import Span, Timeline
from allocator.graph.model import STREAMS, BufferNode, LifetimeGraph, PartNode
from allocator.problem import cost
from allocator.problem.hardware import Path
from allocator.problem.workload import Op, Operand, Tensor

Choice = dict["Box", cp_model.IntVar]
"""A literal for each buffer that might be the one."""


@dataclass(eq=False)
class Box:
    """A candidate buffer. If `present`, it owns its bytes from `start` to `end`."""

    tensor: Tensor
    pool: str
    size: int
    present: cp_model.IntVar
    start: cp_model.LinearExprT
    end: cp_model.LinearExprT
    role: str = "copy"
    ready: cp_model.LinearExprT = 0
    """When a whole copy is complete."""
    sources: Choice = field(default_factory=dict)
    needed_by: list[cp_model.IntVar] = field(default_factory=list)


@dataclass(frozen=True)
class Holdings:
    """A tensor's whole copies. `origins` is where it starts, and `finals` where it ends if it is kept."""

    boxes: dict[str, list[Box]]
    origins: Choice
    finals: Choice


@dataclass(frozen=True)
class Reading:
    """How an op gets one input: from a whole copy, or streamed."""

    whole: Choice
    streams: list[Box]
    routes: list[tuple[Choice, list[Span]]]
    """For each last hop, the choice of source and each slice's copy."""
    copy_starts: list[cp_model.IntVar]


@dataclass(frozen=True)
class Overwrite:
    """If `chosen`, `output` is written over `input` while `during` runs."""

    output: Box
    input: Box
    lead: int | None
    during: Span
    chosen: cp_model.IntVar


class Buffers:
    """Translates the lifetime graph's buffers, tensor by tensor and then op by op."""

    def __init__(self, model: cp_model.CpModel, graph: LifetimeGraph, timeline: Timeline) -> None:
        self._model, self._graph, self._timeline = model, graph, timeline
        self._instance = graph.instance
        self.boxes: list[Box] = []
        self.holdings: dict[str, Holdings] = {}
        self.readings: dict[tuple[str, int], Reading] = {}
        self.overwrites: list[Overwrite] = []
        self._writers = {o.tensor: op for op in self._instance.ops or () for o in op.outputs}

    def add_tensor(self, tensor: Tensor) -> None:
        model, graph = self._model, self._graph
        nodes = {p: node for p in self._instance.pool_named if (node := BufferNode(tensor.name, p)) in graph}
        boxes = {
            p: [self._whole(tensor, p) for _ in range(graph.nodes[n]["fills"])] for p, n in nodes.items()
        }
        origins = self._choice(boxes[pool][0] for pool, node in nodes.items() if graph.nodes[node]["origin"])
        model.add_exactly_one(origins.values())
        homes = [box for pool, node in nodes.items() if graph.nodes[node]["home"] for box in boxes[pool]]
        self.holdings[tensor.name] = Holdings(boxes, origins, self._finals(tensor, origins, homes))
        for box, chosen in origins.items():
            first = Span(-1, 0)
            if self._instance.kinds[tensor.name] in ("intermediate", "output"):
                first = self._timeline.span(self._writers[tensor.name])
            model.add(box.start == first.start).only_enforce_if(chosen)
            model.add(box.ready == first.end).only_enforce_if(chosen)
        for pool, node in nodes.items():
            for box in boxes[pool]:
                fills = [self._fill(box, path) for path in self._paths_into(node)]
                model.add(sum(fills) + origins.get(box, 0) == box.present)
            # Stays in one pool are interchangeable, so they are taken in order.
            for earlier, later in zip(boxes[pool], boxes[pool][1:], strict=False):
                model.add_implication(later.present, earlier.present)
                model.add(earlier.start <= later.start).only_enforce_if(later.present)

    def _whole(self, tensor: Tensor, pool: str) -> Box:
        start, ready, end = self._timeline.instant(-1), self._timeline.instant(), self._timeline.instant()
        box = Box(tensor, pool, tensor.size, self._model.new_bool_var(""), start, end, ready=ready)
        self._model.add(ready <= end)
        self.boxes.append(box)
        return box

    def _choice(self, boxes: Iterable[Box]) -> Choice:
        choice = {box: self._model.new_bool_var("") for box in boxes}
        for box, chosen in choice.items():
            self._model.add_implication(chosen, box.present)
            box.needed_by.append(chosen)
        return choice

    def _finals(self, tensor: Tensor, origins: Choice, homes: Sequence[Box]) -> Choice:
        if tensor.name not in self._instance.kept:
            return {}
        model, kind = self._model, self._instance.kinds[tensor.name]
        finals = origins if kind in ("constant", "state") else self._choice(homes)
        model.add_exactly_one(finals.values())
        for box, chosen in finals.items():
            model.add(box.end == self._timeline.horizon + 1).only_enforce_if(chosen)
            if kind != "output":
                home = next(origin for origin in origins if origin.pool == box.pool)
                model.add_implication(chosen, origins[home])
                if box is not home:
                    model.add(home.end <= box.start).only_enforce_if(chosen)
        return finals

    def _paths_into(self, node: BufferNode) -> list[Path]:
        return [
            self._instance.path_between[source.pool or "", node.pool or ""]
            for source in self._graph.predecessors(node)
            if isinstance(source, BufferNode)
        ]

    def _fill(self, box: Box, path: Path) -> cp_model.IntVar:
        model, made = self._model, self._model.new_bool_var("")
        copy = self._timeline.add_copy(path, box.size, box.start, made)
        model.add(box.start >= 0).only_enforce_if(made)
        model.add(box.ready == copy.end).only_enforce_if(made)
        box.sources.update(self._source(box.tensor, path, [copy], made))
        return made

    def _source(self, tensor: Tensor, path: Path, copies: Sequence[Span], made: cp_model.IntVar) -> Choice:
        """Chooses the whole copy that these commands read."""
        sources = self._choice(self.holdings[tensor.name].boxes[path.source])
        self._model.add(sum(sources.values()) == made)
        for source, chosen in sources.items():
            for copy in copies:
                self._model.add(source.ready <= copy.start).only_enforce_if(chosen)
                self._model.add(copy.end <= source.end).only_enforce_if(chosen)
        return sources

    def add_op(self, op: Op) -> None:
        model, span = self._model, self._timeline.span(op)
        readings = [self._reading(op, position, operand) for position, operand in enumerate(op.inputs)]
        self.readings.update({(op.name, position): reading for position, reading in enumerate(readings)})
        overwrites = self._overwrites(op, readings)
        for reading in readings:
            for box, chosen in reading.whole.items():
                spared = [~overwrite.chosen for overwrite in overwrites if overwrite.input is box]
                model.add(box.ready <= span.start).only_enforce_if(chosen)
                model.add(span.end <= box.end).only_enforce_if([chosen, *spared])
        # A second half is where the first is, so it does not count again.
        places = [
            {**r.whole, **{box: box.present for box in r.streams if box.role != "half1"}} for r in readings
        ]
        places += [self.holdings[operand.tensor].origins for operand in op.outputs]
        for part in range(op.parts):
            traffic: defaultdict[str, list[cp_model.LinearExprT]] = defaultdict(list)
            for (way, operand), place in zip(op.operands, places, strict=True):
                for box, chosen in place.items():
                    pool = self._instance.pool_named[box.pool]
                    cycles = cost.operand_cycles(self._instance, op, operand, way, part, pool)
                    traffic[box.pool].append(cycles * chosen)
            self._timeline.set_cycles(
                op, part, [cp_model.LinearExpr.sum(terms) for terms in traffic.values()]
            )

    def _reading(self, op: Op, position: int, operand: Operand) -> Reading:
        pools = operand.pools or self._instance.pool_named
        holdings = self.holdings[operand.tensor]
        whole = self._choice(box for pool, boxes in holdings.boxes.items() if pool in pools for box in boxes)
        nodes = [BufferNode(operand.tensor, pool, op.name, position, "stream") for pool in holdings.boxes]
        nodes = [node for node in nodes if node in self._graph]
        reading = Reading(whole, [], [], [self._timeline.instant() for _ in range(op.parts if nodes else 0)])
        streamed = [self._stream(op, operand, node, reading) for node in nodes]
        self._model.add(cp_model.LinearExpr.sum([*whole.values(), *streamed]) == 1)
        return reading

    def _stream(self, op: Op, operand: Operand, node: BufferNode, reading: Reading) -> cp_model.LinearExprT:
        """Adds the choice of one buffer or two halves in a pool, and returns whether either is made."""
        model, tensor = self._model, self._instance.tensor_named[operand.tensor]
        parts = [self._timeline.parts[PartNode(op.name, part)] for part in range(op.parts)]
        single, double = model.new_bool_var(""), model.new_bool_var("")
        for role, every in STREAMS.items():
            first, step = every.start, every.step
            chosen, size = (
                single if step == 1 else double,
                self._graph.nodes[node._replace(stream=role)]["size"],
            )
            served, starts = parts[first::step], reading.copy_starts[first::step]
            reading.streams.append(
                Box(tensor, node.pool or "", size, chosen, starts[0], served[-1].end, role)
            )
            self.boxes.append(reading.streams[-1])
            for part, refill in zip(served, starts[1:], strict=False):
                model.add(part.end <= refill).only_enforce_if(chosen)
        routes = []
        for path in self._paths_into(node):
            routes.append(model.new_bool_var(""))
            slices = zip(operand.slices or (), reading.copy_starts, strict=True)
            copies = [self._timeline.add_copy(path, size, start, routes[-1]) for size, start in slices]
            for copy, part in zip(copies, parts, strict=True):
                model.add(copy.end <= part.start).only_enforce_if(routes[-1])
            reading.routes.append((self._source(tensor, path, copies, routes[-1]), copies))
        model.add(sum(routes) == single + double)
        return single + double

    def _overwrites(self, op: Op, readings: Sequence[Reading]) -> list[Overwrite]:
        """An overwritten buffer ends as the op starts, which also puts its other readers first."""
        model, span, found = self._model, self._timeline.span(op), []
        for overlap in op.overlaps:
            if self._instance.kinds[overlap.output] == "state":
                continue
            for output, written_there in self.holdings[overlap.output].origins.items():
                for box in self.holdings[overlap.input].boxes.get(output.pool, ()):
                    read_there = [reading.whole[box] for reading in readings if box in reading.whole]
                    if read_there and box.size and output.size:
                        found.append(Overwrite(output, box, overlap.lead, span, model.new_bool_var("")))
                        model.add_implication(found[-1].chosen, written_there)
                        model.add_bool_or(read_there).only_enforce_if(found[-1].chosen)
                        model.add(box.end == span.start).only_enforce_if(found[-1].chosen)
        for box in dict.fromkeys(overwrite.input for overwrite in found):
            model.add_at_most_one(overwrite.chosen for overwrite in found if overwrite.input is box)
        self.overwrites += found
        return found

    def forbid_idle_copies(self) -> None:
        for box in self.boxes:
            if box.role == "copy":
                self._model.add_bool_or(box.needed_by).only_enforce_if(box.present)
