"""Transforms: ways to restate a graph as another, whose schedules expand into schedules of the first."""
