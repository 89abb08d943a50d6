"""Which of the values that an admin gave to a program are to be masked."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote, urlsplit

from orchestra.git.credentials import spellings
from orchestra.host.sandbox.environment import PROXIES, configured, from_host
from orchestra.protocol.messages import StartGeneration
from orchestra.protocol.programs import Program

_SECRET_NAME = re.compile(r"key|token|secret|passw|credential|auth|cookie", re.IGNORECASE)
_SETTING_NAME = re.compile(
    r"(^|[_-])(model|mode|region|level|env|lang|tz|term|version|type|accept|no_proxy)$", re.IGNORECASE
)
_PATHS = re.compile(r"~?(/[\w.@ -]+)+/?(:(/[\w.@ -]+)+/?)*")
# A run of letters and digits that long is no word, so it is taken for the secret part of an address or a path.
_OPAQUE = re.compile(r"[A-Za-z0-9]{20}|[0-9a-f]{8}-[0-9a-f]{4}-")


def configured_secrets(order: StartGeneration) -> list[str]:
    programs = [program for program in (order.runner, *order.mcp_servers.values()) if isinstance(program, Program)]
    given: list[Mapping[str, str | None]] = [
        *map(configured, programs),
        *(server.headers for server in order.mcp_servers.values()),
        *({name: value for name, value in project.env.items() if name != "PATH"} for project in order.projects),
    ]
    credentials = [spelling for project in order.projects for spelling in spellings(project.remote)]
    proxies = [password for address in from_host(PROXIES).values() for password in passwords_in(address)]
    return [*proxies, *credentials, *(secret for values in given for secret in secrets_among(values))]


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
