"""The buffers of the graph model: which exist, what fills each, and who reads it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from ortools.sat.python.cp_model import IntVar, LinearExpr

from allocator.cpsat.graph.optional import Choice, OptionalBuffer
from allocator.cpsat.graph.sharings import Share, add_shares
from allocator.cpsat.graph.timeline import Span, Timeline
from allocator.cpsat.graph.views import shared_cycles
from allocator.cpsat.model import Expression, HintedModel
from allocator.graph.nodes import STREAMS, TURNS
from allocator.graph.records import Link, Task, Use, Value
from allocator.graph.tables import Tables
from allocator.schedule.steps import COPY


class WholeCopies(NamedTuple):
    """A tensor's buffers by pool. `origins` is where it starts, and `finals` where it ends if it is kept."""

    in_pool: dict[int, list[OptionalBuffer]]
    origins: Choice
    finals: Choice


class InputChoice(NamedTuple):
    """How an op gets one input: from a whole copy, or streamed."""

    whole: Choice
    streams: list[OptionalBuffer]
    """The buffers of its streams. The `sources` of each are the whole copies that can fill it."""
    copy_starts: list[IntVar]

    def places(self, part: int) -> Choice:
        """The buffers in one of which a part finds the input."""
        turns = ((buffer, *TURNS[buffer.role]) for buffer in self.streams)
        return self.whole | {buffer: buffer.present for buffer, turn, count in turns if part % count == turn}


