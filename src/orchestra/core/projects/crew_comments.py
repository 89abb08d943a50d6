"""The rules for an agent's comment on a pull request: it gives no command, and it is not posted twice.

The forge is the only record that a crash cannot put out of step with the forge. So each comment has a hidden line
that says what it answers, with which words, and in which attempt of which turn.
"""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from orchestra.core.projects.own_comments import is_own, mark_as_own

_COMMAND = re.compile(r"\s*(/[a-z][\w-]*)(\s|$)", re.IGNORECASE)
_RECORD = re.compile(r"<!-- text (\w+) turn (\w+) attempt (\d{1,9}) -->")


def no_command(body: str) -> str:
    """Refuses a line such as `/merge`, which GitLab and many bots would obey with the token's rights."""
    for line in body.splitlines():
        if found := _COMMAND.match(line):
            raise ValueError(f"a line starts with {found[1][:40]}, which may be run as a command. Put it in backticks")
    return body


@dataclass(frozen=True, kw_only=True)
class CrewComment:
    body: str
    # The id of the comment that it answers, or empty.
    reply_to: str
    turn: int
    attempt: int

    @property
    def marked(self) -> str:
        text, turn = self._digests
        return mark_as_own(f"{self.body.rstrip()}\n\n<!-- text {text} turn {turn} attempt {self.attempt} -->")

    def is_among(self, bodies: Iterable[str]) -> bool:
        """Whether its place has the same words, or a comment from an earlier attempt, which a replay may reword."""
        text, turn = self._digests
        lines = (line for body in bodies if is_own(body) for line in body.splitlines())
        records = filter(None, map(_RECORD.fullmatch, lines))
        return any(it[1] == text or (it[2] == turn and int(it[3]) < self.attempt) for it in records)

    @property
    def _digests(self) -> list[str]:
        keys = (" ".join(self.body.split()), self.turn)
        return [hashlib.sha256(repr((self.reply_to, key)).encode()).hexdigest()[:12] for key in keys]
