"""What the host knows of an agent's ACP session in one channel."""

import logging
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from orchestra.host.atomic_write import write_whole

log = logging.getLogger(__name__)


class Session(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    # It can be kept for as long as this stays the same.
    key: str
    # The preamble as the session knows it, changes included. Empty until it has been given one.
    preamble: str = ""
    # The id of the newest prompt that it is known to hold, and that prompt's turn.
    heard: int = 0
    turn: int | None = None
    # The agent's running total, as far as it has been charged to turns.
    cost_usd: float = 0


class SessionFile:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "session.json"

    def read(self) -> Session | None:
        with suppress(OSError, ValidationError):
            return Session.model_validate_json(self._path.read_bytes())
        return None

    def write(self, session: Session) -> None:
        """A full disk must not cost the reply. A record that is behind is also what a crash leaves."""
        try:
            write_whole(self._path, session.model_dump_json())
        except OSError as error:
            log.warning("Cannot write %s: %s. The session goes on.", self._path, error)

    def forget(self) -> None:
        self._path.unlink(missing_ok=True)
