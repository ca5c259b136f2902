"""The interpreter, the static checks and the estimator, on streams that Vela itself writes."""

from itertools import product

import pytest

from allocator.backends.ethos_u.checks.equivalence import check_streams
from allocator.frontends.ethos_u import blocks, cycles, vela
from allocator.frontends.ethos_u.accelerators import ACCELERATORS
from allocator.frontends.ethos_u.commands import NotUnderstoodError, Operation, Upscale
from allocator.frontends.ethos_u.stream import decode, encode
from tests.backends.ethos_u.helpers import (
    assert_runs_as_on_tflite_micro,
    kernels_of,
    rewritten,
    stock,
    system_for,
)
from tests.builders.npu_networks import LAYERS, NpuNet, branches_model, random_model, wide_model

# Vela makes MULs of a 16-bit LEAKY_RELU with two scales, and their rounded multipliers can be off by one.
INT16_LAYERS = LAYERS.replace("table", "")
RARE = (
    "transposed_conv padded_average tall_average excitation constant_sum extremes absolute softmax transpose"
)


def cases(name):
    seed = list(ACCELERATORS).index(name)
    return [
        (random_model(seed, "INT8", 7), vela.SMALLEST),
        (random_model(seed + 10, "INT16", 7, INT16_LAYERS), vela.FASTEST),
    ]


@pytest.mark.parametrize("name", ACCELERATORS)
def test_random_networks_run_bit_for_bit_and_pass_the_static_checks(name):
    for data, options in cases(name):
        compiled = stock(data, name, options)
        assert_runs_as_on_tflite_micro(compiled, data, name)
        check_streams(compiled, ACCELERATORS[name])
        for stream in compiled.streams.values():
            assert decode(encode(stream.header, stream.commands)).commands == stream.commands


@pytest.mark.parametrize(
    ("type", "layers"),
    [("INT8", f"{RARE} bilinear half_pixel logistic every_other table"), ("INT16", f"{RARE} leaky")],
)
def test_rarer_layers_run_bit_for_bit(type, layers):
    data = branches_model(*layers.split(), type=type)
    assert_runs_as_on_tflite_micro(stock(data), data)
    check_streams(stock(data), system_for().npu)


def test_unsigned_inputs_and_outputs_run_bit_for_bit():
    builder = NpuNet(0)
    net, shape = builder.net, [1, 9, 7, 3]
    x = net.op(
        "QUANTIZE", [net.input(shape, "UINT8", zero=140)], [net.tensor(shape, "INT8", scale=0.02, zero=5)]
    )
    y = builder.conv(x, 3, taps=(3, 3))
    data = net.build(net.op("QUANTIZE", [y], [net.tensor(shape, "UINT8", zero=131)]))
    assert_runs_as_on_tflite_micro(stock(data), data)


@pytest.mark.parametrize("name", ACCELERATORS)
def test_we_share_out_the_internal_buffer_as_vela_does(name):
    for data, options in cases(name):
        for kernel in kernels_of(stock(data, name, options)):
            assert blocks.banks_for(kernel, kernel.block, ACCELERATORS[name]) == kernel.banks


