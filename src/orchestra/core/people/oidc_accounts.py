"""Decides who may get an account by signing in with the OpenID provider, and under what handle."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import count

from orchestra.core.names import RESERVED

ANYONE = "*"
GOOGLE = "https://accounts.google.com"
_GMAIL = ("gmail.com", "googlemail.com")


@dataclass(frozen=True)
class Claims:
    """The OpenID provider's claims about a person. Only the issuer and the subject identify them."""

    issuer: str
    subject: str
    # Empty unless the provider has verified it.
    email: str = ""
    username: str = ""
    name: str = ""
    # Google's `hd`: the domain of the organisation that manages the account.
    hosted_domain: str = ""


def domains_in(typed: str) -> frozenset[str]:
    return frozenset(word.removeprefix("@") for word in re.findall(r"[^\s,;]+", typed.lower()))


def is_verified(said: Mapping[str, object]) -> bool | None:
    """Whether a provider's claims vouch for the address among them. None if they do not say.

    Microsoft Entra sends `xms_edov` in place of `email_verified`. Some providers spell either as a string.
    """
    flags = [said[claim] for claim in ("email_verified", "xms_edov") if said.get(claim) is not None]
    return all(str(flag).lower() in ("true", "1") for flag in flags) if flags else None


def sign_up_obstacle(claims: Claims, domains: Collection[str]) -> str | None:
    """Says why someone gets no account by signing in, or returns None if they get one."""
    if ANYONE in domains:
        return None
    if not domains:
        return "signing in makes none"
    if "@" not in claims.email:
        return "the provider did not say that your e-mail address is verified"
    domain = claims.email.rpartition("@")[2]
    if not _is_among(domain, domains):
        return "your e-mail address is not in a domain that may sign up"
    # Anyone can open a personal Google account with a work address, and it stays verified after they have left.
    needs_organisation = claims.hosted_domain or (claims.issuer == GOOGLE and domain.lower() not in _GMAIL)
    if needs_organisation and not _is_among(claims.hosted_domain, domains):
        return "your Google account is not managed by an organisation that may sign up"
    return None


def _is_among(domain: str, domains: Collection[str]) -> bool:
    # Lowering other letters can give ASCII ones: the Kelvin sign becomes k.
    return domain.isascii() and domain.lower() in domains


def handles_for(claims: Claims) -> Iterator[str]:
    """Yields an endless series of handles to try for a new account, best first."""
    stems = (_stem(text) for text in (claims.username.partition("@")[0], claims.email.partition("@")[0], claims.name))
    stem = next(filter(None, stems), "person")
    if stem not in RESERVED:
        yield stem
    yield from (f"{stem}-{number}" for number in count(2))


def _stem(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9_]+", "-", plain).lstrip("0123456789_-")[:24].rstrip("-")
