"""Decides whether a model for an Ethos-U is compiled with Vela, or only estimated from its shapes."""

from collections.abc import Mapping
from dataclasses import replace

from allocator.base.errors import InputError, MissingExtraError
from allocator.formats.notes import with_notes
from allocator.frontends.ethos_u import vela
from allocator.frontends.ethos_u.system import why_unsupported
from allocator.problem.instance import Instance
from allocator.problem.plan import Plan
from allocator.problem.target import Target

RECORD = "ethos_u"
"""The key in an instance's `meta` that says what it was compiled for, or else why it was not."""


def why_estimated(target: Target, *, cascade: bool, other_compiler: str | None) -> Exception | None:
    """What to tell someone who asks for a model. `other_compiler` is a flag that Vela could not obey."""
    if reason := why_unsupported(target):
        return InputError(reason)
    if other_compiler:
        return InputError(f"{other_compiler} is for a compiler of your own; leave it out to write a model")
    try:
        vela.require()
    except (InputError, MissingExtraError) as error:
        return error
    return None if cascade else InputError("a model for an Ethos-U is written only with --cascade")


def with_refusal(instance: Instance, refusal: Exception, *, cascade: bool) -> Instance:
    """An estimated instance, with the reason why its plans cannot become a model."""
    is_missing = isinstance(refusal, MissingExtraError)
    if is_missing and cascade:
        instance = with_notes(instance, f"These ops are the model's own, and not Vela's, since {refusal}.")
    record = {"refusal": str(refusal), "needs_vela": is_missing}
    return replace(instance, meta={**(instance.meta or {}), RECORD: record})


def is_compiled(instance: Instance) -> bool:
    """Whether the instance was read from Vela's streams."""
    return bool(digest_of(instance))


def digest_of(instance: Instance) -> str:
    """The digest of the model from which a compiled instance was read."""
    return str(_record(instance).get("sha256", ""))


def is_velas_own(plan: Plan) -> bool:
    """Whether a plan stands for Vela's own file, which was written in place of ours."""
    return plan.found and plan.npu is not None and not plan.npu.rewritten


def refuse_if_estimated(instance: Instance) -> None:
    record = _record(instance)
    if record.get("needs_vela"):
        vela.require()
        raise InputError("the instance was imported without Vela; load the model again")
    if "refusal" in record:
        raise InputError(str(record["refusal"]))


def _record(instance: Instance) -> Mapping[str, object]:
    record = instance.meta.get(RECORD) if isinstance(instance.meta, dict) else None
    return record if isinstance(record, dict) else {}
