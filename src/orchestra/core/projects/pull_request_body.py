"""Writes a pull request's body: the results of the project's checks, and then the agent's description.

The results come first, because a description could hide what follows it with a comment or a fence that it leaves open.
"""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass

from orchestra.core.projects.checks import CheckFacts, end_of, headline, verdict

# GitHub's limit is 65,536 characters, and the other forges' are higher.
BODY_CHARS = 65_000
_MARK = "orchestra:checks"
_START, _END = f"<!-- {_MARK} -->", f"<!-- /{_MARK} -->"
_CUT = "\n\n[The rest did not fit.]"


@dataclass(frozen=True)
class Proof:
    commit: str
    results: Sequence[CheckFacts]
    # Why the agent published although a check failed.
    reason: str = ""
    # The host's sentences about the run, such as that a check failed before it passed.
    notes: Sequence[str] = ()


def pull_request_body(description: str, proof: Proof | None, current: str = "") -> str:
    """Returns the whole body to send. `current` is the body of the open pull request, if there is one.

    An empty description keeps the current one. Earlier results are never kept, since they are of another commit.
    """
    words = _without_proof(description) or _without_proof(current)
    if proof is None or not proof.results:
        return words
    chars = max(len(each.output) for each in proof.results)
    while len(section := _section(proof, chars)) + len(words) + 2 > BODY_CHARS and chars:
        chars //= 2
    if len(words) > (room := BODY_CHARS - len(section) - 2):
        words = words[: room - len(_CUT)] + _CUT
    return f"{section}\n\n{words}".rstrip()


def _without_proof(body: str) -> str:
    before, _, rest = body.partition(_START)
    _, closed, after = rest.partition(_END)
    # A marker that is left could later pair up with a real one.
    return (before + (after if closed else rest)).replace(_START, "").replace(_END, "").strip("\r\n")


def _section(proof: Proof, output_chars: int) -> str:
    is_green = all(each.passed for each in proof.results)
    where = "Orchestra ran the project's checks in a clean checkout of that commit."
    parts = [f"{'✅' if is_green else '❌'} **{headline(proof.results, proof.commit)}.** {where}"]
    if not is_green:
        parts += ["A person approved publishing it anyway. The agent gave this reason:", _fenced(proof.reason)]
    parts += [f"<p><code>{html.escape(note)}</code></p>" for note in proof.notes]
    for result in proof.results:
        summary = f"<summary><code>{html.escape(result.name)}</code> {verdict(result)}</summary>"
        output = end_of(result.output, output_chars)
        shown = _fenced(output) if output else "The output did not fit." if result.output else "No output."
        parts += [f"<details{'' if result.passed else ' open'}>{summary}", shown, "</details>"]
    return "\n\n".join([_START, *(part.replace(_MARK, _MARK.replace(":", " ")) for part in parts), _END])


def _fenced(text: str) -> str:
    """Quotes a text as a code block that it cannot close, so that it mentions nobody and links to nothing.

    The block is indented, because GitLab takes a line that starts with a slash for a command.
    """
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join(f"  {line}" for line in [f"{fence}text", *text.splitlines(), fence])
