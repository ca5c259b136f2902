"""A plan as a header for C99 and C++: macros for what a linker needs, and tables for a runtime.

It needs only <stdint.h>. For a file named plan.h, with a pool `sram` and a buffer `x`, it defines:

    PLAN_POOL_SIZE_SRAM, PLAN_POOL_ALIGNMENT_SRAM                 the memory that you provide for a pool
    PLAN_BUFFER_POOL_X, PLAN_BUFFER_OFFSET_X, PLAN_BUFFER_SIZE_X  where a buffer lies
    PLAN_ARENA_SIZE                                               for a TFLite model, the whole arena
    PLAN_*_ID_X, PLAN_*_COUNT, plan_*_names                       for each of POOL, BUFFER, OP and ENGINE
    plan_pools, plan_buffers                                      the same figures as tables
    plan_commands, plan_operands, plan_waits, PLAN_COMMAND_COUNT  the schedule
    plan_events, PLAN_EVENT_COUNT                                 each use of an event, if they are limited

The declarations below describe the tables' rows. An importer's notes are comments at the top.
"""

from collections.abc import Sequence
from math import lcm
from string import Template
from zlib import crc32

from allocator.backends.c import loop, stream
from allocator.backends.c.macros import Macros, numbered
from allocator.base.errors import InputError
from allocator.formats.c_text import comment, prefix_from
from allocator.formats.notes import notes_of
from allocator.frontends.tflite.model import aligned
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, CopyCommand, Plan
from allocator.program.lowered import Access, Program

_PREAMBLE = "A memory plan, written by tensor-allocator. Plan again instead of editing it."

_DECLARATIONS = Template("""\
typedef uint${bits}_t ${p}_bytes_t;

/* A region that the runtime provides. Its address must equal `base` modulo `alignment`. */
typedef struct {
    ${p}_bytes_t size;
    ${p}_bytes_t alignment;
    ${p}_bytes_t base;
    uint8_t is_constant; /* 1: read-only. 0: scratch. */
} ${p}_pool_t;

/* Inputs, constants and state must be in their buffers before the first command. */
typedef enum {
    ${P}_KIND_INPUT,
    ${P}_KIND_OUTPUT,
    ${P}_KIND_INTERMEDIATE,
    ${P}_KIND_CONSTANT,
    ${P}_KIND_STATE,
    ${P}_KIND_COPY /* Not its tensor's home. */
} ${p}_kind_t;

typedef struct {
    uint32_t pool;
    ${p}_bytes_t offset;
    ${p}_bytes_t size;
    ${p}_kind_t kind;
    uint32_t ring; /* If not 0, it has room for that many rows, and row i lies in place i % ring. */
} ${p}_buffer_t;

/* The bytes that a command reads or writes: a whole buffer, or a slice or some rows of a tensor. */
typedef struct {
    uint32_t buffer;
    uint32_t pool;
    ${p}_bytes_t offset; /* From the start of the pool. */
    ${p}_bytes_t size;
    ${p}_bytes_t wrapped; /* In a ring, so many further bytes follow from the start of the buffer. */
} ${p}_operand_t;

/* Run the commands in order, or let each engine run its own in order, starting one only when
   all that it waits for have ended. A copy has one input and one output. */
#define ${P}_COPY (-1)
#define ${P}_ALL_PARTS 0xFFFFFFFFu /* The part of a stripe that reads its sliced inputs whole. */
typedef struct {
    int32_t op; /* Or ${P}_COPY. */
    uint32_t part;
    uint32_t engine;
    uint32_t first_operand; /* In ${p}_operands: its inputs, then its outputs. */
    uint32_t input_count;
    uint32_t output_count;
    uint32_t first_wait; /* In ${p}_waits, which holds the indices of earlier commands. */
    uint32_t wait_count;
    uint32_t first_row; /* A stripe makes its output's rows [first_row, end_row). Otherwise both are 0. */
    uint32_t end_row;
} ${p}_command_t;
""")

_EVENTS = Template("""\
/* One use of an event from one engine to another. The setter sets it when it ends. The waiter waits for
   it, and clears it, before it starts. These are all the waits between engines, listed by setter. */
typedef struct {
    uint32_t setter; /* A command. */
    uint32_t waiter;
    uint32_t id;
} ${p}_event_t;
""")


def render(instance: Instance, plan: Plan, *, prefix: str, notes: Sequence[str] = ()) -> str:
    """A plan as a C header. `prefix` starts every identifier, and any text will do for it."""
    if not plan.found:
        raise InputError(f"a plan whose status is {plan.status!r} cannot be written as a header")
    prefix = prefix_from(prefix)
    if plan.pipeline:
        body = "\n".join(loop.sections(instance, plan.pipeline, prefix))
    else:
        body = "\n".join(_Header(instance, plan, prefix).sections())
    # By content, so that a second plan under the same name fails to compile and is not skipped.
    guard = f"{prefix}_MEMORY_PLAN_{crc32(body.encode()):08X}_H"
    comments = "".join(map(comment, dict.fromkeys([_PREAMBLE, *notes_of(instance), *notes])))
    return f"{comments}#ifndef {guard}\n#define {guard}\n\n{body}\n#endif\n"


