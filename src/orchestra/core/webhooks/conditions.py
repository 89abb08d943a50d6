"""A webhook's `when`: the values that a post must have to reach an agent.

Values are compared as text, so `42` equals `"42"` and `null` equals `"null"`. A form has only text, TOML has no null,
and senders disagree on whether an id is a number.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from orchestra.core import limits
from orchestra.core.projects.own_comments import is_own
from orchestra.core.webhooks.json_paths import as_text, values_at

Value = str | bool | int | float | None
Conditions = dict[str, Value | list[Value]]

# The path that stands for a forge's type of event, which is in a header and not in the body.
EVENT = "$event"
_PLAIN = re.compile(r"[\w$*./-]+")
# Where each forge's events about CI have their result.
_RESULTS = {
    "workflow_run": "workflow_run.conclusion",
    "workflow_job": "workflow_job.conclusion",
    "check_run": "check_run.conclusion",
    "check_suite": "check_suite.conclusion",
    "status": "state",
    "action_run_success": "run.status",
    "action_run_recover": "run.status",
    "pipeline": "object_attributes.status",
    "build": "build_status",
}
# A result that is not listed wakes the agent, so that a new kind of failure is not missed.
_NOT_FAILED = {
    "", "null", "success", "neutral", "skipped", "stale", "cancelled", "canceled", "canceling", "created", "pending",
    "preparing", "running", "manual", "scheduled", "waiting_for_resource", "waiting_for_callback",
}  # fmt: skip


def matches(when: Mapping[str, Any], data: object, event: str | None, *, wakes: bool) -> bool:
    """Whether every path leads to one of its allowed values. Of a list in the body, any one item will do.

    With no conditions, a webhook that `wakes` an agent takes all but a forge's ping and CI that has not failed. It
    never takes a comment that Orchestra wrote, or a crew would answer itself.
    """
    if wakes and event and _is_own_comment(data):
        return False
    if wakes and not when:
        return not _is_routine(data, event)
    return all(_holds(path, allowed, data, event) for path, allowed in when.items())


def has_failed(data: object, event: str | None) -> bool:
    """Whether it is a forge's event for CI that has failed."""
    return event == "action_run_failure" or (event in _RESULTS and not _is_routine(data, event))


def _is_own_comment(data: object) -> bool:
    texts = (text for path in ("comment.body", "object_attributes.note") for text in values_at(data, path))
    return any(isinstance(text, str) and is_own(text) for text in texts)


def _is_routine(data: object, event: str | None) -> bool:
    if path := _RESULTS.get(event or ""):
        # Gitea leaves out the conclusion of a run that has none yet. A body without the run is in some other format.
        has_run = any(values_at(data, path.partition(".")[0]))
        return has_run and as_text(next(values_at(data, path), None)) in _NOT_FAILED
    return event == "ping"


def _holds(path: str, allowed: object, data: object, event: str | None) -> bool:
    wanted = set(map(as_text, _items(allowed)))
    found = [event] if path == EVENT and event else values_at(data, path)
    return any(as_text(item) in wanted for value in found for item in _items(value))


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def tidy_conditions(given: object) -> Conditions:
    """Returns conditions keyed by whole paths, or raises ValueError. TOML reads `a.b = 1` as a table in a table."""
    if not isinstance(given, dict):
        raise ValueError('must be a table of paths and values, such as {"workflow_run.conclusion": "failure"}')
    when: Conditions = {}
    for path, allowed in _flattened(given, ""):
        if path in when:
            raise ValueError(f"{path!r} is given twice. Give it once, with a list of values")
        if len(when) == limits.WEBHOOK_CONDITIONS:
            raise ValueError(f"holds at most {limits.WEBHOOK_CONDITIONS} paths")
        _check(path, _items(allowed))
        when[path] = allowed
    return when


def _flattened(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if len(path := prefix + key.strip()) > limits.WEBHOOK_CONDITION_CHARS:
            raise ValueError(f"a path holds at most {limits.WEBHOOK_CONDITION_CHARS} characters")
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{path}.")
        else:
            yield path, value


def _check(path: str, values: list[object]) -> None:
    if not values or values == [{}]:
        raise ValueError(f'{path!r} needs a value, as in action = "opened"')
    if not path.isprintable() or "" in path.split(".") or path.startswith("$.") or re.search(r"\[(\d*|\*)\]", path):
        raise ValueError(f"{path!r} is not a path. Join keys and indexes with dots, as in commits.0.id")
    if len(values) > limits.WEBHOOK_CONDITION_VALUES:
        raise ValueError(f"{path!r} may have at most {limits.WEBHOOK_CONDITION_VALUES} values")
    for value in values:
        if not isinstance(value, Value) or (isinstance(value, float) and not math.isfinite(value)):
            raise ValueError(f"{path!r} must have a text, a number, true, false or null, or a list of those")
        if len(text := str(value)) > limits.WEBHOOK_CONDITION_CHARS or re.search("[\0\ud800-\udfff]", text):
            raise ValueError(f"a value of {path!r} must be text of at most {limits.WEBHOOK_CONDITION_CHARS} characters")


def without_null(when: Mapping[str, Any]) -> Conditions:
    """Returns the same conditions in a form that TOML can write."""

    def spelled(value: Any) -> Any:
        return list(map(spelled, value)) if isinstance(value, list) else "null" if value is None else value

    return {path: spelled(allowed) for path, allowed in when.items()}


def lines_of(when: Mapping[str, Any]) -> list[str]:
    """Writes each condition as the page shows it, and as its script reads it back."""
    return [f"{path if _PLAIN.fullmatch(path) else _json(path)} = {_json(allowed)}" for path, allowed in when.items()]


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
