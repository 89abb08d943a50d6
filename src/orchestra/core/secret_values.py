"""Which of the values that an admin gave to a program are to be masked."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote, urlsplit

_SECRET_NAME = re.compile(r"key|token|secret|passw|credential|auth|cookie", re.IGNORECASE)
_SETTING_NAME = re.compile(
    r"(^|[_-])(model|mode|region|level|env|lang|tz|term|version|type|accept|no_proxy)$", re.IGNORECASE
)
_PATHS = re.compile(r"~?(/[\w.@ -]+)+/?(:(/[\w.@ -]+)+/?)*")
# A run of letters and digits that long is no word, so it is taken for the secret part of an address or a path.
_OPAQUE = re.compile(r"[A-Za-z0-9]{20}|[0-9a-f]{8}-[0-9a-f]{4}-")


def secrets_of_project(env: Mapping[str, str]) -> Iterator[str]:
    """Its `PATH` may hold `$PATH` and `~`, so it does not look like the setting that it is."""
    return secrets_among({name: value for name, value in env.items() if name != "PATH"})


def secrets_among(values: Mapping[str, str | None]) -> Iterator[str]:
    """All but what is plainly a setting: masking a path or an address would mangle every result that names it."""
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
    return bool(_SECRET_NAME.search(name)) or not _SETTING_NAME.search(name)