class _Header:
    def __init__(self, instance: Instance, plan: Plan, prefix: str) -> None:
        self._instance, self._plan = instance, plan
        self._prefix, self._lower, self._macros = prefix, prefix.lower(), Macros(prefix)
        self._program, self._commands = Program.of(instance, plan), plan.commands or ()
        self._pool_ids = numbered(instance.pool_named)
        self._buffer_ids = numbered(buffer.name for buffer in plan.buffers)
        self._op_ids = numbered(instance.op_named)
        self._engine_ids = numbered(map(self._program.engine, self._commands))
        self._alignments = {pool.name: pool.alignment for pool in instance.pools}
        for buffer in plan.buffers:
            wanted = instance.tensor_named[buffer.tensor].alignment
            self._alignments[buffer.pool] = lcm(self._alignments[buffer.pool], wanted)

    def sections(self) -> list[str]:
        ends = [buffer.offset + buffer.size for buffer in self._plan.buffers]
        largest = max([*ends, *self._plan.pools.values(), *self._alignments.values()])
        if largest >= 2**64:
            raise InputError("a pool's size or alignment does not fit in 64 bits, so C cannot hold it")
        bits = 32 if largest < 2**32 else 64
        return [
            self._macros.preamble(),
            _DECLARATIONS.substitute(P=self._prefix, p=self._lower, bits=bits),
            *self._arena(),
            *stream.sections(self._instance, self._prefix),
            *self._pools(),
            *self._buffers(),
            *self._macros.names("OP", list(self._op_ids)),
            *self._macros.names("ENGINE", list(self._engine_ids)),
            *self._schedule(),
            *self._events(),
        ]

    def _arena(self) -> list[str]:
        if not (figures := self._plan.tflm):
            return []
        basis = "Measured on the host" if figures.measured else "An estimate"
        text = comment(f"What TFLite Micro's interpreter must be given, aligned to 16. {basis}.")
        return [f"{text}#define {self._prefix}_ARENA_SIZE {figures.arena}u\n"]

    def _pools(self) -> list[str]:
        pools = self._instance.pools
        needed = [self._plan.pools.get(pool.name, 0) for pool in pools]
        sizes = [f"{aligned(size) if self._plan.npu else size}u" for size in needed]  # As its model asks.
        alignments = [self._alignments[pool.name] for pool in pools]
        rows = [
            f"{{{size}, {alignment}u, {pool.base % alignment}u, {int(pool.kind == 'constant')}}}"
            for pool, size, alignment in zip(pools, sizes, alignments, strict=True)
        ]
        macros = self._macros.names("POOL", list(self._pool_ids), SIZE=sizes, ALIGNMENT=alignments)
        return [*macros, self._macros.table(f"{self._lower}_pool_t", "pools", rows, "")]

    def _buffers(self) -> list[str]:
        buffers, kind = self._plan.buffers, f"{self._prefix}_KIND_"
        pools = [self._pool_ids[buffer.pool] for buffer in buffers]
        offsets, sizes = [f"{b.offset}u" for b in buffers], [f"{b.size}u" for b in buffers]
        rows = [
            f"{{{pool}, {offset}, {size}, {kind}{self._kind(buffer).upper()}, {buffer.ring or 0}}}"
            for buffer, pool, offset, size in zip(buffers, pools, offsets, sizes, strict=True)
        ]
        macros = self._macros.names("BUFFER", list(self._buffer_ids), POOL=pools, OFFSET=offsets, SIZE=sizes)
        return [
            *macros,
            self._macros.table(f"{self._lower}_buffer_t", "buffers", rows, f"{{0, 0, 0, {kind}COPY, 0}}"),
        ]

    def _kind(self, buffer: Buffer) -> str:
        if buffer.name != buffer.tensor:
            return "copy"
        if self._instance.ops is None:
            return self._instance.tensor_named[buffer.tensor].kind or "intermediate"
        return self._instance.kinds[buffer.tensor]

    def _schedule(self) -> list[str]:
        operands: list[str] = []
        waits: list[str] = []
        rows = []
        for command in self._commands:
            accesses = self._program.accesses(command)
            inputs = [self._operand(access) for access in accesses if access.way == "read"]
            outputs = [self._operand(access) for access in accesses if access.way == "write"]
            if isinstance(command, CopyCommand):
                work = f"{self._prefix}_COPY, 0"
                first, end = 0, 0
            else:
                unsliced = command.rows and self._instance.op_named[command.op].parts > 1
                part = f"{self._prefix}_ALL_PARTS" if unsliced and command.part is None else command.part or 0
                work = f"{self._op_ids[command.op]}, {part}"
                first, end = command.rows or (0, 0)
            rows.append(
                f"{{{work}, {self._engine_ids[self._program.engine(command)]}, "
                f"{len(operands)}, {len(inputs)}, {len(outputs)}, {len(waits)}, {len(command.waits)}, "
                f"{first}, {end}}}"
            )
            operands += [*inputs, *outputs]
            waits += map(str, command.waits)
        return [
            f"#define {self._prefix}_COMMAND_COUNT {len(rows)}\n",
            self._macros.table(
                f"{self._lower}_command_t", "commands", rows, "{0, 0, 0, 0, 0, 0, 0, 0, 0, 0}"
            ),
            self._macros.table(f"{self._lower}_operand_t", "operands", operands, "{0, 0, 0, 0, 0}"),
            self._macros.table("uint32_t", "waits", waits, "0"),
        ]

    def _events(self) -> list[str]:
        if not self._instance.events:
            return []
        rows = [f"{{{each.setter}, {each.waiter}, {each.id}}}" for each in self._program.events()]
        return [
            _EVENTS.substitute(p=self._lower),
            f"#define {self._prefix}_EVENT_COUNT {len(rows)}\n",
            self._macros.table(f"{self._lower}_event_t", "events", rows, "{0, 0, 0}"),
        ]

    def _operand(self, access: Access) -> str:
        buffer = access.buffer
        (low, high), *wrapped = access.addresses
        place = f"{self._buffer_ids[buffer.name]}, {self._pool_ids[buffer.pool]}"
        return f"{{{place}, {low}u, {high - low}u, {sum(end - start for start, end in wrapped)}u}}"
