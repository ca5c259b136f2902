"""`compare`, here and on executors."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from allocator import InputError, Instance, Op, Path, Pool, Tensor
from allocator.analysis.compare import compare
from instances import generators

INSTANCES = {
    "chain": generators.layer_chain(30),
    "too small": replace(generators.layer_chain(4), pools=[Pool("sram", capacity=1)]),
    "graph": Instance(
        pools=[Pool("sram"), Pool("flash", kind="constant")],
        paths=[Path("flash", "sram")],
        tensors=[Tensor("w", 8, kind="constant", home="flash"), Tensor("y", 4)],
        ops=[Op("f", ["w"], ["y"])],
    ),
}
PACKERS = ["auto", "greedy-by-size", "greedy-by-conflicts", "first-fit", "best-fit", "hill-climb"]


def untimed(rows):
    return [replace(row, seconds=0) for row in rows]


@pytest.fixture(scope="module")
def rows():
    return compare(INSTANCES, time_limit=60)


def test_each_instance_gets_auto_and_the_baselines_that_differ_on_it(rows):
    expected = [(name, solver) for name in INSTANCES for solver in PACKERS] + [
        ("graph", "greedy-prefetch"),
        ("graph", "greedy-evict"),
    ]
    assert [(row.instance, row.solver) for row in rows] == expected
    assert list(rows[0].to_dict()) == [
        "instance",
        "solver",
        "status",
        "peak",
        "cycles",
        "objective",
        "bound",
        "gap",
        "seconds",
    ]


def test_gaps_are_to_the_best_bound(rows):
    ours, *others = [row for row in rows if row.instance == "chain"]
    assert (ours.status, ours.gap) == ("optimal", 0)
    assert any(row.gap > 0 for row in others)
    for row in others:
        assert (row.bound, row.gap) == (ours.objective, (row.objective - ours.objective) / row.objective)
        assert (row.status == "optimal") == (row.gap == 0)


def test_a_run_without_a_plan_has_no_figures(rows):
    assert {(row.status, row.peak, row.gap) for row in rows if row.instance == "too small"} == {
        ("infeasible", None, None)
    }


def test_threads_give_the_same_rows(rows):
    with ThreadPoolExecutor(3) as threads:
        assert untimed(compare(INSTANCES, time_limit=60, executor=threads)) == untimed(rows)


def test_a_dask_cluster_gives_the_same_rows(rows, dask_executor):
    assert untimed(compare(INSTANCES, time_limit=60, executor=dask_executor)) == untimed(rows)


def test_a_list_of_instances_is_refused():
    with pytest.raises(InputError, match="map names"):
        compare(list(INSTANCES.values()))
