"""A model as it will run: the instance to solve, and the model and offsets that a plan of it means."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from allocator.backends.tflm.arena import Arenas
from allocator.backends.tflm.inner import Recorded
from allocator.backends.tflm.loops.assembly import assembled
from allocator.backends.tflm.loops.folding import folded, turned
from allocator.backends.tflm.loops.outline import Loop, outlined
from allocator.backends.tflm.loops.shapes import with_fixed_shapes
from allocator.backends.tflm.loops.streaming import StreamedInput, streamed
from allocator.backends.tflm.subgraphs import Callees, ModelLayout
from allocator.backends.tflm.table import mirrored, misread, old_reading, renumbered, table_of, thinned
from allocator.base import sdks
from allocator.frontends.tflite.importer import ModelGraph
from allocator.frontends.tflite.model import Model, ModelTensor, Operator, aligned
from allocator.frontends.tflite.options import RuntimeOptions
from allocator.frontends.tflite.runtime_planner import Offsets
from allocator.problem.plan import Plan, Rewrite, TflmLoop


class Placed(NamedTuple):
    model: Model
    """The model with its ops in the plan's order."""
    offsets: Offsets
    orders: dict[int, list[int]]
    """What is left to permute, once a model that is rewritten has been."""
    is_rewritten: bool = False
    """Whether its main subgraph has other tensors or ops than the file's."""
    is_mirrored: bool = False
    """Whether its table gives its loops their offsets on the oldest runtimes too."""

    @property
    def table(self) -> list[int]:
        return table_of(self.model, self.offsets, is_mirrored=self.is_mirrored)


class ModelProgram:
    """A model and its graph. With `runs`, even none, its PADs are folded and each run becomes a loop."""

    def __init__(
        self,
        original: Model,
        options: RuntimeOptions,
        callees: Callees,
        runs: Sequence[TflmLoop] | None = None,
        recorded: Recorded | None = None,
        *,
        time_as_rows: bool = False,
        digest: str = "",
    ) -> None:
        self.original, self.options, self._callees = original, options, callees
        self.runs = None if runs is None else tuple(runs)
        self.has_planned_subgraphs = bool(callees.rooms)
        self.loops: list[Loop] = []
        self.time_as_rows = time_as_rows and runs is not None
        self.stream: StreamedInput | None = None
        model = turned(original, options) if self.time_as_rows else original
        model = with_fixed_shapes(model, {name for run in runs or () for name in run.ops})
        if runs is not None:
            model = folded(model, options)
            if options.stream_input:
                model, self.stream = streamed(model, digest)
            model, self.loops = outlined(model, options, runs, recorded or {})
        rooms = callees.rooms | {loop.op.name: loop.room for loop in self.loops}
        self.graph = ModelGraph(model, options, 0, rooms)

    @property
    def graph_for_loops(self) -> ModelGraph:
        """The graph of a program that has no loops yet, without the ops that loops would make needless."""
        model = with_fixed_shapes(self.graph.model, {op.name for op in self.graph.operators})
        return ModelGraph(model, self.options, 0, self._callees.rooms)

    @property
    def rewrite(self) -> Rewrite:
        """What a plan must record for this program to be made again."""
        inner = (*self._callees.inner, *(loop.inner for loop in self.loops))
        return Rewrite(loops=self.runs, time_as_rows=self.time_as_rows, inner=inner)

    @property
    def kept_inputs(self) -> list[int]:
        """The kept inputs that the runtime would reuse. It already keeps one that is also an output."""
        return sorted(self.graph.in_arena & self.graph.kept - self.graph.outputs)

    @property
    def _held_inputs(self) -> list[ModelTensor]:
        """The kept inputs that a last RESHAPE keeps live, since older kernels' scratch is not known."""
        if self.options.age == sdks.CURRENT:
            return []
        return [self.graph.subgraph.tensors[index] for index in self.kept_inputs]

    @property
    def must_be_written(self) -> bool:
        """Whether the application counts on it, so that the model as it came would not do."""
        return bool(self.kept_inputs or self.stream)

    def placed(self, plan: Plan, capacity: int | None = None) -> Placed:
        """The model and offsets that a plan means. `capacity` is the limit on the head, if there is one."""
        layout, kept = ModelLayout(), self.kept_inputs
        self._callees.lay_out(self.graph, plan, layout, without=kept)
        # The runtime takes an input for dead after its last reader, and may put scratch there. So kept
        # inputs go above all that it will place, which is found with them out of the way, below zero.
        sizes = {index: aligned(self.original.main.tensors[index].size) for index in kept}
        if kept:
            layout.offsets |= {(0, index): -size for index, size in sizes.items()}
            model, offsets, *_ = self._placed(layout, capacity)
            readings = [offsets, old_reading(model, offsets)]
            top = max(Arenas(model, self.options, reading).head for reading in readings)
            for index, size in sizes.items():
                layout.offsets[0, index], top = top, top + size
        return self._placed(layout, capacity)

    def _placed(self, layout: ModelLayout, capacity: int | None) -> Placed:
        subgraphs = list(self.graph.model.subgraphs)
        for index, order in layout.orders.items():
            subgraphs[index] = replace(
                subgraphs[index], operators=tuple(subgraphs[index].operators[i] for i in order)
            )
        held = (Operator(kind="RESHAPE", inputs=(each,), outputs=(each,)) for each in self._held_inputs)
        subgraphs[0] = replace(subgraphs[0], operators=(*subgraphs[0].operators, *held))
        model = replace(self.graph.model, subgraphs=tuple(subgraphs))
        offsets: Offsets = layout.offsets
        if self.runs is not None:
            model, offsets = assembled(model, self.loops, offsets, layout.workspaces, self.options.age)
        if self.loops and self.options.age == sdks.OLDEST:
            return Placed(
                *mirrored(model, offsets), _callees_orders(layout), is_rewritten=True, is_mirrored=True
            )
        readable, offsets = self._readable(model, offsets, capacity)
        if self.runs is None and readable is model and not self._held_inputs:
            return Placed(model, offsets, layout.orders)
        return Placed(readable, offsets, _callees_orders(layout), is_rewritten=True)

    def _readable(self, model: Model, offsets: Offsets, capacity: int | None) -> tuple[Model, Offsets]:
        """The smallest form that no runtime misreads. Thinning may cost head, and renumbering tail."""
        if not misread(model, offsets):
            return model, offsets
        if self.loops or self.kept_inputs:  # These are right only with all their offsets.
            return renumbered(model, offsets)

        def rank(form: tuple[Model, Offsets]) -> tuple[bool, int, int]:
            arenas = Arenas(form[0], self.options, form[1])
            return capacity is not None and arenas.head > capacity, arenas.planned_size, arenas.head

        return min((model, thinned(model, offsets)), renumbered(model, offsets), key=rank)


def _callees_orders(layout: ModelLayout) -> dict[int, list[int]]:
    return {index: order for index, order in layout.orders.items() if index}
