"""The lifetime graph, and the tables that every search, bound and model reads from it."""
