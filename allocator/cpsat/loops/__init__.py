"""The CP-SAT model of a loop: modulo scheduling, with routes and rotating buffers.

Its constraints are stated as follows:

    A command starts at `stage * period + offset`                              multiplication_equality
    A value's buffer in a pool has one source, and an operand one buffer       exactly_one
    A reader at distance `d` starts, `d` periods later, after its data is in   enforced linear
    An engine's commands do not meet on the circle of offsets                  no_overlap, over two laps
    A pool holds the places of the buffers that are live                       cumulative, over two laps

It has no addresses and no events, so a solution may not pack. A variant gives each value bytes of its own.
"""
