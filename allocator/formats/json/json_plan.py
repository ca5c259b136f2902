"""Plans to and from their JSON documents. Unknown keys are ignored; the checker judges the rest."""

from collections.abc import Mapping
from typing import Any, get_args

from allocator.base.errors import InputError
from allocator.formats.files import blaming
from allocator.formats.json import json_text
from allocator.formats.json.json_objects import check_version, kind_of, read_list
from allocator.problem import fields
from allocator.problem.instance import Weights
from allocator.problem.plan import Buffer, Command, CopyCommand, OpCommand, Plan, Status, figure

_integer = fields.whole(-(2**1000), 2**1000)
_integers = fields.many(_integer)
_names = fields.many(fields.name)


def _pair(value: object) -> object:
    pair = _integers(value)
    if len(pair) != 2:
        raise InputError("must be [start, end]")
    return pair


def _figure(value: object) -> object:
    if type(value) is int or type(value) is float:
        return value
    return figure(fields.real()(value))


def _pool_sizes(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"must be an object, not {kind_of(value)}")
    return {name: _integer(size) for name, size in value.items()}


def _weights(value: object) -> Weights:
    return Weights(**_read(value, {"peak": fields.real(), "cycles": fields.real()}))


def _read(value: object, rules: Mapping[str, fields.Rule], *required: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"it must be an object, not {kind_of(value)}")
    found = {}
    for key, rule in rules.items():
        if (item := value.get(key)) is not None:
            try:
                found[key] = rule(item)
            except InputError as error:
                if error.place or error.cause.startswith(repr(key)):
                    raise
                raise InputError(f"{key!r} {error.cause.removeprefix('it ')}") from None
        elif key in required:
            raise InputError(f"{key!r} is missing")
    return found


def _buffer(value: object) -> Buffer:
    return Buffer(**_read(value, _BUFFER, "name", "tensor", "pool", "offset", "size"))


def _command(value: object) -> Command:
    if isinstance(value, dict) and (value.get("op") is None) == (value.get("copy") is None):
        raise InputError("it needs either 'op' or 'copy'")
    if isinstance(value, dict) and value.get("op") is not None:
        return OpCommand(**_read(value, _OP))
    found = _read(value, _COPY, "from", "to")
    return CopyCommand(
        tensor=found.pop("copy"), source=found.pop("from"), destination=found.pop("to"), **found
    )


_BUFFER = {
    "name": fields.name,
    "tensor": fields.name,
    "pool": fields.name,
    "offset": _integer,
    "size": _integer,
    "live": _pair,
}
_TIMED = {"waits": _integers, "engine": fields.name, "start": _integer, "end": _integer}
_OP = {"op": fields.name, "part": _integer, "inputs": _names, "outputs": _names, **_TIMED}
_COPY = {"copy": fields.name, "from": fields.name, "to": fields.name, "slice": _pair, **_TIMED}
_PLAN: dict[str, fields.Rule] = {
    "status": fields.one_of(*get_args(Status)),
    "reason": fields.text,
    "space": fields.text,
    "weights": _weights,
    "objective": _figure,
    "bound": _figure,
    "peak": _figure,
    "cycles": _integer,
    "pools": _pool_sizes,
    "buffers": lambda value: tuple(read_list(value, "buffers", _buffer)),
    "commands": lambda value: tuple(read_list(value, "commands", _command)),
}


def parse(data: bytes | str, file: str = "") -> Plan:
    with blaming(file):
        return from_document(json_text.parse(data))


def from_document(document: object) -> Plan:
    """A plan that lists buffers but gives no status is taken as `feasible`."""
    check_version(document)
    if isinstance(document, dict) and not document.keys() & {"status", "buffers"}:
        raise InputError("this is not a plan: it has neither 'status' nor 'buffers'")
    found: dict[str, Any] = {"status": "feasible", **_read(document, _PLAN)}
    return Plan(**found)


def render(plan: Plan) -> str:
    return json_text.render(plan.to_dict())
