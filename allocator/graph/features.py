"""The features of a graph that not every search, bound or prover knows.

Each of those declares the features that it supports, and is not run on a graph that has any other. So
a new feature is declined everywhere until someone has thought about it.
"""

from enum import Flag, auto


class Feature(Flag):
    CONTENTION = auto()
    """Commands that use a shared pool at once slow each other down."""
    ACCUMULATORS = auto()
    """An output must lie on an input."""
    MORE_BUFFERS = auto()
    """Slices may stream through more than two buffers, or through buffers in different pools."""
    VIEWS = auto()
    """Tensors may share bytes while both are live, so their sizes do not add up."""
    STRIPES = auto()
    """Ops may run a few rows at a time, so their tensors need never exist whole."""
    LOOP = auto()
    """The tasks are the body of a loop, whose plan is a software pipeline."""
    RECOMPUTATION = auto()
    """Tasks may run again, so a value need not stay in memory between its uses."""
    STRAY_WRITES = auto()
    """A task that may run again can write pools that its outputs' candidates lack, such as one that only
    some of the readers reach. No search does that, so nothing that the tables show is a proof."""


TWO_HALVES = Feature.CONTENTION | Feature.ACCUMULATORS
"""The features with which a stream has at most two halves, in one pool."""
WHOLE_TENSORS = TWO_HALVES | Feature.MORE_BUFFERS
"""The features with which every live tensor has bytes of its own."""
WHOLE_OPS = WHOLE_TENSORS | Feature.VIEWS
"""The features with which every op runs whole."""
STRIPED_OPS = WHOLE_OPS | Feature.STRIPES
REPEATED_OPS = STRIPED_OPS | Feature.RECOMPUTATION
"""The features with which the tables hold every plan that is no loop's."""
ANY_GRAPH = REPEATED_OPS | Feature.STRAY_WRITES
LOOPS = Feature.LOOP | Feature.ACCUMULATORS
"""The features that a loop can have."""
