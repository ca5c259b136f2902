"""Turns an outline and its plan into the model that the runtime gets."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from allocator.backends.tflm.loops.builder import CONTROL, WORKSPACE, gather
from allocator.backends.tflm.loops.outline import Loop
from allocator.backends.tflm.loops.tensors import Block, Place, Tensors
from allocator.frontends.tflite.model import GUARD_NAME, Model, ModelTensor, Operator, Subgraph
from allocator.frontends.tflite.runtime_planner import Offsets


def assembled(
    outline: Model, loops: Sequence[Loop], offsets: Offsets, workspaces: Mapping[str, int]
) -> tuple[Model, Offsets]:
    """The main subgraph loses the tensors that it no longer names, since each costs bytes of the tail."""
    assembly, named = _Assembly(outline, offsets, workspaces), {loop.op.name: loop for loop in loops}
    kept = assembly.tensors.kept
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
    """In the main subgraph, a loop's workspace is the block that has the loop's name."""

    def __init__(self, outline: Model, offsets: Offsets, workspaces: Mapping[str, int]) -> None:
        self.tensors, self.operators, self.subgraphs = Tensors(), list[Operator](), list(outline.subgraphs)
        self.offsets = {key: offset for key, offset in offsets.items() if key[0]}
        self._main: dict[Block, int] = {
            index: offset for (subgraph, index), offset in offsets.items() if not subgraph
        }
        self._workspaces, self._guarded = workspaces, False

    def place(self, subgraph: int, tensors: Tensors, blocks: Mapping[str, int]) -> None:
        for index, (block, offset) in tensors.places.items():
            start = blocks[block] if isinstance(block, str) else self._main.get(block)
            if start is not None:
                self.offsets[subgraph, index] = start + offset

    def add_loop(self, loop: Loop) -> None:
        """A do-while loop: the pass is the WHILE's condition, and its body is empty.

        All that a pass uses lies inside the loop variables, which have the same offsets in each subgraph. So
        WHILE copies nothing, and the runtime keeps kernels' scratch off those bytes.
        """
        name, tensors = loop.op.name, self.tensors
        if not self._guarded:
            self._add_guard(name)
        counter = tensors.plain("INT32", (1,), Place(name, loop.offsets[CONTROL]))
        self.operators.append(Operator(kind="RESHAPE", inputs=(tensors.integers([0]),), outputs=(counter,)))
        blocks = {block: self._workspaces[name] + offset for block, offset in loop.offsets.items()}
        empty = Tensors()
        state = _variables(loop, empty, WORKSPACE)
        calls = (
            self._add(*_pass(loop), blocks),
            self._add(
                Subgraph(tensors=tuple(empty.all), inputs=state, outputs=state, operators=()), empty, blocks
            ),
        )
        state = _variables(loop, tensors, name)
        self.operators.append(_while(state, state, calls))

    def _add_guard(self, block: str) -> None:
        """A WHILE that fails unless the plan is followed, for without it the loops would give wrong results.

        It is given true, then false. If its two variables share a byte, as planned, the condition is false.
        Otherwise it calls a body whose outputs have the wrong size, which the runtime reports.
        """
        self._guarded, blocks = True, dict.fromkeys(("first", "second"), self._workspaces[block])
        test, wrong, flag = Tensors(), Tensors(), ModelTensor(index=0, type="BOOL", shape=())
        flags = tuple(test.plain("BOOL", (1,), Place(each)) for each in blocks)
        given, made = ((wrong.plain("BOOL", (length,), Place("first")),) * 2 for length in (1, 2))
        body = Subgraph(tensors=tuple(wrong.all), inputs=given, outputs=made, operators=(), name=GUARD_NAME)
        calls = (
            self._add(Subgraph(tensors=flags, inputs=flags, outputs=flags[:1], operators=()), test, blocks),
            self._add(body, wrong, blocks),
        )
        values = tuple(self.tensors.constant(value, (1,), flag) for value in (b"\1", b"\0"))
        self.operators.append(_while(values, (self.tensors.plain("BOOL", (1,), Place(block)),) * 2, calls))

    def _add(self, subgraph: Subgraph, tensors: Tensors, blocks: Mapping[str, int]) -> int:
        self.place(len(self.subgraphs), tensors, blocks)
        self.subgraphs.append(subgraph)
        return len(self.subgraphs) - 1


def _variables(loop: Loop, tensors: Tensors, workspace: str) -> tuple[ModelTensor, ...]:
    return (
        tensors.plain("INT8", (loop.size,), Place(workspace)),
        *map(tensors.kept, (*loop.op.given_inputs, *loop.op.outputs)),
        *(tensors.plain("INT8", (size,), Place(index)) for index, size in loop.spare_sizes.items()),
    )


def _pass(loop: Loop) -> tuple[Subgraph, Tensors]:
    """The loop's body, now that its blocks are placed."""
    body, tensors = loop.body, Tensors()
    state = _variables(loop, tensors, WORKSPACE)

    def final(tensor: ModelTensor) -> ModelTensor:
        if (place := body.tensors.places.get(tensor.index)) is None:
            return tensors.constant(bytes(tensor.data), tensor.shape, tensor)
        return state[0] if place.block == WORKSPACE else tensors.view(tensor, tensor.shape, place)

    width = body.sizes[CONTROL]
    table = tensors.constant(body.table(loop.offsets), (body.passes, width))
    fetch = gather(table, final(body.counter), tensors.plain("INT8", (1, width), Place(CONTROL)), 0)
    operators, flag = (fetch, *(op.with_tensors(final) for op in body.operators)), final(body.goes_on)
    # To the runtime, a tensor that no op writes is live from the model's start, unless it is an output.
    written = {t.index for t in (*state, flag, *(t for op in operators for t in op.outputs))}
    unwritten = (tensors.all[index] for index in tensors.places if index not in written)
    return Subgraph(
        tensors=tuple(tensors.all), inputs=state, outputs=(flag, *unwritten), operators=operators
    ), tensors


def _while(
    inputs: tuple[ModelTensor, ...], outputs: tuple[ModelTensor, ...], calls: tuple[int, int]
) -> Operator:
    options = {"CondSubgraphIndex": calls[0], "BodySubgraphIndex": calls[1]}
    return Operator(kind="WHILE", inputs=inputs, outputs=outputs, options=options, calls=calls)
