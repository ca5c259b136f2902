"""Turns an outline and its plan into the model that the runtime gets."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

from allocator.backends.tflm.loops.builder import CONTROL, WORKSPACE, gather
from allocator.backends.tflm.loops.guard import COUNTER_BYTES, Guard, plan_guard, update_guard
from allocator.backends.tflm.loops.outline import Loop
from allocator.backends.tflm.loops.substitutes import substituted
from allocator.backends.tflm.loops.tensors import Block, BlockPlace, Tensors
from allocator.base import sdks
from allocator.frontends.tflite.model import Model, ModelTensor, Operator, Subgraph
from allocator.frontends.tflite.runtime_planner import Offsets


def assembled(
    outline: Model,
    loops: Sequence[Loop],
    offsets: Offsets,
    workspaces: Mapping[str, int],
    age: sdks.Age,
) -> tuple[Model, Offsets]:
    """The model with its loops as WHILEs, and its offsets.

    The main subgraph loses the tensors that it no longer names, since each costs bytes of the tail.
    For runtimes of an older `age`, the passes get the ops of `substitutes.py`.
    """
    assembly = _Assembly(outline, offsets, workspaces, age)
    kept, named = assembly.tensors.kept, {loop.op.name: loop for loop in loops}
    inputs, outputs = (tuple(map(kept, side)) for side in (outline.main.inputs, outline.main.outputs))
    for op in outline.main.operators:
        if op.name in named:
            assembly.add_loop(named[op.name])
        else:
            assembly.operators.append(op.with_tensors(kept))
    main = replace(
        outline.main,
        tensors=tuple(assembly.tensors.all),
        inputs=inputs,
        outputs=outputs,
        operators=tuple(assembly.operators),
    )
    assembly.place(0, assembly.tensors, workspaces)
    return replace(outline, subgraphs=(main, *assembly.subgraphs[1:])), assembly.offsets


class _Assembly:
    """The main subgraph as it is built. In it, a loop's workspace is the block that has the loop's name."""

    def __init__(
        self, outline: Model, offsets: Offsets, workspaces: Mapping[str, int], age: sdks.Age
    ) -> None:
        self.tensors, self.operators, self.subgraphs = Tensors(), list[Operator](), list(outline.subgraphs)
        self.offsets = {key: offset for key, offset in offsets.items() if key[0]}
        self._main: dict[Block, int] = {
            index: offset for (subgraph, index), offset in offsets.items() if not subgraph
        }
        self._workspaces, self._age = workspaces, age
        self._are_updates_in_doubt = age != sdks.CURRENT

    def place(self, subgraph: int, tensors: Tensors, blocks: Mapping[str, int]) -> None:
        for index, (block, offset) in tensors.places.items():
            start = blocks[block] if isinstance(block, str) else self._main.get(block)
            if start is not None:
                self.offsets[subgraph, index] = start + offset

    def add_loop(self, loop: Loop) -> None:
        """Adds a do-while loop: the pass is the condition of a WHILE whose body is empty.

        That WHILE has no variables, since runtimes from before 2026-07-20 copy them all in every pass. The
        guard is called before it and after it, and holds all that a pass uses, so that the runtime keeps
        kernels' scratch off those bytes.
        """
        name = loop.op.name
        blocks = {block: self._workspaces[name] + offset for block, offset in loop.offsets.items()}
        if self._are_updates_in_doubt:
            self.operators.append(self._call(update_guard(), loop, blocks, ()))
            self._are_updates_in_doubt = False
        guard = plan_guard(partial(_held, loop, WORKSPACE))
        guarding = self._call(guard, loop, blocks, _held(loop, name, self.tensors))
        passing = self._add(*_pass(loop, self._age), blocks)
        self.operators += [guarding, _while((), (), (passing, self._empty_body)), guarding]

    def _call(
        self, guard: Guard, loop: Loop, blocks: Mapping[str, int], held: tuple[ModelTensor, ...]
    ) -> Operator:
        """The WHILE that runs a guard. Its results lie where the guard's own variables do."""
        tensors, index = self.tensors, self._add(guard.subgraph, guard.tensors, blocks)
        values = (tensors.constant(value, (COUNTER_BYTES,)) for value in guard.values)
        starts = (
            self.offsets[index, variable.index] - blocks[WORKSPACE]
            for variable in guard.subgraph.inputs[: len(guard.values)]
        )
        results = (
            tensors.plain("INT8", (COUNTER_BYTES,), BlockPlace(loop.op.name, start)) for start in starts
        )
        return _while((*values, *held), (*results, *held), (index, index))

    @cached_property
    def _empty_body(self) -> int:
        return self._add(Subgraph(tensors=(), inputs=(), outputs=(), operators=()), Tensors(), {})

    def _add(self, subgraph: Subgraph, tensors: Tensors, blocks: Mapping[str, int]) -> int:
        self.place(len(self.subgraphs), tensors, blocks)
        self.subgraphs.append(subgraph)
        return len(self.subgraphs) - 1


def _held(loop: Loop, workspace: str, tensors: Tensors) -> tuple[ModelTensor, ...]:
    """The tensors within which lie all the bytes that a loop uses."""
    return (
        tensors.plain("INT8", (loop.size,), BlockPlace(workspace)),
        *map(tensors.kept, (*loop.op.given_inputs, *loop.op.outputs)),
        *(tensors.plain("INT8", (size,), BlockPlace(index)) for index, size in loop.spare_sizes.items()),
    )


def _pass(loop: Loop, age: sdks.Age) -> tuple[Subgraph, Tensors]:
    """The loop's body, now that its blocks are placed."""
    body, tensors = loop.body, Tensors()

    def final(tensor: ModelTensor) -> ModelTensor:
        if tensor.constant:
            return tensors.constant(bytes(tensor.data), tensor.shape, tensor)
        place = body.tensors.places[tensor.index]
        if place.block == WORKSPACE:
            return tensors.view(tensor, tuple(length or loop.size for length in tensor.shape), place)
        return tensors.view(tensor, tensor.shape, place)

    width = body.sizes[CONTROL]
    numbers = body.table(loop.offsets, negate_updates=age != sdks.CURRENT)
    # The table's row starts with the counter.
    row = replace(body.counter, type="INT8", shape=(1, width))
    fetch = gather(Tensors().constant(numbers, (body.passes, width)), body.counter, row, 0)
    operators = [substituted(op, age).with_tensors(final) for op in (fetch, *body.operators)]
    flag = final(body.goes_on)
    # To the runtime, a tensor that no op writes is live from the model's start, unless it is an output.
    written = {t.index for t in (flag, *(t for op in operators for t in op.outputs))}
    unwritten = (tensors.all[index] for index in tensors.places if index not in written)
    outputs = (flag, *unwritten)
    subgraph = Subgraph(tensors=tuple(tensors.all), inputs=(), outputs=outputs, operators=tuple(operators))
    return subgraph, tensors


def _while(
    inputs: tuple[ModelTensor, ...], outputs: tuple[ModelTensor, ...], calls: tuple[int, int]
) -> Operator:
    options = {"CondSubgraphIndex": calls[0], "BodySubgraphIndex": calls[1]}
    return Operator(kind="WHILE", inputs=inputs, outputs=outputs, options=options, calls=calls)
