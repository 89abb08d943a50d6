"""Finds the answer that an agent gave before its last tool calls.

Text before a call is narration. But models often answer first, then tidy up their status or notes, and then have
nothing left to say.
"""

import re
from collections.abc import Collection, Iterable, Sequence

from orchestra.core import limits
from orchestra.core.turns.states import is_pass

# The tools whose results cannot change an answer.
BOOKKEEPING = frozenset(
    {"set_status", "todo_add", "todo_update", "todo_remove", "memory_save", "memory_delete", "attach_file"}
)
# The tools that bookkeeping may need first. Text before them is no answer, but an earlier answer stands.
LOOKUPS = frozenset({"todo_list", "memory_search"})

_ANNOUNCEMENT = re.compile(r"(?:(?:ok|okay|sure|now|first)[,.!]? )?let(?: me|'s|’s) (?!know)[^.!?\n]*[.…:]*", re.I)
_CLOSING = re.compile(
    r"\b(?:done|finished|completed?|updated|saved|noted|ready|above|all set|status|idle|let me know"
    r"|(?:any|no)thing (?:else|more|further)|that(?: is|'s|’s) (?:all|it))\b",
    re.IGNORECASE,
)
_CLOSING_CHARS = 200


def earlier_answer(steps: Iterable[tuple[str, Collection[str]]]) -> list[str]:
    """Returns the texts that only bookkeeping has followed. Each step is a text, and the tools called after it."""
    texts: list[str] = []
    for text, tools in steps:
        if not (BOOKKEEPING | LOOKUPS).issuperset(tools):
            texts = []
        elif is_pass(text):
            texts = [text]
        elif LOOKUPS.isdisjoint(tools) and text.strip() and not _ANNOUNCEMENT.fullmatch(text.strip()):
            texts = [*(each for each in texts if each != text and not is_pass(each)), text]
    return texts


def whole_reply(earlier: Sequence[str], last: str, *, is_a_report: bool) -> tuple[str, Sequence[str]]:
    """Returns a turn's reply, and those of the `earlier` texts that it takes in.

    They stand in for an empty last text. A report also keeps them before a PASS or a mere closing remark, because the
    Secretary is told nothing of the narration.
    """
    said = "" if is_a_report and is_pass(last) else last.strip()
    if said:
        earlier = [text for text in earlier if text.strip() not in said and not is_pass(text)]
        is_a_remark = len(said) < sum(map(len, earlier)) or (len(said) <= _CLOSING_CHARS and _CLOSING.search(said))
        if is_pass(said) or not (is_a_report and is_a_remark):
            return last, []
    if not earlier:
        return last, []
    return "\n\n".join(filter(None, [*map(str.strip, earlier), said]))[: limits.MESSAGE_CHARS], earlier
