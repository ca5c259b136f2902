"""Lower bounds where outputs may overlap inputs: the largest load, and the sum of leads along a chain.

In a chain of ops that all overlap, each output starts its lead below its input:

    x0        [=========]
    x1     [=========]            So either some op in the chain does without its overlap, or the
    x2  [=========]               pool holds the whole stair, and whatever is live throughout.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from allocator.native.arrays import IntArray
from allocator.packing.layout import Layout

_MOST_LINKS = 1000


class _Overlap(NamedTuple):
    """All that one output may do with one input, which is live with it from `start` to `end`."""

    output: int
    input: int
    start: int
    end: int
    lead: int
    """The least by which the output starts below the input, if they overlap."""
    only_in_place: bool


def sharing_bound(layout: Layout, grain: int, loads: IntArray, most_slack: IntArray) -> int:
    """A lower bound on the size of a pool that has in-place pairs.

    `loads` count whole grains and no sharing, and the top may end `most_slack` short of a grain.
    """
    packing = layout.packing
    sizes = packing.sizes + -packing.sizes % grain
    links = _links(layout, grain)
    by_output: defaultdict[int, list[_Overlap]] = defaultdict(list)
    for link in links:
        by_output[link.output].append(link)
    pairs = {(link.output, link.input) for link in links}
    size_list = sizes.tolist()

    def saving(group: Sequence[_Overlap]) -> int:
        inputs = {link.input for link in group}
        apart = len(group) < 2 or not (
            any(each in packing.gaps for each in inputs)
            or any(link.input in inputs for each in inputs for link in by_output.get(each, ()))
        )
        return _most_shared(group, size_list, apart)

    changes = np.zeros(len(loads) + 1, dtype=np.int64)
    savings = {}
    for output, group in by_output.items():
        savings[output] = saving(group)
        changes[min(link.start for link in group)] -= savings[output]
        changes[max(link.end for link in group)] += savings[output]
    needs = loads + changes[:-1].cumsum() - most_slack
    bound = int(needs.max())
    # What the pool needs if just this overlap is not taken.
    costs = {
        link: int(needs[link.start])
        + savings[link.output]
        - saving([each for each in by_output[link.output] if each != link])
        for link in links
        if (link.input, link.output) not in pairs
        and link.output not in packing.gaps
        and link.input not in packing.gaps
        and len(by_output[link.output]) <= 8
    }
    dearest = sorted((link for link in costs if costs[link] > bound), key=lambda link: -costs[link])
    unshared = _unshared_ranges(layout, links)
    for chain in _chains(dearest[:_MOST_LINKS]):
        chain_costs = np.array([costs[link] for link in chain])
        bound = _stair_bound(chain, chain_costs, sizes, unshared, most_slack, bound)
    return bound


def _links(layout: Layout, grain: int) -> list[_Overlap]:
    starts, ends = (each.tolist() for each in layout.hulls)
    leads: defaultdict[tuple[int, int], list[int | None]] = defaultdict(list)
    for output, input_, lead in layout.packing.sharings:
        leads[output, input_].append(lead)
    links = []
    for (output, input_), options in leads.items():
        start, end = max(starts[output], starts[input_]), min(ends[output], ends[input_])
        if start < end and output != input_:
            least = min(option or 0 for option in options)
            links.append(_Overlap(output, input_, start, end, least + -least % grain, set(options) == {None}))
    return links


def _most_shared(group: Sequence[_Overlap], sizes: Sequence[int], apart: bool) -> int:
    """The most bytes that an output has in common with its inputs. Inputs `apart` have none in common."""
    if not group:
        return 0
    size = sizes[group[0].output]
    in_place = [sizes[link.input] for link in group if link.only_in_place]
    shared = max(in_place, default=0) if apart else sum(in_place)
    shared += sum(sizes[link.input] for link in group if not link.only_in_place and link.lead < size)
    return max(min(shared, size - min(link.lead for link in group)), 0)


def _unshared_ranges(layout: Layout, links: Sequence[_Overlap]) -> tuple[IntArray, IntArray]:
    """For each buffer, sections in which it holds all its bytes and can overlap nothing that is live."""
    starts, ends = (each.tolist() for each in layout.hulls)
    for link in links:
        starts[link.output] = max(starts[link.output], link.end)
        ends[link.input] = min(ends[link.input], link.start)
    for buffer in layout.packing.gaps:
        ends[buffer] = 0
    return np.array(starts), np.array(ends)


def _chains(links: Sequence[_Overlap]) -> Iterator[list[_Overlap]]:
    """Runs of links, forward in time, in which each output is the next input. Earlier links join first."""
    making = {link.output: link for link in reversed(links)}
    following: dict[_Overlap, _Overlap] = {}
    for link in links:
        before = making.get(link.input)
        if before is not None and before.start < link.start:
            following.setdefault(before, link)
    inner = set(following.values())
    for link in following:
        if link not in inner:
            chain = [link]
            while chain[-1] in following:
                chain.append(following[chain[-1]])
            yield chain


def _stair_bound(
    chain: Sequence[_Overlap],
    costs: IntArray,
    sizes: IntArray,
    unshared: tuple[IntArray, IntArray],
    most_slack: IntArray,
    bound: int,
) -> int:
    """The best bound from any stretch of the chain."""
    outputs, inputs, times, _, leads, _ = np.array(chain, dtype=np.int64).T
    drops = leads.cumsum()
    # Against the first input's offset, where the higher of each link's two buffers ends.
    tops = np.maximum(sizes[inputs] - (drops - leads), sizes[outputs] - drops)
    since, until = unshared
    around = np.flatnonzero((since < until) & (since <= times[-1]) & (until > times[0]))
    first_link = np.searchsorted(times, since[around])
    ends, weights = until[around], sizes[around]
    for last in range(1, len(chain)):
        if costs[last] <= bound:
            continue
        throughout = np.zeros(len(chain), dtype=np.int64)
        np.add.at(throughout, first_link, weights * (ends > times[last]))
        stairs = np.maximum.accumulate(tops[last::-1]) + drops[last] + throughout.cumsum()[last::-1]
        stairs -= np.maximum.accumulate(most_slack[times[last::-1]])
        bound = max(bound, int(np.minimum(stairs, np.minimum.accumulate(costs[last::-1])).max()))
    return bound
