"""Translates between ACP's permission requests and Orchestra's, which say exactly what a call will do."""

from collections.abc import Callable, Iterator, Sequence
from difflib import unified_diff
from typing import Any

from acp import schema

from orchestra.core import limits
from orchestra.core.text.sizes import one_line
from orchestra.host.runners.acp.calls import AgentToolCall, as_text, dig
from orchestra.protocol.tool_calls import Permission

# The most lines that get a real diff, whose time can grow with the square of their number.
COMPARED_LINES = 3000


def describe(call: AgentToolCall, command: str, in_workspace: Callable[[str], bool]) -> Permission:
    """Builds the permission request for a tool call.

    A call that does not show its command is not treated as a command, so that no pattern can allow it by its title.
    """
    if command:
        folder = dig(call.arguments, "cwd")
        tool = f"Shell, in {folder}" if isinstance(folder, str) else "Shell"
        return Permission(effect="execute", tool=one_line(tool), action=command)
    tool = one_line(call.name or call.title or call.kind)
    paths = call.every_path
    inside = bool(paths) and all(map(in_workspace, paths))
    details = "\n".join(dict.fromkeys(filter(None, [call.title, *paths, as_text(call.arguments) or call.text])))
    if call.kind in ("edit", "delete", "move"):
        undiffed = [path for path in paths if path not in {diff.path for diff in call.diffs}]
        diff = "".join(line for diff in call.diffs for line in _diff(diff))
        action = diff + "".join(f"Also changes {path}\n" for path in undiffed) if diff else details
        return Permission(effect="edit", tool=tool, action=action, in_workspace=inside)
    if call.kind in ("read", "search"):
        return Permission(effect="read", tool=tool, action=details, in_workspace=inside)
    hints = [text[: limits.COMMAND_CHARS] for text in (call.title.strip("`"), call.argued_command) if text]
    # A request without a tool name cannot be allowed permanently, which here would allow every command.
    tool = "" if call.kind == "execute" or call.argued_command else tool
    return Permission(effect="other", tool=tool, action=details or call.name, hints=hints)


def choose(options: Sequence[schema.PermissionOption], *, accepted: bool) -> dict[str, Any]:
    """Builds the ACP answer that allows or rejects a call once. It picks the option by kind, because ids differ.

    It never picks "always": the program would stop asking, and no record would be kept.
    """
    for option in options:
        if option.kind == ("allow_once" if accepted else "reject_once"):
            return {"outcome": {"outcome": "selected", "optionId": option.option_id}}
    return {"outcome": {"outcome": "cancelled"}}


def _diff(diff: schema.FileEditToolCallContent) -> Iterator[str]:
    old, new = _lines(diff.old_text or ""), _lines(diff.new_text)
    path = one_line(diff.path, 4000)
    yield f"--- {path if old else '/dev/null'}\n+++ {path}\n"
    if len(old) + len(new) <= COMPARED_LINES:
        yield from list(unified_diff(old, new))[2:]
        return
    same = 0
    while same < min(len(old), len(new)) and old[same] == new[same]:
        same += 1
    old, new = old[same:], new[same:]
    while old and new and old[-1] == new[-1]:
        del old[-1], new[-1]
    yield f"@@ -{same + bool(old)},{len(old)} +{same + bool(new)},{len(new)} @@\n"
    yield from (*(f"-{line}" for line in old), *(f"+{line}" for line in new))


def _lines(text: str) -> list[str]:
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else []
