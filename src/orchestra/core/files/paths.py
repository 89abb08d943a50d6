r"""Spells a workspace's file names as text, and says which of them people may browse.

A name on disk is any bytes. One that is not UTF-8 is spelled with escapes such as `\xe9`, so that it can be shown, sent
as JSON and asked for again.
"""

import re

from orchestra.core.errors import Invalid

PATH_CHARS = 4096

_ESCAPE = re.compile(rb"\\x([0-9a-f]{2})")
# Git's own folder, whose packed objects no mask can read, and the names under which common tools keep credentials.
_WITHHELD = re.compile(
    rb"\.git|\.git-credentials|\.env|\.envrc|\.env\.(?!(.*\.)?(example|sample|template)\Z).*|[._]netrc|\.npmrc|\.pypirc"
    rb"|\.pgpass|\.ssh|\.aws|\.azure|\.gnupg|\.kube|id_(rsa|dsa|ecdsa|ed25519)"
    # A file that the host is still writing.
    rb"|\.orchestra-[0-9a-f]{32}",
    re.IGNORECASE | re.DOTALL,
)


def spelled(name: bytes) -> str:
    """Returns a name as text, from which `names_in` gets the same bytes back."""
    return _ESCAPE.sub(rb"\\x5cx\1", name).decode(errors="backslashreplace")


def names_in(path: str) -> list[bytes]:
    """Splits a path from the top of a workspace into names on disk. Raises `Invalid` if it could lead elsewhere."""
    raw = _ESCAPE.sub(lambda escape: bytes([int(escape[1], 16)]), path.encode(errors="replace"))
    names = [name for name in raw.split(b"/") if name not in (b"", b".")]
    if b".." in names or b"\0" in raw:
        raise Invalid.at("path", "must lead down from the top of the workspace, with no `..` and no NUL")
    return names


def is_withheld(name: bytes) -> bool:
    """Whether a file or folder of this name is kept from people, wherever it is in a workspace."""
    return _WITHHELD.fullmatch(name) is not None
