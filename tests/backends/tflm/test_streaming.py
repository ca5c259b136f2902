"""A streamed input: the same outputs on the real interpreter, and each row asked for once and in order."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest

import allocator
from allocator import InputError
from allocator.backends.c import header
from allocator.backends.tflm.loops.protection import unprotected
from allocator.backends.tflm.stand_in import stand_in
from allocator.backends.tflm.writing import written
from allocator.frontends.tflite.model import STREAM_OP
from allocator.frontends.tflite.reader import read_model
from tests.builders.tflite_builder import VALID, Net, pack, run
from tests.builders.tflite_plans import (
    import_model,
    offsets_in,
    placed,
    plan_model,
    planned_model,
    random_loops,
    solved,
)
from tests.builders.tflite_row_networks import bottlenecks, row_network
from tests.builders.tflite_sequences import STYLES, sensor_model

RUNTIME = """
#include <stdint.h>
enum TfLiteStatus { kTfLiteOk, kTfLiteError };
struct TfLiteEvalTensor { union { int32_t *i32; uint8_t *uint8; } data; };
struct TfLiteContext {};
struct TfLiteNode { TfLiteEvalTensor input, output; };
typedef TfLiteStatus (*Invoke)(TfLiteContext *, TfLiteNode *);
namespace tflite { namespace micro {
inline const TfLiteEvalTensor *GetEvalInput(TfLiteContext *, TfLiteNode *node, int) { return &node->input; }
inline TfLiteEvalTensor *GetEvalOutput(TfLiteContext *, TfLiteNode *node, int) { return &node->output; }
inline Invoke RegisterOp(void *, void *, Invoke invoke) { return invoke; }
} }
#define TENSORFLOW_LITE_MICRO_KERNELS_KERNEL_UTIL_H_
"""
APPLICATION = """
#include <stdio.h>
#include <string.h>
#include "net.h"
struct Resolver {
    Invoke invoke;
    TfLiteStatus AddCustom(const char *name, Invoke *given) { puts(name); invoke = *given; return kTfLiteOk; }
};
int net_read_rows(int first, int count, void *rows) {
    for (int row = 0; row < count; ++row)
        memset((char *)rows + row * NET_INPUT_ROW_BYTES, first + row + 1, NET_INPUT_ROW_BYTES);
    return first + count > NET_INPUT_ROWS - FAILING_ROWS;
}
int main() {
    Resolver resolver;
    net_add_input_op(resolver);
    int32_t request[4];
    while (scanf("%d %d %d %d", request, request + 1, request + 2, request + 3) == 4) {
        static uint8_t stripe[1 << 16];
        memset(stripe, 0, sizeof stripe);
        TfLiteNode node;
        node.input.data.i32 = request;
        node.output.data.uint8 = stripe;
        if (resolver.invoke(0, &node) != kTfLiteOk) return 1;
        for (int row = 0; row <= request[1]; ++row)
            if (int mark = stripe[row * request[3]]) printf("%d %d\\n", request[0] + row, mark - 1);
    }
}
"""


def requests_in(data):
    """What the model gives the op in each of its calls, read from the file."""
    model, table = read_model(data), iter(offsets_in(data))
    for subgraph in model.subgraphs:
        offsets = [next(table) for _ in subgraph.tensors]
        for op in (each for each in subgraph.operators if each.label == STREAM_OP):
            if op.inputs[0].constant:
                return [list(op.inputs[0].values)]
            fetch = subgraph.operators[0]
            numbers = np.frombuffer(fetch.inputs[0].data, "<i4").reshape(fetch.inputs[0].shape[0], -1)
            column = (offsets[op.inputs[0].index] - offsets[fetch.outputs[0].index]) // 4
            return numbers[:, column : column + 4].tolist()
    raise AssertionError("the model has no such op")


def rows_asked_for(data):
    asked = (range(max(top, 0), min(top + rows, height)) for top, rows, height, _ in requests_in(data))
    return [row for rows in asked for row in rows]


@pytest.mark.parametrize("seed", range(200, 216))
def test_random_loops_ask_for_each_row_once_and_give_the_same_feature_maps(seed):
    data = row_network(seed)
    program = random_loops(data, seed, stream_input=True, sdk=(None, "pico", "arduino")[seed % 3])
    placement = placed(program)
    assert unprotected(placement.model, placement.offsets) is None
    streamed = written(data, program.original, placement)
    assert rows_asked_for(streamed) == list(range(program.stream.image.shape[1]))
    assert run(written(data, program.original, stand_in(placement, program.stream)), 2) == run(data, 2)


@pytest.fixture(scope="module")
def camera():
    """No window reaches its last three rows."""
    net = Net()
    x = net.conv(net.input([1, 66, 64, 3], "INT8", zero=-5), 4, stride=(4, 4), padding=VALID)
    data = net.build(net.conv(x, 4, stride=(2, 2)))
    instance = import_model(data, stream_input=True, kernels="reference", verify=True)
    return data, instance, planned_model(data, instance, solved(instance))


def test_the_frame_never_exists_whole(camera):
    _, _, planned = camera
    assert planned.verification.identical
    assert planned.plan.tflm.arena < 66 * 64 * 3 // 2
    assert planned.plan.bound <= planned.plan.objective
    assert not planned.plan.tflm.measured
    assert not read_model(planned.data).main.inputs
    assert "NAME_add_input_op(resolver);" in planned.notes[0]
    with pytest.raises(InputError, match="already made it stream"):
        import_model(planned.data)


@pytest.mark.parametrize(("failing", "status"), [(0, 0), (1, 1)])
def test_the_generated_op_puts_each_row_in_its_place(camera, tmp_path, failing, status):
    _, instance, planned = camera
    text = header.render(allocator.rewritten(instance, planned.plan), planned.plan, prefix="net")
    assert "#define NET_INPUT_ZERO_POINT (-5)" in text
    (tmp_path / "net.h").write_text(text)
    (tmp_path / "main.cc").write_text(RUNTIME + APPLICATION)
    (tmp_path / "plain.c").write_text('#include "net.h"\n')
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", f"-DFAILING_ROWS={failing}"]
    subprocess.run(["cc", "-std=c99", *strict, "-c", "plain.c"], cwd=tmp_path, check=True)
    subprocess.run(["c++", "-std=c++11", *strict, "main.cc", "-o", "run"], cwd=tmp_path, check=True)
    requests = "\n".join(" ".join(map(str, each)) for each in requests_in(planned.data))
    done = subprocess.run([tmp_path / "run"], input=requests, capture_output=True, text=True)
    assert done.returncode == status
    assert subprocess.run([tmp_path / "run"], input=b"0 1 66 48", capture_output=True).returncode == 1
    if not failing:
        (name,) = (op.custom_code for op in read_model(planned.data).operators if op.label == STREAM_OP)
        assert done.stdout.splitlines() == [name, *(f"{row} {row}" for row in range(66))]


def planes(net):
    x = net.input([1, 3, 40, 32])
    x = net.op("QUANTIZE", [x], [net.tensor(net.shape(x), "INT8")])
    return net.op("TRANSPOSE", [x, net.constant([0, 2, 3, 1])], [net.tensor([1, 40, 32, 3], "INT8")])


def flat(net):
    return net.reshape(net.input([1, 40 * 32 * 3], "INT8"), [1, 40, 32, 3])


def second_of_two(net):
    gain = net.input([1, 1, 1, 3], "INT8")
    return net.apply("MUL", net.input([1, 40, 32, 3], "INT8"), gain)


def flat_planes(net):
    x = net.reshape(net.input([1, 3 * 40 * 32], "INT8"), [1, 3, 40, 32])
    return net.op("TRANSPOSE", [x, net.constant([0, 2, 3, 1])], [net.tensor([1, 40, 32, 3], "INT8")])


@pytest.mark.parametrize("start", [planes, flat, flat_planes, second_of_two])
def test_the_rows_are_those_of_the_first_image_with_its_channels_last(start):
    net = Net()
    data = net.build(net.conv(start(net), 2, stride=(4, 4)))
    planned = plan_model(data, stream_input=True, kernels="reference", verify=True)
    assert planned.verification.identical
    assert rows_asked_for(planned.data) == list(range(40))
    assert ("channels last" in planned.notes[1]) == (start in (planes, flat_planes))
    assert ("input 1 (" in planned.notes[1]) == (start is second_of_two)


@pytest.mark.parametrize("style", STYLES)
def test_a_series_is_streamed_in_time(style):
    planned = plan_model(sensor_model(style), stream_input=True, kernels="reference", verify=True)
    assert planned.verification.identical
    assert rows_asked_for(planned.data) == list(range(512))


def test_the_op_is_there_even_where_nothing_is_gained():
    net = Net()
    data = net.build(net.conv(net.input([1, 4, 4, 1], "INT8"), 2))
    instance = import_model(data, stream_input=True)
    for plan in (solved(instance), allocator.solve(instance, solver="greedy-by-size")):
        assert requests_in(planned_model(data, instance, plan).data) == [[0, 4, 4, 4]]
    whole = replace(solved(import_model(data)), rewrite=None)
    with pytest.raises(InputError, match="holds its input whole"):
        planned_model(data, instance, whole)


def test_planes_are_never_taken_for_rows():
    net = Net()
    x = net.apply("NEG", net.input([1, 3, 40, 32]))
    x = net.op("TRANSPOSE", [x, net.constant([0, 2, 3, 1])], [net.tensor([1, 40, 32, 3])])
    data = net.build(net.conv(x, 1, stride=(4, 4)))
    with pytest.raises(InputError, match="channels are first"):
        import_model(data, stream_input=True)
    assert "--stream-input" not in " ".join(plan_model(data, kernels="reference").notes)


def test_no_two_models_have_the_same_op():
    def name(seed):
        net = Net(seed)
        planned = plan_model(net.build(net.conv(net.input([1, 4, 4, 1], "INT8"), 2)), stream_input=True)
        return read_model(planned.data).main.operators[0].custom_code

    assert name(0) != name(1)


def test_what_cannot_be_streamed_is_refused():
    net = Net()
    with pytest.raises(InputError, match="needs an input that 1-D or 2-D"):
        import_model(net.build(net.dense(net.input([1, 64]), 4)), stream_input=True)
    with pytest.raises(InputError, match="--keep-inputs"):
        import_model(row_network(0), stream_input=True, keep_inputs=True)
    with pytest.raises(InputError, match="takes no --target"):
        import_model(row_network(0), stream_input=True, target=allocator.load_target("cortex-m7"))


def test_a_note_says_when_the_input_sets_the_arena(camera):
    def advice(data, **options):
        notes = plan_model(data, kernels="reference", **options).notes
        return "".join(note for note in notes if note.startswith("The input sets the arena"))

    net = Net()
    quantised = net.build(net.conv(planes(net), 2, stride=(4, 4)))
    assert "takes 12,672 bytes" in advice(camera[0]) and "--stream-input" in advice(camera[0])
    assert "int8 input" in advice(quantised) and "int8 input" not in advice(camera[0])
    assert not advice(camera[0], stream_input=True)
    assert not advice(pack(bottlenecks().model))


def test_no_point_of_a_front_is_proved_where_other_loops_might_do_better(camera):
    front = allocator.pareto(camera[1], time_limit=3, workers=1)
    assert front and not any(plan.explanation.proved or "proved" in plan.explanation.text for plan in front)
