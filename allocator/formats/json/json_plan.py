"""Plans to and from their JSON documents. Unknown keys are ignored; the checker judges the rest."""

from dataclasses import replace

from allocator.base.errors import InputError
from allocator.formats.files import error_context
from allocator.formats.json import json_text
from allocator.formats.json.json_objects import check_version, read
from allocator.problem.plan import Plan


def parse(data: bytes | str, file: str = "") -> Plan:
    with error_context(file):
        return from_document(json_text.parse(data))


def from_document(document: object) -> Plan:
    """Reads a plan. One that lists buffers but gives no status is taken as `feasible`."""
    check_version(document)
    if isinstance(document, dict) and not document.keys() & {"status", "buffers", "pipeline"}:
        raise InputError("this is not a plan: it has neither 'status' nor 'buffers'")
    if isinstance(document, dict) and document.get("status") is None:
        document = {**document, "status": "feasible"}
    return read(Plan, document, strict=False)


def render(plan: Plan) -> str:
    document = replace(plan, buffers=(), explanation=None).to_dict()
    if plan.found and plan.buffers:
        document["buffers"] = plan.columns
    return json_text.render(document, nested=("pipeline", "rewrite"))
