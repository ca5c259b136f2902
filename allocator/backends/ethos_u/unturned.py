"""Keeps the graph of a model as it came, beside that of the model with time along the height.

Only the second can cascade, but the NPU is slower on one column than on one row, and Vela lowers some
layers less well there. So `solve` searches both, and a plan may be for either.
"""

from dataclasses import replace
from hashlib import sha256
from typing import Any

from allocator.backends.ethos_u.routing import RECORD
from allocator.base.errors import InvalidPlanError
from allocator.checker import check
from allocator.formats.files import error_context
from allocator.formats.json import json_instance, json_text
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan

_KEY = "unturned"


def with_unturned(instance: Instance, other: Instance) -> Instance:
    kept = {"beside": _digest(instance), "instance": json_instance.render(other)}
    return replace(instance, meta={**instance.meta, RECORD: {**instance.meta[RECORD], _KEY: kept}})


def unturned(instance: Instance) -> Instance | None:
    """The other graph on the instance's hardware, unless its owner has changed a tensor or an op."""
    meta: Any = instance.meta
    match meta:
        case {"ethos_u": {"unturned": {"beside": beside, "instance": str(text)}}}:
            if beside != _digest(instance):
                return None
            with error_context(f"meta.{RECORD}.{_KEY}"):
                other = json_instance.parse(text)
            return replace(instance, tensors=other.tensors, ops=other.ops, meta=other.meta)
    return None


def is_plan_of(instance: Instance, plan: Plan) -> bool:
    """Whether a plan is valid for the graph. Only the checker can tell, since both may have its names."""
    try:
        check(instance, plan)
    except InvalidPlanError:
        return False
    return True


def _digest(instance: Instance) -> str:
    document = json_instance.to_document(instance)
    return sha256(
        json_text.render({key: document.get(key) for key in ("tensors", "ops")}).encode()
    ).hexdigest()
