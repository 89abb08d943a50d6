"""Tells an agent what happened to its program's connections."""

from contextlib import suppress
from pathlib import Path

from orchestra.core.secrets.secret_masking import SecretMasker

LOG = "network.log"
LOG_BYTES = 256 * 1024
MOST_AT_ONCE = 10
_REMEMBERED = 1000


class Notices:
    """Adds each sentence once to a program's notices, and to a log that a coding agent can read while it works."""

    def __init__(self, context_folder: Path, masker: SecretMasker) -> None:
        self._log = context_folder / LOG
        self._masker = masker
        self._told: set[str] = set()
        self._notices: list[str] = []

    def send_to(self, notices: list[str]) -> None:
        """Moves the sentences so far to the notices of a process that has now started, and adds later ones there."""
        notices += self._notices
        self._notices = notices

    def tell(self, text: str) -> None:
        if (text := self._masker.whole(text)) in self._told or len(self._told) >= _REMEMBERED:
            return
        self._told.add(text)
        if len(self._notices) < MOST_AT_ONCE:
            self._notices.append(text)
        with suppress(OSError), self._log.open("a", encoding="utf-8", errors="replace") as log:
            if log.tell() > LOG_BYTES:
                log.truncate(0)
            log.write(f"{text}\n")
