"""A loop's plan as a header for C99 and C++: its kernel, as a function of the count of trips."""

from collections.abc import Iterator, Sequence
from math import lcm
from string import Template

from allocator.backends.c.macros import Macros, numbered
from allocator.base.errors import InputError
from allocator.formats.c_text import comment
from allocator.problem.instance import MOST_TRIPS, Instance
from allocator.problem.pipeline import LoopBuffer, Pipeline
from allocator.problem.workload import AFTER, BEFORE, BODY
from allocator.program.kernel import Address, Signal, Statement, Turns, statements

_DECLARATIONS = Template("""\
typedef struct {
    uint32_t pool;
    uint64_t offset; /* From the start of the pool. */
    uint64_t size;
} ${p}_operand_t;

/* Your side of the kernel. Each call puts work on an engine's queue, which runs its work in order. */
#define ${P}_COPY (-1)
typedef struct {
    /* An op, or ${P}_COPY. The operands are its inputs and then its outputs, and last only for the call. */
    void (*run)(void *context, uint32_t engine, int32_t op, uint64_t trip, const ${p}_operand_t *operands,
                uint32_t input_count, uint32_t output_count);
    /* The engine `from` sets an event once its earlier work has ended. */
    void (*set)(void *context, uint32_t from, uint32_t to, uint32_t id);
    /* The engine `to` waits for an event, and clears it. $clearing */
    void (*wait)(void *context, uint32_t from, uint32_t to, uint32_t id);
} ${p}_hooks_t;
""")
_FLAG = "An event is clear whenever it is set."
_COUNTER = (
    "Events are not limited, so each wait has an id of its own,\n"
    "       which counts: it may be set again before it is cleared."
)


def sections(loop: Instance, pipeline: Pipeline, prefix: str) -> list[str]:
    """The parts of a loop's header."""
    return _LoopHeader(loop, pipeline, prefix).sections()


