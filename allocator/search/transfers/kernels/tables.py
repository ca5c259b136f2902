"""A graph and its chip as flat arrays, for the kernels that schedule it.

A *use* is an operand of an op or, after all of those, a kept tensor's need to end in its home.
A table by X and pool has the entry for (x, pool) at `x * pools + pool`. Each `first_*` array
has one more entry than its owners, and gives the range of another array that belongs to each.
"""

from collections.abc import Mapping, Sequence

from allocator.native.arrays import ints, reals


class ScheduleTables:
    def __init__(
        self,
        counts: Mapping[str, int],
        arrays: Mapping[str, Sequence[int]],
        busy: Mapping[str, Sequence[float]],
    ) -> None:
        self.pools = counts["pools"]
        self.engines = counts["engines"]
        self.ops = counts["ops"]
        self.tensors = counts["tensors"]
        self.uses = counts["uses"]
        self.most_slots = counts["most_slots"]
        self.most_steps = counts["most_steps"]
        self.most_waits = counts["most_waits"]
        self.shared_pools = counts["shared_pools"]
        self.ticks_per_cycle = counts["ticks_per_cycle"]

        self.capacity = ints(arrays["capacity"])  # by pool; -1 where the load does not matter
        self.room = ints(arrays["room"])  # by pool: the end of its offsets
        self.base = ints(arrays["base"])
        self.burst = ints(arrays["burst"])
        self.port = ints(arrays["port"])  # by pool: its number among the shared pools, or -1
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
        # By op: its cycles if all its views are shared; -1 if its sharings are not views.
        self.shared_cycles = ints(arrays["shared_cycles"])

        self.first_sharing = ints(arrays["first_sharing"])
        self.sharing_input = ints(arrays["sharing_input"])  # a use
        self.sharing_output = ints(arrays["sharing_output"])
        self.sharing_distance = ints(arrays["sharing_distance"])
        self.sharing_saved = ints(arrays["sharing_saved"])
        self.sharing_exact = ints(arrays["sharing_exact"])
        self.sharing_required = ints(arrays["sharing_required"])
        self.sharing_allowed = ints(arrays["sharing_allowed"])  # by sharing and pool

        self.size = ints(arrays["size"])  # by tensor
        self.grain = ints(arrays["grain"])  # by tensor and pool: what sizes round up to
        self.pin = ints(arrays["pin"])  # by tensor; -1 if it has none
        # By tensor and pool: whether a copy there can serve all its uses, where it is best spilled to
        # from there (-1 if nowhere), and what it takes to bring it back.
        self.serves_all = ints(arrays["serves_all"])
        self.spill_to = ints(arrays["spill_to"])
        self.reload_cycles = ints(arrays["reload_cycles"])
        # By tensor: 1 if it is there from the start, 2 if it also stays throughout.
        self.at_start = ints(arrays["at_start"])
        self.end_use = ints(arrays["end_use"])  # by tensor; -1 if it has none
        # By tensor: where its tables by pool and pool begin in the next three.
        self.routes_at = ints(arrays["routes_at"])
        self.next_hop = ints(arrays["next_hop"])  # -1 if there is no route
        self.route_cycles = ints(arrays["route_cycles"])
        self.hop_cycles = ints(arrays["hop_cycles"])

        self.use_tensor = ints(arrays["use_tensor"])
        self.consumed_by = ints(arrays["consumed_by"])  # by use: the output that must overwrite it, or -1
        self.lies_with = ints(arrays["lies_with"])  # by use: an earlier one whose pool it must take, or -1
        # By use and pool: bit n says that it can stream through n buffers, and bit 0 that it can be whole.
        self.modes = ints(arrays["modes"])
        # By use and pool: the next pool in which a buffer of the same stream can lie, which may be that one.
        self.next_bank = ints(arrays["next_bank"])
        # By use and pool: where its parts begin in `traffic`; -1 if out of reach.
        self.traffic_at = ints(arrays["traffic_at"])
        self.traffic = ints(arrays["traffic"])
        self.busy = reals(busy["operands"])  # beside `traffic`
        self.busy_per_byte = reals(busy["bytes"])  # by pool: read, then write
        # By use: the pool to copy into when no copy is within reach.
        self.fetch_to = ints(arrays["fetch_to"])
        # By use: where its entries begin in `streams`; -1 if it is not sliced.
        self.streams_at = ints(arrays["streams_at"])
        # Where its entries begin in `stream_cycles`, where its buffers' sizes begin here, and each slice's
        # size. Those of the buffers are for a stream of one, then of two, and so on.
        self.streams = ints(arrays["streams"])
        self.stream_cycles = ints(arrays["stream_cycles"])  # by pool, pool and slice
