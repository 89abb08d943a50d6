"""Puts a check's annotations and the end of its log into text for an agent."""

from collections.abc import Callable
from textwrap import indent

from orchestra.core.text.sizes import one_line
from orchestra.core.text.terminal import as_last_drawn, without_terminal_codes
from orchestra.git.forges.feedback import check_item
from orchestra.git.forges.interface import Check, Forge

LOG_CHARS = 16_000
ANNOTATIONS = 20
ANNOTATION_CHARS = 600
# Jobs of different workflows may share a name.
NAMESAKES = 3


def checks_named(checks: list[Check], name: str) -> list[Check]:
    """Returns the checks of that name, or else those with it in their names. If any has failed, only those have."""
    wanted = _plain(name)
    found = [it for it in checks if _plain(it.name) == wanted] or [it for it in checks if wanted in _plain(it.name)]
    return [it for it in found if it.state == "failed"] or found


async def check_output(forge: Forge, checks: list[Check], mask: Callable[[str], str]) -> str:
    """`mask` is applied before any cut, which could leave half a secret that no longer matches."""
    parts, shown = [], checks[:NAMESAKES]
    for check in shown:
        annotations, log = await forge.job_output(check) if check.job else ([], "")
        parts.append(check_item(check))
        if annotations:
            lines = [f"- {one_line(mask(each), ANNOTATION_CHARS)}" for each in annotations[:ANNOTATIONS]]
            more = [f"[{len(annotations) - ANNOTATIONS:,} more left out.]"] if annotations[ANNOTATIONS:] else []
            parts.append("\n".join(["## Annotations", *lines, *more]))
        end = _end(mask(without_terminal_codes(log)), LOG_CHARS // len(shown))
        parts.append(f"## End of the log\n{indent(end, '    ')}" if end else f"{forge.api.name} has no log of it.")
    if checks[NAMESAKES:]:
        parts.append(f"[{len(checks) - NAMESAKES:,} more checks match.]")
    return "\n\n".join(parts)


def _plain(name: str) -> str:
    return " ".join(name.casefold().split())


def _end(log: str, chars: int) -> str:
    """Returns the last lines that fit."""
    log = as_last_drawn(log).strip("\n")
    if len(log) <= chars:
        return log
    end = log[-chars:]
    return "[…]\n" + (end.partition("\n")[2] or end)
