"""Runs a graph's plan on real bytes, with engines that take random times."""

import hashlib
import random

from allocator.problem.plan import CopyCommand
from tests.oracles.graph_space import is_kept, kind_of, precedence


def noise(size, *seeds):
    return hashlib.shake_128(repr(seeds).encode()).digest(size)


def _piece(operand, part, size):
    return (sum(operand.slices[:part]), sum(operand.slices[: part + 1])) if operand.slices else (0, size)


def expected_results(instance):
    """What the kept tensors hold at the end. Each part of an op hashes all that it reads."""
    sizes = {tensor.name: tensor.size for tensor in instance.tensors}
    data = {name: noise(size, name) for name, size in sizes.items()}
    waiting, pairs = {op.name: op for op in instance.ops}, list(precedence(instance))
    while waiting:
        blocked = {then for first, then in pairs if first in waiting}
        op = waiting.pop(next(name for name in waiting if name not in blocked))
        for part in range(op.parts):
            read = [data[o.tensor][slice(*_piece(o, part, sizes[o.tensor]))] for o in op.inputs]
            read += [data[o.tensor] for o in op.outputs if part]
            data |= {o.tensor: noise(sizes[o.tensor], o.tensor, op.name, read) for o in op.outputs}
    return {tensor.name: data[tensor.name] for tensor in instance.tensors if is_kept(instance, tensor)}


class Machine:
    """A command spoils what it will write as it starts, and reads both as it starts and as it ends."""

    def __init__(self, instance, plan):
        self.instance, self.commands = instance, plan.commands
        self.buffers = {buffer.name: buffer for buffer in plan.buffers}
        self.memory = {pool: bytearray(noise(size, pool)) for pool, size in plan.pools.items()}
        for tensor in instance.tensors:
            if kind_of(instance, tensor) in ("input", "constant", "state"):
                self.write(self.span(tensor.name), noise(tensor.size, tensor.name))

    def span(self, name, piece=None):
        buffer = self.buffers[name]
        low, high = piece or (0, buffer.size)
        start = buffer.offset + low * (buffer.size == self.instance.tensor_named[buffer.tensor].size)
        return buffer.pool, start, start + high - low

    def read(self, span):
        pool, start, end = span
        return bytes(self.memory[pool][start:end])

    def write(self, span, data):
        pool, start, end = span
        assert start == end or end <= len(self.memory[pool])
        self.memory[pool][start:end] = data

    def engine(self, command):
        if isinstance(command, CopyCommand):
            ends = self.buffers[command.source].pool, self.buffers[command.destination].pool
            return self.instance.chip.path_between[ends].engine
        return self.instance.op_named[command.op].engine

    def accesses(self, command):
        if isinstance(command, CopyCommand):
            return [self.span(command.source, command.slice)], [self.span(command.destination, command.slice)]
        inputs, part = self.instance.op_named[command.op].inputs, command.part or 0
        reads = [
            self.span(name, _piece(operand, part, self.buffers[name].size))
            for operand, name in zip(inputs, command.inputs, strict=True)
        ]
        writes = [self.span(name) for name in command.outputs]
        return reads + writes * bool(part), writes

    def start(self, command):
        reads, writes = self.accesses(command)
        seen = [self.read(span) for span in reads]
        for span in writes:
            self.write(span, noise(len(self.read(span)), "unfinished"))
        return seen, [self.read(span) for span in reads + writes]

    def finish(self, command, seen, left):
        reads, writes = self.accesses(command)
        if left != [self.read(span) for span in reads + writes]:
            seen = [noise(len(data), "disturbed") for data in seen] or [b"disturbed"]
        made = seen if isinstance(command, CopyCommand) else self.computed(command, seen)
        for span, data in zip(writes, made, strict=True):
            self.write(span, data)

    def computed(self, command, seen):
        outputs = (self.buffers[name] for name in command.outputs)
        return [noise(buffer.size, buffer.tensor, command.op, seen) for buffer in outputs]

    def results(self, seed):
        """Only engine order and waits hold a command back."""
        rng, events, ends, free_at = random.Random(seed), [], [], {}
        pace = {self.engine(command): 10 ** rng.uniform(-2, 2) for command in self.commands}
        for index, command in enumerate(self.commands):
            engine = self.engine(command)
            start = max([free_at.get(engine, 0), *(ends[wait] for wait in command.waits)]) + rng.random() / 99
            free_at[engine] = start + pace[engine] * 10 ** rng.uniform(-2, 2)
            ends.append(free_at[engine])
            events += [(start, index), (ends[-1], index)]
        running = {}
        for _, index in sorted(events):
            if index in running:
                self.finish(self.commands[index], *running.pop(index))
            else:
                running[index] = self.start(self.commands[index])
        kept = [tensor.name for tensor in self.instance.tensors if is_kept(self.instance, tensor)]
        return {name: self.read(self.span(name)) for name in kept}
