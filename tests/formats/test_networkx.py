"""Each form of NetworkX graph gives the instance that one would write out in full."""

import copy

import networkx as nx
import pytest

from allocator.base.errors import AllocatorWarning, InputError
from allocator.formats.networkx import from_networkx
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.objective import Weights
from allocator.problem.workload import Op, Operand, Tensor


def built(kind, nodes, edges, **attributes):
    graph = kind(**attributes)
    graph.add_nodes_from(nodes.items())
    graph.add_edges_from(edges)
    return graph


def test_nodes_for_tensors_and_nodes_for_ops():
    graph = built(
        nx.DiGraph,
        {"x": {"size": "1K"}, "f": {"kind": "op", "cycles": 9}, "y": {"size": 8, "kind": "tensor"}, "g": {}},
        [("x", "f", {"passes": 2}), ("f", "y"), ("f", "g")],
        pools=[{"name": "sram"}],
    )
    before = copy.deepcopy(nx.to_dict_of_dicts(graph)), copy.deepcopy(dict(graph.nodes))
    assert from_networkx(graph, objective=Weights(peak=1)) == Instance(
        pools=[Pool("sram")],
        tensors=[Tensor("x", 1024), Tensor("y", 8)],
        ops=[Op("f", [Operand("x", passes=2)], ["y"], cycles=9), Op("g", after=["f"])],
        objective=Weights(peak=1),
    )
    assert (nx.to_dict_of_dicts(graph), dict(graph.nodes)) == before


def test_a_node_for_each_layer_and_its_result():
    graph = built(
        nx.DiGraph, {0: {"size": 4}, 1: {"size": 8, "cycles": 5}, 2: {"size": 2}}, [(0, 1), (0, 2), (1, 2)]
    )
    assert from_networkx(graph, pools=[Pool("p")]) == Instance(
        pools=[Pool("p")],
        tensors=[Tensor("0", 4), Tensor("1", 8), Tensor("2", 2)],
        ops=[Op("1", ["0"], ["1"], cycles=5), Op("2", ["0", "1"], ["2"])],
    )


def test_tensors_on_edges():
    edges = [("f", "g", {"size": 4, "tensor": "t"}), ("f", "h", {"tensor": "t"}), ("g", "h", {"size": 2})]
    assert from_networkx(nx.MultiDiGraph(edges)) == Instance(
        tensors=[Tensor("t", 4), Tensor("g->h", 2)],
        ops=[Op("f", [], ["t"]), Op("g", ["t"], ["g->h"]), Op("h", ["t", "g->h"])],
    )


def test_live_ranges_and_conflicts():
    timed = built(nx.DiGraph, {"a": {"size": 4, "live": (0, 2)}}, [])
    assert from_networkx(timed).tensors == (Tensor("a", 4, live=(0, 2)),)
    interference = built(nx.Graph, {name: {"size": 4} for name in "abc"}, [("a", "b")])
    assert [tensor.conflicts for tensor in from_networkx(interference).tensors] == [("b",), ("a",), ()]


def test_other_attributes_are_named_in_a_warning():
    with pytest.warns(AllocatorWarning, match="'colour'"):
        from_networkx(built(nx.DiGraph, {"x": {"size": 4, "colour": "red"}}, []))


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        ({"x": {"size": 4, "alignmnet": 8}}, [], "did you mean 'alignment'"),
        ({"x": {"alignment": 8}}, [], "but no 'size'"),
        ({1: {"size": 4}, "1": {"size": 4}}, [], "two nodes print as '1'"),
        ({}, [("f", "g")], "no node or edge has a 'size'"),
        ({"a": {"size": 4}, "b": {"size": 4}}, [("a", "b"), ("b", "a")], "cycle"),
        (
            {},
            [("f", "g", {"tensor": "t", "size": 1}), ("f", "h", {"tensor": "t", "size": 2})],
            "another 'size'",
        ),
    ],
)
def test_a_graph_that_makes_no_instance_is_refused(nodes, edges, message):
    with pytest.raises(InputError, match=message):
        from_networkx(built(nx.DiGraph, nodes, edges))