class Buffers:
    """Translates the lifetime graph's buffers, value by value and then task by task."""

    def __init__(self, model: HintedModel, tables: Tables, timeline: Timeline) -> None:
        self._model, self._tables, self._timeline = model, tables, timeline
        self.all: list[OptionalBuffer] = []
        self.copies: dict[Value, WholeCopies] = {}
        self.inputs: dict[Task, list[InputChoice]] = {}
        self.shares: list[Share] = []

    def add_value(self, value: Value, fills: Mapping[int, int]) -> None:
        model, candidates = self._model, value.candidates
        in_pool = {pool: [self._whole(value, pool) for _ in range(count)] for pool, count in fills.items()}
        origins = self._choice(in_pool[pool][0] for pool in candidates.origins)
        model.add_exactly_one(origins.values())
        homes = [buffer for pool in candidates.homes for buffer in in_pool[pool]]
        self.copies[value] = WholeCopies(in_pool, origins, self._finals(value, origins, homes))
        made = self._timeline.span(value.producer) if value.producer else Span(-1, 0)
        for buffer, chosen in origins.items():
            model.add(buffer.start == made.start).only_enforce_if(chosen)
            model.add(buffer.ready == made.end).only_enforce_if(chosen)
        for pool, buffers in in_pool.items():
            for buffer in buffers:
                copies = [self._fill(buffer, link) for link in candidates.copies if link.destination == pool]
                model.define(buffer.present, sum(copies) + origins.get(buffer, 0))
            # Buffers in one pool are interchangeable, so they are taken in order.
            for earlier, later in pairwise(buffers):
                model.add_implication(later.present, earlier.present)
                model.add(earlier.start <= later.start).only_enforce_if(later.present)

    def _whole(self, value: Value, pool: int) -> OptionalBuffer:
        name, timeline = f"{value.name} in {self._tables.pools[pool].name}", self._timeline
        start, end = timeline.instant(f"start of {name}", -1), timeline.instant(f"end of {name}")
        ready = self._model.integer(0, timeline.horizon, f"{name} is complete", lambda values: 0)
        self._model.add(ready <= end)
        self.all.append(
            OptionalBuffer(value, pool, value.size, self._model.boolean(name), start, end, ready=ready)
        )
        return self.all[-1]

    def _choice(self, buffers: Iterable[OptionalBuffer]) -> Choice:
        choice = {buffer: self._model.boolean() for buffer in buffers}
        for buffer, chosen in choice.items():
            self._model.add_implication(chosen, buffer.present)
            buffer.needed_by.append(chosen)
        return choice

    def _finals(self, value: Value, origins: Choice, homes: Sequence[OptionalBuffer]) -> Choice:
        if not value.kept:
            return {}
        model = self._model
        finals = origins if value.permanent else self._choice(homes)
        model.add_exactly_one(finals.values())
        for buffer, chosen in finals.items():
            model.add(buffer.end == self._timeline.horizon + 1).only_enforce_if(chosen)
            if value.kind != "output":
                home = next(origin for origin in origins if origin.pool == buffer.pool)
                model.add_implication(chosen, origins[home])
                if buffer is not home:
                    model.add(home.end <= buffer.start).only_enforce_if(chosen)
        return finals

    def _fill(self, buffer: OptionalBuffer, link: Link) -> IntVar:
        made, (copy,) = self._add_copies(buffer.value, link, [(buffer.size, buffer.start)], buffer.sources)
        self._model.add(buffer.start >= 0).only_enforce_if(made)
        self._model.add(buffer.ready == copy.end).only_enforce_if(made)
        return made

    def _add_copies(
        self, value: Value, link: Link, pieces: Iterable[tuple[int, IntVar]], choice: Choice
    ) -> tuple[IntVar, list[Span]]:
        """Adds optional copies of these sizes and starts, all from one source, which joins the `choice`."""
        made, sources = self._model.boolean(), self._choice(self.copies[value].in_pool[link.source])
        self._model.define(made, sum(sources.values()))
        copies = [self._timeline.add_copy(link, size, start, made) for size, start in pieces]
        for source, chosen in sources.items():
            for copy in copies:
                self._model.add(source.ready <= copy.start).only_enforce_if(chosen)
                self._model.add(copy.end <= source.end).only_enforce_if(chosen)
        choice.update(sources)
        return made, copies

    def add_task(self, task: Task) -> None:
        model, span = self._model, self._timeline.span(task)
        inputs = self.inputs[task] = [self._input(use) for use in task.inputs]
        outputs = [self.copies[use.value].origins for use in task.outputs]
        places = [*(each.places(0) for each in inputs), *outputs]
        shares = add_shares(model, task, places, span)
        self.shares += shares
        for each in inputs:
            for buffer, chosen in each.whole.items():
                spared = [
                    ~share.chosen for share in shares if share.sharing.overwrites and share.input is buffer
                ]
                model.add(buffer.ready <= span.start).only_enforce_if(chosen)
                model.add(span.end <= buffer.end).only_enforce_if([chosen, *spared])
        if task.views:
            self._timeline.set_cycles(task, 0, shared_cycles(model, self._tables.chip, task, places, shares))
        else:
            for part in range(task.parts):
                self._price_part(task, part, [*(each.places(part) for each in inputs), *outputs])

    def _price_part(self, task: Task, part: int, places: Sequence[Choice]) -> None:
        traffic: defaultdict[int, list[Expression]] = defaultdict(list)
        for use, place in zip(task.uses, places, strict=True):
            for buffer, chosen in place.items():
                traffic[buffer.pool].append(use.cycles[buffer.pool][part] * chosen)
                if self._tables.pools[buffer.pool].shared:
                    self._timeline.keep_busy(buffer.pool, use.busy[buffer.pool][part], chosen)
        self._timeline.set_cycles(task, part, [task.compute[part], *map(LinearExpr.sum, traffic.values())])

    def _input(self, use: Use) -> InputChoice:
        whole = self._choice(buffer for pool in use.pools for buffer in self.copies[use.value].in_pool[pool])
        slices = range(use.task.parts if use.streams else 0)
        choice = InputChoice(whole, [], [self._timeline.instant(f"copy of slice {at}") for at in slices])
        streamed = self._banked_streams(use, choice) if use.is_banked else self._streams(use, choice)
        self._model.add(LinearExpr.sum([*whole.values(), *streamed]) == 1)
        return choice

    def _streams(self, use: Use, choice: InputChoice) -> list[Expression]:
        """Adds the streams whose buffers lie in one pool, and returns whether each is made."""
        literals: list[Expression] = []
        for pool, all_sizes in _sizes_by_pool(use).items():
            own = [self._model.boolean() for _ in all_sizes]
            buffers = [
                self._stream_buffer(use, choice, pool, sizes, turn, made)
                for sizes, made in zip(all_sizes, own, strict=True)
                for turn in range(len(sizes))
            ]
            self._feed(use, choice, buffers, range(use.task.parts), sum(own))
            literals += own
        return literals

    def _banked_streams(self, use: Use, choice: InputChoice) -> list[Expression]:
        """Adds the streams whose buffers each choose a pool, and returns whether each is made."""
        literals: list[Expression] = []
        by_pool = _sizes_by_pool(use)
        for sizes in dict.fromkeys(stream.sizes for stream in use.streams):
            drawn = [defaultdict[OptionalBuffer, Expression](int) for _ in sizes]
            pools = [pool for pool in by_pool if sizes in by_pool[pool]]
            for turn, pool in product(range(len(sizes)), pools):
                buffer = self._stream_buffer(use, choice, pool, sizes, turn, self._model.boolean())
                self._feed(use, choice, [buffer], range(turn, use.task.parts, len(sizes)), buffer.present)
                for source, chosen in buffer.sources.items():
                    drawn[turn][source] += chosen
            for later, source in product(drawn[1:], drawn[0]):  # All are filled from one whole copy.
                self._model.add(later[source] == drawn[0][source])
            literals.append(sum(drawn[0].values()))
        return literals

    def _stream_buffer(
        self, use: Use, choice: InputChoice, pool: int, sizes: Sequence[int], turn: int, present: IntVar
    ) -> OptionalBuffer:
        """Adds one buffer of a stream, with a live range of its own."""
        count = len(sizes)
        starts, served = choice.copy_starts[turn::count], self._timeline.parts[use.task][turn::count]
        buffer = OptionalBuffer(
            use.value, pool, sizes[turn], present, starts[0], served[-1].end, STREAMS[count][turn]
        )
        choice.streams.append(buffer)
        self.all.append(buffer)
        for part, refill in zip(served, starts[1:], strict=False):
            self._model.add(part.end <= refill).only_enforce_if(present)
        return buffer

    def _feed(
        self,
        use: Use,
        choice: InputChoice,
        buffers: Sequence[OptionalBuffer],
        slices: range,
        made: Expression,
    ) -> None:
        """Adds the copies of these slices into buffers of one pool, which happen if `made`."""
        sizes, parts = use.spec.slices, self._timeline.parts[use.task]
        sources: Choice = {}
        pieces = [(sizes[at], choice.copy_starts[at]) for at in slices]
        for link in (link for link in use.stream_links if link.destination == buffers[0].pool):
            over_link, copies = self._add_copies(use.value, link, pieces, sources)
            for copy, at in zip(copies, slices, strict=True):
                self._model.add(copy.end <= parts[at].start).only_enforce_if(over_link)
        self._model.add(sum(sources.values()) == made)
        for buffer in buffers:
            buffer.sources = sources

    def forbid_unused_copies(self) -> None:
        for buffer in self.all:
            if buffer.role == COPY:
                self._model.add_bool_or(buffer.needed_by).only_enforce_if(buffer.present)


def _sizes_by_pool(use: Use) -> dict[int, list[tuple[int, ...]]]:
    """For each pool that an input can be streamed to, the sizes of the buffers of each stream."""
    found = defaultdict(list)
    for pool, sizes in dict.fromkeys((stream.link.destination, stream.sizes) for stream in use.streams):
        found[pool].append(sizes)
    return found