@pytest.mark.parametrize("name", ["ethos-u55-32", "ethos-u55-128", "ethos-u55-256"])
def test_a_windows_cycles_are_those_of_velas_estimator(name):
    from ethosu.vela import architecture_allocator, architecture_features, npu_performance, operation, tensor
    from ethosu.vela.ethos_u55_regs.ethos_u55_regs import resampling_mode
    from ethosu.vela.shape4d import Shape4D

    system, kinds = system_for(name), operation.NpuBlockType
    arch = architecture_features.ArchitectureFeatures(None, *system.configuration[:3], 3, False, None)
    known = {
        Operation.CONVOLUTION: (kinds.ConvolutionMxN, operation.Op.Conv2DBias),
        Operation.DEPTHWISE: (kinds.ConvolutionDepthWise, operation.Op.DepthwiseConv2DBias),
        Operation.MAX_POOL: (kinds.Pooling, operation.Op.MaxPool),
    }
    kernels = [each for data, options in cases(name) for each in kernels_of(stock(data, name, options))]
    kernels = [each for each in kernels if each.operation in known and not each.uses_table]
    assert len(kernels) > 10
    for kernel in kernels:
        (kind, op), down, across = known[kernel.operation], kernel.vertical, kernel.horizontal
        query = npu_performance.PerformanceQuery(kind)
        query.kernel = operation.Kernel(
            across.taps, down.taps, across.stride, down.stride, across.dilation, down.dilation
        )
        for role, each in kernel.maps.items():
            layout = tensor.TensorFormat.NHCWB16 if each.bricks else tensor.TensorFormat.NHWC
            fields = {"shape": Shape4D(1, *each.shape), "format": layout, "bits": 8 * each.element}
            for key, value in {**fields, "memory_area": tensor.MemArea.Sram}.items():
                setattr(query, f"{role.lower()}_{key}", value)
        if kernel.scales:
            query.const_shape = Shape4D(1, 1, 1, query.ofm_shape.depth)
            query.const_memory_area = (
                tensor.MemArea.Sram if kernel.scales[0].region else tensor.MemArea.OffChipFlash
            )
        block = architecture_features.Block(kernel.block.width, kernel.block.height, kernel.block.depth)
        query.config = architecture_allocator.try_block_config(
            *(block, arch, kind, query.ofm_shape, query.ifm_shape, None, False, query.ifm_bits),
            *(kernel.kernel_first, query.kernel, 0, True, resampling_mode(kernel.upscale)),
        )
        query.config.ofm_block = Shape4D(1, *kernel.block)
        theirs = npu_performance.measure_cycle_cost(arch, op, None, query).op_cycles
        assert cycles.kernel_cost(kernel, kernel.block, system).compute == pytest.approx(theirs, rel=0.02)


def test_vela_itself_emits_the_forms_that_we_rely_on():
    kernels = kernels_of(stock(wide_model("pool", "resize")))
    wrapped = {each.operation for each in kernels if each.maps["IFM"].tiled}
    assert wrapped >= {Operation.CONVOLUTION, Operation.DEPTHWISE, Operation.MAX_POOL}
    assert any(each.upscale is Upscale.NEAREST and each.maps["OFM"].shape.height < 40 for each in kernels)
    assert any(each.weights and each.weights[0].region == 0 for each in kernels)
    in_place = kernels_of(stock(wide_model("extremes")))
    assert any(each.operation.elementwise and each.maps["IFM"] == each.maps["OFM"] for each in in_place)


def test_arms_api_addresses_a_wrapped_map_in_nhwc_as_we_do():
    from ethosu.vela import api, register_command_stream_util

    maps = [each.maps["IFM"] for each in kernels_of(rewritten(wide_model("table", "residual"))[0])]
    wrapped = [each for each in maps if each.tiled and not each.bricks]
    assert wrapped
    for each in wrapped:
        theirs = api.NpuFeatureMap()
        theirs.layout, theirs.shape = api.NpuLayout.NHWC, api.NpuShape3D(*each.shape)
        theirs.tiles = api.NpuTileBox(each.left_height, each.right_height, each.left_width, list(each.bases))
        strides = api.NpuShape3D(each.row_stride, each.column_stride, each.brick_stride)
        for at in product(range(each.shape.height), (0, each.shape.width - 1), (0, each.shape.depth - 1)):
            assert register_command_stream_util.get_address(theirs, strides, *at) == each.addresses()[at]


@pytest.mark.parametrize("word", [0x0001, 0x0013, 0x0132, 0x00030005])
def test_an_unknown_command_or_register_is_not_understood(word):
    compiled = stock(wide_model("extremes"))
    payload = compiled.payload(compiled.npu_ops[0])
    with pytest.raises(NotUnderstoodError, match="has the command"):
        decode(payload[:-8] + word.to_bytes(4, "little") + payload[-4:])
