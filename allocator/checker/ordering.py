"""Which commands are sure to have ended before another starts, whatever the real timing is."""

from collections.abc import Mapping, Sequence


class Ordering:
    """Each command has a vector clock: for every other engine, the last command sure to have ended."""

    def __init__(self) -> None:
        self.engines: list[str] = []
        self.starts: list[int] = []
        self.ends: list[int] = []
        self._clocks: list[Mapping[str, int]] = []
        self._latest: dict[str, int] = {}

    def append(self, engine: str, waits: Sequence[int], cycles: int) -> None:
        previous = self._latest.get(engine)
        clock = {} if previous is None else self._clocks[previous]
        if waits:
            clock = dict(clock)
            for waited in sorted(waits, reverse=True):
                if clock.get(self.engines[waited], -1) < waited:
                    for other, ended in (*self._clocks[waited].items(), (self.engines[waited], waited)):
                        clock[other] = max(clock.get(other, -1), ended)
        start = max((self.ends[other] for other in (previous, *waits) if other is not None), default=0)
        self._latest[engine] = len(self.engines)
        self.engines.append(engine)
        self.starts.append(start)
        self.ends.append(start + cycles)
        self._clocks.append(clock)

    def follows(self, later: int, earlier: int) -> bool:
        engine = self.engines[earlier]
        return engine == self.engines[later] or self._clocks[later].get(engine, -1) >= earlier
