"""Computes the difference between two texts."""

from difflib import SequenceMatcher

_CONTEXT = 2
# Matching lines takes more than quadratic time. A longer stretch of changes is shown as replaced whole.
_MATCHED_LINES = 1_000


def differences(before: str, after: str) -> str:
    """Returns the hunks of a unified diff, or an empty string if the texts are the same."""
    if before == after:
        return ""
    old, new = before.split("\n"), after.split("\n")
    head = _alike(old, new)
    tail = _alike(old[head:][::-1], new[head:][::-1])
    head, tail = max(head - _CONTEXT, 0), max(tail - _CONTEXT, 0)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if max(len(old), len(new)) > _MATCHED_LINES:
        hunks = [[("replace", 0, len(old), 0, len(new))]]
    else:
        hunks = [list(hunk) for hunk in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT)]
    lines = []
    for hunk in hunks:
        (_, old_from, _, new_from, _), (_, _, old_to, _, new_to) = hunk[0], hunk[-1]
        lines.append(f"@@ -{head + old_from + 1},{old_to - old_from} +{head + new_from + 1},{new_to - new_from} @@")
        for change, old_from, old_to, new_from, new_to in hunk:
            if change == "equal":
                lines += [f" {line}" for line in old[old_from:old_to]]
            else:
                lines += [f"-{line}" for line in old[old_from:old_to]] + [f"+{line}" for line in new[new_from:new_to]]
    return "\n".join(lines)


def _alike(old: list[str], new: list[str]) -> int:
    """Returns the number of leading lines that two lists have in common."""
    return next((place for place, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
