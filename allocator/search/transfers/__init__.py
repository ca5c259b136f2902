"""Schedules a graph: its order, pools, copies and double buffers first, and addresses second."""
