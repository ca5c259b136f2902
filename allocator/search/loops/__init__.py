"""Searches and bounds for loops: routes, software pipelining by decomposition, and local search.

1. Each value gets the cheapest tree of copies, at prices that rise with each engine's load.
2. The body is scheduled as if engines were unlimited, cut into stages of several lengths, and list-scheduled.
3. CP-SAT chooses routes, stages and the interval together, and proves the steady state.
4. Local search moves commands, and adds or removes places, by the true cycles of the loop's trips.
"""
