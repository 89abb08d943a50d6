"""Encrypts ("seals") stored credentials, so that a copy of the database alone reveals none of them."""

import base64
import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from cryptography.fernet import Fernet, InvalidToken

from orchestra.core.errors import Unavailable
from orchestra.protocol.programs import SECRET_FIELDS

KEY_FILE = "secret.key"


class Vault:
    def __init__(self, secret: str) -> None:
        self.secret = secret
        self._fernet = Fernet(base64.urlsafe_b64encode(hashlib.sha256(secret.encode()).digest()))

    def seal(self, text: str) -> str:
        return self._fernet.encrypt(text.encode()).decode()

    def reseal(self, text: str, stored: str | None) -> str:
        """Encrypts a text, but returns the `stored` ciphertext if that already holds the same text.

        Encryption gives different bytes each time, which would look like a changed credential.
        """
        with suppress(Unavailable):
            if stored and self.unseal(stored) == text:
                return stored
        return self.seal(text)

    def opens(self, sealed: str) -> bool:
        with suppress(Unavailable):
            self.unseal(sealed)
            return True
        return False

    def unseal_settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the settings of a runner or an MCP server with their secret values decrypted."""
        sealed = SECRET_FIELDS & settings.keys()
        opened = {each: {name: self.unseal(text) for name, text in settings[each].items()} for each in sealed}
        return {**settings, **opened}

    def unseal(self, sealed: str) -> str:
        try:
            return self._fernet.decrypt(sealed).decode()
        except InvalidToken:
            raise Unavailable(
                "its credential was stored under another secret key. "
                f"Restore {KEY_FILE} or ORCHESTRA_SECRET_KEY, or enter the credential again"
            ) from None
