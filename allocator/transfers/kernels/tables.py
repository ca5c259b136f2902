"""A graph and its chip as flat arrays, for the kernels that schedule it.

A *use* is an operand of an op or, after all of those, a kept tensor's need to end in its home.
A table by X and pool has the entry for (x, pool) at `x * pools + pool`. Each `first_*` array
has one more entry than its owners, and gives the range of another array that belongs to each.
"""

from collections.abc import Mapping, Sequence

from allocator.native.arrays import ints


class ScheduleTables:
    def __init__(self, counts: Mapping[str, int], arrays: Mapping[str, Sequence[int]]) -> None:
        self.pools = counts["pools"]
        self.engines = counts["engines"]
        self.ops = counts["ops"]
        self.tensors = counts["tensors"]
        self.uses = counts["uses"]
        self.most_slots = counts["most_slots"]
        self.most_steps = counts["most_steps"]
        self.ticks_per_cycle = counts["ticks_per_cycle"]

        self.capacity = ints(arrays["capacity"])  # by pool; -1 where the load does not matter
        self.path_engine = ints(arrays["path_engine"])  # by pool and pool

        self.op_engine = ints(arrays["op_engine"])
        self.first_part = ints(arrays["first_part"])
        self.compute = ints(arrays["compute"])  # by part
        self.first_use = ints(arrays["first_use"])
        self.first_output = ints(arrays["first_output"])  # by op: the use at which its outputs begin
        self.first_before = ints(arrays["first_before"])
        self.before = ints(arrays["before"])  # the ops that must precede each op
        self.first_after = ints(arrays["first_after"])
        self.after = ints(arrays["after"])
        self.first_overlap = ints(arrays["first_overlap"])
        self.overlaps = ints(arrays["overlaps"])  # triples: output use, input use, lead

        self.size = ints(arrays["size"])  # by tensor
        self.grain = ints(arrays["grain"])  # by tensor and pool: what sizes round up to
        # By tensor: 1 if it is there from the start, 2 if it also stays throughout.
        self.at_start = ints(arrays["at_start"])
        self.end_use = ints(arrays["end_use"])  # by tensor; -1 if it has none
        # By tensor: where its tables by pool and pool begin in the next three.
        self.routes_at = ints(arrays["routes_at"])
        self.next_hop = ints(arrays["next_hop"])  # -1 if there is no route
        self.route_cycles = ints(arrays["route_cycles"])
        self.hop_cycles = ints(arrays["hop_cycles"])

        self.use_tensor = ints(arrays["use_tensor"])
        # By use and pool: where its parts begin in `traffic`; -1 if out of reach.
        self.traffic_at = ints(arrays["traffic_at"])
        self.traffic = ints(arrays["traffic"])
        # By use: the pool to copy into when no copy is within reach.
        self.fetch_to = ints(arrays["fetch_to"])
        # By use: where its entries begin in `streams`; -1 if it is not sliced.
        self.streams_at = ints(arrays["streams_at"])
        # The sizes of both halves, then each slice's cycles by pool and pool.
        self.streams = ints(arrays["streams"])
