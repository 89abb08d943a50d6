"""Fills in a coding agent's form (an ACP elicitation) by asking a human one question for each field."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from acp import schema

from orchestra.host.runners.acp.calls import dig
from orchestra.host.runners.interface import CardDecision
from orchestra.protocol.tool_calls import Question

Ask = Callable[[Question], Awaitable[CardDecision]]

MOST_FIELDS = 20
TRIES = 3
DECLINED = {"action": "decline"}
_YES_OR_NO = {"type": "boolean"}
_HINTS = {"integer": "Answer with a whole number.", "number": "Answer with a number."}
# The suffixes of the free-text field that Claude Code and Codex put after a choice. One card takes either answer.
_OWN_WORDS = ("_custom", "_note")


async def fill_in(form: schema.CreateFormSessionElicitationRequest, ask: Ask) -> dict[str, Any]:
    properties = form.requested_schema.properties or {}
    fields = {name: field.model_dump(by_alias=True, exclude_none=True) for name, field in properties.items()}
    if not fields:
        agreed = await _answer(form.message, _YES_OR_NO, ask, own_words=False)
        return {"action": "accept", "content": {}} if agreed and agreed[0] else DECLINED
    spare = {
        name: name + end
        for name, field in fields.items()
        for end in _OWN_WORDS
        if _choices(field) and name + end in fields and name + end not in (form.requested_schema.required or ())
    }
    asked = [name for name in fields if name not in spare.values()]
    if len(asked) > MOST_FIELDS:
        return DECLINED
    content = {}
    for name in asked:
        field = fields[name]
        label = field.get("title") or (name if len(asked) > 1 else "")
        text = "\n\n".join(dict.fromkeys(map(str, filter(None, [form.message, label, field.get("description")]))))
        if (answer := await _answer(text, field, ask, own_words=name in spare)) is None:
            return DECLINED
        value, fits = answer
        content[name if fits else spare[name]] = value
    return {"action": "accept", "content": content}


async def _answer(text: str, field: dict[str, Any], ask: Ask, *, own_words: bool) -> tuple[Any, bool] | None:
    """Asks a human for a field's value. Returns the answer and whether the field accepts it, or None without one."""
    options = list(_choices(field))
    hint = "You can name several, with commas." if field["type"] == "array" else _HINTS.get(field["type"], "")
    question = "\n\n".join(filter(None, [text, hint]))
    for tried in range(TRIES):
        again = "That answer does not fit. " if tried else ""
        decision = await ask(Question(question=again + question, options=options))
        if not decision.accepted:
            break
        with suppress(ValueError, KeyError):
            return _value(decision.text.strip(), field), True
        if own_words:
            return decision.text, False
    return None


def _choices(field: dict[str, Any]) -> dict[str, Any]:
    """Returns a field's allowed values by their labels."""
    if field["type"] == "boolean":
        return {"Yes": True, "No": False}
    listing = field.get("items", field)
    titled = [*(dig(listing, "oneOf") or ()), *(dig(listing, "anyOf") or ())]
    return {str(value): value for value in dig(listing, "enum") or ()} | {
        str(dig(option, "title")): dig(option, "const") for option in titled
    }


def _value(text: str, field: dict[str, Any]) -> Any:
    choices = {label.casefold(): value for label, value in _choices(field).items()}
    if field["type"] == "array":
        labels = [text] if text.casefold() in choices else text.split(",")
        return [choices[label.strip().casefold()] if choices else label.strip() for label in labels]
    if choices:
        return choices[text.casefold()]
    if field["type"] not in _HINTS:
        return text
    number = int(text) if field["type"] == "integer" else float(text)
    if not -math.inf < number < math.inf or not field.get("minimum", number) <= number <= field.get("maximum", number):
        raise ValueError(text)
    return number
