"""Rules for a project's checks: what their results prove, and how much of their output is shown."""

from collections.abc import Collection, Sequence
from typing import Protocol

MOST_CHECKS = 20
NAME_CHARS = 60
REASON_CHARS = 1_000
CHECK_S = 30 * 60.0
# The characters of output for one check and for all together, by whether they passed.
_OUTPUT_CHARS = {True: (1_500, 6_000), False: (6_000, 18_000)}


class CheckFacts(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def passed(self) -> bool: ...
    @property
    def exit_code(self) -> int | None: ...
    @property
    def output(self) -> str: ...


def is_proven(required: Collection[str], results: Sequence[CheckFacts]) -> bool:
    """Whether every check passed, and none of those named in `required` is missing."""
    return all(each.passed for each in results) and set(required) <= {each.name for each in results}


def headline(results: Sequence[CheckFacts], commit: str) -> str:
    failed, count = sum(not each.passed for each in results), len(results)
    if count == 1:
        return f"The check {'failed' if failed else 'passed'} on {commit}"
    return f"{failed} of {count} checks failed on {commit}" if failed else f"All {count} checks passed on {commit}"


def verdict(result: CheckFacts) -> str:
    if result.passed:
        return "passed"
    return "did not finish" if result.exit_code is None else f"failed with exit code {result.exit_code}"


def shown_outputs(results: Sequence[CheckFacts]) -> list[str]:
    """Returns the end of each output, so that all fit on one card and in one tool result."""
    outputs = []
    for result in results:
        for_one, for_all = _OUTPUT_CHARS[result.passed]
        alike = sum(each.passed == result.passed for each in results)
        outputs.append(end_of(result.output, min(for_one, for_all // alike)))
    return outputs


def end_of(text: str, chars: int) -> str:
    """Returns at most the last `chars` characters of a text, of which the first is an ellipsis if it was cut."""
    return text if len(text) <= chars else f"…{text[len(text) - chars + 1 :]}"[:chars]
