"""Masks, in whatever a host sends, every secret that the installation holds.

A host masks the secrets of the agent that is speaking. It has no others, but agents share workspaces and people
paste tokens, so one agent can come to repeat another's.
"""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel

from orchestra.core.redaction import Redactor
from orchestra.core.words import MASK

M = TypeVar("M", bound=BaseModel)

# Of Orchestra's own tokens only hashes are stored, so they are known by their shape.
_TOKEN = re.compile(r"orc_(?:hook_)?[A-Za-z0-9_-]{43}")
_TOKEN_BEGUN = re.compile(r"orc_[A-Za-z0-9_-]{0,47}\Z")
# With every key of the installation to watch for, most words would begin like one of them.
_HELD_BACK_FROM = 4
# Names, closed sets of words, and what a provider needs back byte for byte.
_LEFT_ALONE = frozenset({"id", "call_id", "key", "kind", "effect", "state", "outcome", "ending", "project", "native"})


class Masks:
    def __init__(self, secrets: Iterable[str | None] = ()) -> None:
        self._redactor = Redactor(secrets)

    def text(self, text: str) -> str:
        return self._redactor.whole(_TOKEN.sub(MASK, text))

    def growing(self, text: str) -> str:
        return _TOKEN_BEGUN.sub("", self._redactor.growing(_TOKEN.sub(MASK, text), least=_HELD_BACK_FROM))

    def broken_off(self, text: str) -> str:
        return _TOKEN_BEGUN.sub(MASK, self._redactor.broken_off(_TOKEN.sub(MASK, text)))

    def model(self, model: M) -> M:
        masked = {name: self._any(value) for name, value in model if name not in _LEFT_ALONE}
        # Signed reasoning cannot be edited, so it is not stored at all if it holds a secret.
        native = getattr(model, "native", None)
        if native and (self._redactor.finds_any(native) or _TOKEN.search(str(native))):
            masked["native"] = None
        return model.model_copy(update={name: new for name, new in masked.items() if new != getattr(model, name)})

    def _any(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self._any(each) for each in value]
        return self.model(value) if isinstance(value, BaseModel) else value
