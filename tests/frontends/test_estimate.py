"""The importers' estimate of cycles and traffic, on layers worked out on paper."""

from dataclasses import replace

import pytest

import allocator
from allocator.base.errors import InputError
from allocator.formats.targets import built_in, load_target
from allocator.frontends.estimate import Layer, estimated
from allocator.problem.instance import Instance
from allocator.problem.workload import Op, Overlap, Tensor

U55 = load_target("ethos-u55-128")


def placed(target=U55, *, element_bytes=1, overlaps=(), **shape):
    layer = Layer(**{"kind": "dense", "positions": 100, "weights": "w", **shape})
    tensors = [
        Tensor("x", layer.positions * layer.depth * element_bytes),
        Tensor("w", layer.channels * layer.window * layer.depth * element_bytes, kind="constant"),
        Tensor("y", layer.positions * layer.channels * element_bytes),
    ]
    model = Instance(tensors=tensors, ops=[Op("f", ["x", "w"], ["y"], overlaps=overlaps)])
    return estimated(target, model, {"f": layer})


def test_a_convolution_is_sliced_by_output_channel():
    instance = placed(channels=80, window=9, depth=3)
    (op,), homes = instance.ops, [tensor.home for tensor in instance.tensors]
    x, w = op.inputs
    assert w.slices == (32 * 27, 32 * 27, 16 * 27)
    assert op.part_cycles == (1800, 1800, 900)  # 100 * 9 * 8 * 32 / 128: a depth of 3 costs 8.
    assert (x.passes, w.passes, op.outputs[0].run) == (3, 2, 32)
    assert homes == ["sram", "flash", "sram"]
    assert "one output channel after another" in instance.meta["notes"][0]


@pytest.mark.parametrize(
    ("shape", "cycles"),
    [
        ({"kind": "depthwise", "channels": 64, "window": 9}, 3600),  # An eighth of the MACs.
        ({"kind": "dense", "channels": 10, "depth": 64}, 800),  # 10 channels cost 16.
        ({"kind": "dense", "channels": 16, "depth": 64, "element_bytes": 2}, 1600),
        ({"kind": "elementwise", "channels": 7}, 1050),
        ({"kind": "elementwise", "channels": 7, "window": 0}, 0),
    ],
)
def test_compute_cycles(shape, cycles):
    assert placed(**shape).ops[0].cycles == cycles


def test_channels_first_runs_along_positions():
    assert placed(channels=80, channels_last=False).ops[0].outputs[0].run == 64


def test_slices_are_few_unless_they_would_crowd_the_fast_memory():
    small = replace(U55, pools=[replace(U55.pools[0], capacity=8192), U55.pools[1]])
    assert placed(channels=1024, depth=64).ops[0].inputs[1].slices == (8192,) * 8
    assert placed(small, channels=1024, depth=64).ops[0].inputs[1].slices == (2048,) * 32


def test_nothing_is_sliced_without_a_path_or_with_an_overlap():
    assert placed(load_target("ethos-u55-128", memory_mode="Sram_Only"), channels=128).ops[0].parts == 1
    (op,) = placed(channels=128, overlaps=[Overlap("y", "x", 64)]).ops
    assert (op.parts, op.overlaps) == (1, (Overlap("y", "x", 64),))


def test_operands_lie_where_the_engine_reaches():
    (op,) = placed(load_target("ascend-a2"), channels=64, depth=64).ops
    assert (op.engine, [operand.pools for _, operand in op.operands]) == (
        "cube",
        [("l0a",), ("l0b",), ("l0c",)],
    )


def test_a_target_needs_an_engine():
    with pytest.raises(InputError, match="no engine for dense layers"):
        placed(replace(U55, engines=()))


@pytest.mark.parametrize("target", built_in(), ids=lambda target: target.name)
def test_a_layer_can_be_planned_on_every_target(target):
    assert allocator.solve(placed(target, channels=96, depth=32), objective="fit", reproducible=True).found
