"""Encrypts provider keys, so that a copy of the database alone gives none away."""

import base64
import hashlib
import os
import secrets
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken
from filelock import FileLock

from orchestra.core.errors import Unavailable

KEY_FILE = "secret.key"


class Vault:
    def __init__(self, secret: str) -> None:
        self._fernet = Fernet(base64.urlsafe_b64encode(hashlib.sha256(secret.encode()).digest()))

    def seal(self, text: str) -> str:
        return self._fernet.encrypt(text.encode()).decode()

    def unseal(self, sealed: str) -> str:
        try:
            return self._fernet.decrypt(sealed).decode()
        except InvalidToken:
            raise Unavailable(
                "its API key was stored under another secret key. "
                f"Restore {KEY_FILE} or ORCHESTRA_SECRET_KEY, or enter the API key again"
            ) from None


def secret_of(data: Path) -> str:
    """The data folder's own secret, made on first use."""
    path = data / KEY_FILE
    with FileLock(data / "migration.lock"):
        if not path.exists() or not path.stat().st_size:
            path.touch(mode=0o600)
            with path.open("w") as file:
                file.write(secrets.token_urlsafe(32) + "\n")
                file.flush()
                os.fsync(file.fileno())
        return path.read_text("utf-8-sig").strip()
