"""Short forms of the long names that converters give to tensors."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from allocator.base.text import shortened

SHORT_ENOUGH = 32
_SEPARATORS = "/._"
_LEAST_PART = 10
"""A shorter prefix is not worth dropping, and a shorter rest would not say which tensor it is."""


def short_names(names: Iterable[str]) -> dict[str, str]:
    """A short form of each name, which no other of these names has.

    A long name loses the leading scopes that most of its kind share and, if it is still too long, its middle.
    Pass all the names of an instance, so that each is shortened alike wherever it is shown.

    >>> scope = "MobilenetV1/MobilenetV1"
    >>> [*short_names([f"{scope}/Conv2d_1/Relu6", f"{scope}/Conv2d_2/Relu6", "input"]).values()]
    ['...Conv2d_1/Relu6', '...Conv2d_2/Relu6', 'input']
    """
    short = {name: name for name in names}
    unscoped = dict(_without_shared_scopes([name for name in short if len(name) > SHORT_ENOUGH]))
    taken = set(short)
    for forms in ({name: shortened(rest) for name, rest in unscoped.items()}, unscoped):
        users = Counter(forms.values())
        for name, form in forms.items():
            if short[name] == name and users[form] == 1 and form not in taken:
                short[name] = form
                taken.add(form)
    return short


def _without_shared_scopes(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each name, less the scopes that it shares with most of the names that start as it does."""
    families = defaultdict[tuple[str, str], list[str]](list)
    for name in names:
        separator = next((each for each in _SEPARATORS if each in name), "/")
        families[separator, name.partition(separator)[0]].append(name)
    for (separator, _), family in families.items():
        shared, sharers = dict.fromkeys(family, 0), family
        while len(sharers) > max(1, len(family) / 2):
            by_next_scope = defaultdict[str, list[str]](list)
            for name in sharers:
                if 0 < (end := name.find(separator, shared[name]) + 1) <= len(name) - _LEAST_PART:
                    by_next_scope[name[shared[name] : end]].append(name)
            scope, sharers = max(by_next_scope.items(), key=lambda each: len(each[1]), default=("", []))
            if len(sharers) > max(1, len(family) / 2):
                shared |= {name: shared[name] + len(scope) for name in sharers}
        for name, length in shared.items():
            yield name, f"...{name[length:]}" if length >= _LEAST_PART else name
