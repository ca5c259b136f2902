"""Builds small ONNX models."""

import os

import numpy as np
from onnx import TensorProto, helper, numpy_helper

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Before any test imports onnxruntime.

node = helper.make_node


def value(name, shape=None, element_type=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element_type, shape)


def constant(name, values, dtype=np.int64):
    return numpy_helper.from_array(np.asarray(values, dtype), name)


def weights(name, *shape):
    return constant(name, np.zeros(shape), np.float32)


def model(nodes, inputs, outputs, constants=(), *, opset=21, declared=(), functions=()) -> bytes:
    """An output may be just a name, which leaves its type to inference."""
    outputs = [helper.make_empty_tensor_value_info(o) if isinstance(o, str) else o for o in outputs]
    graph = helper.make_graph(nodes, "model", inputs, outputs, constants, value_info=declared)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("acme", 1)]
    if any(n.domain == "com.microsoft" for n in nodes):
        opsets.append(helper.make_opsetid("com.microsoft", 1))
    built = helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10)
    return built.SerializeToString()


def classifier(batch, channels=64) -> bytes:
    """A convolution, a residual block and a dense layer on 3x16x16 images."""
    nodes = [
        node("Conv", ["image", "stem.weights"], ["stem"], "stem", pads=[1] * 4, strides=[2, 2]),
        node("Relu", ["stem"], ["active"], "relu"),
        node("Conv", ["active", "block.weights"], ["block"], "block", pads=[1] * 4),
        node("Add", ["block", "active"], ["sum"], "add"),
        node("MaxPool", ["sum"], ["pooled"], "pool", kernel_shape=[8, 8]),
        node("Flatten", ["pooled"], ["features"], "flatten"),
        node("Gemm", ["features", "dense.weights"], ["scores"], "dense", transB=1),
    ]
    constants = [
        weights("stem.weights", channels, 3, 3, 3),
        weights("block.weights", channels, channels, 3, 3),
        weights("dense.weights", 10, channels),
    ]
    return model(nodes, [value("image", [batch, 3, 16, 16])], [value("scores", [batch, 10])], constants)


def example_model() -> bytes:
    """The manual's `model.onnx`."""
    return classifier(1)
