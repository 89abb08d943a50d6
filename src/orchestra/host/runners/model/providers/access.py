"""The HTTP client for a provider. It gives every request its key, the provider's headers and the runner's body fields.

Doing that below the SDKs makes it the same for every kind, whatever each SDK offers.
"""

import json
import re
from collections.abc import Mapping
from typing import Any, Protocol

import httpx2

from orchestra.core.types import MASK
from orchestra.host.certificates import trusted_certificates
from orchestra.host.network import is_loopback
from orchestra.host.runners.interface import TurnFailed
from orchestra.host.runners.model import addresses
from orchestra.protocol.runners import ModelOrder

# A model that thinks, or reads a long prompt on a CPU, is silent for minutes.
TIMEOUT = httpx2.Timeout(600, connect=10)
# Given no key, an SDK would look for one in the environment. `Access` replaces this one.
PLACEHOLDER_KEY = "unused"
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
_SESSION_TOKEN = re.compile(rb"(?<=x-amz-security-token:)(\\/|[\w+/=.-])+", re.IGNORECASE)
# The top level of a Converse request. Bedrock passes a model's own fields on from `additionalModelRequestFields`.
_CONVERSE_FIELDS = {
    *("messages", "system", "inferenceConfig", "toolConfig", "guardrailConfig", "outputConfig", "promptVariables"),
    *("additionalModelRequestFields", "additionalModelResponseFieldPaths", "requestMetadata", "performanceConfig"),
    "serviceTier",
}


class CloudCredentials(Protocol):
    async def refresh(self) -> None:
        """Loads or renews the credentials if that is due. Raises `TurnFailed`."""

    def sign(self, request: httpx2.Request) -> None: ...


class ProviderHttp(httpx2.AsyncClient):
    def __init__(self, settings: ModelOrder) -> None:
        is_remote = not is_loopback(addresses.base_url(settings))
        super().__init__(timeout=TIMEOUT, trust_env=is_remote, verify=trusted_certificates(trust_env=is_remote))
        self._extra_body = _extra_body(settings)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if self._extra_body and request.method == "POST":
            body = _merged(json.loads(await request.aread()), self._extra_body)
            headers = [item for item in request.headers.multi_items() if item[0] not in _FRAMING_HEADERS]
            content = json.dumps(body, separators=(",", ":")).encode()
            request = httpx2.Request(
                "POST", request.url, headers=headers, content=content, extensions=request.extensions
            )
        # A redirect would take the key and the headers to another address.
        options["follow_redirects"] = False
        return await super().send(request, **options)


class Access:
    """Authorises requests. Create it in a thread, since that may import a cloud's SDK."""

    def __init__(self, settings: ModelOrder, key: str | None) -> None:
        self._key_header = _key_header(settings, key) if key else {}
        given = {name.lower(): value.strip() for name, value in settings.headers.items()}
        self._headers = {name: value for name, value in given.items() if name not in _FRAMING_HEADERS}
        self._credentials = None if key or "authorization" in given else _credentials(settings)
        self.sends_nothing = not (key or given or self._credentials)

    async def refresh(self) -> None:
        if self._credentials:
            await self._credentials.refresh()

    async def add_to(self, request: httpx2.Request) -> None:
        """This is an httpx request hook. It must be the last, because a signature covers the headers."""
        # An SDK has put in a placeholder, or something that it found in the environment.
        for name in ("authorization", "x-api-key", "x-goog-api-key"):
            request.headers.pop(name, None)
        betas = request.headers.get("anthropic-beta")
        request.headers.update(self._key_header | self._headers)
        if betas and "anthropic-beta" in self._headers:
            request.headers["anthropic-beta"] = f"{betas},{self._headers['anthropic-beta']}"
        if self._credentials:
            self._credentials.sign(request)


def without_session_token(body: bytes) -> bytes:
    """Masks the host's session token in an error. AWS quotes the request whose signature it refuses."""
    return _SESSION_TOKEN.sub(MASK.encode(), body)


def _key_header(settings: ModelOrder, key: str) -> dict[str, str]:
    match settings.provider_kind:
        case "azure":
            return {"api-key": key}
        case "vertex" if key.startswith("{"):
            advice = "save it on the host, name that file in GOOGLE_APPLICATION_CREDENTIALS, and remove the key"
            raise TurnFailed(f"the key for {settings.model} is a service account's file, and not an API key: {advice}")
        # An access token from `gcloud auth print-access-token` starts like this.
        case "google" | "vertex" if not key.startswith("ya29."):
            return {"x-goog-api-key": key}
        case _:
            return {"authorization": f"Bearer {key}"}


def _credentials(settings: ModelOrder) -> CloudCredentials | None:
    if settings.provider_kind == "bedrock" and addresses.bedrock_address(settings.base_url).gets_credentials:
        from orchestra.host.runners.model.providers.aws_credentials import AwsCredentials

        return AwsCredentials(settings.base_url)
    if settings.provider_kind == "vertex" and addresses.vertex_address(settings.base_url).gets_credentials:
        from orchestra.host.runners.model.providers.google_credentials import GoogleCredentials

        return GoogleCredentials()
    return None


def _extra_body(settings: ModelOrder) -> dict[str, Any]:
    if settings.provider_kind != "bedrock":
        return settings.extra_body
    top = {name: value for name, value in settings.extra_body.items() if name in _CONVERSE_FIELDS}
    own = {name: value for name, value in settings.extra_body.items() if name not in top}
    return _merged(top, {"additionalModelRequestFields": own} if own else {})


def _merged(body: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """Merges tables at every depth. Any other value replaces the one in the body."""
    merged = dict(body)
    for name, value in extra.items():
        are_tables = isinstance(value, dict) and isinstance(body.get(name), dict)
        merged[name] = _merged(body[name], value) if are_tables else value
    return merged
