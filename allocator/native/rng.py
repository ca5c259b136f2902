"""Seeded random numbers that are the same on every machine, compiled or not."""

import cython

COMPILED: bool = cython.compiled


class Rng:
    """A 32-bit xorshift generator (Marsaglia, 2003)."""

    def __init__(self, seed: int) -> None:
        self.state: int = (seed * 2654435761 + 88172645) % 4294967295 + 1
        with cython.nogil:
            for _ in range(8):
                self.next()

    def next(self) -> int:
        """A number in [1, 2**32)."""
        state = self.state
        state ^= (state & 0x7FFFF) << 13
        state ^= state >> 17
        state ^= (state & 0x7FFFFFF) << 5
        self.state = state
        return state

    def below(self, limit: int) -> int:
        """A number in [0, limit), for a limit under 2**31."""
        return (self.next() * limit) >> 32

    def uniform(self) -> float:
        """A number in (0, 1)."""
        return self.next() / 4294967296.0
