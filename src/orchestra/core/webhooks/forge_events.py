"""Summarises an event of GitHub, Gitea, Forgejo or GitLab in a few lines.

Anyone with the webhook's address can send anything, so each field may be missing, of the wrong type, or very long.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from orchestra.core.text.counts import counted
from orchestra.core.text.sizes import quoted
from orchestra.core.webhooks import forge_layouts
from orchestra.core.webhooks.json_outline import clipped, outline
from orchestra.core.webhooks.json_paths import as_text, values_at

# Forgejo also sends Gitea's header, and both send GitHub's.
_HEADERS = {
    "x-forgejo-event": "Forgejo",
    "x-gitea-event": "Gitea",
    "x-github-event": "GitHub",
    "x-gitlab-event": "GitLab",
}
_FIELD = re.compile(r"\{([^{}:]+)(?::(\w+))?\}")
_FIELD_CHARS = 200
_QUOTE_CHARS = 600
_QUOTE_LINES = 12
_OUTLINE_CHARS = 800
_COMMITS = 5
_NAMES = 8
# What every event repeats, and the first line already names.
_COMMON = {"action", "object_kind", "repository", "project", "sender", "user", "organization", "installation"}


@dataclass(frozen=True)
class ForgeEvent:
    forge: str
    # One word, such as `pull_request`.
    type: str


def event_of(headers: Mapping[str, str], data: object) -> ForgeEvent | None:
    """Returns the event that a request's headers announce, if any. Their names must be in lower case."""
    for header, forge in _HEADERS.items():
        if named := headers.get(header, "").strip():
            if forge == "GitLab":
                # The header is vaguer than the body: "System Hook" stands for many events.
                named = _filled("{object_kind|event_name}", data) or named.removesuffix(" Hook")
            return ForgeEvent(forge, re.sub(r"[^a-z0-9_]+", "_", named[:60].lower()))
    return None


def summary_of(event: ForgeEvent, data: object) -> str:
    layouts = forge_layouts.GITLAB if event.forge == "GitLab" else forge_layouts.GITHUB
    lines = [_line(line, data) for line in layouts.get(event.type, ())]
    if event.type in ("push", "tag_push"):
        lines += _push(data)
    lines += _failures(event, data)
    details = list(filter(None, lines)) or [*outline(data, _OUTLINE_CHARS, _is_noise)]
    return "\n".join([f"{event.forge} {event.type} {_line(forge_layouts.HEADLINE, data, ' ')}".strip(), *details])


def _push(data: object) -> Iterator[str]:
    for field, verb in (("before", "Created"), ("after", "Deleted")):
        if set(_filled(f"{{{field}}}", data)) == {"0"}:
            yield f"{verb} the {'tag' if _filled('{ref}', data).startswith('refs/tags/') else 'branch'}."
    commits = [each for each in values_at(data, "commits.*") if isinstance(each, dict)]
    if commits:
        # A forge lists only some commits of a large push. Gitea starts with the newest, and the others end with it.
        total = _filled("{total_commits_count|total_commits}", data)
        yield counted(int(total) if total.isdecimal() else len(commits), "commit") + ":"
        is_newest_first = commits[0].get("id") == _filled("{after}", data)
        newest = commits[:_COMMITS][::-1] if is_newest_first else commits[-_COMMITS:]
        yield from (f"- {_line(forge_layouts.COMMIT, each, ' ')}" for each in newest)
        changed = (path for kind in ("added", "modified", "removed") for path in values_at(commits, f"*.{kind}.*"))
        if files := list(dict.fromkeys(path for path in changed if isinstance(path, str))):
            yield f"{counted(len(files), 'file')}: {clipped(', '.join(files[:100]), _FIELD_CHARS)}"
    else:
        yield _filled("At {head_commit.id:sha} {head_commit.message:title}", data)
    yield _filled("{compare|compare_url}", data)


def _failures(event: ForgeEvent, data: object) -> Iterator[str]:
    """Names the steps of a job, or the jobs of a pipeline, that failed."""
    for noun, path in (("steps", "workflow_job.steps.*"), ("jobs", "builds.*")):
        parts = (each for each in values_at(data, path) if isinstance(each, dict))
        failed = (each for each in parts if each.get("conclusion") == "failure" or each.get("status") == "failed")
        if names := _filled("{*.name:all}", list(islice(failed, _NAMES + 1))):
            yield f"Failed {noun}: {names}"
    # GitLab gives a reason even for a job that has not failed.
    if event.type == "build" and _filled("{build_status}", data) == "failed":
        yield _filled("Reason: {build_failure_reason}", data)


def _is_noise(key: str) -> bool:
    return key in _COMMON or key in ("node_id", "gravatar_id") or (key.endswith("_url") and key != "html_url")


def _line(layout: str, data: object, separator: str = ", ") -> str:
    return separator.join(filter(None, (_filled(piece, data) for piece in layout.split("; "))))


def _filled(piece: str, data: object) -> str:
    """Returns a piece of a layout with its fields filled in, or nothing if one of them has no value."""
    fields = {field[0]: _field(field[1], field[2], data) for field in _FIELD.finditer(piece)}
    return "" if None in fields.values() else _FIELD.sub(lambda field: fields[field[0]] or "", piece)


def _field(paths: str, style: str | None, data: object) -> str | None:
    values = (value for path in paths.split("|") for value in values_at(data, path))
    if style == "flag":
        return "" if next(values, None) is True else None
    texts = (text.strip() for value in values if value is not None and (text := as_text(value)) and not text.isspace())
    if not (found := list(islice(texts, _NAMES + 1 if style == "all" else 1))):
        return None
    match style:
        case "sha":
            # Zeros stand for no commit, as before a branch's first push.
            return clipped(found[0][:10], 10) if found[0].strip("0") else None
        case "title":
            return clipped(found[0].partition("\n")[0], _FIELD_CHARS // 2)
        case "quote":
            return _quoted(found[0])
    return clipped(", ".join([*found[:_NAMES], *(["…"] if found[_NAMES:] else [])]), _FIELD_CHARS)


def _quoted(text: str) -> str:
    lines = [line.rstrip() for line in text[:_QUOTE_CHARS].splitlines() if line.strip()]
    is_cut = len(text) > _QUOTE_CHARS or len(lines) > _QUOTE_LINES
    return quoted("\n".join(lines[:_QUOTE_LINES])) + "…" * is_cut