class _LoopHeader:
    def __init__(self, loop: Instance, pipeline: Pipeline, prefix: str) -> None:
        self._loop, self._pipeline, self._macros = loop, pipeline, Macros(prefix)
        self._prefix, self._lower = prefix, prefix.lower()
        self._pools, self._ops = numbered(loop.pool_named), numbered(loop.op_named)
        self._engines = numbered(command.engine for command in pipeline.commands)
        self._rotations: dict[tuple[int, ...], str] = {}

    def sections(self) -> list[str]:
        pipeline, macros, lower = self._pipeline, self._macros, self._lower
        most = (
            pipeline.most_trips(self._loop.tensor_named, self._loop.pool_named, self._loop.trips or 1)
            or MOST_TRIPS
        )
        if max(pipeline.sizes(self._pools, most).values()) >= 2**64:
            raise InputError("a pool's size does not fit in 64 bits, so C cannot hold it")
        homes, kernel = self._homes(), self._kernel()  # These list the rotations, which are declared first.
        return [
            macros.preamble(),
            _DECLARATIONS.substitute(
                P=self._prefix, p=lower, clearing=_FLAG if self._loop.events else _COUNTER
            ),
            f"#define {self._prefix}_STAGES {pipeline.stages}\n#define {self._prefix}_MOST_TRIPS {most}u\n",
            *macros.names("POOL", list(self._pools), ALIGNMENT=list(map(self._alignment, self._pools))),
            *macros.names("OP", list(self._ops)),
            *macros.names("ENGINE", list(self._engines)),
            *macros.names("TENSOR", list(self._loop.tensor_named)),
            self._sizes(),
            *(
                macros.table("uint64_t", name, [f"{v}u" for v in values], "")
                for values, name in self._rotations.items()
            ),
            homes,
            kernel,
        ]

    def _alignment(self, pool: str) -> int:
        held = (self._loop.tensor_named[each.tensor] for each in self._pipeline.buffers if each.pool == pool)
        return lcm(self._loop.pool_named[pool].alignment, *(tensor.alignment for tensor in held))

    def _sizes(self) -> str:
        """A function for the bytes of each pool, which grow with the trips where there are rows."""
        lines = []
        for pool, number in self._pools.items():
            ends: dict[int, int] = {}
            for buffer in (each for each in self._pipeline.buffers if each.pool == pool and each.size):
                slope = buffer.end(1) - buffer.end(0)
                ends[slope] = max(ends.get(slope, 0), buffer.end(0))
            for slope, end in ends.items():
                top = f"{end}u + {slope}u * trips" if slope else f"{end}u"
                lines.append(
                    f"    if (pool == {number} && size < {top}) size = {top};\n" if end or slope else ""
                )
        return (
            f"static inline uint64_t {self._lower}_pool_size(uint32_t pool, uint64_t trips) {{\n"
            "    uint64_t size = 0;\n    (void)pool;\n    (void)trips;\n"
            f"{''.join(lines)}    return size;\n}}\n"
        )

    def _homes(self) -> str:
        cases = [
            f"    case {number}: {self._home(self._pipeline.buffer_named[name])} break;\n"
            for number, name in enumerate(self._loop.tensor_named)
        ]
        return (
            comment(
                "Where an input must lie at the start, or an output lies at the end. Rows go by the trip."
            )
            + f"static inline {self._lower}_operand_t {self._lower}_home("
            "uint32_t tensor, uint64_t i, uint64_t trips) {\n"
            f"    {self._lower}_operand_t home = {{0, 0, 0}};\n    (void)i;\n    (void)trips;\n"
            f"    switch (tensor) {{\n{''.join(cases)}    default: break;\n    }}\n    return home;\n}}\n"
        )

    def _home(self, buffer: LoopBuffer) -> str:
        offset = self._turns(Turns(buffer.offsets, "i"))
        if buffer.growth:
            offset += f" + {buffer.growth}u * trips"
        if buffer.row:
            offset += f" + {buffer.size}u * i"
        return f"home.pool = {self._pools[buffer.pool]}; home.offset = {offset}; home.size = {buffer.size}u;"

    def _kernel(self) -> str:
        every, last = statements(self._loop, self._pipeline), self._pipeline.stages - 1
        before, body, after = (
            [line for each in every if each.command.phase == phase for line in self._statement(each)]
            for phase in (BEFORE, BODY, AFTER)
        )
        lines = [
            "uint64_t k;",
            f"if (trips < 1 || trips > {self._prefix}_MOST_TRIPS) return -1;",
            *before,
            f"for (k = 0; k < trips + {last}; k++) {{",
            *(f"    {line}" for line in body),
            "}",
            *after,
            "return 0;",
        ]
        arguments = f"uint64_t trips, const {self._lower}_hooks_t *hooks, void *context"
        return (
            comment(
                "Issues the whole loop. It returns -1, and issues nothing, if the plan is not for that count."
            )
            + f"static inline int {self._lower}_run({arguments}) {{\n"
            + "".join(f"    {line}\n" for line in lines)
            + "}\n"
        )

    def _statement(self, statement: Statement) -> list[str]:
        command, operands = statement.command, [*statement.inputs, *statement.outputs]
        engine, stage = self._engines[command.engine], command.stage
        opening, trip = "{", "0" if command.phase == BEFORE else "trips - 1"
        if command.phase == BODY:
            opening = f"if (k >= {stage} && k - {stage} < trips) {{" if stage else "if (k < trips) {"
            trip = f"k - {stage}" if stage else "k"
        places = ", ".join(map(self._operand, operands)) or "{0, 0, 0}"
        op = self._ops[command.op] if command.op else f"{self._prefix}_COPY"
        counts = f"{len(statement.inputs)}, {len(statement.outputs)}"
        lines = [
            f"const uint64_t i = {trip};",
            f"const {self._lower}_operand_t operands[] = {{{places}}};",
            *self._signals("wait", statement.waits, command.engine),
            f"hooks->run(context, {engine}, {op}, i, operands, {counts});",
            *self._signals("set", statement.sets, command.engine),
        ]
        label = comment(f"{command.op or f'Copy {command.copy}'} on {command.engine}").split("\n")[:-1]
        return [*label, opening, *(f"    {line}" for line in lines), "}"]

    def _signals(self, hook: str, signals: Sequence[Signal], engine: str) -> Iterator[str]:
        for signal in signals:
            ends = (signal.engine, engine) if hook == "wait" else (engine, signal.engine)
            event = f"(uint32_t){self._turns(signal.event)}" if signal.event else signal.wait
            call = f"hooks->{hook}(context, {self._engines[ends[0]]}, {self._engines[ends[1]]}, {event});"
            yield f"if ({signal.condition}) {call}" if signal.condition else call

    def _turns(self, turns: Turns) -> str:
        if len(turns.values) == 1:
            return f"{turns.values[0]}u"
        name = self._rotations.setdefault(tuple(turns.values), f"turns_{len(self._rotations)}")
        return f"{self._lower}_{name}[{turns.trip} % {len(turns.values)}]"

    def _operand(self, address: Address) -> str:
        pool, offset = self._place(address)
        if address.initial:
            condition, initial = address.initial
            its_pool, its_offset = self._place(initial)
            pool, offset = f"{condition} ? {its_pool} : {pool}", f"{condition} ? {its_offset} : {offset}"
        return f"{{{pool}, {offset}, {address.buffer.size}u}}"

    def _place(self, address: Address) -> tuple[str, str]:
        return f"{self._pools[address.buffer.pool]}u", " + ".join(
            [self._turns(address.offset), *address.more]
        )
