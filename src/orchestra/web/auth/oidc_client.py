"""Talks to the OpenID provider: the code flow, with PKCE and a nonce. Authlib checks the ID token.

Nothing is cached, so a provider that has changed its keys or addresses is followed at once.
"""

import logging
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import StarletteIntegration, StarletteOAuth2App
from joserfc.errors import JoseError

from orchestra.core.errors import Forbidden, Invalid, Unavailable
from orchestra.core.people.oidc_accounts import Claims, is_verified
from orchestra.core.text.sizes import one_line
from orchestra.settings import Settings

log = logging.getLogger(__name__)

_TIMEOUT_S = 10


async def authorization(settings: Settings, callback: str) -> dict[str, str]:
    """Starts the code flow, and returns the `url` for the browser and the `state`, `nonce` and `code_verifier`."""
    with _explained():
        return await (await _client(settings)).create_authorization_url(callback)


async def claims_for(
    settings: Settings,
    callback: str,
    answer: Mapping[str, str],
    verifier: str,
    nonce: str,
    is_signing_up: Callable[[Claims], Awaitable[bool]],
) -> Claims:
    """Completes the code flow and returns the person's claims. `answer` is the callback's query parameters.

    Many providers leave the e-mail address out of the ID token, and Okta leaves out its verification. Only a new
    account needs those, so no other sign-in depends on the userinfo endpoint.
    """
    if "code" not in answer:
        raise Forbidden(f"the provider did not sign you in ({one_line(answer.get('error', 'no reason given'), 60)})")
    with _explained():
        client = await _client(settings)
        issuer = client.server_metadata["issuer"]
        if answer.get("iss", issuer) != issuer:
            raise Invalid("the answer names another issuer")
        token = await client.fetch_access_token(callback, code=answer["code"], code_verifier=verifier)
        if not (said := await client.parse_id_token(token, nonce)) or not said["sub"]:
            raise Invalid("there is no ID token with a subject")
    claims = _claims(issuer, said)
    is_whole = "email" in said and is_verified(said) is not None
    if is_whole or "userinfo_endpoint" not in client.server_metadata or not await is_signing_up(claims):
        return claims
    with _explained():
        # Given the ID token's claims, Authlib checks that the subject is the same.
        profile = await client.userinfo(token=token | {"userinfo": said})
    # The token's verification says nothing of an address that is not in the token.
    unvouched = {claim: value for claim, value in said.items() if claim not in ("email_verified", "xms_edov")}
    return _claims(issuer, unvouched | profile)


def _claims(issuer: str, said: Mapping[str, Any]) -> Claims:
    return Claims(
        issuer,
        str(said["sub"]),
        email=_text(said, "email") if is_verified(said) else "",
        username=_text(said, "preferred_username"),
        name=one_line(_text(said, "name")),
        hosted_domain=_text(said, "hd"),
    )


async def _client(settings: Settings) -> StarletteOAuth2App:
    secret = settings.oidc_client_secret
    client = StarletteOAuth2App(
        StarletteIntegration("oidc"),
        client_id=settings.oidc_client_id,
        client_secret=secret.get_secret_value() if secret else None,
        server_metadata_url=f"{settings.oidc_issuer}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid profile email", "code_challenge_method": "S256", "timeout": _TIMEOUT_S},
    )
    methods = (await client.load_server_metadata()).get("token_endpoint_auth_methods_supported")
    if secret and methods and "client_secret_basic" not in methods:
        client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
    return client


def _text(said: Mapping[str, Any], claim: str) -> str:
    value = said.get(claim)
    return "".join(filter(str.isprintable, value)) if isinstance(value, str) else ""


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except httpx2.HTTPError as error:
        log.warning("Could not reach the OpenID provider: %s", error)
        raise Unavailable("the provider cannot be reached; the server's log has the cause") from None
    except (AuthlibBaseError, JoseError, Invalid, ValueError, RuntimeError) as error:
        log.warning("Refused what the OpenID provider sent: %s", error)
        raise Forbidden("the provider's answer could not be verified; the server's log has the cause") from None
