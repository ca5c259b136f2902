"""ESP-NN's scratch and defects. No package ships its kernels, so the figures here are recorded.

They come from ESP-NN d45b843 under esp-tflite-micro 99f49e1, built by GCC 12 for 32-bit x86, with plain C in
place of the ESP32-S3's assembly. A kernel has a defect where it wrote past its scratch, or where its outputs
differed from the reference kernel's.
"""

import pytest

from allocator.frontends.tflite import esp_nn
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.scratch import requests_of
from tests.builders.tflite_builder import VALID, Net

OVERRUN, OVERREAD, PADDING = "overruns its scratch", "reads past its input", "pads with the wrong value"


def conv(*shape, **details):
    return lambda net: net.conv(net.input([1, *shape], "INT8", zero=5), 5, **details)


def depthwise(*shape, **details):
    return lambda net: net.depthwise(net.input([1, *shape], "INT8", zero=5), **details)


def softmax(*shape):
    def add(net):
        y = net.tensor(shape, "INT8", scale=2**-8, zero=-128)
        return net.op("SOFTMAX", [net.input(shape, "INT8")], [y], "Softmax", beta=1.0)

    return add


CASES = {
    "pointwise": (conv(6, 7, 16, taps=(1, 1)), [400], None),
    "pointwise, odd depth": (conv(6, 7, 11, taps=(1, 1)), [1072], None),
    "pointwise, few pixels": (conv(2, 3, 16, taps=(1, 1)), [144], None),
    "pointwise, strided": (conv(6, 7, 16, taps=(1, 1), stride=(2, 2)), [1012], None),
    "shallow": (conv(6, 7, 3), [308], None),
    "shallow and narrow": (conv(7, 2, 2, stride=(3, 3)), [308], OVERREAD),
    "padded": (conv(6, 7, 12), [3252], None),
    "unpadded": (conv(6, 7, 12, padding=VALID), [1524], None),
    "padded after": (conv(6, 8, 12, stride=(2, 2)), [2484], None),
    "padded unevenly": (conv(8, 8, 12, taps=(5, 5), stride=(2, 2)), [6612], OVERREAD),
    "dilated": (conv(8, 8, 12, taps=(2, 2), dilation=(3, 3)), [2896], None),
    "int4": (conv(6, 7, 12, type="INT4"), [540, 3252], None),
    "depthwise": (depthwise(6, 7, 16), [1312], None),
    "depthwise, unpadded": (depthwise(6, 7, 16, padding=VALID), [160], None),
    "depthwise, padded after": (depthwise(6, 8, 16, stride=(2, 2)), [1440], None),
    "depthwise, padded at the sides": (depthwise(3, 48, 16, stride=(3, 1)), [2560], OVERRUN),
    "depthwise, dilated": (depthwise(9, 9, 16, dilation=(2, 2), padding=VALID), [944], None),
    "depthwise, large": (depthwise(40, 40, 32), [4336], None),
    "depthwise, large and padded after": (depthwise(40, 40, 32, stride=(2, 2)), [4336], OVERRUN),
    "depthwise of 3": (depthwise(6, 7, 3), [32], None),
    "depthwise of 5": (depthwise(5, 7, 5), [1104], None),
    "depthwise of 8": (depthwise(6, 7, 8), [848], None),
    "depthwise of 24": (depthwise(6, 7, 24), [5216], None),
    "depthwise 5x5": (depthwise(6, 7, 16, taps=(5, 5)), [2176], None),
    "depthwise 5x5, large": (depthwise(40, 40, 16, taps=(5, 5)), [7232], PADDING),
    "depthwise 5x5, large and unpadded": (depthwise(40, 40, 16, taps=(5, 5), padding=VALID), [7232], None),
    "depthwise times 2": (depthwise(6, 7, 8, multiplier=2), [32], None),
    "depthwise times 4": (depthwise(6, 7, 3, multiplier=4), [500], None),
    "softmax": (softmax(3, 10), [40], None),
    "softmax of an image": (softmax(1, 2, 6, 10), [8], OVERRUN),
    "float": (lambda net: net.conv(net.input([1, 6, 7, 12]), 5), [], None),
}
"""Each op, with its requests and its defect on the S3."""


@pytest.mark.parametrize("name", CASES)
def test_requests_and_defects(name):
    add, requests, defect = CASES[name]
    net = Net()
    (op,) = load_model(net.build(add(net))).operators
    on_s3 = requests_of(op, {}, esp_nn.S3), esp_nn.defect(op, esp_nn.S3)
    generic = requests_of(op, {}, esp_nn.GENERIC), esp_nn.defect(op, esp_nn.GENERIC)
    assert on_s3 == (requests, defect)
    assert generic == (on_s3 if op.kind == "SOFTMAX" else (requests_of(op, {}, "reference"), None))
