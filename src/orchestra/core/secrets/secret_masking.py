"""Replaces known secrets in text with a mask, including text that arrives in chunks."""

import json
import re
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel

from orchestra.core.types import MASK

M = TypeVar("M", bound=BaseModel)

# Local servers take stand-in keys such as "ollama" or "x", and masking those would mangle ordinary words.
SHORTEST_SECRET = 8

# Only hashes of Orchestra's own tokens are stored, so the tokens are recognised by their format.
TOKEN_FORMAT = r"orc_(?:hook_)?[A-Za-z0-9_-]{43}"
_TOKEN = re.compile(TOKEN_FORMAT)
_TOKEN_BEGUN = re.compile(r"orc_[A-Za-z0-9_-]{0,47}\Z")
# The shortest prefix of a secret that is held back from a stream. With all the installation's keys to watch for, a
# shorter one would match the end of most words.
_HELD_BACK_FROM = 4
# Fields that are never masked: identifiers, enumerations, and data that a provider needs back byte for byte.
_LEFT_ALONE = frozenset({"id", "call_id", "key", "kind", "effect", "state", "outcome", "ending", "project", "native"})


def well_formed(text: str) -> str:
    """Joins surrogate pairs that came in two pieces and replaces lone ones, which UTF-8 cannot carry."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class SecretMasker:
    def __init__(self, secrets: Iterable[str | None] = ()) -> None:
        self._secrets: list[str] = []
        self.add(secrets)

    def add(self, secrets: Iterable[str | None]) -> None:
        plain = [secret for secret in secrets if secret and len(secret) >= SHORTEST_SECRET]
        # A call's arguments are JSON text, in which a quote or a line break is spelled differently.
        escaped = [json.dumps(secret, ensure_ascii=only)[1:-1] for secret in plain for only in (True, False)]
        # Longest first, or one that is part of another would leave the rest of that one showing.
        self._secrets = sorted({*self._secrets, *plain, *escaped}, key=lambda secret: (-len(secret), secret))

    def with_lines(self) -> "SecretMasker":
        """Returns a masker for a patch, which puts a sign before each line of a secret that has several."""
        return SecretMasker([*self._secrets, *(line for each in self._secrets for line in each.splitlines())])

    def fields(self, model: M) -> M:
        """Returns a copy of a pydantic model with its strings masked, except its id and its enumerations."""
        masked: dict[str, object] = {}
        for name, value in model:
            if isinstance(value, str) and name not in ("id", "kind", "effect", "state"):
                masked[name] = self.whole(value)
            elif isinstance(value, list):
                masked[name] = [self.whole(it) if isinstance(it, str) else self.fields(it) for it in value]
            elif isinstance(value, BaseModel):
                masked[name] = self.fields(value)
        return model.model_copy(update=masked)

    def whole(self, text: str) -> str:
        text = well_formed(text)
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def finds_any(self, data: object) -> bool:
        """Whether JSON-serialisable data contains any of the secrets."""
        text = json.dumps(data)
        return any(secret in text for secret in self._secrets)

    def finds_in_file(self, data: bytes) -> bool:
        """Whether a file's bytes contain any of the secrets, as UTF-8 or UTF-16."""
        encodings = ("utf-8", "utf-16-le", "utf-16-be") if b"\0" in data else ("utf-8",)
        return any(secret.encode(each, "replace") in data for secret in self._secrets for each in encodings)

    def mask_streaming(self, text: str, *, least: int = 1) -> str:
        """Masks text that is still streaming, and holds back a suffix that could be the prefix of a secret.

        A suffix of fewer than `least` characters is not held back. The first half of a surrogate pair always is.
        """
        if "\ud800" <= text[-1:] <= "\udbff":
            text = text[:-1]
        text = self.whole(text)
        return text[:-begun] if (begun := self._begun(text)) >= least else text

    def mask_truncated_end(self, text: str) -> str:
        """Masks text that was cut off at its end, including a partial secret there."""
        text = self.whole(text)
        begun = self._begun(text)
        return text[:-begun] + MASK if begun >= SHORTEST_SECRET else text

    def mask_truncated_start(self, text: str) -> str:
        """Masks text that was cut off at its start, including a partial secret there."""
        text = self.whole(text)
        rest = max((_overlap(text[: len(secret)][::-1], secret[::-1]) for secret in self._secrets), default=0)
        return MASK + text[rest:] if rest >= SHORTEST_SECRET else text

    def _begun(self, text: str) -> int:
        """Returns the length of the longest suffix of the text that is a prefix of a secret."""
        return max((_overlap(text, secret) for secret in self._secrets), default=0)


def _overlap(text: str, secret: str) -> int:
    tail = text[1 - len(secret) :]
    start = tail.find(secret[0])
    while start >= 0 and not secret.startswith(tail[start:]):
        start = tail.find(secret[0], start + 1)
    return len(tail) - start if start >= 0 else 0


class InstallationMasks:
    """Masks the installation's stored secrets, and anything that has the format of an Orchestra token."""

    def __init__(self, secrets: Iterable[str | None] = ()) -> None:
        self._masker = SecretMasker(secrets)

    def text(self, text: str) -> str:
        return self._masker.whole(_TOKEN.sub(MASK, text))

    def mask_streaming(self, text: str) -> str:
        return _TOKEN_BEGUN.sub("", self._masker.mask_streaming(_TOKEN.sub(MASK, text), least=_HELD_BACK_FROM))

    def mask_truncated_end(self, text: str) -> str:
        return _TOKEN_BEGUN.sub(MASK, self._masker.mask_truncated_end(_TOKEN.sub(MASK, text)))

    def finds_in_file(self, data: bytes) -> bool:
        return self._masker.finds_in_file(data) or bool(_TOKEN.search(data.decode("latin-1")))

    def model(self, model: M) -> M:
        masked = {name: self._any(value) for name, value in model if name not in _LEFT_ALONE}
        # Signed reasoning cannot be edited, so it is not stored at all if it holds a secret.
        native = getattr(model, "native", None)
        if native and (self._masker.finds_any(native) or _TOKEN.search(str(native))):
            masked["native"] = None
        return model.model_copy(update={name: new for name, new in masked.items() if new != getattr(model, name)})

    def _any(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self._any(each) for each in value]
        return self.model(value) if isinstance(value, BaseModel) else value
