"""Talks to the OpenID provider: the code flow, with PKCE and a nonce. Authlib checks the ID token.

Nothing is cached, so a provider that has changed its keys or addresses is followed at once.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import StarletteIntegration, StarletteOAuth2App
from joserfc.errors import JoseError

from orchestra.core.errors import Forbidden, Invalid, Unavailable
from orchestra.core.identities import Claims
from orchestra.core.sizes import one_line
from orchestra.settings import Settings

log = logging.getLogger(__name__)

_PATIENCE_S = 10


async def authorization(settings: Settings, callback: str) -> dict[str, str]:
    """The `url` to send the browser to, and the `state`, `nonce` and `code_verifier` to keep meanwhile."""
    with _explained():
        return await (await _client(settings)).create_authorization_url(callback)


async def claims_for(settings: Settings, callback: str, answer: Mapping[str, str], verifier: str, nonce: str) -> Claims:
    """`answer` is the query that the browser came back with."""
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
        subject = str(said["sub"])
        # Many providers keep the profile out of the ID token. It matters only for a new account.
        if settings.oidc_sign_up and "email" not in said and "userinfo_endpoint" in client.server_metadata:
            said = await client.userinfo(token=token | {"userinfo": said})
    # Amazon Cognito spells it as a string.
    email = _text(said, "email") if said.get("email_verified") in (True, "true") else ""
    return Claims(issuer, subject, email, _text(said, "preferred_username"), one_line(_text(said, "name")))


async def _client(settings: Settings) -> StarletteOAuth2App:
    secret = settings.oidc_client_secret
    client = StarletteOAuth2App(
        StarletteIntegration("oidc"),
        client_id=settings.oidc_client_id,
        client_secret=secret.get_secret_value() if secret else None,
        server_metadata_url=f"{settings.oidc_issuer}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid profile email", "code_challenge_method": "S256", "timeout": _PATIENCE_S},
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
