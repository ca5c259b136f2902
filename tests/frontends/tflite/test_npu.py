"""The estimate for an Ethos-U, which serves where Vela is not used."""

import allocator
from tests.builders.tflite_builder import Net


def estimate(data, tmp_path, target="ethos-u55-128", **options):
    (tmp_path / "model.tflite").write_bytes(data)
    return allocator.load(tmp_path / "model.tflite", target=target, cascade=True, estimate=True, **options)


def scratch_of(instance):
    return {tensor.name: tensor.size for tensor in instance.tensors if tensor.name.endswith(".scratch")}


def test_an_op_on_floats_stays_whole(tmp_path):
    net = Net()
    x = net.op("QUANTIZE", [net.input([1, 16, 16, 3])], [net.tensor([1, 16, 16, 3], "INT8")])
    data = net.build(net.conv(x, 8))
    assert [op.has_windows for op in estimate(data, tmp_path).ops] == [False, True]
    assert [op.has_windows for op in estimate(data, tmp_path, "cortex-m7").ops] == [True, True]


def test_softmax_holds_two_wide_copies_and_its_sums(tmp_path):
    net = Net()
    y = net.tensor([1, 32, 32, 8], "INT8", scale=1 / 256, zero=-128)
    net.op("SOFTMAX", [net.input([1, 32, 32, 8], "INT8")], [y], "Softmax", beta=1.0)
    plan = allocator.solve(estimate(net.build(y), tmp_path), objective="peak", time_limit=1)
    assert plan.peak == 2 * 4 * 8192 + 4 * 1024


def test_the_npu_is_not_charged_the_processors_scratch(tmp_path):
    net = Net()
    data = net.build(net.conv(net.input([1, 16, 16, 8], "INT8"), 8))
    assert scratch_of(estimate(data, tmp_path, "cortex-m7", kernels="cmsis-nn-mve"))
    assert scratch_of(estimate(data, tmp_path, kernels="cmsis-nn-mve")) == {}
    assert scratch_of(estimate(data, tmp_path, kernel_scratch={"CONV_2D": 64})) == {"CONV_2D#0.scratch": 64}
