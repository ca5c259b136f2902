"""Every released signature, attribute and flag still works. `public_interface.json` lists them.

After adding to the interface, run this file as a program to add to that list.
"""

import inspect
import json
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

import pytest

import allocator
from allocator import executorch

RELEASED = Path(__file__).parents[1] / "data" / "public_interface.json"
COMMANDS = ("solve", "check", "convert", "compare", "pareto", "targets", "schema")


def callable_facts(item):
    if isinstance(item, type):
        inherited = set(dir(BaseException) + dir(tuple))
        yield from (f".{name}" for name in dir(item) if name[0] != "_" and name not in inherited)
        yield from (f"is {b.__name__}" for b in item.__mro__[1:-1] if b.__name__[0] != "_")
        if issubclass(item, BaseException) and not inspect.isfunction(item.__init__):
            return
    for position, each in enumerate(inspect.signature(item).parameters.values()):
        place = "" if each.kind == each.KEYWORD_ONLY else f"{position}: "
        plain = (
            isinstance(each.default, int | str | tuple | None) and each.default != allocator.Instance().pools
        )
        yield (
            place
            + each.name
            + ("" if each.default is each.empty else f"={each.default!r}" if plain else "=...")
        )


def flag_facts(command):
    parser = ArgumentParser()
    import_module(f"allocator.cli.{command}").declare(parser)
    for action in parser._actions:
        for name in action.option_strings or [action.dest.upper()]:
            yield name + (" (no value)" if action.nargs == 0 else "")
            yield from (f"{name} {choice}" for choice in action.choices or ())


def interface():
    named = {name: getattr(allocator, name) for name in allocator.__all__}
    named["executorch.plan_memory"] = executorch.plan_memory
    named["executorch.planning_pass"] = executorch.planning_pass
    defined = {n: item for n, item in named.items() if inspect.isclass(item) or inspect.isfunction(item)}
    facts = {name: list(callable_facts(item)) for name, item in defined.items()}
    return facts | {f"allocator {command}": list(flag_facts(command)) for command in COMMANDS}


@pytest.mark.parametrize(("name", "facts"), json.loads(RELEASED.read_text()).items())
def test_what_was_released_is_still_there(name, facts):
    now = interface()[name]
    assert [fact for fact in facts if fact not in now] == []
    required = [fact for fact in now if fact not in facts and fact[0] not in ".-" and "=" not in fact]
    assert required == [], "a new argument needs a default"


if __name__ == "__main__":
    released = json.loads(RELEASED.read_text())
    merged = {name: list(dict.fromkeys(released.get(name, []) + now)) for name, now in interface().items()}
    lines = [f"  {json.dumps(name)}: {json.dumps(facts)}" for name, facts in (released | merged).items()]
    RELEASED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
