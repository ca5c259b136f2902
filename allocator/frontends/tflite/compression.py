"""Reads which constants a model stores as indices into a table of values."""

import struct

from allocator.frontends.tflite.flatbuffer import COMPRESSED_SUBGRAPH, COMPRESSED_TENSOR, COMPRESSION, File


def compressed_tensors(metadata: File, subgraph: int) -> list[int]:
    """The indices that the metadata lists for a subgraph. The runtime ignores metadata that is damaged."""
    try:
        listing = metadata.follow(metadata.cells(metadata.root, COMPRESSION, "subgraphs")[subgraph])
        tables = metadata.tables(listing, COMPRESSED_SUBGRAPH, "tensors")
        return [metadata.number(table, COMPRESSED_TENSOR, "tensor") for table in tables]
    except (struct.error, IndexError):
        return []
