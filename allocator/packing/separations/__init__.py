"""The rules between pairs of buffers, as adjacency lists."""
