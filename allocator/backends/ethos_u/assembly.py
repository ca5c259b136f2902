"""Writes a plan's streams, sizes and offsets into the file that Vela made."""

import struct
from collections.abc import Mapping
from typing import NamedTuple

from allocator.backends.ethos_u.checks.equivalence import Claim
from allocator.backends.ethos_u.lowering import lowered
from allocator.backends.ethos_u.waits import synchronised
from allocator.backends.tflm.table import table_of
from allocator.frontends.ethos_u.commands import ARENA, CACHE
from allocator.frontends.ethos_u.compiled import STREAM_INPUT, Compiled
from allocator.frontends.ethos_u.graph import StreamGraph
from allocator.frontends.ethos_u.stream import encode
from allocator.frontends.tflite.flatbuffer import METADATA, ROOT, SUBGRAPH, TENSOR, File
from allocator.frontends.tflite.model import PLAN_NAME, aligned
from allocator.frontends.tflite.resizing import with_buffers
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan


class Assembled(NamedTuple):
    """A rewritten model, and which of Vela's kernels each of its own stands for."""

    compiled: Compiled
    claims: Mapping[tuple[int, int], Claim]


def assembled(graph: StreamGraph, instance: Instance, plan: Plan) -> Assembled:
    """The model with the plan's streams and offsets, which is not yet checked."""
    stock, payloads, claims = graph.compiled, {}, {}
    for position, steps in lowered(graph, instance, plan).items():
        stream = synchronised(steps, graph.system.npu)
        payloads[position] = encode(stock.streams[position].header, stream.commands)
        for index, step in stream.steps.items():
            claims[position, index] = Claim(step.layer, step.first_element)
    offsets = dict(stock.offsets)
    for storage, version in graph.last.items():
        start = plan.buffer_named[graph.names[version]].offset
        offsets |= {(0, index): start + offset for index, offset in storage.tensors.items()}
    # The arena comes last, since Vela gives it the cache's tensor too if there is no cache.
    regions = [region for region in (CACHE, ARENA) if region in graph.system.pools]
    sizes = {region: aligned(plan.pools.get(graph.system.pools[region].name, 0)) for region in regions}
    return Assembled(Compiled(rebuilt(stock, payloads, sizes, table_of(stock.model, offsets))), claims)


def rebuilt(
    stock: Compiled, payloads: Mapping[int, bytes], sizes: Mapping[int, int], table: list[int]
) -> bytes:
    """Vela's file with other streams by position, sizes by region, and offsets."""
    file = File(bytearray(stock.data))
    tensors = file.tables(file.tables(file.root, ROOT, "subgraphs")[0], SUBGRAPH, "tensors")
    lengths = {
        tensor.index: size for region, size in sizes.items() for tensor in stock.region_tensors(region)
    }
    buffers = {}
    for position, payload in payloads.items():
        index = stock.npu_ops[position].given_inputs[STREAM_INPUT].index
        lengths[index] = len(payload)
        buffers[file.number(tensors[index], TENSOR, "buffer")] = payload
    for index, length in lengths.items():
        struct.pack_into("<i", file.data, file.cells(tensors[index], TENSOR, "shape")[-1], length)
    for entry in file.tables(file.root, ROOT, "metadata"):
        if file.contents(entry, METADATA, "name") == PLAN_NAME.encode():
            words = bytes(stock.model.metadata[PLAN_NAME][:12]) + struct.pack(f"<{len(table)}i", *table)
            buffers[file.number(entry, METADATA, "buffer")] = words
    return with_buffers(file, buffers)
