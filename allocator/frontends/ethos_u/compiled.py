"""A model as Vela writes it: ops for the processor, and custom ops that each hold a command stream."""

import struct
from functools import cached_property

from allocator.frontends.ethos_u.commands import ARENA, CACHE, CONSTANTS, NotUnderstoodError, Span
from allocator.frontends.ethos_u.stream import CommandStream, decode
from allocator.frontends.tflite.model import LEFT_TO_RUNTIME, PLAN_NAME, ModelTensor, Operator, aligned
from allocator.frontends.tflite.runtime_planner import Offsets, head_size
from allocator.frontends.tflite.scratch import Scratch

STREAM_INPUT, CONSTANTS_INPUT = 0, 1
REGION_INPUTS = {ARENA: 2, CACHE: 3}
"""The positions among an NPU op's inputs. The driver takes each region's address from its tensor."""


def runs_on_npu(op: Operator) -> bool:
    return op.custom_code == "ethos-u"


class Compiled:
    """A compiled model's file, with its streams and its offline plan."""

    def __init__(self, data: bytes) -> None:
        from allocator.frontends.tflite.reader import read_model  # Needs the extra.

        self.data, self.model = data, read_model(data)
        self.operators = self.model.main.operators
        self.npu_ops = {position: op for position, op in enumerate(self.operators) if runs_on_npu(op)}
        plan = self.model.metadata.get(PLAN_NAME, b"")
        entries = struct.unpack_from(f"<{len(plan) // 4}i", plan)[3:]
        tensors = [(index, t.index) for index, each in enumerate(self.model.subgraphs) for t in each.tensors]
        self.offsets: Offsets = {
            tensor: offset
            for tensor, offset in zip(tensors, entries, strict=False)
            if offset != LEFT_TO_RUNTIME
        }

    @cached_property
    def head_offsets(self) -> Offsets:
        """The offsets without those of variables, which lie within the NPU's own memory."""
        subgraphs = enumerate(self.model.subgraphs)
        own = {(index, tensor.index) for index, each in subgraphs for tensor in each.arena_tensors}
        return {tensor: offset for tensor, offset in self.offsets.items() if tensor in own}

    @cached_property
    def streams(self) -> dict[int, CommandStream]:
        """The stream of each NPU op, by the op's position."""
        return {at: decode(self.payload(op)) for at, op in self.npu_ops.items()}

    @staticmethod
    def payload(op: Operator) -> bytes:
        return bytes(op.given_inputs[STREAM_INPUT].data)

    @cached_property
    def stream_bytes(self) -> int:
        ops = filter(runs_on_npu, self.model.operators)
        return sum(op.given_inputs[STREAM_INPUT].stored for op in ops)

    def region_tensors(self, region: int) -> list[ModelTensor]:
        return list({op.given_inputs[REGION_INPUTS[region]]: None for op in self.npu_ops.values()})

    def region_size(self, region: int) -> int:
        """The bytes that the file asks for: in the arena, for all tensors but no kernel's scratch."""
        if region == ARENA:
            none: Scratch = [[[] for _ in each.operators] for each in self.model.subgraphs]
            return head_size(self.model, none, self.head_offsets)
        if region == CONSTANTS:
            weights = {op.given_inputs[CONSTANTS_INPUT] for op in self.npu_ops.values()}
            return sum(tensor.size for tensor in weights)
        return max((tensor.size for tensor in self.region_tensors(region)), default=0)

    @cached_property
    def tensors(self) -> dict[int, Span]:
        """Where the tensors of the main subgraph lie. Those that the runtime places follow all others."""
        regions = {tensor.index for region in REGION_INPUTS for tensor in self.region_tensors(region)}
        own = self.model.main.arena_tensors
        top = max((aligned(self.offsets.get((0, t.index), 0) + t.size) for t in own), default=0)
        places = {}
        for tensor in own:
            start = self.offsets.get((0, tensor.index))
            if tensor.index in regions:
                continue
            if start is None:
                start, top = top, top + aligned(tensor.size)
            places[tensor.index] = Span(ARENA, start, start + tensor.size)
        return places

    def check_form(self) -> None:
        """Raises `NotUnderstoodError` unless all that the NPU touches is known from the main subgraph."""
        if any(each.arena_tensors for each in self.model.subgraphs[1:]):
            raise NotUnderstoodError("it has control flow")
        if any(t.variable and (0, t.index) in self.offsets for t in self.model.main.tensors):
            raise NotUnderstoodError("the NPU keeps state from one inference to the next")
        if any(
            self.offsets.get((0, tensor.index)) != 0 for tensor in self.region_tensors(ARENA) if tensor.size
        ):
            raise NotUnderstoodError("the NPU's addresses do not count from the start of the arena")
        if self.model.outside_data:
            raise NotUnderstoodError("its weights lie outside the flatbuffer")
