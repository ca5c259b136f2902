"""The layout of the runtime's own planner, as a plan."""

import pytest

from allocator.backends.tflm.stock import stock_layout
from allocator.checker import check_safety
from allocator.frontends.tflite.loading import load_model
from allocator.frontends.tflite.options import RuntimeOptions
from tests.builders import tflite_networks as networks
from tests.builders.tflite_builder import pack
from tests.builders.tflite_plans import plan_model
from tests.builders.tflite_row_networks import bottlenecks


@pytest.mark.parametrize(
    "network",
    [networks.branches, networks.with_variables, networks.with_if, networks.with_while, bottlenecks],
)
def test_it_is_a_safe_plan_whose_head_is_the_one_that_is_reported(network):
    data = network()
    data = data if isinstance(data, bytes) else pack(data.model)
    instance, plan = stock_layout(load_model(data), RuntimeOptions(kernels="cmsis-nn-dsp"))
    check_safety(instance, plan)
    assert plan.pools["arena"] == plan_model(data, kernels="cmsis-nn-dsp").plan.tflm.stock_head
