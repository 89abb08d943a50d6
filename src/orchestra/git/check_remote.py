"""Finds out whether a project's address, credential and base are right."""

import asyncio
from pathlib import Path

from orchestra.core.projects.forges import ForgeApi
from orchestra.core.projects.remotes import check_base
from orchestra.git import missing_content
from orchestra.git.errors import GitFailed
from orchestra.git.forges.addresses import has_api
from orchestra.git.run import find_git
from orchestra.git.transfers import SHALLOW, list_branches
from orchestra.protocol.projects import RemoteCheck, RemoteVerdict
from orchestra.protocol.remotes import Remote


async def check_remote(check: RemoteCheck) -> RemoteVerdict:
    """Checks a remote. Its content matters only if the address or base `is_new`, so that a token can be renewed."""
    remote = check.remote
    try:
        find_git()
    except GitFailed as failure:
        return RemoteVerdict(fault=f"it cannot be checked, because {failure}")
    try:
        branches = await list_branches(remote)
        branches.require(base := remote.base or branches.default or "")
        check_base(base)
        if await asyncio.to_thread(_is_shallow_folder, remote.source):
            raise GitFailed(SHALLOW, "source")
        detected = await _detect_forge(remote) if check.detects_forge else None
        if has_api(remote := remote.on(detected)):
            await _check_token(remote)
        if check.is_new and (missing := str(await missing_content.on_remote(remote, base) or "")):
            cause = (
                "which Orchestra cannot fetch or push. Agents would get empty folders or pointer files in their place"
            )
            raise GitFailed(f"{base} has {missing}, {cause}", "source")
    except GitFailed as failure:
        return RemoteVerdict(fault=failure.cause, field=failure.field or "source")
    except ValueError as error:
        return RemoteVerdict(fault=str(error), field="base")
    return RemoteVerdict(fault=None, base=base, detected_api=detected.url if detected else None)


def _is_shallow_folder(source: str) -> bool:
    return source.startswith("/") and any(Path(source, name).is_file() for name in ("shallow", ".git/shallow"))


async def _detect_forge(remote: Remote) -> ForgeApi | None:
    """Returns the forge that the source's server is, unless the project has one of another kind."""
    from orchestra.git.forges.detection import detect_forge

    found = await detect_forge(remote.source)
    return found if found and (remote.forge_api is None or found.kind == remote.forge) else None


async def _check_token(remote: Remote) -> None:
    """Checks the token against the forge's API, because git reads a public repository without ever trying it."""
    # Imported here, so that a process that never calls a forge loads no HTTP client.
    from orchestra.git.forges.client import ForgeFailed
    from orchestra.git.forges.connection import connect

    try:
        async with connect(remote):
            pass
    except ForgeFailed as failure:
        cause = f"{failure}. To push without pull requests, set the forge to none"
        raise GitFailed(cause, "credential" if failure.is_refusal else "forge_api") from None
