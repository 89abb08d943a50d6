"""Decides which of the environment variables and headers that an admin configured are secrets to mask."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote, urlsplit

_SECRET_NAME = re.compile(r"key|token|secret|pass|pwd|pw$|credential|auth(?!or(?!i))|cookie", re.IGNORECASE)
_SETTING_NAME = re.compile(
    r"(^|[_-])(model|mode|region|level|env|lang|tz|term|version|type|accept|no_proxy)$", re.IGNORECASE
)
_WORD = re.compile(r"[A-Z]?[a-z]{1,12}")
_PATHS = re.compile(r"~?(/[\w.@ -]+)+/?(:(/[\w.@ -]+)+/?)*")
# A run of letters and digits that long is no word, so it is taken for the secret part of an address or a path.
_OPAQUE = re.compile(r"[A-Za-z0-9]{20}|[0-9a-f]{8}-[0-9a-f]{4}-")


def secrets_of_project(env: Mapping[str, str]) -> Iterator[str]:
    """Yields only those values of a project's environment that are clearly secrets.

    A project's settings and its tests' passwords also appear in its source code, which masking them would mangle.
    """
    suspects = {name: value for name, value in env.items() if _SECRET_NAME.search(name) or _OPAQUE.search(value)}
    found = [*secrets_among(suspects), *(password for value in env.values() for password in passwords_in(value))]
    return (secret for secret in found if not _WORD.fullmatch(secret))


def secrets_among(values: Mapping[str, str | None]) -> Iterator[str]:
    """Yields the values to mask, which is all of them except those that are clearly settings.

    Masking an ordinary word, a path or an address would mangle every text that mentions it.
    """
    for name, value in values.items():
        if not (value := (value or "").strip()):
            continue
        if _is_secret(name, value):
            yield value
        yield from passwords_in(value)
        if credentials := re.fullmatch(r"(?:bearer|basic|token) +(\S+)", value, re.IGNORECASE):
            yield credentials[1]


def passwords_in(address: str) -> Iterator[str]:
    try:
        password = urlsplit(address).password
    except ValueError:
        return
    if password:
        yield from (password, unquote(password))


def _is_secret(name: str, value: str) -> bool:
    plain_address = re.fullmatch(r"[a-z][a-z0-9+]*://[^\s@?#]+", value)
    if plain_address or _PATHS.fullmatch(value):
        names_a_place = re.search(r"(url|uri|endpoint|file|dir|path|home|credentials)$", name, re.IGNORECASE)
        return bool(_OPAQUE.search(value) or (_SECRET_NAME.search(name) and not names_a_place))
    if value.isdecimal():
        return bool(_SECRET_NAME.search(name)) or len(value) > 12
    return bool(_SECRET_NAME.search(name)) or not (_SETTING_NAME.search(name) or _WORD.fullmatch(value))
