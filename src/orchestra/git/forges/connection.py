"""Connects to a project's forge. Import it only on first use, because it loads an HTTP client."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2

from orchestra.core.projects.forges import FORGE_NAMES, ForgeKind
from orchestra.core.text.sizes import one_line
from orchestra.git.credentials import login_of, without_credential
from orchestra.git.forges.addresses import repository_of
from orchestra.git.forges.client import REQUEST_S, ApiClient, ForgeFailed
from orchestra.git.forges.gitea.forge import Gitea
from orchestra.git.forges.github.forge import GitHub
from orchestra.git.forges.gitlab.forge import GitLab
from orchestra.git.forges.interface import Forge
from orchestra.protocol.remotes import Remote

_FORGES: dict[ForgeKind, type[Forge]] = {
    "github": GitHub,
    "gitlab": GitLab,
    "gitea": Gitea,
}


def http_client(url: str, **headers: str) -> httpx2.AsyncClient:
    # Bypass the proxy for a loopback address, which it would look for on its own machine.
    is_remote = httpx2.URL(url).host not in ("localhost", "127.0.0.1", "::1")
    return httpx2.AsyncClient(headers={"User-Agent": "orchestra", **headers}, timeout=None, trust_env=is_remote)


@asynccontextmanager
async def connect(remote: Remote, *, finds_repository: bool = True) -> AsyncIterator[Forge]:
    """Yields the forge of a remote that `has_api`. Timeouts and HTTP errors in the block become `ForgeFailed`."""
    _, token = login_of(remote) or ("", "")
    kind, name = _FORGES[remote.forge], FORGE_NAMES[remote.forge]
    try:
        async with http_client(remote.forge_api or "", **kind.headers, Authorization=f"Bearer {token}") as http:
            forge = kind(ApiClient(http, remote), repository_of(remote) or "")
            if finds_repository:
                await forge.find_repository()
            yield forge
    except TimeoutError:
        raise ForgeFailed(f"{name}'s API did not answer within {REQUEST_S:g} seconds") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        cause = one_line(without_credential(str(error), remote)) or type(error).__name__
        raise ForgeFailed(f"{name}'s API cannot be reached ({cause})") from None
