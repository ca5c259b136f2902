"""Runs a network's plan with real arithmetic, stripe by stripe, through the plan's offsets and rings."""

from math import floor, prod

import numpy as np

from allocator.problem.plan import CopyCommand
from tests.oracles.byte_machine import Machine, noise
from tests.oracles.graph_space import is_kept


def _array(data, shape):
    return np.frombuffer(data, np.uint8).reshape(shape).copy()


def whole_results(network):
    """What NumPy makes of whole tensors."""
    values = {name: _array(noise(prod(shape), name), shape) for name, shape in network.shapes.items()}
    for op in network.instance.ops:
        result = network.functions[op.name](*(values[each.tensor] for each in op.inputs))
        values[op.outputs[0].tensor] = result.astype(np.uint8)
    instance = network.instance
    return {t.name: values[t.name].tobytes() for t in instance.tensors if is_kept(instance, t)}


class ArrayMachine(Machine):
    """A span is a pool with a list of addresses. A command sees noise in the bytes that it does not read."""

    def __init__(self, network, plan):
        self.network = network
        super().__init__(network.instance, plan)

    def span(self, name, indices=None):
        buffer = self.buffers[name]
        size = self.instance.tensor_named[buffer.tensor].size
        indices = np.arange(size) if indices is None else indices
        if buffer.ring:
            row, column = np.divmod(indices, size // self.network.shapes[buffer.tensor][0])
            indices = row % buffer.ring * prod(self.network.shapes[buffer.tensor][1:]) + column
        elif buffer.size < size:
            indices = np.arange(len(indices))
        return buffer.pool, buffer.offset + indices

    def read(self, span):
        return np.frombuffer(self.memory[span[0]], np.uint8)[span[1]].tobytes()

    def write(self, span, data):
        np.frombuffer(self.memory[span[0]], np.uint8)[span[1]] = np.frombuffer(data, np.uint8)

    def accesses(self, command):
        if isinstance(command, CopyCommand):
            indices = command.slice and np.arange(*command.slice)
            return [self.span(command.source, indices)], [self.span(command.destination, indices)]
        reads = [self.span(*each) for each in zip(command.inputs, self._read_indices(command), strict=True)]
        return reads, [self.span(command.outputs[0], self._written_indices(command))]

    def _indices(self, tensor):
        shape = self.network.shapes[tensor]
        return np.arange(prod(shape)).reshape(shape)

    def _in_parts(self, command):
        """Part `i` has the weights of output channel `i`."""
        return self.instance.op_named[command.op].parts > 1 and not (command.rows and command.part is None)

    def _read_indices(self, command):
        for operand in self.instance.op_named[command.op].inputs:
            indices, window = self._indices(operand.tensor), operand.window
            if command.rows and window:
                first, last = (
                    floor(row * window.stride) - window.pad for row in np.add(command.rows, (0, -1))
                )
                indices = indices[max(first, 0) : max(last + window.rows, 0)]
            yield (
                indices[command.part or 0] if operand.slices and self._in_parts(command) else indices
            ).ravel()

    def _written_indices(self, command):
        op, output = self.instance.op_named[command.op], self.buffers[command.outputs[0]]
        indices = self._indices(output.tensor)[slice(*command.rows or [None])]
        indices = (indices[..., command.part or 0] if self._in_parts(command) else indices).ravel()
        for view in () if command.rows else op.views:
            source = self.buffers[command.inputs[[each.tensor for each in op.inputs].index(view.input)]]
            if (source.pool, source.offset) == (output.pool, output.offset + view.offset):
                indices = indices[(indices < view.offset) | (indices >= view.offset + source.size)]
        return indices

    def computed(self, command, seen):
        inputs = []
        for name, indices, data in zip(command.inputs, self._read_indices(command), seen, strict=True):
            shape = self.network.shapes[self.buffers[name].tensor]
            inputs.append(_array(noise(prod(shape), "unread"), shape))
            inputs[-1].ravel()[indices] = np.frombuffer(data, np.uint8)
        result = self.network.functions[command.op](*inputs).astype(np.uint8)
        return [result.ravel()[self._written_indices(command)].tobytes()]
