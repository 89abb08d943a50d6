"""Who may get an account by signing in at the OpenID provider, and under what handle."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import count

from orchestra.core.names import RESERVED

ANYONE = "*"


@dataclass(frozen=True)
class Claims:
    """What the provider says of someone. Only the issuer and the subject say who they are."""

    issuer: str
    subject: str
    # Empty unless the provider has verified it.
    email: str = ""
    username: str = ""
    name: str = ""


def domains_in(typed: str) -> frozenset[str]:
    return frozenset(word.removeprefix("@") for word in re.findall(r"[^\s,;]+", typed.lower()))


def may_sign_up(claims: Claims, domains: Collection[str]) -> bool:
    _, at, domain = claims.email.rpartition("@")
    # Lowering other letters can give ASCII ones: the Kelvin sign becomes k.
    return ANYONE in domains or (bool(at) and domain.isascii() and domain.lower() in domains)


def handles_for(claims: Claims) -> Iterator[str]:
    """Without end, best first."""
    stems = (_stem(text) for text in (claims.username.partition("@")[0], claims.email.partition("@")[0], claims.name))
    stem = next(filter(None, stems), "person")
    if stem not in RESERVED:
        yield stem
    yield from (f"{stem}-{number}" for number in count(2))


def _stem(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9_]+", "-", plain).lstrip("0123456789_-")[:24].rstrip("-")
