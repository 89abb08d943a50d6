"""Turning a stream's bytes into text that may be stored."""

import codecs
import re

from orchestra.core.redaction import Redactor

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_HALF_A_COLOUR = re.compile(r"\x1b(\[[0-9;?]{0,40})?\Z")


class Masker:
    """Holds back whatever the next read could complete: a character, a colour code or a secret."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    @property
    def held(self) -> str:
        """As it would be given out if the stream ended here."""
        return self._redactor.broken_off(_HALF_A_COLOUR.sub("", self._held))

    def feed(self, chunk: bytes) -> str:
        # Colours go first, since one in the middle of a secret would hide it.
        plain = _COLOUR.sub("", self._held + self._decoder.decode(chunk).replace("\0", "\ufffd"))
        text = self._redactor.whole(plain)
        half = _HALF_A_COLOUR.search(text[-50:])
        safe = self._redactor.growing(text.removesuffix(half[0] if half else ""))
        self._held = text[len(safe) :]
        return safe

    def finish(self) -> str:
        return self.held + self._decoder.decode(b"", final=True)
