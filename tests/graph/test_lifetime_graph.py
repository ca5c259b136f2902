import networkx as nx

from allocator import BufferNode, Instance, Op, Operand, PartNode, Path, Pool, Tensor, lifetime_graph


def streamed(slices):
    return Instance(
        pools=[Pool("sram"), Pool("flash", kind="constant")],
        paths=[Path("flash", "sram")],
        tensors=[Tensor("x", 8), Tensor("y", 8), Tensor("w", sum(slices), kind="constant", home="flash")],
        ops=[Op("conv", ["x", Operand("w", slices=slices)], ["y"])],
    )


def test_each_half_has_its_own_node_size_and_live_range():
    graph = lifetime_graph(streamed([10, 40, 30, 20, 5]))
    even, odd = (BufferNode("w", "sram", "conv", 1, half) for half in ("half0", "half1"))
    assert isinstance(graph, nx.DiGraph)
    assert graph.nodes[even] == {"size": 30, "live": (0, 5)}
    assert graph.nodes[odd] == {"size": 40, "live": (1, 4)}
    assert list(graph.successors(odd)) == [PartNode("conv", 1), PartNode("conv", 3)]
    assert list(graph.predecessors(odd)) == [BufferNode("w", "flash")]


def test_edges_say_what_fills_and_reads_each_buffer():
    graph = lifetime_graph(streamed([1, 1]))
    assert graph.edges[BufferNode("x", "sram"), PartNode("conv")]["kind"] == "reads"
    assert graph.edges[PartNode("conv", 1), BufferNode("y", "sram")]["kind"] == "writes"
    assert graph.edges[BufferNode("w", "flash"), BufferNode("w", "sram")]["kind"] == "copies"
    assert graph.edges[PartNode("conv", 0), PartNode("conv", 1)]["kind"] == "precedes"
    assert BufferNode("x", "flash") not in graph


def test_a_tensor_that_can_be_evicted_may_be_filled_again():
    instance = Instance(
        pools=[Pool("sram", capacity=64), Pool("dram", weight=0)],
        paths=[Path("sram", "dram"), Path("dram", "sram")],
        tensors=[Tensor("t", 8, home="sram")],
        ops=[Op("make", [], ["t"]), *(Op(name, [Operand("t", pools=["sram"])]) for name in "ab")],
    )
    nodes = lifetime_graph(instance).nodes
    assert nodes[BufferNode("t", "sram")]["fills"] == 3
    assert nodes[BufferNode("t", "dram")]["fills"] == 1


def test_live_ranges_list_only_the_conflicts_that_were_given():
    tensors = [Tensor(f"t{i}", 4, live=(0, 9)) for i in range(50)] + [Tensor("c", 4, conflicts=["t0", "c"])]
    graph = lifetime_graph(Instance(tensors=tensors))
    assert list(graph.edges) == [(BufferNode("c"), BufferNode("t0"))]
    assert graph.nodes[BufferNode("t7")] == {"size": 4, "live": (0, 9), "pools": ("scratch",)}
