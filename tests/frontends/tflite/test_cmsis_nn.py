"""CMSIS-NN's scratch and overlaps. No package ships its kernels, so the figures here are recorded.

They come from CMSIS-NN 4ab83cc under TFLite Micro 90b983c, built by GCC 12: plain C on x86-64, and DSP on a
Cortex-M7 and MVE on a Cortex-M55 under QEMU.
"""

import csv
import os
from pathlib import Path

import pytest

from allocator.frontends.tflite import cmsis_nn
from allocator.frontends.tflite.leads import allowed_overlaps
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.options import DEVICES
from allocator.frontends.tflite.runtime_planner import head_size
from allocator.frontends.tflite.scratch import scratch_requests
from allocator.frontends.tflite.tail import least_arena
from tests.builders.tflite_builder import VALID, Net
from tests.builders.tflite_networks import SCRATCH_USERS


def conv(shape, channels=5, type="INT8", **details):
    return lambda net: net.conv(net.input(shape, type), channels, **details)


def depthwise(shape, type="INT8", **details):
    return lambda net: net.depthwise(net.input(shape, type), **details)


def pool(kind, type="INT8"):
    return lambda net: net.pool(kind, net.input([1, 6, 6, 7], type))


def dense(depth, *, keeps_rank=False, constant=True):
    def add(net):
        x = net.input([2, 3, depth], "INT8")
        weights = net.weights([9, depth], "INT8") if constant else net.input([9, depth], "INT8")
        y = net.tensor([2, 3, 9] if keeps_rank else [6, 9], "INT8")
        return net.op("FULLY_CONNECTED", [x, weights, -1], [y], "FullyConnected", keepNumDims=keeps_rank)

    return add


def deep_transpose_conv(net):
    x, y = net.input([1, 4, 4, 17], "INT8"), net.tensor([1, 8, 8, 5], "INT8")
    inputs = [net.constant(net.shape(y)), net.weights([5, 3, 3, 17], "INT8"), x]
    inputs.append(net.constant([0] * 5, scale=2**-12))
    return net.op("TRANSPOSE_CONV", inputs, [y], "TransposeConv", strideH=2, strideW=2)


def matmul(net):
    inputs = [net.input([2, 3, 5], "INT8"), net.input([2, 5, 7], "INT8")]
    return net.op("BATCH_MATMUL", inputs, [net.tensor([2, 3, 7], "INT8")], "BatchMatMul")


def pad(net):
    inputs = [net.input([1, 4, 4, 3], "INT8"), net.constant([[0, 0], [1, 1], [1, 1], [0, 0]])]
    return net.op("PAD", inputs, [net.tensor([1, 6, 6, 3], "INT8")])


def elementwise(kind, type="INT8"):
    return lambda net: net.apply(kind, net.input([9], type), net.input([9], type))


OPS = {
    "3x3": conv([1, 6, 6, 3]),
    "1x1": conv([1, 6, 6, 4], taps=(1, 1)),
    "1x1 float": conv([1, 6, 6, 4], type="FLOAT32", taps=(1, 1)),
    "1x1 grouped": conv([1, 6, 6, 4], 6, taps=(1, 1), groups=2),
    "3x3 int16": conv([1, 6, 6, 3], type="INT16"),
    "3x3 int4": SCRATCH_USERS["int4 weights"],
    "row": conv([1, 1, 16, 4], taps=(1, 5)),
    "row, padded unevenly": conv([1, 1, 16, 4], taps=(1, 4)),
    "row, not all read": conv([1, 1, 16, 4], taps=(1, 3), stride=(1, 2), padding=VALID),
    "row, shorter than its padding": conv([1, 1, 3, 4], taps=(1, 7)),
    "row, odd depth": conv([1, 1, 16, 3], taps=(1, 5)),
    "depthwise 3x3": depthwise([1, 6, 6, 124]),
    "depthwise 3x3, wide": depthwise([1, 6, 6, 125]),
    "depthwise 5x5": depthwise([1, 6, 6, 7], taps=(5, 5)),
    "depthwise dilated": depthwise([1, 6, 6, 7], dilation=(2, 2)),
    "depthwise batches": depthwise([2, 6, 6, 7]),
    "depthwise int16": depthwise([1, 6, 6, 7], "INT16"),
    "depthwise of one channel": depthwise([1, 6, 6, 1], multiplier=8),
    "depthwise 1x1 of one channel": depthwise([1, 6, 6, 1], multiplier=8, taps=(1, 1)),
    "average": pool("AVERAGE_POOL_2D"),
    "average int16": pool("AVERAGE_POOL_2D", "INT16"),
    "maximum": pool("MAX_POOL_2D"),
    "dense": dense(8),
    "dense as 1x1": dense(8, keeps_rank=True),
    "dense, odd depth": dense(7, keeps_rank=True),
    "dense, weights given": dense(8, constant=False),
    "matmul": matmul,
    "transpose": SCRATCH_USERS["int8 transpose"],
    "transpose, deep": deep_transpose_conv,
    "transpose int16": SCRATCH_USERS["int16 transpose"],
    "pad": pad,
    "add": elementwise("ADD"),
    "add int16": elementwise("ADD", "INT16"),
    "sub int16": elementwise("SUB", "INT16"),
    "larger": elementwise("MAXIMUM"),
}

