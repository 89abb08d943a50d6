"""Finds secrets in a file's bytes. A download is never altered, so one that holds a secret is refused."""

from collections.abc import Callable


def holds_secret(data: bytes, mask: Callable[[str], str]) -> bool:
    """Whether `mask` finds anything to hide. NULs are left out, so that it also finds an ASCII secret in UTF-16."""
    text = data.replace(b"\0", b"").decode(errors="replace")
    return mask(text) != text
