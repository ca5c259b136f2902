"""Dynamic storage allocation: offsets in one pool, with lifetimes fixed. `solve` is the entry point.

- `first_fit/` gives the first plan, at any size.
- `exact/` finds and proves packings with little waste. It places buffers on the lowest segment of a skyline,
  prunes when that height plus the unplaced bytes exceeds the target, and learns a nogood from each failure.
  On long instances it works in one window of time after another.
- `breakout/` suits nearly full pools, pins, conflict lists and overlaps.
- `multistart.py` suits thousands of buffers and more.
- `fusing.py` and `intervals/` restate wide graphs with overlaps, and conflict lists, for the others.

The lower bounds are the largest load, the ends of pinned buffers, the heaviest clique found among listed
conflicts, and the sum of the leads along a chain of overlaps.
"""