# For plain C, DSP and MVE.
REQUESTS = {
    "3x3": ([112], [112], [128]),
    "1x1": ([], [], []),
    "1x1 float": ([], [], []),
    "1x1 grouped": ([16], [16], [64]),
    "3x3 int16": ([108], [108], [256]),
    "3x3 int4": ([112], [112], [128]),
    "row": ([80], [80], [28]),
    "row, padded unevenly": ([64], [64], [20]),
    "row, not all read": ([48], [48], [12]),
    "row, shorter than its padding": ([112], [112], [128]),
    "row, odd depth": ([64], [64], [64]),
    "depthwise 3x3": ([], [], [4464]),
    "depthwise 3x3, wide": ([], [], [4464]),
    "depthwise 5x5": ([], [350], [12400]),
    "depthwise dilated": ([], [], []),
    "depthwise batches": ([], [], []),
    "depthwise int16": ([], [], []),
    "depthwise of one channel": ([], [], [136]),
    "depthwise 1x1 of one channel": ([], [], [8]),
    "average": ([], [28], []),
    "average int16": ([], [28], []),
    "maximum": ([], [], []),
    "dense": ([], [], []),
    "dense as 1x1": ([72], [72], [72]),
    "dense, odd depth": ([], [], []),
    "dense, weights given": ([], [], [36]),
    "matmul": ([], [], [28]),
    "transpose": ([320], [320], [320]),
    "transpose, deep": ([624, 765], [624, 765], [640, 765]),
    "transpose int16": ([2560, 40], [2560, 40], [2560, 40]),
}


def model_of(name):
    net = Net()
    return load_model(net.build(OPS[name](net)))


@pytest.mark.parametrize("name", REQUESTS)
def test_scratch_is_what_the_kernels_asked_for(name):
    model = model_of(name)
    assert tuple(scratch_requests(model, {}, each)[0][0] for each in cmsis_nn.VARIANTS) == REQUESTS[name]


@pytest.mark.parametrize(
    ("name", "margin"),
    [
        *((name, 0) for name in ("3x3", "1x1 float", "row, odd depth", "average", "add", "sub int16")),
        *((name, 0) for name in ("depthwise 3x3", "depthwise dilated", "depthwise of one channel")),
        ("maximum", 7),
        ("pad", 18),
    ],
)
def test_overlaps_that_hold_for_all_variants(name, margin):
    op = model_of(name).operators[0]
    reference = allowed_overlaps(op)
    assert reference
    assert allowed_overlaps(op, "cmsis-nn") == [(source, lead + margin) for source, lead in reference]


@pytest.mark.parametrize(
    "name",
    [
        *("1x1", "1x1 grouped", "3x3 int16", "3x3 int4", "row", "dense", "add int16", "larger"),
        *("depthwise 3x3, wide", "depthwise 1x1 of one channel"),
    ],
)
def test_overlaps_that_hold_only_for_the_reference_kernels(name):
    op = model_of(name).operators[0]
    assert allowed_overlaps(op)
    assert not allowed_overlaps(op, "cmsis-nn")


def test_public_models_match_their_measurements():
    """The table has the columns `model`, `kernels`, `arena_used`, `head`, `tail` and `scratch`."""
    table, folder = os.environ.get("CMSIS_NN_TABLE"), os.environ.get("TFLITE_MODELS")
    if not (table and folder):
        pytest.skip("CMSIS_NN_TABLE and TFLITE_MODELS do not name a table of measurements and its models")
    rows = list(csv.DictReader(Path(table).read_text().splitlines(), delimiter="\t"))
    assert rows
    for row in rows:
        kernels = {"DSP": cmsis_nn.DSP, "MVE": cmsis_nn.MVE}.get(row["kernels"][:3], cmsis_nn.PLAIN)
        model = load_model(Path(folder, row["model"]).read_bytes())
        scratch = scratch_requests(model, {}, kernels)
        requests = zip(model.operators, (sizes for subgraph in scratch for sizes in subgraph), strict=True)
        named = [f"{op.name}={'+'.join(map(str, sizes))}" for op, sizes in requests if sizes]
        assert named == (row["scratch"] or "").split(), row
        head, tail = head_size(model, scratch, {}), int(row["tail"])
        assert head == int(row["head"]), row
        assert least_arena(model, head, scratch, DEVICES[kernels]) >= int(row["arena_used"]), row
        roomy = 2**24  # A head that leaves room to start.
        assert tail <= least_arena(model, roomy, scratch, DEVICES[kernels]) - roomy <= tail + 320, row
