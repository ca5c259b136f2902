"""The seeded families of instances."""

import pytest

import allocator
from instances import generators, training

SEEDED = [
    generators.live_ranges,
    generators.layer_chain,
    generators.tiered_ranges,
    generators.conflict_lists,
    generators.randomly_wired,
    generators.weight_streaming,
]


@pytest.mark.parametrize(
    "generate", [*SEEDED, generators.parallel_branches, training.training_step, training.random_layers]
)
def test_the_seed_alone_decides(generate):
    assert generate(40, seed=1) == generate(40, seed=1) != generate(40, seed=2)


@pytest.mark.parametrize("generate", SEEDED)
@pytest.mark.parametrize("count", [1, 2, 34, 67])
def test_instances_have_the_length_asked_for_and_a_plan(generate, count):
    instance = generate(count)
    assert len(instance.ops or instance.tensors) == count
    assert allocator.solve(instance, objective="fit", reproducible=True).found


def test_the_direct_path_saves_cycles():
    kernels = [generators.tiled_matmul_add(1, direct=direct) for direct in (False, True)]
    around, direct = (allocator.solve(kernel, time_limit=2, reproducible=True).cycles for kernel in kernels)
    assert direct < around
