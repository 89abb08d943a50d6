"""Turns a failed validation into a refusal that names each cause and its place."""

from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from orchestra.core.errors import Invalid
from orchestra.core.names import did_you_mean
from orchestra.protocol.programs import McpServer
from orchestra.protocol.runners import AcpRunner, ModelRunner, ScriptRunner, ScriptStep

M = TypeVar("M", bound=BaseModel)

_SHOWN = 10
_RUNNER_FIELDS = [
    name for model in (ModelRunner, AcpRunner, ScriptRunner, ScriptStep, McpServer) for name in model.model_fields
]


def validated(model: type[M], data: object, place: str = "") -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        faults = [_describe(model, fault, place) for fault in error.errors()[:_SHOWN]]
        more = error.error_count() - len(faults)
        raise Invalid("; ".join(faults) + (f"; and {more} more" if more else "")) from None


def unknown_field(name: str, known: list[str]) -> str:
    return f"unknown field{did_you_mean(name, known)}"


def _describe(model: type[BaseModel], fault: ErrorDetails, place: str) -> str:
    steps = list(fault["loc"])
    # A union adds its member's tag to the path; nobody typed that.
    if (
        steps[:1] == ["runner"]
        and steps[1:2] in (["model"], ["acp"], ["script"])
        and model.model_fields["runner"].discriminator
    ):
        del steps[1]
    for step in steps:
        if step not in ("<text>", "<table>", "[key]"):
            place += f"[{step}]" if isinstance(step, int) else f".{step[:64]}"
    match fault["type"]:
        case "extra_forbidden":
            cause = unknown_field(str(steps[-1]), list(model.model_fields) if len(steps) == 1 else _RUNNER_FIELDS)
        case "missing":
            cause = "is required"
        case "union_tag_not_found" | "union_tag_invalid":
            cause = 'needs a kind: "model", "acp" or "script"'
        case "model_type" | "model_attributes_type" | "dict_type":
            cause = "must be a table of fields (a JSON object)"
        case _:
            cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "must", 1)
    return f"{place.lstrip('.')}: {cause}" if place else cause
