"""Finds out which secrets must not be published: those that this host has, and those that only the server has."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from io import BytesIO
from typing import IO

from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.core.secrets.secret_search import SecretSearch
from orchestra.core.secrets.secret_values import passwords_in, secrets_among, secrets_of_project
from orchestra.git.credentials import spellings
from orchestra.host.link import ServerLink
from orchestra.host.sandbox.environment import PROXIES, from_host
from orchestra.host.tools.results import ToolFailed
from orchestra.protocol.checks import READ_SECRET_VARIABLES, SEARCH_BYTES, SEARCH_SECRETS, SearchQuery, SecretsQuery
from orchestra.protocol.providers import KINDS
from orchestra.protocol.rpc import RpcError
from orchestra.protocol.turns import StartGeneration

# Each part repeats this much of the one before it, so that no secret falls between two.
_OVERLAP_BYTES = 64 * 1024


@dataclass(frozen=True)
class KnownSecrets:
    """Whatever it returns is also added to `masker`."""

    link: ServerLink
    order: StartGeneration
    masker: SecretMasker
    # The generation's own tokens.
    tokens: Sequence[str] = field(repr=False)

    async def on_host(self) -> list[str]:
        """Returns the clear secrets that this host has. A plain setting among them would block commits."""
        try:
            names = await self.link.deliver(READ_SECRET_VARIABLES, SecretsQuery(generation=self.order.generation))
        except RpcError as refusal:
            raise _unanswered(refusal) from None
        keys = [*names.keys, *(kind.key_variable for kind in KINDS.values() if kind.key_variable)]
        found = [*self.tokens, *secrets_of_project(from_host(names.passed))]
        found += [secret for key in from_host(keys).values() for secret in secrets_among({"api_key": key})]
        found += [password for address in from_host(PROXIES).values() for password in passwords_in(address)]
        for project in self.order.projects:
            found += [*spellings(project.remote), *secrets_of_project(project.env)]
        self.masker.add(found)
        return found

    async def are_in(self, text: str) -> bool:
        """Whether a text for the forge holds a secret of this host's or of the server's, in any known spelling."""
        data = text.encode(errors="replace")
        return bool(SecretSearch(await self.on_host()).found_in([data]) or await self.found_by_server(BytesIO(data)))

    async def found_by_server(self, file: IO[bytes]) -> set[str]:
        """Has the server search a file for the installation's secrets, and returns them as the file spells them."""
        found: set[str] = set()
        data = b""
        file.seek(0)
        while chunk := file.read(SEARCH_BYTES - _OVERLAP_BYTES):
            data = data[-_OVERLAP_BYTES:] + chunk
            query = SearchQuery(generation=self.order.generation, base64=b64encode(data).decode())
            try:
                found.update((await self.link.deliver(SEARCH_SECRETS, query)).spellings)
            except RpcError as refusal:
                raise _unanswered(refusal) from None
        self.masker.add(found)
        return found


def _unanswered(refusal: RpcError) -> ToolFailed:
    return ToolFailed(f"The server did not say which secrets to keep out: {refusal}")
