"""The buffers of the graph model: which exist, what fills each, and who reads it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from ortools.sat.python.cp_model import IntVar, LinearExpr

from allocator.cpsat.graph.optional import Choice, OptionalBuffer
from allocator.cpsat.graph.sharings import Share, add_shares
from allocator.cpsat.graph.timeline import Span, Timeline
from allocator.cpsat.graph.views import shared_cycles
from allocator.cpsat.model import Expression, Model
from allocator.graph.nodes import STREAMS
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
    sources: dict[int, Choice]
    """For each pool that it may be streamed to, the whole copies that its slices may come from."""
    copy_starts: list[IntVar]


class Buffers:
    """Translates the lifetime graph's buffers, value by value and then task by task."""

    def __init__(self, model: Model, tables: Tables, timeline: Timeline) -> None:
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
        # A second half is where the first is, so it does not count again.
        places = [
            {**each.whole, **{b: b.present for b in each.streams if b.role != STREAMS[2][1]}}
            for each in inputs
        ]
        places += [self.copies[use.value].origins for use in task.outputs]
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
                self._price_part(task, part, places)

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
        choice = InputChoice(whole, [], {}, [self._timeline.instant(f"copy of slice {at}") for at in slices])
        pools = dict.fromkeys(link.destination for link in use.stream_links)
        streamed = [self._stream(use, pool, choice) for pool in pools]
        self._model.add(LinearExpr.sum([*whole.values(), *streamed]) == 1)
        return choice

    def _stream(self, use: Use, pool: int, choice: InputChoice) -> Expression:
        """Adds the streams that end in a pool, each of their buffers with a live range of its own.

        Returns whether one of them is made.
        """
        model, parts, taken = self._model, self._timeline.parts[use.task], []
        for sizes in dict.fromkeys(stream.sizes for stream in use.streams if stream.link.destination == pool):
            taken.append(chosen := model.boolean())
            for turn, (role, size) in enumerate(zip(STREAMS[len(sizes)], sizes, strict=True)):
                starts, served = choice.copy_starts[turn :: len(sizes)], parts[turn :: len(sizes)]
                choice.streams.append(
                    OptionalBuffer(use.value, pool, size, chosen, starts[0], served[-1].end, role)
                )
                self.all.append(choice.streams[-1])
                for part, refill in zip(served, starts[1:], strict=False):
                    model.add(part.end <= refill).only_enforce_if(chosen)
        slices = list(zip(use.spec.slices, choice.copy_starts, strict=True))
        sources = choice.sources.setdefault(pool, {})
        for link in (link for link in use.stream_links if link.destination == pool):
            made, copies = self._add_copies(use.value, link, slices, sources)
            for copy, part in zip(copies, parts, strict=True):
                model.add(copy.end <= part.start).only_enforce_if(made)
        model.add(sum(sources.values()) == sum(taken))
        return sum(taken)

    def forbid_unused_copies(self) -> None:
        for buffer in self.all:
            if buffer.role == COPY:
                self._model.add_bool_or(buffer.needed_by).only_enforce_if(buffer.present)
