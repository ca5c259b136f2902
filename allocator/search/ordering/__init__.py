"""The order of ops with the least peak memory.

The graph is split into segments at the ops that every other op must precede or follow. A segment that
contains the peak is searched exhaustively if it has few parallel branches. Otherwise it is annealed: a move
shifts an op, and with it those that must stay before or after it. The bound is a minimum cut between an op's
ancestors and its descendants.
"""
