"""The order that ops must keep because they change what others use."""

from collections import defaultdict
from collections.abc import Hashable, Iterable


class Hazards:
    """The last writer of each place, and its readers since, as ops are recorded in program order.

    >>> hazards = Hazards()
    >>> hazards.record("fill", [], ["x"]), hazards.record("sum", ["x"], []), hazards.record("add_", [], ["x"])
    ([], ['fill'], ['fill', 'sum'])
    """

    def __init__(self) -> None:
        self._writers: dict[Hashable, str] = {}
        self._readers = defaultdict[Hashable, list[str]](list)

    def record(self, op: str, reads: Iterable[Hashable], writes: Iterable[Hashable]) -> list[str]:
        """Adds an op, and returns the earlier ones that it must follow."""
        earlier = []
        for place in reads:
            earlier.append(self._writers.get(place, op))
            self._readers[place].append(op)
        for place in writes:
            earlier += [self._writers.get(place, op), *self._readers.pop(place, ())]
            self._writers[place] = op
        return [each for each in dict.fromkeys(earlier) if each != op]
