"""The exception of every check."""


class StreamFaultError(Exception):
    """A stream is unsafe, or does not compute what it should."""
