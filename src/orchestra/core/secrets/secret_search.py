"""Searches bytes for known secrets, in the spellings in which files commonly hold them."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from orchestra.core.secrets.secret_masking import SHORTEST_SECRET, TOKEN_FORMAT

_TOKEN = re.compile(TOKEN_FORMAT.encode())
_TOKEN_BYTES = 64
# A line of a private key, which a file may have indented or with other line endings.
_KEY_LINE = re.compile(r"^[A-Za-z0-9+/]{40,}=*$", re.MULTILINE)
_SHORTEST_BASE64 = 16


class SecretSearch:
    """Finds the given secrets, and anything that has the format of an Orchestra token."""

    def __init__(self, secrets: Iterable[str]) -> None:
        kept = {secret for secret in secrets if len(secret) >= SHORTEST_SECRET}
        self._narrow = {spelling: secret for secret in kept for spelling in _spellings(secret)}
        self._wide = {each.encode(order, "replace"): each for each in kept for order in ("utf-16-le", "utf-16-be")}
        self._overlap = max([_TOKEN_BYTES, *map(len, self._narrow), *map(len, self._wide)])

    def found_in(self, chunks: Iterable[bytes]) -> set[str]:
        """Returns the secrets in the concatenation of these chunks."""
        found: set[str] = set()
        data = b""
        for chunk in chunks:
            data = data[-self._overlap :] + chunk
            for spellings in (self._narrow, self._wide) if b"\0" in data else (self._narrow,):
                found.update(secret for spelling, secret in spellings.items() if spelling in data)
            found.update(token.decode() for token in _TOKEN.findall(data))
        return found

    def spellings_in(self, data: bytes) -> set[str]:
        """Returns the secrets as the data spells them, which tells nothing to someone who has the data."""
        wide = {secret for spelling, secret in self._wide.items() if spelling in data} if b"\0" in data else set()
        narrow = [*(spelling for spelling in self._narrow if spelling in data), *_TOKEN.findall(data)]
        return wide | {spelling.decode() for spelling in narrow}


def _spellings(secret: str) -> Iterator[bytes]:
    plain = secret.encode(errors="replace")
    yield plain
    yield from (text.encode() for text in (json.dumps(secret)[1:-1], quote(plain, safe=""), *_KEY_LINE.findall(secret)))
    # Base64 takes three bytes at a time, so a secret has three spellings, by where it starts.
    for skipped in range(3):
        whole_groups = plain[skipped : len(plain) - (len(plain) - skipped) % 3]
        if len(encoded := b64encode(whole_groups)) >= _SHORTEST_BASE64:
            yield encoded
