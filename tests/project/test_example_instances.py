"""Each example in instances/ shows what its description says."""

from functools import cache
from pathlib import Path

import pytest

import allocator

FOLDER = Path(__file__).parents[2] / "instances"


@cache
def solved(name, target=None):
    instance = allocator.load(FOLDER / f"{name}.json", target=target)
    return instance, allocator.solve(instance, time_limit=1, workers=1, reproducible=True)


def hops(plan):
    pools = {buffer.name: buffer.pool for buffer in plan.buffers}
    copies = [command for command in plan.commands if isinstance(command, allocator.CopyCommand)]
    return {(copy.tensor, pools[copy.source], pools[copy.destination]) for copy in copies}


@pytest.mark.parametrize(
    ("name", "peak"),
    [("live_ranges", 1024), ("gaps", 5120), ("conflicts", 768), ("order", 8960), ("in_place", 4352)],
)
def test_the_least_peak(name, peak):
    _, plan = solved(name)
    assert (plan.status, plan.peak) == ("optimal", peak)


def test_the_fast_pool_goes_to_what_is_read_most():
    pools = {buffer.name: buffer.pool for buffer in solved("two_pools")[1].buffers}
    assert pools == {"frame": "sram", "patches": "tcm", "sums": "tcm"}


def test_two_halves_hide_all_copies_but_the_first():
    _, plan = solved("double_buffer")
    assert (plan.status, plan.peak, plan.cycles) == ("optimal", 4 * 2048, 64 + 2048 + 15000)


def test_the_skip_connection_is_spilled():
    assert hops(solved("spill")[1]) == {("x", "sram", "dram"), ("x", "dram", "sram")}


def test_the_cache_is_updated_where_it_lies_and_streamed():
    _, plan = solved("kv_cache")
    assert plan.pools["dram"] == 256 * 1024
    assert [b.size for b in plan.buffers if (b.tensor, b.pool) == ("updated", "sram")] == [8192, 8192]


def test_the_wide_tensors_become_rings():
    _, plan = solved("cascade")
    assert {b.name: b.ring for b in plan.buffers if b.ring} == {"wide": 3, "filtered": 1, "narrow": 1}
    assert plan.peak == 4 * 1536 + 256 + 4096 + 256


def test_what_does_not_fit_is_explained():
    _, plan = solved("does_not_fit")
    assert (plan.status, plan.explanation.op, plan.explanation.bytes_short) == ("infeasible", "project", 4096)


def test_the_network_double_buffers_its_pointwise_weights():
    _, plan = solved("keyword_spotting")
    halved = {buffer.tensor for buffer in plan.buffers if buffer.name.endswith(".half1")}
    assert halved == {f"pointwise{block}.weights" for block in (1, 2, 3)}


def test_the_direct_path_is_chosen_and_saves_time():
    a2, a5 = (solved("matmul_add", f"ascend-{chip}")[1] for chip in ("a2", "a5"))
    assert ("l0c", "gm") in {hop[1:] for hop in hops(a2)}
    assert ("l0c", "ub") in {hop[1:] for hop in hops(a5)}
    assert a5.cycles < 0.8 * a2.cycles
