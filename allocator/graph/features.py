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
    VIEWS = auto()
    """Tensors may share bytes while both are live, so their sizes do not add up."""
    STRIPES = auto()
    """Ops may run a few rows at a time, so their tensors need never exist whole."""


WHOLE_TENSORS = Feature.CONTENTION | Feature.ACCUMULATORS
"""The features with which every live tensor has bytes of its own."""
WHOLE_OPS = WHOLE_TENSORS | Feature.VIEWS
"""The features with which every op runs whole."""
STRIPED_OPS = WHOLE_OPS | Feature.STRIPES
